//! What Stow did and why, worked out again from the log for the human who asks.

use stow_log::{Message, Role, Source, StepId};

use crate::text::FOLD_MARK;
use crate::{Tokens, Usd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decision {
    /// The request that it prepared.
    pub at: StepId,
    pub act: Act,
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
    Limit,
    Bulk,
    Hidden,
}

impl Act {
    /// `None` unless the message is one of Stow's edits.
    pub fn of(message: &Message) -> Option<Self> {
        match (&message.role, message.is_replacement()) {
            (Role::User(Source::Stow), true) => Some(Self::Seal),
            (Role::User(Source::Stow), false) => Some(Self::Restore),
            (Role::Result { .. }, true) => {
                message.texts().next()?.starts_with(FOLD_MARK).then_some(Self::Fold)
            }
            _ => None,
        }
    }
}
