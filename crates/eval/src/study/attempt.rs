//! One arm's go at one task: a host process for each stage, then the grader.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anstream::eprintln;
use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use stow_log::{Log, discover};

use super::run::Bench;
use super::{Arm, ModelChoice, Slot};
use crate::files::{Links, Tree};
use crate::proxy::{Proxy, RECORDS_FILE, Record, Terms, standing_fault};
use crate::task::{Compaction, Observations, Stage, Task};
use crate::{Host, Launch, Site, interrupt, stored};

pub(crate) const ROOT_SESSION: &str = "main";
/// All that is said after the endpoint broke a turn off. It restates nothing.
pub(crate) const CONTINUE: &str = "The connection to the model broke. Carry on from where you were.";
/// What a 0.2 host prints when it runs on without a plugin.
const NOT_LOADED: [&str; 3] = ["did not activate", "disabling profile plugin", "skipping profile bundle"];
const EPOCHS_FILE: &str = "epochs.jsonl";
const GRADER_OUTPUT_FILE: &str = "grader.json";
const LOGS_FOLDER: &str = "logs";
const STDERR_FILE: &str = "stderr.txt";

pub(crate) struct AttemptFolder(pub PathBuf);

/// One host process. The analysis takes only explanations from this, and every success from the logs.
#[derive(Serialize, Deserialize)]
pub(crate) struct Epoch {
    pub stage: String,
    pub ended: Timestamp,
    pub stop: Option<Stop>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stop {
    Interrupted,
    OutOfTime,
    Failed,
}

impl AttemptFolder {
    pub fn epochs(&self) -> Result<Vec<Epoch>> {
        stored::read_lines(&self.0.join(EPOCHS_FILE))
    }

    pub fn records(&self) -> Result<Vec<Record>> {
        stored::read_lines(&self.0.join(RECORDS_FILE))
    }

    pub fn observations(&self) -> Result<Option<Observations>> {
        stored::read(&self.0.join(GRADER_OUTPUT_FILE))
    }

    pub fn logs(&self) -> Result<Vec<(PathBuf, Log)>> {
        let folder = self.0.join(LOGS_FOLDER);
        let paths = if folder.exists() { discover(&folder) } else { Vec::new() };
        paths
            .into_iter()
            .map(|path| Ok(path.and_then(|path| Log::read(&path).map(|log| (path, log)))?))
            .collect()
    }

    /// `stage` counts from 0.
    fn snapshot(&self, stage: usize) -> PathBuf {
        self.0.join("stages").join((stage + 1).to_string())
    }

    /// The workspace as each stage that was begun left it.
    pub fn snapshots(&self) -> Result<Vec<Tree>> {
        let folders = (0..).map(|stage| self.snapshot(stage)).take_while(|folder| folder.exists());
        folders.map(|folder| Tree::read(&folder, Links::Skip)).collect()
    }

    /// Keeps the logs, and drops the host's home and caches.
    fn clear(&self, site: &Site) -> Result<()> {
        let sessions = site.sessions();
        if sessions.is_dir() && !sessions.is_symlink() {
            Tree::read(&sessions, Links::Skip)?.write(&self.0.join(LOGS_FOLDER))?;
        }
        fs::write(self.0.join(STDERR_FILE), site.stderr())?;
        // What the model's code made undeletable does no harm beyond its size.
        let _ = fs::remove_dir_all(site.root());
        Ok(())
    }
}

struct Player<'a> {
    bench: &'a Bench,
    folder: &'a AttemptFolder,
    site: &'a Site,
    launch: Launch,
    proxy: Proxy,
    deadline: Instant,
    has_session: bool,
}

impl Bench {
    /// An arm's own failure is no error here; it is in the record.
    pub(super) fn attempt(&self, slot: &Slot, folder: &AttemptFolder) -> Result<()> {
        let (task, _) = self.frozen.task(&slot.task)?;
        let site = Site::create(&folder.0.join("site"))?;
        let played = Player::new(self, slot, folder, &site).and_then(|player| player.play(slot, task));
        folder.clear(&site)?;
        played?;
        interrupt::check()?;
        let observations = task.observe(&folder.snapshots()?, None, self.sandbox.as_ref())?;
        stored::create(&folder.0.join(GRADER_OUTPUT_FILE), &observations)
    }
}

