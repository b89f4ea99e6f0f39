//! The host, tasks and candidate that the user chose, read and digested.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::candidate::Mount;
use super::manifest::{Driver, HostFiles, TaskDigests, order};
use super::{Candidate, Design, Manifest, Purpose, Study};
use crate::files::{self, Digest, Entry, Links, Listing, Tree};
use crate::task::{GRADER_FILE, Trials};
use crate::{Release, Runtime, Sandbox, Task, stored};

pub(super) const PLUGIN_FOLDER: &str = "plugin";
const DEFAULT_TASK: &str = "toolshed";

pub struct Selection {
    /// A release, or the path of a `dsh` command. `None` for the `dsh` on `PATH`.
    pub host: Option<String>,
    /// Names of bundled tasks, or folders.
    pub tasks: Vec<String>,
    pub candidate: Candidate,
    /// The candidate's settings.
    pub config: Value,
    pub sandboxed: bool,
}

pub(super) struct Inputs {
    pub runtime: Runtime,
    pub tasks: Vec<Task>,
    pub driver: Driver,
    pub host: HostFiles,
    pub mount: Mount,
    pub sandboxed: bool,
    plugin: Tree,
}

pub(super) fn task_folder(name: &str) -> String {
    format!("tasks/{name}")
}

pub(super) fn trials_file(name: &str) -> String {
    format!("trials/{name}.json")
}

impl Driver {
    pub(super) fn this() -> Result<Self> {
        Ok(Self {
            release: env!("CARGO_PKG_VERSION").to_owned(),
            digest: Digest::of_file(&env::current_exe()?)?,
        })
    }
}

impl HostFiles {
    pub(super) fn of(runtime: &Runtime) -> Result<Self> {
        let files = files::list(runtime.folder(), Links::Follow)?;
        let (release, executable) = (runtime.release.version.to_owned(), runtime.executable.clone());
        Ok(Self { release, executable, digest: Digest::of_listing(&files), files })
    }
}

impl TaskDigests {
    pub(super) fn of(task: &Task) -> Self {
        let files = task.files.listing();
        Self {
            name: task.name.clone(),
            digest: Digest::of_listing(&files),
            grader: files[GRADER_FILE].clone(),
        }
    }
}

fn find_host(named: Option<&str>) -> Result<Runtime> {
    match named {
        Some(path) if path.contains(std::path::is_separator) => Runtime::behind(Path::new(path)),
        Some(version) => Runtime::provision(Release::named(version)?),
        None => Runtime::behind(&which::which("dsh").ok().with_context(|| {
            format!("there is no dsh on PATH; --host {} fetches one from PyPI", Release::CURRENT.version)
        })?),
    }
}

impl Study {
    /// `others` are places with graders or solutions, besides the study and this program.
    pub(super) fn sandbox(&self, is_wanted: bool, others: &[String]) -> Result<Option<Sandbox>> {
        let secrets = others.iter().map(PathBuf::from).chain([self.folder.clone(), env::current_exe()?]);
        is_wanted.then(|| Sandbox::find(secrets)).transpose()
    }
}

impl Inputs {
    pub fn load(selection: &Selection) -> Result<Self> {
        let mut tasks =
            selection.tasks.iter().map(|source| Task::load(source)).collect::<Result<Vec<_>>>()?;
        if tasks.is_empty() {
            tasks.push(Task::load(DEFAULT_TASK)?);
        }
        for (at, task) in tasks.iter().enumerate() {
            ensure!(
                tasks[..at].iter().all(|earlier| earlier.name != task.name),
                "two tasks are named {}",
                task.name
            );
        }
        let (runtime, driver) = (find_host(selection.host.as_deref())?, Driver::this()?);
        let (mount, plugin) = selection.candidate.load(&selection.config, &driver.digest, runtime.release)?;
        for task in &tasks {
            let leak = plugin.0.iter().find(|(_, entry)| entry.bytes == task.files.0[GRADER_FILE].bytes);
            if let Some((path, _)) = leak {
                anyhow::bail!(
                    "the candidate's {path} is the grader of {}, and its arm could read it",
                    task.name
                );
            }
        }
        let host = HostFiles::of(&runtime)?;
        Ok(Self { runtime, tasks, driver, host, mount, sandboxed: selection.sandboxed, plugin })
    }

    /// Whether `other` was frozen on this host with this task.
    pub fn shares(&self, task: &Task, other: &Manifest) -> bool {
        other.host.digest == self.host.digest
            && other.sandboxed == self.sandboxed
            && other.tasks.contains(&TaskDigests::of(task))
    }

    /// A manifest without citations, and the files that go with it. `trials` are by task name.
    pub fn draft(
        &self,
        id: &str,
        purpose: Purpose,
        design: &Design,
        trials: &BTreeMap<String, Trials>,
    ) -> Result<(Manifest, Tree)> {
        let has_candidate = purpose != Purpose::Calibration;
        let mut files = Tree::default();
        for task in &self.tasks {
            files.add_folder(&task_folder(&task.name), &task.files);
        }
        for (name, trials) in trials {
            files.0.insert(trials_file(name), Entry::plain(stored::text(trials)?));
        }
        if has_candidate {
            files.add_folder(PLUGIN_FOLDER, &self.plugin);
        }
        let (tasks, inputs): (Vec<_>, Listing) =
            (self.tasks.iter().map(TaskDigests::of).collect(), files.listing());
        let manifest = Manifest {
            id: id.to_owned(),
            purpose,
            frozen: Timestamp::now(),
            driver: self.driver.clone(),
            host: self.host.clone(),
            candidate: has_candidate.then(|| self.mount.clone()),
            order: order(purpose, &tasks, design.repeats),
            tasks,
            sandboxed: self.sandboxed,
            model: design.model.clone(),
            budget: design.budget,
            repeats: design.repeats,
            smokes: Vec::new(),
            calibrations: Vec::new(),
            inputs,
        };
        Ok((manifest, files))
    }
}
