//! `dsh-stow serve`: the sidecar. One process serves all sessions of a host, until its input ends.

mod guard;
mod live;
mod protocol;
mod spills;
mod status;

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use stow_core::{Control, Settings, Verdict, tool_schemas};
use stow_log::{Header, repair_surrogates};

use self::guard::Leases;
use self::live::Live;
use self::protocol::{Action, Answer, Outcome, Request, Response, VERSION};
use self::spills::Spills;

pub fn run(mut input: impl BufRead, mut output: impl Write) -> Result<()> {
    let mut sidecar = Sidecar::default();
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        repair_surrogates(&mut line);
        let Request { id, session, action } =
            serde_json::from_slice(&line).context("not a request of the adapter's")?;
        // A fault of ours in one session must not cost the others their engine.
        let handled = catch_unwind(AssertUnwindSafe(|| sidecar.handle(&session, action)))
            .unwrap_or_else(|_| sidecar.give_up(&session, "an internal error in Stow".to_owned()));
        sidecar.leases.release_idle();
        if let Some(id) = id {
            let mut reply = serde_json::to_vec(&Response {
                id,
                outcome: handled.map_or_else(Outcome::Error, Outcome::Ok),
            })?;
            reply.push(b'\n');
            output.write_all(&reply)?;
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

#[derive(Default)]
struct Sidecar {
    /// `None` until the adapter has started it with a protocol and settings that it accepts.
    settings: Option<Arc<Settings>>,
    temp: PathBuf,
    /// A session whose log could not be followed keeps the reason, and gets no more edits.
    sessions: HashMap<String, Result<Live, String>>,
    leases: Leases,
}

impl Sidecar {
    fn handle(&mut self, id: &str, action: Action<'_>) -> Result<Answer, String> {
        match action {
            Action::Start { protocol, .. } if protocol != VERSION => {
                return Err("the engine is of another version than the adapter; restart the host".to_owned());
            }
            Action::Start { settings, temp, .. } => {
                (self.settings, self.temp) = (Some(Arc::new(Settings::parse(&settings)?)), temp);
                return Ok(Answer::Description {
                    recall_tools: tool_schemas(),
                    guard_tools: Control::ALL.map(Control::schema).into(),
                    altered_call: Verdict::for_altered_call(),
                });
            }
            Action::Open(header) => {
                let settings = self.settings.as_ref().ok_or("the engine was not started")?;
                let live = Header::parse(header.get()).map(|header| Live::new(header, settings));
                self.sessions.insert(id.to_owned(), live.map_err(|cause| cause.to_string()));
            }
            Action::Event(event) => {
                let (live, leases) = self.at_work(id)?;
                if let Err(cause) = live.apply(event.get(), leases) {
                    return self.give_up(id, cause.to_string());
                }
            }
            Action::Parent(parent) => {
                let parent = parent.and_then(|parent| self.live(&parent).ok());
                let (standing, family) = parent
                    .map(|Live { session, post, .. }| {
                        ((session.switches(), session.mandate()), post.family.clone())
                    })
                    .unzip();
                let Live { session, post, .. } = self.live(id)?;
                session.follow_parent(standing);
                post.family = family.unwrap_or_else(|| post.family.clone());
            }
            Action::Offer => {
                let session = &self.live(id)?.session;
                return Ok(Answer::Offer {
                    recall: session.needs_recall_tools(),
                    guard: session.is_guarded(),
                });
            }
            Action::Plan { moment, reach } => return Ok(self.live(id)?.plan(moment, reach)),
            Action::Tool { name, arguments, reach, spills } => {
                let temp = self.temp.clone();
                return self.live(id)?.tool(
                    &name,
                    arguments.get(),
                    reach,
                    &Spills { session: id, temp: &temp, owners: &spills },
                );
            }
            Action::Control { name, arguments } => {
                return self
                    .at_work(id)
                    .and_then(|(live, leases)| live.control(&name, arguments.get(), leases));
            }
            Action::Gate(attempt) => {
                return self.at_work(id).and_then(|(live, leases)| live.gate(attempt.get(), leases));
            }
            Action::Finish { id: call, is_change, is_error } => {
                let (Live { session, post, .. }, leases) = self.at_work(id)?;
                post.finish(session, &call, is_change, is_error, leases);
            }
            Action::Command(arguments) => {
                return self
                    .at_work(id)
                    .map(|(live, leases)| Answer::reply(status::answer(live, &arguments, leases)));
            }
            Action::Close => {
                self.sessions.remove(id);
                self.leases.leave(id);
            }
        }
        Ok(Answer::Done)
    }

    fn live(&mut self, id: &str) -> Result<&mut Live, String> {
        self.at_work(id).map(|(live, _)| live)
    }

    fn at_work(&mut self, id: &str) -> Result<(&mut Live, &mut Leases), String> {
        let live = self.sessions.get_mut(id).ok_or_else(|| format!("session {id} is not open"))?;
        Ok((live.as_mut().map_err(|reason| format!("session {id}: {reason}"))?, &mut self.leases))
    }

    fn give_up(&mut self, id: &str, reason: String) -> Result<Answer, String> {
        self.sessions.insert(id.to_owned(), Err(reason.clone()));
        self.leases.leave(id);
        Err(reason)
    }
}
