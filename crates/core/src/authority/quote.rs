//! A record as it is to be shown now, with the status that the log gives it.

use super::record::Standing;
use super::{Kind, Ledger, Record, RecordIx};

#[derive(Clone, Debug)]
pub(crate) struct Quote<'a> {
    pub ix: RecordIx,
    pub record: &'a Record,
    pub status: Status<'a>,
    pub extent: Extent,
}

/// A part comes with the call that recalls the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extent {
    Whole,
    Opening,
    /// For a reply, which ends with its question.
    Ending,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status<'a> {
    Plain,
    /// `outcome` is how the prompt's turn ended, if it has.
    Prompt {
        is_delegated: bool,
        outcome: Option<&'a str>,
    },
    Superseded,
    Goal {
        phase: &'a str,
    },
    /// A foreground child has no id.
    Child {
        id: &'a str,
        is_running: bool,
    },
}

impl Ledger {
    /// `None` for a record of no more use.
    pub(crate) fn quote(&self, ix: RecordIx) -> Option<Quote<'_>> {
        let record = &self.records[ix];
        let subject = record.subject.as_str();
        let status = match (record.standing, record.kind) {
            (Standing::Retired, _) => return None,
            (Standing::Superseded, _) => Status::Superseded,
            (_, Kind::Prompt) => Status::Prompt {
                is_delegated: self.delegated_prompt == Some(ix),
                outcome: self.turn_ends.get(&record.turn).map(String::as_str),
            },
            (_, Kind::Goal) => Status::Goal { phase: subject },
            (_, Kind::Task | Kind::ChildResult) => Status::Child {
                id: subject,
                is_running: self.children.get(subject).is_some_and(Option::is_some),
            },
            _ => Status::Plain,
        };
        let is_reduced =
            status == Status::Superseded || record.kind == Kind::Reply && !self.is_recent_reply(ix);
        Some(Quote { ix, record, status, extent: if is_reduced { Extent::Opening } else { Extent::Whole } })
    }
}
