//! What the gate asks of the world outside the log.

use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folder in a guarded workspace for the writer's lock and the contract's copy.
pub const GUARD_FOLDER: &str = ".dsh-stow";

pub trait Workspace {
    fn look(&self, path: &Path) -> File;

    /// Makes this session's family the only writer, if nothing stands in the way.
    fn claim(&mut self) -> Result<(), Obstacle>;

    /// Makes the readable copy of the contract say `terms`. True if someone else had altered it.
    fn export(&mut self, terms: &str) -> bool;
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Another session is writing.
    Busy,
    /// A writer died in the middle of a change.
    Unsettled,
    /// The lock or the record of changes cannot be used, for this reason.
    Broken(String),
}

#[derive(Clone, Debug)]
pub struct File {
    /// The same for every spelling of its path.
    pub identity: PathBuf,
    pub content: Content,
    /// It holds guarded mode's own state or settings.
    pub is_protected: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Absent,
    Unreadable(String),
    /// `text` is given only for a small file of valid UTF-8.
    Present {
        digest: [u8; 32],
        text: Option<Arc<str>>,
    },
    /// What a probe printed.
    Output(Arc<str>),
}

impl Content {
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Present { digest, .. }, Self::Present { digest: other, .. }) => digest == other,
            _ => self == other,
        }
    }

    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Present { text, .. } => text.as_deref(),
            Self::Output(text) => Some(text),
            Self::Absent | Self::Unreadable(_) => None,
        }
    }
}
