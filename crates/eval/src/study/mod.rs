//! A study: one folder of frozen runs. `smoke` and `freeze` add runs to it, and `run` plays one, once.

mod attempt;
mod candidate;
mod exposure;
mod folder;
mod freeze;
mod inputs;
mod manifest;
mod run;
mod smoke;
mod spent;

use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(crate) use self::attempt::{AttemptFolder, CONTINUE, ROOT_SESSION, Stop};
pub use self::candidate::{Candidate, CandidateKind, engine_name};
pub use self::exposure::Exposure;
pub(crate) use self::folder::{Ended, Frozen, RunFolder};
pub use self::freeze::Design;
pub use self::inputs::Selection;
pub use self::manifest::{Arm, Manifest, ModelChoice, Purpose, Slot};
pub use self::run::Verified;
pub(crate) use self::run::check_calibrations;
pub use self::smoke::Smoke;
use crate::Analysis;

const MAX_NAME_BYTES: usize = 64;

pub struct Study {
    folder: PathBuf,
    /// The text of Stow's plugin module, which this program's own binary serves as the engine.
    adapter: &'static str,
}

/// Names become folders, and must mean the same on a file system that ignores letter case.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    ensure!(
        name.len() <= MAX_NAME_BYTES
            && name.starts_with(is_plain)
            && name.chars().all(|c| is_plain(c) || matches!(c, '-' | '_')),
        "{name:?} is no name: use up to {MAX_NAME_BYTES} of a-z, 0-9, `-` and `_`, starting with a letter or digit"
    );
    Ok(())
}

impl Study {
    pub fn at(folder: &Path, adapter: &'static str) -> Result<Self> {
        Ok(Self { folder: path::absolute(folder)?, adapter })
    }

    pub fn analyze(&self, id: &str) -> Result<Analysis> {
        Analysis::of(&self.run_folder(id)?)
    }

    fn run_folder(&self, id: &str) -> Result<RunFolder> {
        check_name(id)?;
        Ok(RunFolder(self.folder.join(id)))
    }

    /// The runs of this purpose that have ended, the newest first.
    fn ended_runs(&self, purpose: Purpose) -> Result<Vec<(RunFolder, Manifest)>> {
        let mut runs = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten() {
            let run =
                RunFolder(entry.with_context(|| format!("cannot read {}", self.folder.display()))?.path());
            if run.has_ended() {
                let manifest = run.manifest()?;
                runs.extend((manifest.purpose == purpose).then_some((run, manifest)));
            }
        }
        runs.sort_by_key(|(_, manifest)| std::cmp::Reverse(manifest.frozen));
        Ok(runs)
    }
}
