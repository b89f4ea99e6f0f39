//! A scripted model that reads and searches this project's own source, on the real host.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde_json::json;
use stow_eval::{Host, Launch, Model, Release, Reply, Runtime, Site};
use tempfile::TempDir;
use walkdir::WalkDir;

pub const SESSION: &str = "bench";
const STEPS_PER_TURN: usize = 12;

pub struct Worker {
    pub site: Site,
    pub launch: Launch,
    runtime: Runtime,
    model: Model,
    /// The turn's remaining replies, last first.
    replies: Arc<Mutex<Vec<Reply>>>,
    files: Vec<(String, String)>,
    random: fastrand::Rng,
    _folder: TempDir,
}

impl Worker {
    pub fn new() -> Self {
        let folder = crate::scratch();
        let site = Site::create(folder.path()).unwrap();
        let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
        let sources = WalkDir::new(crates).sort_by_file_name().into_iter().flatten();
        let files: Vec<_> = (sources.filter(|entry| entry.path().extension().is_some_and(|end| end == "rs")))
            .map(|entry| {
                let name = entry.path().strip_prefix(crates).unwrap().to_string_lossy().into_owned();
                (name, fs::read_to_string(entry.path()).unwrap())
            })
            .collect();
        files.iter().for_each(|(name, text)| site.write(name, text).unwrap());
        let replies = Arc::new(Mutex::new(Vec::new()));
        let queue = Arc::clone(&replies);
        let model = Model::start(move |request| {
            let next = (!request.is_summary).then(|| queue.lock().unwrap().pop()).flatten();
            next.unwrap_or_else(|| Reply::say("That part of the code is sound."))
        });
        Self {
            site,
            launch: Launch { plain_logs: true, ..Launch::default() },
            runtime: Runtime::provision(Release::CURRENT).unwrap(),
            model: model.unwrap(),
            replies,
            files,
            random: fastrand::Rng::with_seed(1),
            _folder: folder,
        }
    }

    pub fn start(&self) -> Host {
        Host::start(&self.runtime, &self.site, self.model.url(), &self.launch).unwrap()
    }

    pub fn log(&self) -> PathBuf {
        stow_log::discover(&self.site.sessions()).remove(0).unwrap()
    }

    /// Plays turns until the session has about `size` events, of which it has `events`.
    pub fn grow(&mut self, mut events: usize, size: usize) {
        let mut host = self.start();
        if events > 0 {
            host.resume(SESSION).unwrap();
        }
        while events < size {
            events += self.work(&mut host, 8);
        }
        host.stop().unwrap();
    }

    pub fn play(&self, host: &mut Host, replies: impl DoubleEndedIterator<Item = Reply>) {
        *self.replies.lock().unwrap() = replies.rev().collect();
        host.turn(SESSION, "Review the next part of the code, and tell me what you find.").unwrap();
    }

    /// One turn. Returns about how many events it added.
    pub fn work(&mut self, host: &mut Host, calls_per_step: usize) -> usize {
        let replies: Vec<_> = (0..STEPS_PER_TURN).map(|_| self.step(calls_per_step)).collect();
        self.play(host, replies.into_iter());
        STEPS_PER_TURN * (3 + 2 * calls_per_step) + 8
    }

    fn step(&mut self, calls: usize) -> Reply {
        let mut reply = Reply::Parts(Vec::new());
        for call in 0..calls {
            let (name, text) = self.random.choice(&self.files).unwrap();
            if call == 0 {
                reply =
                    reply.after_thinking(&text[..text.floor_char_boundary(self.random.usize(100..1_500))]);
            }
            let limit = self.random.usize(10..400 / calls);
            reply = match self.random.usize(..20) {
                0 => reply.and_call("grep", json!({"pattern": "fn \\w+", "path": name})),
                _ => reply.and_call("read", json!({"file_path": name, "limit": limit})),
            };
        }
        reply
    }
}
