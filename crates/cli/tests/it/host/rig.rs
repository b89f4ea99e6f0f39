//! A real host in a scratch folder, with queued replies and a record of every request.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use stow_eval::{Host, Launch, Model, Release, Reply, Request, Runtime, Site};
use stow_log::Format;
use tempfile::TempDir;

use super::proof;
use crate::binary::{Ran, stow};

pub const ROOT: &str = "root";
pub const SEALED: &str = "[stow v1 latest: ";
pub const RESTORED: &str = "[stow v1 restored: ";
pub const FOLDED: &str = "[stow v1 folded: ";

pub fn release(format: &str) -> Release {
    Release::ALL.into_iter().find(|release| format!("v{}", release.format.number()) == format).unwrap()
}

/// A reply, or a way to choose one when its request comes.
pub type Move = Box<dyn FnOnce(&Request) -> Reply + Send>;

pub fn say(text: &str) -> Move {
    fixed(Reply::say(text))
}

pub fn call(name: &str, arguments: Value) -> Move {
    fixed(Reply::call(name, arguments))
}

pub fn fixed(reply: Reply) -> Move {
    Box::new(|_| reply)
}

pub fn read(path: &str) -> Move {
    call("read", json!({"file_path": path}))
}

pub fn bash(command: &str) -> Move {
    call("bash", json!({"command": command, "description": "Run a command"}))
}

type Test = fn(&Request) -> bool;

#[derive(Default)]
struct Script {
    queues: HashMap<String, VecDeque<Move>>,
    /// For the first new session whose latest prompt has the marker.
    children: Vec<(String, VecDeque<Move>)>,
    /// Each with whether it was answered.
    requests: Vec<(Request, bool)>,
    /// The provider's own limit, with its answer to a request beyond it.
    limit: Option<(Test, Reply)>,
}

impl Script {
    fn reply(&mut self, request: &Request) -> Reply {
        let queue = self.queues.entry(request.session.clone()).or_insert_with(|| {
            let is_prompt = |marker: &str| {
                request
                    .history()
                    .any(|part| matches!(part, stow_eval::Part::User(text) if text.starts_with(marker)))
            };
            let at = self.children.iter().position(|(marker, _)| is_prompt(marker));
            at.map_or_default(|at| self.children.remove(at).1)
        });
        let reply = match &self.limit {
            Some((is_beyond, refusal)) if is_beyond(request) => refusal.clone(),
            _ if request.is_summary => Reply::say("Earlier work, condensed."),
            _ => queue.pop_front().map_or_else(|| Reply::say("ok"), |next| next(request)),
        };
        self.requests.push((request.clone(), matches!(reply, Reply::Parts(_))));
        reply
    }
}

pub struct Rig {
    host: Option<Host>,
    pub site: Site,
    pub launch: Launch,
    pub runtime: Runtime,
    pub model: Model,
    /// What the host's standard error may say in Stow's name.
    pub expected_warnings: usize,
    script: Arc<Mutex<Script>>,
    has_stow: bool,
    _folder: TempDir,
}

impl Rig {
    pub fn stock(release: Release) -> Self {
        let folder = tempfile::Builder::new()
            .disable_cleanup(std::env::var_os("STOW_KEEP").is_some())
            .tempdir()
            .unwrap();
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = Arc::clone(&script);
        Self {
            host: None,
            site: Site::create(folder.path()).unwrap(),
            launch: Launch { plain_logs: true, ..Launch::default() },
            runtime: Runtime::provision(release).unwrap(),
            model: Model::start(move |request| shared.lock().unwrap().reply(request)).unwrap(),
            expected_warnings: 0,
            script,
            has_stow: false,
            _folder: folder,
        }
    }

    pub fn new(release: Release, settings: Value) -> Self {
        let mut rig = Self::stock(release);
        rig.install(settings);
        rig
    }

    /// With prices at which carrying history is dear, so that a few steps are worth a seal.
    pub fn eager(release: Release) -> Self {
        Self::new(release, json!({"prices": {release.flash(): {"hit": 0.9, "miss": 1, "output": 0}}}))
    }

    pub fn format(&self) -> Format {
        self.runtime.release.format
    }

    pub fn stow(&self, args: &[&str]) -> Ran {
        stow(&self.site.home(), args)
    }

    pub fn install(&mut self, settings: Value) {
        let sets = settings
            .as_object()
            .unwrap()
            .iter()
            .flat_map(|(key, value)| ["--set".to_owned(), format!("{key}={value}")]);
        let args: Vec<_> = ["install".to_owned()].into_iter().chain(sets).collect();
        self.stow(&args.iter().map(String::as_str).collect::<Vec<_>>()).ok();
        self.launch.plugins.retain(|row| row["id"] != "stow");
        if self.format() == Format::V0 {
            self.launch.plugins.push(json!({"id": "stow", "name": self.site.home().join("plugins/stow/index.mjs"), "config": settings}));
        }
        self.has_stow = true;
    }

    pub fn uninstall(&mut self) {
        self.stow(&["uninstall"]).ok();
        self.launch.plugins.retain(|row| row["id"] != "stow");
        self.has_stow = false;
    }

