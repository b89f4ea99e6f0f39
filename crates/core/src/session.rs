//! The core's one entry point.

use serde_json::Value;
use stow_log::{Cause, Edit, Event, Header};

use crate::transcript::Transcript;
use crate::{Reach, RecallError, Settings, SpillStore, Tool, recall, tape};

/// One session, as far as its events have been applied.
#[derive(Debug)]
pub struct Session {
    transcript: Transcript,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// In the order to append them. The log is sound after each, so a crash between two does no harm.
    pub edits: Vec<Edit>,
    /// For the user. A warning recurs for as long as its cause does.
    pub warnings: Vec<String>,
}

impl Session {
    pub fn new(header: Header) -> Self {
        Self { transcript: Transcript::new(header) }
    }

    pub fn header(&self) -> &Header {
        &self.transcript.header
    }

    /// Takes the log's next event. An edit has no effect here until it comes back as an event.
    pub fn apply(&mut self, event: Event) -> Result<(), Cause> {
        self.transcript.apply(event)
    }

    /// What to hide before the next request. `reach` is `None` if this agent cannot call the recall tools.
    pub fn before_step(&self, settings: &Settings, reach: Option<Reach>) -> Plan {
        match reach {
            Some(reach) if settings.tape && self.may_edit() => tape::plan(&self.transcript, settings, reach),
            _ => Plan::default(),
        }
    }

    /// Answers one call of a recall tool, with at most one page.
    pub fn recall(
        &self,
        tool: Tool,
        arguments: &Value,
        reach: Reach,
        spills: &dyn SpillStore,
    ) -> Result<String, RecallError> {
        recall::Recall { transcript: &self.transcript, reach, spills }.answer(tool, arguments)
    }

    /// Writes are safe only inside a turn, and a child gets none before its own first reply.
    fn may_edit(&self) -> bool {
        let transcript = &self.transcript;
        let turn_is_open = transcript.turns.last_key_value().is_some_and(|(_, turn)| turn.end.is_none());
        let last_reply = transcript.steps.last().map(|step| transcript.nodes[step.reply].seq);
        let header = &transcript.header;
        turn_is_open && last_reply.is_some_and(|seq| !header.delegated || header.seed.is_own(seq))
    }
}
