//! One JSON object a line, each way. Only a request with an `id` is answered.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use stow_core::{Reach, Verdict};
use stow_log::Append;

/// A running host keeps its adapter when an upgrade replaces the binary, so the two check this.
pub const VERSION: u32 = 1;

#[derive(Deserialize)]
pub struct Request {
    pub id: Option<u64>,
    #[serde(default)]
    pub session: String,
    #[serde(rename = "do")]
    pub action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Start {
        protocol: u32,
        settings: Value,
        /// The host's temporary folder.
        temp: PathBuf,
    },
    /// Whether the engine is alive while a session's thread is busy.
    Ping,
    /// The session's header. Its events follow from the first.
    Open(Box<RawValue>),
    Event(Box<RawValue>),
    /// A child's parent, if that is live.
    Parent(Option<String>),
    /// Which tools the agent is to have.
    Offer,
    Plan {
        moment: Moment,
        reach: Option<Reach>,
    },
    Tool {
        name: String,
        arguments: Box<RawValue>,
        reach: Reach,
        spills: SpillOwners,
    },
    /// `contract` or `checkpoint`.
    Control {
        name: String,
        arguments: Box<RawValue>,
    },
    /// Whether a call of a guarded session may run.
    Gate(Box<RawValue>),
    /// A call that the gate let through as a read or a change has ended.
    #[serde(rename_all = "camelCase")]
    Finish {
        id: String,
        is_change: bool,
        is_error: bool,
    },
    /// What followed `/stow`.
    Command(String),
    Close,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Moment {
    /// Before the host considers compacting.
    Step,
    /// After the host and every other plugin have had their say.
    Request,
    /// The request has failed.
    Refused,
    /// And nothing else is going to retry it.
    Abandoned,
}

#[derive(Deserialize)]
pub struct SpillOwners {
    /// Where this host process spills.
    pub root: Option<PathBuf>,
    pub ancestors: Vec<String>,
}

#[derive(Serialize)]
pub struct Response {
    pub id: u64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok(Answer),
    Error(String),
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Answer {
    Description {
        recall_tools: Vec<Value>,
        guard_tools: Vec<Value>,
        altered_call: String,
        /// What is wrong with the settings. Stow then only recalls.
        problem: Option<String>,
    },
    Offer {
        recall: bool,
        guard: bool,
    },
    Verdict(Verdict),
    Plan {
        appends: Vec<Append>,
        warnings: Vec<String>,
    },
    Reply {
        text: String,
        /// The text and its images, if it has any.
        content: Option<Value>,
        is_error: bool,
    },
    Done,
}

impl Answer {
    pub fn reply(said: Result<String, String>) -> Self {
        Self::Reply { is_error: said.is_err(), text: said.unwrap_or_else(|error| error), content: None }
    }
}
