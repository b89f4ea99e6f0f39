//! One run's folder: what was frozen, and what is on record since.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::inputs::{PLUGIN_FOLDER, task_folder, trials_file};
use super::manifest::Citation;
use super::{AttemptFolder, Manifest, Slot};
use crate::files::{self, Digest, Entry, Links, Listing, Tree, difference};
use crate::task::Trials;
use crate::{Task, stored};

const MANIFEST_FILE: &str = "manifest.json";
const CHECKSUM_FILE: &str = "manifest.sha256";
const INPUTS_FOLDER: &str = "inputs";
const STARTED_FILE: &str = "started.json";
const ENDED_FILE: &str = "ended.json";
const REFUSALS_FILE: &str = "refusals.jsonl";
const ATTEMPTS_FOLDER: &str = "attempts";

pub(crate) struct RunFolder(pub PathBuf);

/// A manifest and its inputs, found unchanged.
pub(crate) struct Frozen {
    pub manifest: Manifest,
    pub digest: Digest,
    pub tasks: Vec<(Task, Trials)>,
    pub plugin: Tree,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Started {
    pub time: Timestamp,
    pub manifest: Digest,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Ended {
    pub time: Timestamp,
    /// Why it stopped before its last attempt was done.
    pub stopped: Option<String>,
    /// All that the attempts left.
    pub evidence: Listing,
}

#[derive(Serialize)]
struct Refusal<'a> {
    time: Timestamp,
    cause: &'a str,
}

impl Frozen {
    pub fn task(&self, name: &str) -> Result<&(Task, Trials)> {
        self.tasks
            .iter()
            .find(|(task, _)| task.name == name)
            .with_context(|| format!("the run has no task {name}"))
    }
}

fn checksum(digest: &Digest) -> String {
    format!("{digest}  {MANIFEST_FILE}\n")
}

impl RunFolder {
    /// Returns the manifest's digest.
    pub fn freeze(&self, manifest: &Manifest, inputs: &Tree) -> Result<Digest> {
        fs::create_dir_all(self.0.parent().unwrap_or(&self.0))
            .and_then(|()| fs::create_dir(&self.0))
            .with_context(|| format!("cannot create {}", self.0.display()))?;
        inputs.write(&self.0.join(INPUTS_FOLDER))?;
        stored::create(&self.0.join(MANIFEST_FILE), manifest)?;
        let digest = self.manifest_digest()?;
        Entry::plain(checksum(&digest)).write(&self.0.join(CHECKSUM_FILE))?;
        Ok(digest)
    }

    pub fn manifest(&self) -> Result<Manifest> {
        stored::read(&self.0.join(MANIFEST_FILE))?.with_context(|| self.absence())
    }

    fn absence(&self) -> String {
        format!("there is no frozen run at {}", self.0.display())
    }

    pub fn check_exists(&self) -> Result<()> {
        ensure!(self.0.join(MANIFEST_FILE).is_file(), self.absence());
        Ok(())
    }

    fn manifest_digest(&self) -> Result<Digest> {
        Digest::of_file(&self.0.join(MANIFEST_FILE))
    }

    /// Fails if a byte of the manifest or of its inputs has changed.
    pub fn open(&self) -> Result<Frozen> {
        self.check_exists()?;
        let (digest, stated) = (self.manifest_digest()?, Entry::read(&self.0.join(CHECKSUM_FILE))?);
        ensure!(
            stated.bytes == checksum(&digest).as_bytes(),
            "{} has changed since it was frozen: it does not match {CHECKSUM_FILE}",
            self.0.join(MANIFEST_FILE).display()
        );
        let (manifest, folder) = (self.manifest()?, self.0.join(INPUTS_FOLDER));
        let inputs = Tree::read(&folder, Links::Follow)?;
        if let Some(change) = difference(&manifest.inputs, &inputs.listing()) {
            bail!("{} is not as it was frozen: {change}", folder.display());
        }
        let task = |name: &str| {
            let task = Task::of(inputs.folder(&task_folder(name)), &folder.join(task_folder(name)))?;
            Ok((task, stored::parse(&inputs.text(&trials_file(name))?)?))
        };
        let tasks = manifest.tasks.iter().map(|digests| task(&digests.name)).collect::<Result<_>>()?;
        Ok(Frozen { manifest, digest, tasks, plugin: inputs.folder(PLUGIN_FOLDER) })
    }

    pub fn input(&self, name: &str) -> PathBuf {
        self.0.join(INPUTS_FOLDER).join(name)
    }

    /// Named by number alone: the model sees this path, and must not learn its arm from it.
    pub fn attempt(&self, slot: &Slot) -> AttemptFolder {
        AttemptFolder(self.0.join(ATTEMPTS_FOLDER).join(format!("{:03}", slot.number)))
    }

    pub fn refuse(&self, cause: &str) -> Result<()> {
        stored::append(&self.0.join(REFUSALS_FILE), &Refusal { time: Timestamp::now(), cause })
    }

    pub fn start(&self, started: &Started) -> Result<()> {
        stored::create(&self.0.join(STARTED_FILE), started)
    }

    pub fn started(&self) -> Result<Option<Started>> {
        stored::read(&self.0.join(STARTED_FILE))
    }

    pub fn evidence(&self) -> Result<Listing> {
        let folder = self.0.join(ATTEMPTS_FOLDER);
        if folder.exists() { files::list(&folder, Links::Skip) } else { Ok(Listing::new()) }
    }

    pub fn end(&self, stopped: Option<String>) -> Result<()> {
        let ended = Ended { time: Timestamp::now(), stopped, evidence: self.evidence()? };
        stored::create(&self.0.join(ENDED_FILE), &ended)
    }

    pub fn has_ended(&self) -> bool {
        self.0.join(ENDED_FILE).is_file()
    }

    pub fn ended(&self) -> Result<Option<Ended>> {
        stored::read(&self.0.join(ENDED_FILE))
    }

    /// Names the manifest, and the evidence as it now is.
    pub fn citation(&self) -> Result<Citation> {
        let evidence = Digest::of_listing(&self.evidence()?);
        Ok(Citation { id: self.manifest()?.id, manifest: self.manifest_digest()?, evidence })
    }

    pub fn sibling(&self, id: &str) -> Self {
        Self(self.0.with_file_name(Path::new(id)))
    }
}
