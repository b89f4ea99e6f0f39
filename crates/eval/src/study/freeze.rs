//! `freeze`: fixes a run's every input, once the free checks and the calibration allow it.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};

use super::inputs::Inputs;
use super::manifest::Citation;
use super::smoke::SMOKE_PREFIX;
use super::spent::check_unspent;
use super::{Manifest, ModelChoice, Purpose, RunFolder, Selection, Smoke, Study};
use crate::proxy::{Budget, check_endpoint, is_loopback};
use crate::task::{FULL_SCORE, Trials};
use crate::{Analysis, Digest, Standing, Task};

const MAX_REPEATS: u32 = 100;
const MAX_MINUTES: u64 = 7 * 24 * 60;

#[derive(Clone)]
pub struct Design {
    /// An empty name stands for the host's Flash model.
    pub model: ModelChoice,
    pub budget: Budget,
    pub repeats: u32,
    pub is_calibration: bool,
}

impl Design {
    fn check(&self) -> Result<()> {
        let (model, Budget { requests, input_tokens, output_tokens, minutes }) = (&self.model, self.budget);
        check_endpoint(&model.endpoint)?;
        ensure!(
            !model.is_local_model || is_loopback(&model.endpoint),
            "only an endpoint on loopback is a local model"
        );
        ensure!((0.0..=2.0).contains(&model.temperature), "the temperature must be from 0 to 2");
        let most = ModelChoice::HOST_MAX_TOKENS;
        ensure!(
            model.max_tokens.is_none_or(|tokens| (1..=most).contains(&tokens)),
            "a reply's limit must be from 1 to {most} tokens"
        );
        ensure!((1..=MAX_REPEATS).contains(&self.repeats), "the repeats must be from 1 to {MAX_REPEATS}");
        ensure!(requests.min(input_tokens).min(output_tokens) > 0, "each budget must be above 0");
        ensure!((1..=MAX_MINUTES).contains(&minutes), "the minutes must be from 1 to {MAX_MINUTES}");
        Ok(())
    }
}

impl Study {
    /// Returns the manifest and its digest.
    pub fn freeze(&self, id: &str, selection: &Selection, design: &Design) -> Result<(Manifest, Digest)> {
        let run = self.run_folder(id)?;
        ensure!(!id.starts_with(SMOKE_PREFIX), "ids that start with {SMOKE_PREFIX} are kept for smoke runs");
        check_unspent(id, &run)?;
        ensure!(
            !run.0.exists(),
            "{} exists, and a frozen run is never replaced; take a new id",
            run.0.display()
        );
        design.check()?;
        let (inputs, mut design) = (Inputs::load(selection)?, design.clone());
        if design.model.name.is_empty() {
            inputs.runtime.release.flash().clone_into(&mut design.model.name);
        }

        let (mut trials, mut smokes, mut calibrations) = (BTreeMap::new(), Vec::new(), Vec::new());
        for task in &inputs.tasks {
            let (smoke, tried) = self.passed_smoke(&inputs, task, &design)?;
            trials.insert(task.name.clone(), tried);
            smokes.push(smoke);
            if !design.is_calibration {
                calibrations.extend(self.calibrations(&inputs, task, &design.model)?);
            }
        }
        for citations in [&mut smokes, &mut calibrations] {
            citations.sort_by(|a, b| a.id.cmp(&b.id));
            citations.dedup();
        }
        let purpose = if design.is_calibration { Purpose::Calibration } else { Purpose::Comparison };
        let (draft, files) = inputs.draft(id, purpose, &design, &trials)?;
        let manifest = Manifest { smokes, calibrations, ..draft };
        let digest = run.freeze(&manifest, &files)?;
        Ok((manifest, digest))
    }

    /// The newest smoke run of these very inputs decides.
    fn passed_smoke(&self, inputs: &Inputs, task: &Task, design: &Design) -> Result<(Citation, Trials)> {
        let fits = |(_, smoke): &(RunFolder, Manifest)| {
            inputs.shares(task, smoke)
                && smoke.driver == inputs.driver
                && (design.is_calibration || smoke.candidate.as_ref() == Some(&inputs.mount))
        };
        let Some((run, manifest)) = self.ended_runs(Purpose::Smoke)?.into_iter().find(fits) else {
            bail!(
                "{} has no smoke run of the task {} with this host, candidate, sandbox and build of Stow; \
                 run `dsh-stow eval smoke` with the same options first",
                self.folder.display(),
                task.name
            );
        };
        let problems = Smoke::of(&run)?.problems;
        ensure!(problems.is_empty(), "{} did not pass: {}", manifest.id, problems.join("; "));
        let tried = run.open()?.task(&task.name)?.1.clone();
        Ok((run.citation()?, tried))
    }

    /// Cites every calibration that fits, so that none can be left out for its score.
    fn calibrations(&self, inputs: &Inputs, task: &Task, model: &ModelChoice) -> Result<Vec<Citation>> {
        let (mut citations, mut scores) = (Vec::new(), Vec::new());
        for (run, manifest) in self.ended_runs(Purpose::Calibration)? {
            if inputs.shares(task, &manifest) && manifest.model.behaves_like(model) {
                let analysis = Analysis::of(&run)?;
                let sound = analysis.attempts.iter().filter(|_| analysis.problems.is_empty());
                let complete =
                    sound.filter(|it| it.slot.task == task.name && it.standing == Standing::Complete);
                scores.extend(complete.filter_map(|attempt| attempt.score));
                citations.push(run.citation()?);
            }
        }
        ensure!(
            !scores.is_empty(),
            "no calibration has completed the task {} with this host, model, endpoint and temperature; \
             freeze one with --calibration and run it first",
            task.name
        );
        ensure!(
            scores.iter().any(|score| *score < FULL_SCORE),
            "the task {} is at its ceiling: the stock host scored {FULL_SCORE} in calibration, so no candidate can do better",
            task.name
        );
        Ok(citations)
    }
}
