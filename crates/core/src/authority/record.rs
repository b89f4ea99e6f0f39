//! One governing text, or one that is needed to understand another.

use stow_log::{Image, Seq, StepId};

/// A position in the ledger, so ordered by time.
pub(crate) type RecordIx = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A human's message or, in a child, the one that its parent started it with.
    Prompt,
    Question,
    Answer,
    /// Approved.
    Plan,
    /// A plan that was not approved.
    Proposal,
    PlanFeedback,
    Goal,
    Todos,
    /// What a running child was told.
    Task,
    ChildResult,
    /// From an agent that is not a child of this one, which is to say its parent.
    AgentMessage,
    Skill,
    /// The model's own words to the human.
    Reply,
    /// Guarded mode's terms.
    Contract,
    /// The states of the contract's items.
    Progress,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Standing {
    Current,
    /// A later plan has taken its place. Its opening still explains the work done under it.
    Superseded,
    /// Of no more use: a finished child's task, a skill loaded again, an earlier goal or todo list.
    Retired,
}

/// A tool call, as the recall tools name it. `call` and `nested` count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub at: StepId,
    pub call: usize,
    pub nested: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    /// Among a turn's messages.
    Turn(u32),
    /// In a step's reply.
    Reply(StepId),
    /// In the arguments of one of a step's calls.
    Arguments(StepId),
    Result(Address),
    /// The host's current state, kept in no one message.
    State,
}

#[derive(Debug)]
pub struct Record {
    pub kind: Kind,
    pub seq: Seq,
    pub turn: u32,
    pub text: String,
    /// The replacement that hid the last message to show it.
    pub lost_by: Option<Seq>,
    pub(crate) place: Place,
    /// The reply that a prompt followed, or the question of an answer.
    pub(crate) answers: Option<RecordIx>,
    pub(crate) images: Vec<Image>,
    pub(crate) has_other_attachment: bool,
    /// The messages on the surface that show it, or its opening and how to recall it.
    pub(crate) holders: Vec<Seq>,
    /// A child's id, or the goal's phase.
    pub(super) subject: String,
    pub(super) standing: Standing,
    /// The event that it came from, or another plugin's latest rewriting of that.
    pub(super) message: Seq,
}

impl Kind {
    /// Short of room, the lowest gives way first: children's results first, the human's words last.
    pub(crate) fn rank(self) -> u8 {
        match self {
            Self::ChildResult => 0,
            Self::Reply | Self::Proposal => 1,
            Self::Skill => 2,
            Self::Task | Self::Todos | Self::Question | Self::Progress => 3,
            Self::Plan | Self::Contract => 4,
            Self::AgentMessage | Self::Goal | Self::PlanFeedback | Self::Answer | Self::Prompt => 5,
        }
    }

    /// The human's own words, or in a child its parent's.
    pub(crate) fn is_humans(self) -> bool {
        self.rank() == Self::Prompt.rank()
    }

    /// State is quoted wherever the latest entry is, so its turn does not identify it.
    pub(super) fn key(self, turn: u32) -> (Self, u32) {
        (
            self,
            if matches!(self, Self::Goal | Self::Todos | Self::Task | Self::Contract | Self::Progress) {
                0
            } else {
                turn
            },
        )
    }

    /// In words for the user.
    pub fn name(self) -> &'static str {
        match self {
            Self::Prompt => "prompt",
            Self::Question => "question",
            Self::Answer => "answer",
            Self::Plan => "approved plan",
            Self::Proposal => "unapproved plan",
            Self::PlanFeedback => "feedback on a plan",
            Self::Goal => "goal",
            Self::Todos => "todo list",
            Self::Task => "running child's task",
            Self::ChildResult => "child's result",
            Self::AgentMessage => "parent's message",
            Self::Skill => "skill",
            Self::Reply => "reply",
            Self::Contract => "contract",
            Self::Progress => "states of the contract's items",
        }
    }
}

impl Record {
    pub(super) fn new(kind: Kind, seq: Seq, turn: u32, place: Place, text: impl Into<String>) -> Self {
        Self {
            kind,
            seq,
            turn,
            text: text.into(),
            lost_by: None,
            place,
            answers: None,
            images: Vec::new(),
            has_other_attachment: false,
            holders: Vec::new(),
            subject: String::new(),
            standing: Standing::Current,
            message: seq,
        }
    }

    pub(super) fn about(mut self, subject: &str) -> Self {
        subject.clone_into(&mut self.subject);
        self
    }

    /// Whether it must be in every request. The rest only accompany those that must.
    pub(crate) fn is_source(&self) -> bool {
        self.standing == Standing::Current
            && !matches!(
                self.kind,
                Kind::Question | Kind::Proposal | Kind::Todos | Kind::Reply | Kind::Progress
            )
    }
}
