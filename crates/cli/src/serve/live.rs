//! One session of the host's, as the sidecar follows it.

use std::sync::{Arc, PoisonError};
use std::time::Instant;

use stow_audit::Books;
use stow_core::{
    Control, Fetched, Mandate, Reach, RecallError, Session, Settings, Switches, Tool, parse_arguments,
};
use stow_log::{Body, Cause, Event, Header, Seq};

use super::guard::{Leases, Post};
use super::protocol::{Action, Answer, Moment, SpillOwners};
use super::spills::Spills;
use super::{Shared, status};

pub struct Live {
    pub session: Session,
    pub books: Books,
    pub post: Post,
    /// Why it gets no more edits. Its events are still followed, for recall.
    pub fault: Option<String>,
    /// How the agent could call the recall tools at its latest step.
    pub reach: Option<Reach>,
    shared: Arc<Shared>,
    may_hold_lease: bool,
}

/// What a child takes from its parent.
pub struct Standing {
    switches: Switches,
    mandate: Option<Mandate>,
    family: String,
}

impl Live {
    pub(super) fn new(header: &str, shared: Arc<Shared>) -> Result<Self, Cause> {
        let (header, settings) = match Header::parse(header) {
            Err(unknown @ Cause::UnknownFormat(_)) => {
                (Header::parse_as_latest(header)?, Err(unknown.to_string()))
            }
            header => (header?, shared.settings.clone()),
        };
        let fault = settings.as_ref().err().cloned();
        let settings = settings.unwrap_or_else(|_| Arc::new(Settings::inert(&shared.config)));
        let books = Books::new(&header, settings.prices.clone());
        let session = Session::new(header, settings);
        let (post, reach) = (Post::new(&session), Some(Reach::Direct));
        Ok(Self { books, post, session, fault, reach, shared, may_hold_lease: false })
    }

    pub fn act(&mut self, action: Action) -> Result<Answer, String> {
        match action {
            Action::Event(event) => {
                self.apply(event.get()).unwrap_or_else(|cause| self.stop(cause.to_string()))
            }
            Action::Offer => {
                let session = &self.session;
                let recall = match self.fault {
                    Some(_) => session.hides() || session.holds_hidden_text(),
                    None => session.needs_recall_tools(),
                };
                return Ok(Answer::Offer { recall, guard: session.is_guarded() });
            }
            Action::Plan { moment, reach } => return Ok(self.sound()?.plan(moment, reach)),
            Action::Control { name, arguments } => {
                let control = Control::named(&name).ok_or_else(|| format!("there is no tool {name}"))?;
                let arguments = parse_arguments(arguments.get());
                return Ok(Answer::reply(self.sound()?.with_leases(|live, leases| {
                    live.post.control(&mut live.session, control, &arguments, leases)
                })));
            }
            Action::Gate(attempt) => {
                let attempt = serde_json::from_str(attempt.get())
                    .map_err(|error| format!("the call cannot be read: {error}"))?;
                let judge = |live: &mut Self, leases: &mut Leases| {
                    live.post.judge(&mut live.session, &attempt, leases)
                };
                return Ok(Answer::Verdict(self.sound()?.with_leases(judge)));
            }
            Action::Finish { id, is_change, is_error } => {
                self.with_leases(|live, leases| {
                    live.post.finish(&mut live.session, &id, is_change, is_error, leases)
                });
            }
            Action::Command(arguments) => return Ok(Answer::reply(status::answer(self, &arguments))),
            // The router and the worker see to these.
            Action::Start { .. }
            | Action::Ping
            | Action::Open(_)
            | Action::Close
            | Action::Parent(_)
            | Action::Tool { .. } => {}
        }
        Ok(Answer::Done)
    }

    pub fn stop(&mut self, cause: String) {
        if self.fault.is_none() {
            self.shared.diagnostics.iter().for_each(|log| log.stopped(&self.session));
            self.fault = Some(cause);
        }
        self.leave_workspace();
    }

    /// `None` if its state cannot be relied on.
    pub fn standing(&self) -> Option<Standing> {
        let (session, family) = (&self.session, self.post.family.clone());
        self.fault.is_none().then(|| Standing {
            switches: session.switches(),
            mandate: session.mandate(),
            family,
        })
    }

    pub fn follow_parent(&mut self, parent: Option<Standing>) {
        let inherited = parent.map(|Standing { switches, mandate, family }| {
            self.post.family = family;
            (switches, mandate)
        });
        self.session.follow_parent(inherited);
    }

    /// The error is for the model.
    pub fn fetch(
        &self,
        name: &str,
        arguments: &str,
        reach: Reach,
        owners: &SpillOwners,
    ) -> Result<Fetched, String> {
        let tool = Tool::named(name).ok_or_else(|| format!("there is no tool {name}"))?;
        let spills = Spills { session: &self.session.header().id, temp: &self.shared.temp, owners };
        let arguments = serde_json::from_str(arguments).map_err(|_| RecallError::NotAnObject);
        let fetched = arguments.and_then(|arguments| self.session.fetch(tool, &arguments, reach, &spills));
        fetched.map_err(|error| error.to_string())
    }

    /// Only guarded sessions take this lock.
    pub fn with_leases<T>(&mut self, work: impl FnOnce(&mut Self, &mut Leases) -> T) -> T {
        let shared = Arc::clone(&self.shared);
        let mut leases = shared.leases.lock().unwrap_or_else(PoisonError::into_inner);
        self.may_hold_lease = true;
        let done = work(self, &mut leases);
        leases.release_idle();
        done
    }

    pub fn leave_workspace(&mut self) {
        if self.may_hold_lease {
            self.with_leases(|live, leases| leases.leave(&live.session.header().id));
            self.may_hold_lease = false;
        }
    }

    fn sound(&mut self) -> Result<&mut Self, String> {
        match &self.fault {
            Some(fault) => Err(format!("session {}: {fault}", self.session.header().id)),
            None => Ok(self),
        }
    }

    fn apply(&mut self, json: &str) -> Result<(), Cause> {
        let event = Event::parse(json, Seq(0))?;
        if matches!(event.body, Body::TurnEnd { .. }) {
            self.leave_workspace();
        }
        self.books.apply(&event);
        self.session.apply(event)
    }

    fn plan(&mut self, moment: Moment, reach: Option<Reach>) -> Answer {
        let began = Instant::now();
        self.reach = reach;
        let plan = match moment {
            Moment::Step => self.session.before_step(reach),
            Moment::Request => self.session.before_request(reach),
            Moment::Refused => self.session.after_refusal(reach),
            Moment::Abandoned => self.session.as_last_resort(reach),
        };
        // By now the host has saved the last step, so the copy cannot get ahead of the log.
        if matches!(moment, Moment::Request) {
            self.post.follow(&self.session);
        }
        if let Some(log) = &self.shared.diagnostics {
            log.planned(&self.session, moment, &plan, self.books.next_input().0, began.elapsed());
        }
        let appends = plan.edits.iter().map(|edit| edit.spell(self.session.header().format)).collect();
        Answer::Plan { appends, warnings: plan.warnings }
    }
}
