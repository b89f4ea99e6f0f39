//! The background children that a session has started.

use indexmap::IndexMap;
use stow_log::{Message, Source};

use super::{Action, Call, CallId};

#[derive(Debug)]
struct Child {
    started_by: CallId,
    running: bool,
}

/// By the child's session id or, for a one-shot child, its job id.
#[derive(Debug, Default)]
pub(crate) struct Children(IndexMap<String, Child>);

impl Children {
    /// The id that a delegation's result announces; `None` if the result is the child's own answer.
    pub fn started(result: &str) -> Option<&str> {
        let id = ["started subagent ", "started background subagent job "]
            .iter()
            .find_map(|announcement| result.strip_prefix(announcement))?;
        Some(id.trim_end()).filter(|id| !id.contains(char::is_whitespace))
    }

    pub fn contains(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    pub fn running(&self) -> impl Iterator<Item = (&str, CallId)> {
        self.0.iter().filter(|(_, child)| child.running).map(|(id, child)| (id.as_str(), child.started_by))
    }

    pub(super) fn observe_call(&mut self, call: &Call<'_>) {
        match call.action {
            _ if !call.succeeded() => {}
            Action::Delegate => {
                if let Some(id) = Self::started(&call.text()) {
                    self.0.insert(id.to_owned(), Child { started_by: call.id, running: true });
                }
            }
            Action::Send { agent } => self.set_running(agent, true),
            Action::JobOutput { job } if !call.text().contains("[status: running") => {
                self.set_running(job, false)
            }
            _ => {}
        }
    }

    pub(super) fn observe_message(&mut self, source: &Source, message: &Message) {
        match source {
            Source::ChildSettled { child } => self.set_running(child, false),
            Source::JobNotice => {
                let text = message.text();
                if let Some(job) =
                    text.strip_prefix("background job ").and_then(|rest| rest.split(' ').next())
                {
                    self.set_running(job, false);
                }
            }
            _ => {}
        }
    }

    fn set_running(&mut self, id: &str, running: bool) {
        if let Some(child) = self.0.get_mut(id) {
            child.running = running;
        }
    }
}
