//! One JSON object a line, each way. Only a request with an `id` is answered.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use stow_core::Reach;
use stow_log::Append;

/// A running host keeps its adapter when an upgrade replaces the binary, so the two check this.
pub const VERSION: u32 = 1;

#[derive(Deserialize)]
pub struct Request<'a> {
    pub id: Option<u64>,
    #[serde(default)]
    pub session: String,
    #[serde(borrow, rename = "do")]
    pub action: Action<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action<'a> {
    Start {
        protocol: u32,
        settings: Value,
        /// The host's temporary folder.
        temp: PathBuf,
    },
    /// The session's header. Its events follow from the first.
    Open(#[serde(borrow)] &'a RawValue),
    Event(#[serde(borrow)] &'a RawValue),
    Step {
        reach: Option<Reach>,
    },
    Tool {
        name: String,
        #[serde(borrow)]
        arguments: &'a RawValue,
        reach: Reach,
        spills: SpillOwners,
    },
    Close,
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
        active: bool,
        tools: Vec<Value>,
        /// Otherwise the tools are only for agents that see text matching `locator_pattern`.
        tools_for_all: bool,
        locator_pattern: &'static str,
    },
    Plan {
        appends: Vec<Append>,
        warnings: Vec<String>,
    },
    Recalled {
        text: String,
        is_error: bool,
    },
    Done,
}
