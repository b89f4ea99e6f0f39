//! `run`: verifies a frozen run, spends its id, and plays its attempts in order.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::candidate::Mount;
use super::folder::Started;
use super::manifest::{Driver, HostFiles};
use super::spent::{check_unspent, spend};
use super::{Frozen, Manifest, Purpose, RunFolder, Study};
use crate::files::{Digest, Tree, difference};
use crate::proxy::Upstream;
use crate::{Analysis, AttemptReport, Release, Runtime, Sandbox, Standing, interrupt};

/// All that an attempt needs.
pub(super) struct Bench {
    pub frozen: Frozen,
    pub runtime: Runtime,
    pub sandbox: Option<Sandbox>,
    pub upstream: Upstream,
    pub candidate_files: Tree,
}

/// A run that may start: nothing in it has changed, and its id is unspent.
pub struct Verified {
    run: RunFolder,
    frozen: Frozen,
    runtime: Runtime,
    sandbox: Option<Sandbox>,
    adapter: &'static str,
}

fn check_programs(manifest: &Manifest, runtime: &Runtime) -> Result<()> {
    ensure!(
        Driver::this()? == manifest.driver,
        "this is not the dsh-stow binary that was frozen (release {}, digest {})",
        manifest.driver.release,
        manifest.driver.digest.short()
    );
    if let Some(change) = difference(&manifest.host.files, &HostFiles::of(runtime)?.files) {
        bail!("the host in {} is not as it was frozen: {change}", runtime.folder().display());
    }
    Ok(())
}

/// Fails for a calibration that is gone, or is not the one that was cited.
pub(crate) fn check_calibrations(run: &RunFolder, manifest: &Manifest) -> Result<()> {
    for cited in &manifest.calibrations {
        let found = run
            .sibling(&cited.id)
            .citation()
            .with_context(|| format!("the calibration {} is cited", cited.id))?;
        ensure!(found == *cited, "the calibration {} has changed since it was cited", cited.id);
    }
    Ok(())
}

impl Study {
    /// A refusal is also written into the run's folder.
    pub fn verify(&self, id: &str) -> Result<Verified> {
        let run = self.run_folder(id)?;
        run.check_exists()?;
        let check = || {
            let frozen = run.open()?;
            let manifest = &frozen.manifest;
            ensure!(
                manifest.purpose != Purpose::Smoke,
                "{id} is a smoke run, which plays once, as it is made"
            );
            check_unspent(&manifest.id, &run)?;
            ensure!(manifest.id == id, "{} was frozen as {}", run.0.display(), manifest.id);
            let runtime =
                Runtime::at(Release::named(&manifest.host.release)?, manifest.host.executable.clone())?;
            check_programs(manifest, &runtime)?;
            check_calibrations(&run, manifest)?;
            let sandbox = self.sandbox(manifest.sandboxed, &[])?;
            Ok((frozen, runtime, sandbox))
        };
        match check() {
            Ok((frozen, runtime, sandbox)) => {
                Ok(Verified { run, frozen, runtime, sandbox, adapter: self.adapter })
            }
            Err(error) => {
                // The refusal itself matters more than a folder that cannot be written.
                let _ = run.refuse(&format!("{error:#}"));
                Err(error)
            }
        }
    }
}

impl Verified {
    pub fn manifest(&self) -> &Manifest {
        &self.frozen.manifest
    }

    pub fn digest(&self) -> &Digest {
        &self.frozen.digest
    }

    /// `authorization` is the manifest's digest, whole or short.
    pub fn run(self, authorization: &str, key: &str) -> Result<Analysis> {
        let Self { run, frozen, runtime, sandbox, adapter } = self;
        let (id, digest) = (frozen.manifest.id.clone(), frozen.digest.clone());
        let given = authorization.trim().to_lowercase();
        ensure!(
            given == digest.short() || given == digest.to_string(),
            "what was authorised is not the digest of {id}, which is {}; nothing was spent",
            digest.short()
        );
        let upstream = Upstream::new(&frozen.manifest.model.endpoint, key)?;
        let bench = Bench::new(frozen, runtime, sandbox, upstream, adapter)?;
        interrupt::watch()?;
        let started = Started { time: Timestamp::now(), manifest: digest };
        spend(&id, &started)?;
        run.start(&started)?;
        bench.play(&run)?;
        Analysis::of(&run)
    }
}

impl Bench {
    pub fn new(
        mut frozen: Frozen,
        runtime: Runtime,
        sandbox: Option<Sandbox>,
        upstream: Upstream,
        adapter: &str,
    ) -> Result<Self> {
        let candidate_files = match &frozen.manifest.candidate {
            Some(mount) if mount.kind.is_stow() => Mount::stow_files(adapter, sandbox.is_some())?,
            _ => std::mem::take(&mut frozen.plugin),
        };
        Ok(Self { frozen, runtime, sandbox, upstream, candidate_files })
    }

    /// However the attempts end, the run's record is closed.
    pub fn play(&self, run: &RunFolder) -> Result<()> {
        let manifest = &self.frozen.manifest;
        let play = || {
            for slot in &manifest.order {
                interrupt::check()?;
                let folder = run.attempt(slot);
                self.attempt(slot, &folder).with_context(|| format!("attempt {}", slot.number))?;
                // No verdict can come of the run any more, so the rest would be money wasted.
                let report = AttemptReport::of(&self.frozen, slot, &folder)?;
                if report.standing == Standing::Invalid {
                    bail!("attempt {} is invalid: {}", slot.number, report.reasons[0]);
                }
            }
            check_programs(manifest, &self.runtime)
        };
        run.end(play().err().map(|error| format!("{error:#}")))
    }
}