    /// Mounts a plugin of the test's own beside Stow. `body` is that of its `apply(ctx)`.
    pub fn plugin(&mut self, name: &str, body: &str) {
        let path = self.site.root().join(format!("{name}.mjs"));
        fs::write(&path, format!("import * as fs from 'node:fs'\nexport const inject = ['tools']\nexport function apply(ctx) {{\n{body}\n}}\n")).unwrap();
        self.launch.plugins.push(json!({"id": name, "name": path}));
    }

    pub fn host(&mut self) -> &mut Host {
        self.host.get_or_insert_with(|| {
            Host::start(&self.runtime, &self.site, self.model.url(), &self.launch).unwrap()
        })
    }

    /// A source file of about 40 bytes a line.
    pub fn source(&self, path: &str, lines: usize) -> String {
        let text: String =
            (1..=lines).map(|line| format!("let value_{line} = compute(\"{path}\", {line});\n")).collect();
        self.site.write(path, &text).unwrap();
        text
    }

    pub fn queue(&self, session: &str, moves: impl IntoIterator<Item = Move>) {
        self.script.lock().unwrap().queues.entry(session.to_owned()).or_default().extend(moves);
    }

    pub fn refuse_if(&self, is_beyond: Test, refusal: Reply) {
        self.script.lock().unwrap().limit = Some((is_beyond, refusal));
    }

    pub fn refusals(&self) -> usize {
        self.script.lock().unwrap().requests.iter().filter(|(_, is_answered)| !is_answered).count()
    }

    /// Drops the replies that a turn which ended early did not use.
    pub fn clear_queue(&self, session: &str) {
        self.script.lock().unwrap().queues.insert(session.to_owned(), VecDeque::new());
    }

    /// Scripts the child whose prompt starts with `marker`.
    pub fn child(&self, marker: &str, moves: impl IntoIterator<Item = Move>) {
        self.script.lock().unwrap().children.push((marker.to_owned(), moves.into_iter().collect()));
    }

    #[track_caller]
    pub fn turn(&mut self, prompt: &str, moves: impl IntoIterator<Item = Move>) {
        self.queue(ROOT, moves);
        self.host().turn(ROOT, prompt).unwrap();
    }

    /// A turn that reads enough for the next one to seal at eager prices.
    #[track_caller]
    pub fn work(&mut self, name: &str) {
        let path = format!("{name}.rs");
        self.source(&path, 900);
        self.source("small.rs", 3);
        self.turn(
            &format!("Please study {name}."),
            [read(&path), read("small.rs"), read("small.rs"), say(&format!("I studied {name}."))],
        );
    }

    /// The result of one call, as the model then sees it.
    #[track_caller]
    pub fn result_of(&mut self, made: Move) -> String {
        self.turn("Go on.", [made]);
        self.last().last_result().unwrap().to_owned()
    }

    pub fn stop(&mut self) {
        if let Some(host) = self.host.take() {
            host.stop().unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.host = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        self.host().resume(ROOT).unwrap();
    }

    /// The agent's own requests, refused ones included.
    pub fn requests(&self, session: &str) -> Vec<Request> {
        let script = self.script.lock().unwrap();
        script
            .requests
            .iter()
            .map(|(request, _)| request)
            .filter(|request| request.session == session && !request.is_summary)
            .cloned()
            .collect()
    }

    pub fn last(&self) -> Request {
        let script = self.script.lock().unwrap();
        script
            .requests
            .iter()
            .rfind(|(request, _)| request.session == ROOT && !request.is_summary)
            .unwrap()
            .0
            .clone()
    }

    pub fn summaries(&self) -> usize {
        self.script.lock().unwrap().requests.iter().filter(|(request, _)| request.is_summary).count()
    }

    /// The requests of the first child whose prompt starts with `marker`.
    pub fn child_requests(&self, marker: &str) -> Vec<Request> {
        let is_childs = |request: &&Request| {
            request.session != ROOT && request.history().any(|part| part.text().starts_with(marker))
        };
        let session = self
            .script
            .lock()
            .unwrap()
            .requests
            .iter()
            .map(|(request, _)| request)
            .find(is_childs)
            .unwrap()
            .session
            .clone();
        self.requests(&session)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.site.stderr().lines().filter(|line| line.starts_with("stow:")).map(str::to_owned).collect()
    }

    /// Ends every test: the session resumes cold, and the logs account for every request that was sent.
    #[track_caller]
    pub fn finish(&mut self) {
        self.restart();
        self.turn("One last thing.", []);
        self.host().settle().unwrap();
        self.stop();
        for log in self.site.logs().unwrap() {
            let script = self.script.lock().unwrap();
            let answered = script.requests.iter().filter(|(request, answered)| {
                *answered && !request.is_summary && request.session == log.header.id
            });
            proof::check(&log, &answered.map(|(request, _)| request).collect::<Vec<_>>());
        }
        self.stow(if self.has_stow { &["audit", "--expect-recovery"] } else { &["audit"] }).ok();
        assert_eq!(self.warnings().len(), self.expected_warnings, "{}", self.site.stderr());
    }
}
