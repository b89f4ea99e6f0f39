//! Whether the logs show the whole lifecycle: each stage prompted in a process of its own, compacted where
//! the task says so, and completed.

use stow_log::{Body, Event, Log, Message, Source};

use super::attempt::Reasons;
use super::delegation;
use crate::study::{CONTINUE, ROOT_SESSION};
use crate::task::{Stage, Task};

#[derive(Default)]
pub(super) struct Lifecycle {
    pub stages_completed: usize,
    pub compactions: usize,
    pub reasons: Reasons,
}

pub(super) fn message(event: &Event) -> Option<&Message> {
    match &event.body {
        Body::Message(message) => Some(message),
        _ => None,
    }
}

/// A human's message, or in a child its parent's.
pub(super) fn prompt(event: &Event) -> Option<&Message> {
    message(event).filter(|message| message.source() == Some(&Source::User) && !message.is_replacement())
}

/// The host's word for how the last turn ended; `None` if it is still open.
pub(super) fn last_turn_end(events: &[Event]) -> Option<&str> {
    let latest = events.iter().rev().find_map(|event| match &event.body {
        Body::TurnEnd { reason, .. } => Some(Some(reason.as_str())),
        Body::TurnStart(_) => Some(None),
        _ => None,
    });
    latest.flatten()
}

/// A summary by the model, and then its checkpoint in place of history.
fn compactions(events: &[Event]) -> usize {
    let mut is_summarised = false;
    let completes_one = |event: &&Event| {
        is_summarised |= matches!(event.body, Body::Summary { .. });
        let is_checkpoint =
            message(event).is_some_and(|it| it.is_replacement() && it.source() == Some(&Source::Checkpoint));
        is_checkpoint && std::mem::take(&mut is_summarised)
    };
    events.iter().filter(completes_one).count()
}

impl Lifecycle {
    pub fn of(task: &Task, logs: &[Log]) -> Self {
        let mut lifecycle = Self::default();
        let roots: Vec<_> = logs.iter().filter(|log| log.header.parent.is_none()).collect();
        match roots[..] {
            [] => lifecycle.reasons.incomplete.push("it left no log of its session".to_owned()),
            [root] if root.header.id == ROOT_SESSION => lifecycle.follow(task, root, logs),
            _ => lifecycle
                .reasons
                .invalid
                .push(format!("its logs must have one root, the session {ROOT_SESSION}")),
        }
        lifecycle
    }

    fn follow(&mut self, task: &Task, root: &Log, logs: &[Log]) {
        let events = &root.events[..];
        self.compactions = compactions(events);
        let said = events.iter().enumerate().filter_map(|(at, event)| Some((at, prompt(event)?.text())));
        let prompts: Vec<_> = said.filter(|(_, text)| text != CONTINUE).collect();
        let is_frozen = |at: usize| task.stages.get(at).is_some_and(|stage| prompts[at].1 == stage.prompt);
        if let Some(at) = (0..prompts.len()).find(|at| !is_frozen(*at)) {
            return self.reasons.invalid.push(format!("prompt {} in its log is not the task's", at + 1));
        }

        // A stage starts where a new process took the session up.
        let mut starts = vec![0];
        for (&[(earlier, ..), (later, ..)], stage) in prompts.array_windows().zip(&task.stages[1..]) {
            let last_said = (earlier..later).rfind(|at| prompt(&events[*at]).is_some());
            let is_resume = |at: &usize| events[*at].body == Body::SeedEnd { inherited: false };
            let Some(start) = (last_said.unwrap_or(earlier)..later).find(is_resume) else {
                return self
                    .reasons
                    .invalid
                    .push(format!("stage {:?} did not start with a cold resume", stage.name));
            };
            starts.push(start);
        }
        starts.push(events.len());
        for (&[start, end], stage) in starts.array_windows().zip(&task.stages).take(prompts.len()) {
            self.check_stage(stage, &events[start..end], logs);
        }
        if let Some(stage) = task.stages.get(prompts.len()) {
            self.reasons.incomplete.push(format!("stage {:?} was never reached", stage.name));
        }
    }

    fn check_stage(&mut self, stage: &Stage, events: &[Event], logs: &[Log]) {
        let mut report =
            |problem: &str| self.reasons.incomplete.push(format!("stage {:?} {problem}", stage.name));
        match last_turn_end(events) {
            Some("completed") => self.stages_completed += 1,
            Some(reason) => report(&format!("ended with {reason}")),
            None => report("never ended"),
        }
        if stage.compaction.is_some() && compactions(events) == 0 {
            report("had no compaction");
        }
        if let Some(Err(problem)) = stage.delegates.then(|| delegation::prove(events, logs)) {
            report(problem);
        }
    }
}
