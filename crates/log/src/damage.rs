//! What can be wrong with a log, and where.

use std::path::PathBuf;

use crate::Seq;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{}: {cause}", path.display(), line.map_or_default(|line| format!(":{line}")))]
pub struct Damage {
    pub path: PathBuf,
    /// Counted from 1 in the decompressed text; `None` if the file could not be opened.
    pub line: Option<u64>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("cannot be read: {0}")]
    Unreadable(String),
    #[error("not a session log: the first line is no session header ({0})")]
    NoHeader(String),
    #[error("log format {0} is unknown to this version of Stow, which reads formats 0, 2, 3 and 4")]
    UnknownFormat(u64),
    #[error("the line is longer than the limit of {} MiB", crate::lines::MAX_LINE_BYTES >> 20)]
    LineTooLong,
    #[error("it unpacks to more than the limit of {} times its size", crate::lines::MAX_EXPANSION)]
    UnpacksTooFar,
    #[error("malformed event: {0}")]
    Malformed(String),
    #[error("the log ends in the middle of a write; everything before this line is whole")]
    TornTail,
    #[error("half of a UTF-16 surrogate pair, read as U+FFFD")]
    LoneSurrogate,
    #[error("seq {found} where {expected} was due")]
    OutOfSequence { expected: Seq, found: Seq },
    #[error("unknown event type {0:?}; a host without the plugin that wrote it will not load this log")]
    UnknownEvent(String),
    #[error("a message without an id; the host will not load this log")]
    MessageWithoutId,
    #[error("a tool result was replaced while no turn was open; format 4 hosts will not load this log")]
    FoldOutsideTurn,
    #[error("a replacement of seq {start} to {end}, which is not a span of the surface")]
    NotOnSurface { start: Seq, end: Seq },
    #[error("a replacement hides seq {0} without citing it in sourceEventSeqs")]
    Uncited(Seq),
    #[error("a replacement cites seq {0}, which does not come before it")]
    CitesNothing(Seq),
    #[error("a replacement separates tool call {0:?} from its result")]
    SplitPair(String),
}

impl Cause {
    /// Whether the rest of the file went unread.
    pub fn stops_reading(&self) -> bool {
        matches!(
            self,
            Self::Unreadable(_)
                | Self::NoHeader(_)
                | Self::UnknownFormat(_)
                | Self::LineTooLong
                | Self::UnpacksTooFar
        )
    }

    /// Whether events that the file holds, or should hold, are missing from what was read.
    pub fn loses_events(&self) -> bool {
        self.stops_reading() || matches!(self, Self::Malformed(_))
    }
}

/// serde_json counts lines within the fragment it was given, which would contradict the log's own.
pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause).to_owned()
}