impl<'a> Player<'a> {
    fn new(bench: &'a Bench, slot: &Slot, folder: &'a AttemptFolder, site: &'a Site) -> Result<Self> {
        let manifest = &bench.frozen.manifest;
        let (model, budget) = (&manifest.model, manifest.budget);
        let mut launch = Launch {
            model: Some(model.name.clone()),
            max_tokens: model.max_tokens,
            temperature: Some(model.temperature),
            sandbox: bench.sandbox.clone(),
            ..Launch::default()
        };
        if let Some(mount) = manifest.candidate.as_ref().filter(|_| slot.arm == Arm::Candidate) {
            mount.install(&bench.candidate_files, site, &mut launch)?;
        }
        let terms = Terms { budget, model: model.name.clone(), largest_reply: ModelChoice::HOST_MAX_TOKENS };
        let proxy = Proxy::start(&bench.upstream, terms, &folder.0)?;
        let deadline = Instant::now() + Duration::from_secs(budget.minutes * 60);
        Ok(Self { bench, folder, site, launch, proxy, deadline, has_session: false })
    }

    fn play(mut self, slot: &Slot, task: &Task) -> Result<()> {
        task.starter().write(&self.site.workspace())?;
        let (attempts, arm) = (self.bench.frozen.manifest.order.len(), slot.arm.name());
        for (at, stage) in task.stages.iter().enumerate() {
            eprintln!(
                "Attempt {} of {attempts} ({}, {arm}): stage {}, {}",
                slot.number,
                task.name,
                at + 1,
                stage.name
            );
            let mut is_prompted = false;
            let mut stop = self.epoch(stage, &mut is_prompted)?;
            if stop == Some(Stop::Failed)
                && standing_fault(&self.proxy.records()?, Some(ROOT_SESSION)).is_some()
            {
                stop = self.epoch(stage, &mut is_prompted)?;
            }
            let workspace = Tree::read(&self.site.workspace(), Links::Skip);
            match workspace {
                Ok(workspace) => workspace.write(&self.folder.snapshot(at))?,
                Err(error) => stop = self.record(stage, Err(error))?,
            }
            if stop.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn epoch(&mut self, stage: &Stage, is_prompted: &mut bool) -> Result<Option<Stop>> {
        let started = Host::start(&self.bench.runtime, self.site, self.proxy.url(), &self.launch);
        let outcome = started.and_then(|mut host| {
            (host.patience, host.deadline) = (Duration::MAX, Some(self.deadline));
            let worked = self.work(&mut host, stage, is_prompted);
            // A host that will not stop is killed, and the log shows whether that lost anything.
            let _ = host.stop();
            worked
        });
        self.record(stage, outcome)
    }

    fn work(&mut self, host: &mut Host, stage: &Stage, is_prompted: &mut bool) -> Result<()> {
        if self.has_session {
            host.resume(ROOT_SESSION)?;
        }
        let prompt = if *is_prompted { CONTINUE } else { &stage.prompt };
        if !*is_prompted {
            if stage.compaction == Some(Compaction::Before) {
                host.compact(ROOT_SESSION)?;
            }
            self.proxy.overflow((stage.compaction == Some(Compaction::During)).then_some(ROOT_SESSION));
        }
        (self.has_session, *is_prompted) = (true, true);
        let reason = host.work(ROOT_SESSION, prompt)?;
        let said = self.site.stderr();
        let mut complaint =
            said.lines().skip_while(|line| !NOT_LOADED.iter().any(|words| line.contains(words)));
        if let Some(line) = complaint.next() {
            bail!("the host did not load a plugin: {line} {}", complaint.next().unwrap_or_default());
        }
        match reason["kind"].as_str().context("the host gave no reason for the turn's end")? {
            "completed" => Ok(()),
            kind => Err(anyhow!("{}", reason["error"]["message"].as_str().unwrap_or(kind))),
        }
    }

    fn record(&self, stage: &Stage, outcome: Result<()>) -> Result<Option<Stop>> {
        let stop =
            outcome.as_ref().err().map(|_| match (interrupt::is_asked(), Instant::now() >= self.deadline) {
                (true, _) => Stop::Interrupted,
                (_, true) => Stop::OutOfTime,
                _ => Stop::Failed,
            });
        let detail = outcome.err().map_or_default(|error| format!("{error:#}"));
        let epoch = Epoch { stage: stage.name.clone(), ended: Timestamp::now(), stop, detail };
        stored::append(&self.folder.0.join(EPOCHS_FILE), &epoch)?;
        Ok(stop)
    }
}
