//! What Stow did and why, worked out again from the log for the human who asks.

use stow_log::{Message, Role, Source, StepId};

use crate::text::{FOLD_MARK, RECOVERY_MARK, holds_locator};
use crate::{Limit, Tokens, Usd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    /// The request that it prepared.
    pub at: StepId,
    /// `None` where Stow left a limit to the host's compaction.
    pub act: Option<Act>,
    /// Negative for text added.
    pub removed: Tokens,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Seal,
    Fold,
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// A seal is due once `rent`, the cost so far of carrying `raw`, reaches its `price`.
    Balance {
        raw: Tokens,
        rent: Usd,
        price: Usd,
    },
    TooLittle {
        raw: Tokens,
    },
    /// The rent has reached the price, but the session may end before a seal earns it back.
    Unlikely {
        raw: Tokens,
    },
    Limit(Limit),
    /// The request goes on to meet this limit as it would on the stock host.
    SteppedAside(Limit, Hindrance),
    /// The host compacted sooner than its defaults would.
    Unforeseen,
    /// A seal would have spared the compaction, and none was written.
    Unwritten,
    /// What had been shortened fits again.
    Room,
    Bulk,
    Hidden,
    SwitchedOff,
    TapeOff,
    NoRecallTools,
    NoReplyYet,
    /// The latest step has reasoning that the provider has bound to everything before it.
    BoundReasoning,
}

/// Why Stow did nothing about a limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hindrance {
    /// What is left must stay in view.
    TooLittleToGain,
    /// A seal would take the bill too far above the stock host's.
    TooDear,
}

impl Act {
    /// `None` unless the message is one of Stow's edits.
    pub fn of(message: &Message) -> Option<Self> {
        let starts_with = |mark| message.texts().next().is_some_and(|text| text.starts_with(mark));
        match (&message.role, message.is_replacement()) {
            (Role::User(Source::Stow), true) if !starts_with(RECOVERY_MARK) => Some(Self::Seal),
            (Role::User(Source::Stow), _) => Some(Self::Restore),
            (Role::Result { .. }, true) => starts_with(FOLD_MARK).then_some(Self::Fold),
            _ => None,
        }
    }
}

/// Whether the message is Stow's and sends the model to a recall tool.
pub fn hides_text(message: &Message) -> bool {
    let is_stows = message.source() == Some(&Source::Stow) || Act::of(message).is_some();
    is_stows && holds_locator(&message.text())
}
