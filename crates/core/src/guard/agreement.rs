//! Guarded mode's state, as a fold over the log.

use std::sync::Arc;

use stow_log::{Body, Event, Role, Seq, Source};

use super::control::{Checkpoint, parse};
use super::policy::Class;
use super::{Contract, Control, Policy};
use crate::action::Action;
use crate::authority::Record;
use crate::transcript::{Call, CallId, Transcript};
use crate::{Command, text};

/// How every host starts the result that it gives a call cut off by a crash.
const OUTCOME_UNKNOWN: &str = "The tool call was interrupted after it was recorded";

#[derive(Debug, Default)]
pub(crate) struct Agreement {
    pub contract: Option<Arc<Contract>>,
    /// Where the request ended whose reply last called `contract`. It held every instruction up to there.
    pub confirmed_through: Option<Seq>,
    /// Where the next request ends so far, and where the latest reply's did.
    next_request_end: Option<Seq>,
    request_end: Option<Seq>,
    /// Changes that a crash cut off, until they are settled.
    pub interrupted: Vec<CallId>,
    pub last_replacement: Option<Seq>,
    /// The last time that someone other than Stow replaced history with a summary.
    pub last_compaction: Option<Seq>,
    /// Some request offered the two tools. It is all that a child's own log says of the mode.
    pub was_offered: bool,
}

impl Agreement {
    pub fn observe(&mut self, event: &Event) {
        match &event.body {
            Body::Request(request) => {
                self.was_offered |=
                    request.system.iter().chain([&request.tools]).any(|text| Control::are_among(text));
            }
            Body::StepStart(_) => self.next_request_end = Some(event.seq),
            Body::Message(message) => {
                // A goal can be logged while a request is in flight, and so before a reply that never saw it.
                match message.role {
                    Role::Assistant(_) => self.request_end = self.next_request_end,
                    _ => self.next_request_end = Some(event.seq),
                }
                // In code mode the tools are described in the system prompt.
                self.was_offered |= message.role == Role::System && message.texts().any(Control::are_among);
                if message.is_replacement() {
                    self.last_replacement = Some(event.seq);
                    if message.source().is_some_and(|source| *source != Source::Stow) {
                        self.last_compaction = Some(event.seq);
                    }
                }
            }
            body => match Command::of(body) {
                Some(Command::Settle) => self.interrupted.clear(),
                Some(Command::Guard(false)) => self.confirmed_through = None,
                _ => {}
            },
        }
    }

    /// `policy` is `None` if the human has switched the mode off.
    pub fn finished(&mut self, transcript: &Transcript, call: &Call<'_>, policy: Option<&Policy>) {
        let is_child = transcript.header.delegated;
        if call.is_error() {
            let could_change = if is_child { self.was_offered } else { self.contract.is_some() };
            // A program's calls reach the disk only with its result, so it may have made any.
            let changes = |policy: &Policy| {
                *call.action == Action::Program
                    || policy.classify(call.name, call.action, &call.parsed_arguments()) != Class::Open
            };
            if could_change && call.text().starts_with(OUTCOME_UNKNOWN) && policy.is_some_and(changes) {
                self.interrupted.push(call.id);
            }
            return;
        }
        // Another plugin may own a tool of the same name, so a call counts only with Stow's answer.
        match Control::named(call.name).filter(|control| call.text().starts_with(text::guard::mark(*control)))
        {
            Some(Control::Contract) if !is_child => {
                let current = self.contract.clone().unwrap_or_default();
                if let Ok(next) =
                    parse(&call.parsed_arguments()).and_then(|patch| current.revised(patch, call.id.step))
                {
                    self.contract = Some(Arc::new(next));
                    self.confirmed_through = self.request_end;
                }
            }
            Some(Control::Checkpoint) => {
                let Ok(checkpoint) = parse::<Checkpoint>(&call.parsed_arguments()) else { return };
                if checkpoint.settle.is_some() {
                    self.interrupted.clear();
                }
                if let Some(contract) = &mut self.contract {
                    checkpoint.apply(Arc::make_mut(contract));
                }
            }
            _ => {}
        }
    }

    /// What the human has said since the contract was last set or confirmed, newest first.
    pub fn unanswered<'a>(&self, transcript: &'a Transcript) -> impl Iterator<Item = &'a Record> {
        transcript.ledger.instructions().rev().take_while(|record| Some(record.seq) > self.confirmed_through)
    }
}
