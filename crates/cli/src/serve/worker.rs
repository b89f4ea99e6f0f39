//! One session's thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use stow_core::{Fetched, Recollection};

use super::live::{Live, Standing};
use super::protocol::{Action, Answer};
use super::{Answers, Shared};

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;
const INTERNAL_ERROR: &str = "an internal error in Stow";

pub enum Job {
    Act {
        id: Option<u64>,
        action: Action,
    },
    /// These two pass a parent's state to its child, as of the parent's events so far.
    TellChild(Sender<Standing>),
    HearParent(Receiver<Standing>),
}

/// The thread ends when the sender is dropped.
pub(super) fn start(header: &str, shared: &Arc<Shared>, answers: Answers) -> Result<Sender<Job>, String> {
    let mut live = Live::new(header, Arc::clone(shared)).map_err(|cause| cause.to_string())?;
    let (sender, jobs) = mpsc::channel();
    let work = move || {
        for job in jobs {
            let id = if let Job::Act { id, .. } = job { id } else { None };
            let is_recall = matches!(job, Job::Act { action: Action::Tool { .. }, .. });
            if catch_unwind(AssertUnwindSafe(|| perform(&mut live, job, &answers))).is_err() {
                // A recall changes nothing, so it cannot have left anything half done.
                if !is_recall {
                    live.stop(INTERNAL_ERROR.to_owned());
                }
                answers.give(id, Err(INTERNAL_ERROR.to_owned()));
            }
        }
        live.leave_workspace();
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map_err(|error| error.to_string())?;
    Ok(sender)
}

fn perform(live: &mut Live, job: Job, answers: &Answers) {
    match job {
        Job::TellChild(child) => live.standing().into_iter().for_each(|standing| drop(child.send(standing))),
        Job::HearParent(parent) => live.follow_parent(parent.recv().ok()),
        Job::Act { id, action: Action::Tool { name, arguments, reach, spills } } => {
            match live.fetch(&name, arguments.get(), reach, &spills) {
                // The session's children wait for this thread, and must not for a pattern.
                Ok(fetched) if fetched.is_slow() => {
                    let answers = answers.clone();
                    thread::spawn(move || answers.give(id, Ok(page(fetched))));
                }
                Ok(fetched) => answers.give(id, Ok(page(fetched))),
                Err(error) => answers.give(id, Ok(Answer::reply(Err(error)))),
            }
        }
        Job::Act { id, action } => answers.give(id, live.act(action)),
    }
}

fn page(fetched: Fetched) -> Answer {
    match fetched.page() {
        Ok(Recollection { text, images }) => {
            let content = (!images.is_empty()).then(|| stow_log::content(&text, &images));
            Answer::Reply { text, content, is_error: false }
        }
        Err(error) => Answer::reply(Err(error.to_string())),
    }
}
