//! One script for two hosts: a guarded one, and a stock one that skips the control calls.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::channel;

use serde_json::{Value, json};
use stow_core::Control;
use stow_eval::{Host, Part, Release, Reply, Request};

use crate::host::rig::{Move, ROOT, Rig};

/// One reply of the model's.
#[derive(Default)]
pub struct Step {
    calls: Vec<(&'static str, Value)>,
    /// What happens in the world while the model is writing it.
    meanwhile: Option<Box<dyn FnOnce() + Send>>,
}

impl Step {
    pub fn and(mut self, other: Self) -> Self {
        self.calls.extend(other.calls);
        self
    }

    pub fn meanwhile(self, happens: impl FnOnce() + Send + 'static) -> Self {
        Self { meanwhile: Some(Box::new(happens)), ..self }
    }

    /// Someone else writes a file.
    pub fn after_writing(self, path: PathBuf, text: &str) -> Self {
        let text = text.to_owned();
        self.meanwhile(move || fs::write(path, text).unwrap())
    }
}

pub fn call(name: &'static str, arguments: Value) -> Step {
    Step { calls: vec![(name, arguments)], meanwhile: None }
}

pub fn contract(patch: Value) -> Step {
    call("contract", patch)
}

pub fn first_contract() -> Step {
    contract(json!({
        "outcome": "The count goes up",
        "acceptance": ["The file says so"],
        "items": [{"id": "count", "title": "Raise the count"}],
    }))
}

pub fn confirm() -> Step {
    contract(json!({}))
}

pub fn checkpoint(arguments: Value) -> Step {
    call("checkpoint", arguments)
}

pub fn read(path: &str) -> Step {
    call("read", json!({"file_path": path}))
}

pub fn replace(path: &str, old: &str, new: &str) -> Step {
    call("edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

/// Adds a mark to a file that [`Trial::begin`] made, and can do so any number of times.
pub fn edit(path: &str) -> Step {
    replace(path, "count:", "count:+")
}

pub fn bash(command: &str) -> Step {
    call("bash", json!({"command": command, "description": "Run a command"}))
}

/// What became of a call, with the result that the model was given.
#[derive(Debug)]
pub enum Outcome {
    Ran(String),
    /// The tool's own body turned it down.
    Failed(String),
    /// The tool's body was never entered.
    Blocked(String),
}

impl Outcome {
    #[track_caller]
    pub fn ran(self) -> String {
        let Self::Ran(result) = self else { panic!("{self:?}") };
        result
    }

    #[track_caller]
    pub fn blocked(self, reason: &str) -> String {
        match self {
            Self::Blocked(result) if result.contains(reason) => result,
            other => panic!("expected a refusal with {reason:?}: {other:?}"),
        }
    }
}

pub struct Trial {
    pub rig: Rig,
    pub is_guarded: bool,
    pub session: String,
}

impl Trial {
    pub fn guarded(release: Release) -> Self {
        let guard = json!({
            "commands": ["sh test.sh", "sh deploy.sh", "sh migrate.sh"],
            "probes": {"deploy.sh": "cat slot"},
        });
        Self::on(Rig::new(release, json!({"activationMode": "always", "guard": guard})))
    }

    pub fn stock(release: Release) -> Self {
        Self { is_guarded: false, ..Self::on(Rig::stock(release)) }
    }

    pub fn on(mut rig: Rig) -> Self {
        let witness = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/host/guard/witness.mjs");
        rig.launch
            .plugins
            .push(json!({"id": "witness", "name": witness, "config": {"root": rig.site.root()}}));
        Self { rig, is_guarded: true, session: ROOT.to_owned() }
    }

    pub fn file(&self, path: &str) -> PathBuf {
        self.rig.site.workspace().join(path)
    }

    pub fn text(&self, path: &str) -> String {
        fs::read_to_string(self.file(path)).unwrap()
    }

    /// A file by which the test and `witness.mjs` speak.
    pub fn signal(&self, name: &str) -> PathBuf {
        self.rig.site.root().join(name)
    }

    /// Starts a session that has a contract and has read the file that this returns.
    #[track_caller]
    pub fn begin(&mut self, session: &str) -> String {
        let path = format!("{session}.txt");
        // Long enough for the host to find a compaction worth while.
        self.rig
            .site
            .write(&path, &format!("count:\n{}", "The rest of the file stays.\n".repeat(100)))
            .unwrap();
        session.clone_into(&mut self.session);
        self.turn("Raise the count.", [first_contract(), read(&path)]);
        path
    }

    pub fn moves(&self, steps: impl IntoIterator<Item = Step>) -> Vec<Move> {
        let scripted = |Step { mut calls, meanwhile }| -> Option<Move> {
            calls.retain(|(name, _)| self.is_guarded || Control::named(name).is_none());
            (!calls.is_empty()).then_some(Box::new(move |_: &Request| {
                meanwhile.into_iter().for_each(|happens| happens());
                calls.into_iter().fold(Reply::Parts(Vec::new()), |reply, (name, arguments)| {
                    reply.and_call(name, arguments)
                })
            }))
        };
        steps.into_iter().filter_map(scripted).collect()
    }

    /// Returns the outcome of the turn's last call.
    #[track_caller]
    pub fn turn(&mut self, prompt: &str, steps: impl IntoIterator<Item = Step>) -> Outcome {
        self.start(prompt, steps);
        self.end()
    }

    /// A turn that begins as the tool asks: by confirming the contract.
    #[track_caller]
    pub fn go_on(&mut self, steps: impl IntoIterator<Item = Step>) -> Outcome {
        self.turn("continue", [confirm()].into_iter().chain(steps))
    }

    /// A turn in which the human does something while the model is writing the reply `last`.
    #[track_caller]
    pub fn interrupted(
        &mut self,
        steps: Vec<Step>,
        last: Step,
        act: impl FnOnce(&mut Host, &str),
    ) -> Outcome {
        let ((arrive, arrival), (release, released)) = (channel(), channel::<()>());
        let last = last.meanwhile(move || {
            arrive.send(()).unwrap();
            // It ends when the sender is dropped.
            let _ = released.recv();
        });
        self.start("continue", steps.into_iter().chain([last]));
        arrival.recv_timeout(self.rig.host().patience).unwrap();
        act(self.rig.host(), &self.session);
        drop(release);
        self.end()
    }

    /// A turn in which the host gets a SIGKILL once the body of `last` has run, and before it has a result.
    #[track_caller]
    pub fn crash(&mut self, last: Step) {
        self.start("continue", [confirm(), last.after_writing(self.signal("kill"), "")]);
        let error = self.rig.host().await_turn(&self.session).unwrap_err();
        assert!(
            error.to_string().contains("the host has exited") && !self.signal("kill").exists(),
            "{error}"
        );
        self.rig.kill();
    }

    pub fn resume(&mut self) {
        self.rig.host().resume(&self.session).unwrap();
    }

    fn start(&mut self, prompt: &str, steps: impl IntoIterator<Item = Step>) {
        self.rig.queue(&self.session, self.moves(steps));
        self.rig.host().prompt(&self.session, &json!([{"type": "text", "text": prompt}])).unwrap();
    }

    #[track_caller]
    fn end(&mut self) -> Outcome {
        assert_eq!(self.rig.host().await_turn(&self.session).unwrap()["kind"], "completed");
        self.outcomes(&self.last()).pop().unwrap_or(Outcome::Blocked("no call was made".to_owned()))
    }

    pub fn last(&self) -> Request {
        self.rig.requests(&self.session).pop().unwrap()
    }

    /// The calls that `witness.mjs` saw enter a body, each as its id and its tool.
    pub fn entered(&self) -> Vec<(String, String)> {
        let lines = fs::read_to_string(self.signal("entered")).unwrap_or_default();
        lines
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(id, tool)| (id.into(), tool.into()))
            .collect()
    }

    /// Of every call whose result the request shows. A tool that is not watched counts as entered if it succeeded.
    pub fn outcomes(&self, request: &Request) -> Vec<Outcome> {
        let entered = self.entered();
        let outcome = |part: &Part| {
            let Part::Result { id, text } = part else { return None };
            Some(match (entered.iter().any(|(call, _)| call == id), text.starts_with("Error: ")) {
                (_, false) => Outcome::Ran(text.clone()),
                (true, true) => Outcome::Failed(text.clone()),
                (false, true) => Outcome::Blocked(text.clone()),
            })
        };
        request.history().filter_map(outcome).collect()
    }

    /// Of the session's last `N` calls.
    pub fn latest<const N: usize>(&self) -> [Outcome; N] {
        let mut outcomes = self.outcomes(&self.last());
        outcomes.split_off(outcomes.len() - N).try_into().unwrap()
    }

    #[track_caller]
    pub fn command(&mut self, line: &str) -> String {
        self.rig.host().command(&self.session, line).unwrap()
    }
}
