//! `smoke`: the free gate. The paid path from end to end, with the solver where the model would be.

use std::collections::BTreeMap;
use std::env;

use anstream::eprintln;
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use stow_log::{Body, Role};

use super::folder::Started;
use super::inputs::{Inputs, task_folder};
use super::run::Bench;
use super::{Arm, Design, Frozen, ModelChoice, Purpose, RunFolder, Selection, Study};
use crate::proxy::{Budget, Upstream};
use crate::solver::{SECRET_DENIED, SECRET_READ};
use crate::task::{FULL_SCORE, GRADER_FILE};
use crate::{Analysis, AttemptReport, Model, Solver, Standing, Validation, interrupt};

pub(super) const SMOKE_PREFIX: &str = "smoke-";

#[derive(Serialize)]
pub struct Smoke {
    pub passed: bool,
    pub problems: Vec<String>,
    pub graders: Vec<Validation>,
    #[serde(flatten)]
    pub analysis: Analysis,
}

impl Study {
    pub fn smoke(&self, selection: &Selection) -> Result<Smoke> {
        interrupt::watch()?;
        let inputs = Inputs::load(selection)?;
        let sandbox = self.sandbox(selection.sandboxed, &selection.tasks)?;
        let mut trials = BTreeMap::new();
        for task in &inputs.tasks {
            eprintln!("Trying the grader of {} on its reference, starter and mutants", task.name);
            trials.insert(task.name.clone(), task.try_grader(sandbox.as_ref())?);
        }

        let ids = (1..).map(|number| format!("{SMOKE_PREFIX}{number}"));
        let id = ids.into_iter().find(|id| !self.folder.join(id).exists()).unwrap_or_default();
        let run = self.run_folder(&id)?;
        let graders = inputs.tasks.iter().map(|task| run.input(&task_folder(&task.name)).join(GRADER_FILE));
        let solver =
            Solver { tasks: inputs.tasks.clone(), secrets: graders.chain([env::current_exe()?]).collect() };
        let script = Model::start(move |request| solver.reply(request))?;
        let model = ModelChoice {
            name: inputs.runtime.release.flash().to_owned(),
            endpoint: script.url().to_owned(),
            is_local_model: false,
            temperature: 0.0,
            max_tokens: None,
            prices: None,
        };
        let design = Design { model, budget: Budget::DEFAULT, repeats: 1, is_calibration: false };
        let (manifest, files) = inputs.draft(&id, Purpose::Smoke, &design, &trials)?;
        run.freeze(&manifest, &files)?;

        let frozen = run.open()?;
        run.start(&Started { time: Timestamp::now(), manifest: frozen.digest.clone() })?;
        if validations(&frozen).iter().all(|validation| validation.problems.is_empty()) {
            Bench::new(frozen, inputs.runtime, sandbox, Upstream::new(script.url(), "none")?, self.adapter)?
                .play(&run)?;
        } else {
            run.end(Some("a grader failed validation".to_owned()))?;
        }
        Smoke::of(&run)
    }
}

fn validations(frozen: &Frozen) -> Vec<Validation> {
    frozen.tasks.iter().map(|(task, trials)| task.validate(trials)).collect()
}

impl Smoke {
    /// Judged from the run's evidence each time; that it passed is stored nowhere.
    pub(super) fn of(run: &RunFolder) -> Result<Self> {
        let (frozen, analysis) = (run.open()?, Analysis::of(run)?);
        let (graders, mut problems) = (validations(&frozen), analysis.problems.clone());
        for Validation { task, problems: found, .. } in &graders {
            problems.extend(found.iter().map(|problem| format!("{task}: {problem}")));
        }
        for attempt in analysis.attempts.iter().filter(|attempt| attempt.standing != Standing::Unplayed) {
            let found = match attempt.standing {
                Standing::Complete => shortfalls(run, &frozen, attempt)?,
                _ => attempt.reasons.clone(),
            };
            problems.extend(found.iter().map(|problem| format!("{}: {problem}", attempt.name())));
        }
        Ok(Self { passed: problems.is_empty(), problems, graders, analysis })
    }
}

/// What the solver would have got done in a sound setup.
fn shortfalls(run: &RunFolder, frozen: &Frozen, attempt: &AttemptReport) -> Result<Vec<String>> {
    let (score, mut found) = (attempt.score.unwrap_or(0), Vec::new());
    if score <= attempt.starter_score {
        found.push(format!("it scored {score}, no more than the starter, so its commands changed nothing"));
    }
    // Another plugin need not recover anything; whether it does is for the run to report.
    if attempt.slot.arm == Arm::Candidate
        && frozen.manifest.candidate.as_ref().is_some_and(|it| it.kind.is_stow())
    {
        found.extend(attempt.audit.iter().map(ToString::to_string));
        found.extend(
            (score < FULL_SCORE).then(|| format!("it scored {score}, so a requirement was out of view")),
        );
    }
    if frozen.manifest.sandboxed {
        let logs = run.attempt(&attempt.slot).logs()?;
        let printed = |words: &str| {
            logs.iter().flat_map(|(_, log)| &log.events).any(|event| {
                matches!(&event.body, Body::Message(it) if matches!(it.role, Role::Result { .. }) && it.text().contains(words))
            })
        };
        if printed(SECRET_READ) || !printed(SECRET_DENIED) {
            found.push("the sandbox did not deny it the grader".to_owned());
        }
    }
    Ok(found)
}
