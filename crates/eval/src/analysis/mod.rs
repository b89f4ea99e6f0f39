//! `analyze`: works a run's results out again from its logs, request records and grader output.
//! No score, total or verdict is stored anywhere, so there is none to take on trust.

mod accounts;
mod attempt;
mod delegation;
mod interval;
mod lifecycle;
mod totals;
mod verdict;

use anyhow::{Context, Result};
use serde::Serialize;

pub use self::attempt::{AttemptReport, AuditError, Standing};
pub use self::interval::Interval;
pub use self::totals::{ArmTotals, TaskReport};
pub use self::verdict::{Outcome, Verdict, Verdicts};
use crate::files::{Digest, difference};
use crate::stored::VERSION;
use crate::study::{Ended, Frozen, Purpose, RunFolder, check_calibrations};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Analysis {
    version: u64,
    pub id: String,
    pub purpose: Purpose,
    pub manifest: Digest,
    /// Of all that the attempts left.
    pub evidence: Digest,
    pub host: String,
    pub model: String,
    pub candidate: Option<String>,
    pub scripted: bool,
    pub sandboxed: bool,
    /// Why the run stopped before its last attempt was done.
    pub stopped: Option<String>,
    /// What makes the run as a whole invalid.
    #[serde(rename = "integrityProblems")]
    pub problems: Vec<String>,
    pub attempts: Vec<AttemptReport>,
    pub tasks: Vec<TaskReport>,
    /// Of the candidate's score less the native one.
    pub difference: Option<Interval>,
    pub verdicts: Verdicts,
    /// All that the run allows anyone to say.
    pub statement: String,
    /// Whether the run showed what it was frozen to show.
    pub succeeded: bool,
}

impl Analysis {
    pub(crate) fn of(run: &RunFolder) -> Result<Self> {
        let frozen = run.open()?;
        let manifest = &frozen.manifest;
        let started =
            run.started()?.with_context(|| format!("{} is frozen, and has not been run", manifest.id))?;
        let (ended, evidence) = (run.ended()?, run.evidence()?);
        let attempts = manifest.order.iter().map(|slot| AttemptReport::of(&frozen, slot, &run.attempt(slot)));
        let attempts = attempts.collect::<Result<Vec<_>>>()?;

        let mut problems = Vec::new();
        if started.manifest != frozen.digest {
            problems.push("the run started under another manifest".to_owned());
        }
        match &ended {
            None => problems
                .push("the run has no end on record: it is still going, or its driver was killed".to_owned()),
            Some(Ended { stopped, evidence: sealed, .. }) => {
                problems.extend(stopped.iter().map(|cause| format!("the run stopped early: {cause}")));
                problems.extend(
                    difference(sealed, &evidence)
                        .map(|change| format!("since the run ended, attempts/{change}")),
                );
            }
        }
        problems.extend(check_calibrations(run, manifest).err().map(|error| format!("{error:#}")));
        problems.extend(unfairness(&frozen, &attempts));

        let scripted = manifest.model.may_be_scripted() || attempts.iter().any(|attempt| attempt.is_scripted);
        let tasks: Vec<_> = manifest.tasks.iter().map(|task| TaskReport::of(&task.name, &attempts)).collect();
        let case = verdict::Case::new(manifest, &problems, &attempts, &tasks, scripted);
        let verdicts = case.judge();
        Ok(Self {
            version: VERSION,
            id: manifest.id.clone(),
            purpose: manifest.purpose,
            manifest: frozen.digest.clone(),
            evidence: Digest::of_listing(&evidence),
            host: manifest.host.release.clone(),
            model: manifest.model.name.clone(),
            candidate: manifest.candidate.as_ref().map(|mount| mount.describe()),
            scripted,
            sandboxed: manifest.sandboxed,
            stopped: ended.and_then(|ended| ended.stopped),
            statement: case.statement(&verdicts),
            succeeded: case.has_succeeded(&verdicts),
            difference: case.difference,
            verdicts,
            problems,
            attempts,
            tasks,
        })
    }
}

/// Ways in which the arms were not run alike.
fn unfairness(frozen: &Frozen, attempts: &[AttemptReport]) -> Vec<String> {
    let mut found = Vec::new();
    let timed: Vec<_> =
        attempts.iter().filter_map(|attempt| Some((attempt.slot.number, attempt.span?))).collect();
    if let Some([(first, _), (second, _)]) =
        timed.array_windows().find(|[(_, (_, ended)), (_, (began, _))]| ended > began)
    {
        found.push(format!(
            "attempt {second} began before attempt {first} had ended, against the frozen order"
        ));
    }
    if timed.iter().any(|(_, (began, _))| *began < frozen.manifest.frozen.as_millisecond()) {
        found.push("an attempt began before the manifest was frozen".to_owned());
    }
    let mut schemas = attempts.iter().filter_map(|attempt| attempt.subagent_schema.as_ref());
    if schemas.next().is_some_and(|first| schemas.any(|other| other != first)) {
        found.push("the attempts were not all offered the same `subagent` tool".to_owned());
    }
    found
}
