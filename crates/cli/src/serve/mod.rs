//! `dsh-stow serve`: the sidecar. One process serves all sessions of a host, until its input ends.
//!
//! This thread only reads and routes. Each session has a thread of its own, so none waits for another.

mod diagnostics;
mod guard;
mod live;
mod protocol;
mod spills;
mod status;
mod worker;

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;
use stow_core::{ActivationMode, Control, Settings, Verdict, tool_schemas};
use stow_log::repair_surrogates;

use self::diagnostics::Diagnostics;
pub use self::diagnostics::path as diagnostics_path;
use self::guard::Leases;
use self::protocol::{Action, Answer, Outcome, Request, Response, VERSION};
use self::worker::Job;

/// How long the work in hand may take once the input has ended.
const LAST_WORK: Duration = Duration::from_secs(2);

/// What all sessions of a host have in common.
struct Shared {
    config: Value,
    /// The error says what is wrong with `config`.
    settings: Result<Arc<Settings>, String>,
    temp: PathBuf,
    leases: Mutex<Leases>,
    diagnostics: Option<Diagnostics>,
}

/// Every thread holds one, so that the last to end ends the wait for them.
#[derive(Clone)]
struct Answers {
    output: Arc<Mutex<dyn Write + Send>>,
    _at_work: Sender<()>,
}

impl Answers {
    /// Only a request with an id is answered.
    fn give(&self, id: Option<u64>, answer: Result<Answer, String>) {
        let Some(id) = id else { return };
        let response = Response { id, outcome: answer.map_or_else(Outcome::Error, Outcome::Ok) };
        let Ok(mut line) = serde_json::to_vec(&response) else { return };
        line.push(b'\n');
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        // If the host has gone, the input is about to end.
        let _ = output.write_all(&line).and_then(|()| output.flush());
    }
}

pub fn run(mut input: impl BufRead, output: impl Write + Send + 'static) -> Result<()> {
    let (at_work, all_done) = mpsc::channel();
    let answers = Answers { output: Arc::new(Mutex::new(output)), _at_work: at_work };
    let mut router = Router { shared: None, workers: HashMap::new(), answers };
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        repair_surrogates(&mut line);
        let Request { id, session, action } =
            serde_json::from_slice(&line).context("not a request of the adapter's")?;
        if let Some(answer) = router.route(id, session, action).transpose() {
            router.answers.give(id, answer);
        }
        line.clear();
    }
    drop(router);
    let _ = all_done.recv_timeout(LAST_WORK);
    Ok(())
}

struct Router {
    /// `None` until the adapter has started it with a protocol that it speaks.
    shared: Option<Arc<Shared>>,
    workers: HashMap<String, Sender<Job>>,
    answers: Answers,
}

impl Router {
    /// `None` if the session's own thread is to answer.
    fn route(&mut self, id: Option<u64>, session: String, action: Action) -> Result<Option<Answer>, String> {
        match action {
            Action::Start { protocol, .. } if protocol != VERSION => {
                return Err("the engine is of another version than the adapter; restart the host".to_owned());
            }
            Action::Start { settings, temp, .. } => return Ok(Some(self.start(settings, temp))),
            Action::Ping => {}
            Action::Open(header) => {
                let shared = self.shared.as_ref().ok_or("the engine was not started")?;
                let worker = worker::start(header.get(), shared, self.answers.clone())?;
                self.workers.insert(session, worker);
            }
            Action::Close => drop(self.workers.remove(&session)),
            Action::Parent(parent) => {
                let (tell, hear) = mpsc::channel();
                // Without a live parent, nothing is told.
                let _ = self.send(&parent.unwrap_or_default(), Job::TellChild(tell));
                self.send(&session, Job::HearParent(hear))?;
            }
            action => return self.send(&session, Job::Act { id, action }).map(|()| None),
        }
        Ok(Some(Answer::Done))
    }

    fn send(&self, session: &str, job: Job) -> Result<(), String> {
        let sent = self.workers.get(session).and_then(|worker| worker.send(job).ok());
        sent.ok_or_else(|| format!("session {session} is not open"))
    }

    fn start(&mut self, config: Value, temp: PathBuf) -> Answer {
        let inert = Settings::inert(&config);
        let diagnostics = inert.diagnostics.then(Diagnostics::open).flatten();
        let settings = match inert.activation_mode {
            ActivationMode::Off => Ok(Arc::new(inert)),
            _ => Settings::parse(&config).map(Arc::new),
        };
        let problem = settings.as_ref().err().cloned();
        self.shared =
            Some(Arc::new(Shared { config, settings, temp, leases: Mutex::default(), diagnostics }));
        Answer::Description {
            recall_tools: tool_schemas(),
            guard_tools: Control::ALL.map(Control::schema).into(),
            altered_call: Verdict::for_altered_call(),
            problem,
        }
    }
}
