//! `dsh-stow serve`: the sidecar. One process serves all sessions of a host, until its input ends.

mod protocol;
mod spills;

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Context, Result};
use stow_core::{ActivationMode, LOCATOR_PATTERN, RecallError, Session, Settings, Tool, tool_schemas};
use stow_log::{Event, Header, Seq, repair_surrogates};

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
    settings: Option<Settings>,
    temp: PathBuf,
    /// A session whose log could not be followed keeps the reason, and gets no more edits.
    sessions: HashMap<String, Result<Session, String>>,
}

impl Sidecar {
    fn handle(&mut self, id: &str, action: Action<'_>) -> Result<Answer, String> {
        match action {
            Action::Start { protocol, .. } if protocol != VERSION => {
                Err("the engine is of another version than the adapter; restart the host".to_owned())
            }
            Action::Start { settings, temp, .. } => {
                let settings = self.settings.insert(Settings::parse(&settings)?);
                self.temp = temp;
                Ok(Answer::Description {
                    active: settings.activation_mode != ActivationMode::Off,
                    tools: tool_schemas(),
                    tools_for_all: settings.tape,
                    locator_pattern: LOCATOR_PATTERN,
                })
            }
            Action::Open(header) => {
                let session =
                    Header::parse(header.get()).map(Session::new).map_err(|cause| cause.to_string());
                self.sessions.insert(id.to_owned(), session);
                Ok(Answer::Done)
            }
            Action::Event(event) => {
                if let Some(Ok(session)) = self.sessions.get_mut(id)
                    && let Err(cause) =
                        Event::parse(event.get(), Seq(0)).and_then(|event| session.apply(event))
                {
                    return self.give_up(id, cause.to_string());
                }
                Ok(Answer::Done)
            }
            Action::Step { reach } => {
                let session = self.session(id)?;
                let plan =
                    session.before_step(self.settings.as_ref().ok_or("the engine was not started")?, reach);
                let appends = plan.edits.iter().map(|edit| edit.spell(session.header().format)).collect();
                Ok(Answer::Plan { appends, warnings: plan.warnings })
            }
            Action::Tool { name, arguments, reach, spills } => {
                let session = self.session(id)?;
                let tool = Tool::named(&name).ok_or_else(|| format!("there is no tool {name}"))?;
                let spills = Spills { session: id, temp: &self.temp, owners: &spills };
                let recalled = serde_json::from_str(arguments.get())
                    .map_err(|_| RecallError::NotAnObject)
                    .and_then(|arguments| session.recall(tool, &arguments, reach, &spills));
                Ok(Answer::Recalled {
                    is_error: recalled.is_err(),
                    text: recalled.unwrap_or_else(|error| error.to_string()),
                })
            }
            Action::Close => {
                self.sessions.remove(id);
                Ok(Answer::Done)
            }
        }
    }

    fn session(&self, id: &str) -> Result<&Session, String> {
        let session = self.sessions.get(id).ok_or_else(|| format!("session {id} is not open"))?;
        session.as_ref().map_err(|reason| format!("session {id}: {reason}"))
    }

    fn give_up(&mut self, id: &str, reason: String) -> Result<Answer, String> {
        self.sessions.insert(id.to_owned(), Err(reason.clone()));
        Err(reason)
    }
}
