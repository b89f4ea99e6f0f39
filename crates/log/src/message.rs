//! The messages that make up a request.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use serde::Deserialize;
use serde_json::Value;

use crate::{Seq, StepId, Usage};

/// How the ids of Stow's messages start.
pub(crate) const STOW_ID: &str = "stow-";

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub role: Role,
    pub blocks: Vec<Block>,
    pub placement: Placement,
    /// The host writes a message without one, then never loads the log again. Empty where the host supplies it.
    pub id: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    System,
    Developer,
    User(Source),
    Assistant(Reply),
    Result { at: StepId, call_id: String, is_error: bool },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub at: StepId,
    pub usage: Option<Usage>,
    /// The provider signed the reasoning, and may check it against the text before it.
    pub signed: bool,
}

/// Who wrote a user-role message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The human or, for a child's first own message, its parent.
    User,
    /// The human's late answer to a timed question.
    Answer,
    /// Another agent: a child's report, or a parent's follow-up.
    Agent {
        sender: String,
    },
    /// The host's notice that a child has finished, with its closing message.
    ChildSettled {
        child: String,
    },
    GoalRound,
    /// A skill that the human invoked.
    Skill,
    RuntimeContext(Vec<Section>),
    Clock,
    JobNotice,
    RepeatReminder,
    /// The summary left by the host's compaction.
    Checkpoint,
    Stow,
    /// Another part of the host, by name.
    Host(String),
    /// Anything else, by name. Never the human.
    Plugin(String),
}

/// One contributor's part of the runtime context.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Section {
    pub name: String,
    pub text: String,
}

impl Source {
    /// The host's name for the author.
    pub fn name(&self) -> &str {
        match self {
            Self::User => "user",
            Self::Answer => "user-question-reply",
            Self::Agent { .. } => "agent-message",
            Self::ChildSettled { .. } => "subagent-settled",
            Self::GoalRound => "goal",
            Self::Skill => "skill-invocation",
            Self::RuntimeContext(_) => "runtime-context",
            Self::Clock => "time-context",
            Self::JobNotice => "tool-jobs",
            Self::RepeatReminder => "repeat-tool-reminder",
            Self::Checkpoint => "compact-checkpoint",
            Self::Stow => "stow",
            Self::Host(name) | Self::Plugin(name) => name,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Block {
    Text(String),
    Reasoning(String),
    Call(ToolCall),
    Image(Image),
    /// A file or anything else without text, by its block type.
    Opaque(String),
}

/// The host's reference to a stored image.
#[derive(Clone, Debug, PartialEq)]
pub struct Image(pub Box<Value>);

impl Image {
    pub fn bytes(&self) -> u64 {
        self.0["bytes"].as_u64().unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, so not always valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    Append,
    /// Takes the place of the nodes from `start` to `end`, by position on the surface.
    Replace {
        start: Seq,
        end: Seq,
        cites: Vec<RangeInclusive<Seq>>,
    },
}

impl Message {
    pub fn reply(&self) -> Option<&Reply> {
        match &self.role {
            Role::Assistant(reply) => Some(reply),
            _ => None,
        }
    }

    pub fn source(&self) -> Option<&Source> {
        match &self.role {
            Role::User(source) => Some(source),
            _ => None,
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The text blocks, a newline between each two.
    pub fn text(&self) -> Cow<'_, str> {
        let mut texts = self.texts();
        let first = Cow::Borrowed(texts.next().unwrap_or_default());
        texts.fold(first, |joined, text| joined + "\n" + text)
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Image(image) => Some(image),
            _ => None,
        })
    }

    pub fn is_replacement(&self) -> bool {
        self.placement != Placement::Append
    }

    /// Whether its id is of the kind that Stow gives. Another plugin's copy has a new id, or the same one again.
    pub fn has_stows_id(&self) -> bool {
        self.id.as_ref().is_some_and(|id| id.starts_with(STOW_ID))
    }

    pub fn has_opaque(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block, Block::Opaque(_)))
    }
}
