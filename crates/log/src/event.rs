//! The events Stow understands, with format differences removed.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::Message;

/// An event's position in its log. Migration to a newer format renumbers these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seq(pub u64);

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One model request within a turn. Both count from 1 and survive migration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StepId {
    pub turn: u32,
    pub step: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub seq: Seq,
    /// Milliseconds since the Unix epoch.
    pub time: i64,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    TurnStart(u32),
    TurnEnd {
        turn: u32,
        /// The host's word: `completed`, `error`, `interrupted`, `aborted`, `blocked` or `max-tokens`.
        reason: String,
    },
    StepStart(StepId),
    Message(Message),
    Nested(NestedCall),
    Request(Request),
    /// The context window of the route in use, if the host knows it.
    Window(Option<u64>),
    /// A request that got no reply.
    Attempt(Failure),
    /// The human ran a slash command.
    Command {
        name: String,
        arguments: String,
    },
    /// In a child's log: the description under which it was started.
    Descriptor {
        label: Option<String>,
    },
    Todos(Vec<Todo>),
    /// `None` when the goal was cleared.
    Goal(Option<Goal>),
    SeedEnd {
        inherited: bool,
    },
    CompactionStart {
        /// The human asked for it. Otherwise a limit did.
        is_manual: bool,
    },
    /// The host's compaction called the model.
    Summary {
        usage: Option<Usage>,
        /// Provider and model, where the log names them.
        route: Option<(String, String)>,
    },
    CompactionFailed(String),
    /// A packed row that stands for this many stream chunks, each with a seq of its own.
    Chunks(u64),
    /// A host event that Stow has no use for, or one marked ignorable.
    Other,
    /// An event type that the host itself refuses to load.
    Unknown(String),
}

/// Why a request got no reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// More tokens than the model's window holds. The host answers this with a compaction.
    Overflow,
    /// More bytes than a gateway takes.
    TooLarge,
    TooManyMessages,
    /// Something else about the request itself.
    Invalid,
    /// The account, the network or the provider.
    Other,
}

/// A tool call made by a `run_code` program. The model sees only what the program returns.
#[derive(Clone, Debug, PartialEq)]
pub struct NestedCall {
    pub root_call_id: String,
    pub name: String,
    /// JSON text.
    pub arguments: String,
    pub is_error: bool,
    pub text: String,
}

/// What every request carries besides its messages, until the next header.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub provider: String,
    pub model: String,
    pub max_tokens: Option<u64>,
    pub effort: Option<String>,
    /// The system prompt in formats 0 and 2; later formats keep it on the surface.
    pub system: Option<String>,
    /// The tool schemas as JSON text.
    pub tools: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Todo {
    pub content: String,
    pub status: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Goal {
    pub objective: String,
    pub phase: String,
}

/// Billed tokens. `miss` includes cache writes and `output` includes reasoning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub miss: u64,
    pub hit: u64,
    pub output: u64,
}

impl Usage {
    pub fn input(self) -> u64 {
        self.miss.saturating_add(self.hit)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.miss = self.miss.saturating_add(other.miss);
        self.hit = self.hit.saturating_add(other.hit);
        self.output = self.output.saturating_add(other.output);
    }
}

impl Event {
    pub fn next_seq(&self) -> Seq {
        Seq(self.seq.0.saturating_add(if let Body::Chunks(count) = self.body { count } else { 1 }))
    }

    /// Whether the surface as it stood before this event was sent to the model.
    pub fn is_request(&self) -> bool {
        match &self.body {
            Body::Message(message) => message.reply().is_some() && !message.is_replacement(),
            body => matches!(body, Body::Attempt(_)),
        }
    }

    /// What this event was billed, if it records a model call.
    pub fn usage(&self) -> Option<Usage> {
        match &self.body {
            Body::Message(message) => message.reply()?.usage,
            Body::Summary { usage, .. } => *usage,
            _ => None,
        }
    }
}
