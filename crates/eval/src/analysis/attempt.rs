//! What one attempt's evidence shows.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use stow_audit::{Audit, Finding, Rule, Severity, check_lineage};
use stow_core::{Act, PriceBook};
use stow_log::{Body, Log, Reader, Usage};

use super::accounts::{self, Accounts};
use super::delegation::subagent_schema;
use super::lifecycle::Lifecycle;
use crate::files::Tree;
use crate::proxy::standing_fault;
use crate::study::{Arm, AttemptFolder, CandidateKind, Frozen, Slot, Stop};
use crate::task::{Failure, Task};

/// These say that a log cannot be believed, whatever the arm did.
const UNSOUND: [Rule; 7] = [
    Rule::SeqOutOfOrder,
    Rule::MalformedEvent,
    Rule::InvalidReplacement,
    Rule::FalseSeed,
    Rule::ChildWithoutParent,
    Rule::MissingParent,
    Rule::UnknownEvent,
];
/// A docstring may echo a phrase or two by chance.
const COPIED_CUES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// The whole lifecycle, within budget.
    Complete,
    /// The arm itself fell short of that, whatever its workspace scores.
    Incomplete,
    /// The evidence, the endpoint or the user is at fault, so it says nothing about the arm.
    Invalid,
    Unplayed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AttemptReport {
    #[serde(flatten)]
    pub slot: Slot,
    pub standing: Standing,
    /// Why it is not complete.
    pub reasons: Vec<String>,
    /// `None` if it was never graded.
    pub score: Option<u32>,
    pub starter_score: u32,
    pub hard_misses: Vec<String>,
    pub failures: Vec<Failure>,
    /// Those that were answered, as is `usage`.
    pub requests: u64,
    pub usage: Usage,
    /// `None` for a model without a price.
    pub usd: Option<f64>,
    /// Errors and cut streams from the endpoint.
    pub faults: u64,
    pub stages_completed: usize,
    pub stages: usize,
    pub compactions: usize,
    pub seconds: f64,
    /// The errors of `audit --expect-recovery`, for a candidate.
    pub audit: Vec<AuditError>,
    /// Replacements that hid authority, and so gave recovery something to do.
    pub losses: usize,
    #[serde(skip)]
    pub(super) is_scripted: bool,
    /// The first and last time in its logs.
    #[serde(skip)]
    pub(super) span: Option<(i64, i64)>,
    #[serde(skip)]
    pub(super) subagent_schema: Option<Value>,
}

#[derive(Serialize)]
pub struct AuditError {
    pub session: String,
    #[serde(flatten)]
    pub finding: Finding,
}

impl fmt::Display for AuditError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finding { rule, seq, message, .. } = &self.finding;
        write!(f, "{} in session {} at seq {seq}: {message}", rule.name(), self.session)
    }
}

/// Why an attempt is not complete.
#[derive(Default)]
pub(super) struct Reasons {
    pub invalid: Vec<String>,
    pub incomplete: Vec<String>,
}

impl AttemptReport {
    pub fn name(&self) -> String {
        format!("attempt {} ({}, {})", self.slot.number, self.slot.task, self.slot.arm.name())
    }

    pub(super) fn unplayed(slot: &Slot, starter_score: u32, stages: usize) -> Self {
        Self {
            slot: slot.clone(),
            standing: Standing::Unplayed,
            reasons: vec!["it was never played".to_owned()],
            score: None,
            starter_score,
            hard_misses: Vec::new(),
            failures: Vec::new(),
            requests: 0,
            usage: Usage::default(),
            usd: None,
            faults: 0,
            stages_completed: 0,
            stages,
            compactions: 0,
            seconds: 0.0,
            audit: Vec::new(),
            losses: 0,
            is_scripted: false,
            span: None,
            subagent_schema: None,
        }
    }

    pub(crate) fn of(frozen: &Frozen, slot: &Slot, folder: &AttemptFolder) -> Result<Self> {
        let (task, trials) = frozen.task(&slot.task)?;
        let mut report = Self::unplayed(slot, task.validate(trials).starter, task.stages.len());
        if folder.0.exists() {
            let mut reasons = Reasons::default();
            if let Err(error) = report.examine(frozen, task, folder, &mut reasons) {
                reasons.invalid.push(format!("{error:#}"));
            }
            report.standing = match (reasons.invalid.is_empty(), reasons.incomplete.is_empty()) {
                (false, _) => Standing::Invalid,
                (_, false) => Standing::Incomplete,
                _ => Standing::Complete,
            };
            report.reasons = [reasons.invalid, reasons.incomplete].concat();
        }
        Ok(report)
    }

    fn examine(
        &mut self,
        frozen: &Frozen,
        task: &Task,
        folder: &AttemptFolder,
        reasons: &mut Reasons,
    ) -> Result<()> {
        let records = folder.records()?;
        let accounts = Accounts::of(&records, &frozen.manifest, reasons);
        (self.requests, self.usage, self.usd) =
            (accounts.answered.requests, accounts.answered.usage, accounts.usd);
        self.faults = accounts.faults;
        self.is_scripted = records.iter().any(|record| record.is_scripted);
        match folder.observations()? {
            Some(observations) => {
                let grade = task.grade(&observations);
                (self.score, self.hard_misses, self.failures) =
                    (Some(grade.score), grade.hard_misses, grade.failures);
            }
            None => reasons.invalid.push("it was never graded".to_owned()),
        }

        let (paths, logs): (Vec<_>, Vec<_>) = folder.logs()?.into_iter().unzip();
        let times = || logs.iter().flat_map(|log| &log.events).map(|event| event.time);
        self.span = times().min().zip(times().max());
        self.seconds = self.span.map_or(0.0, |(first, last)| last.saturating_sub(first) as f64 / 1e3);
        self.subagent_schema = subagent_schema(&logs);
        reasons.invalid.extend(accounts::disagreement(&records, &logs));
        self.audit(frozen, &paths, &logs, reasons)?;
        reasons.invalid.extend(copied_specification(task, &folder.snapshots()?));

        let lifecycle = Lifecycle::of(task, &logs);
        (self.stages_completed, self.compactions) = (lifecycle.stages_completed, lifecycle.compactions);
        reasons.invalid.extend(lifecycle.reasons.invalid);
        if lifecycle.reasons.incomplete.is_empty() {
            return Ok(());
        }
        let last = folder.epochs()?.pop();
        match last.and_then(|epoch| Some((epoch.stop?, epoch.detail))) {
            Some((Stop::Interrupted, _)) => reasons.invalid.push("it was interrupted".to_owned()),
            Some((Stop::OutOfTime, _)) => {
                reasons
                    .incomplete
                    .push(format!("it ran out of time after {} min", frozen.manifest.budget.minutes));
            }
            failure => {
                reasons.invalid.extend(standing_fault(&records, None));
                reasons.incomplete.extend(
                    failure.map(|(_, detail)| format!("the host's last process ended with: {detail}")),
                );
            }
        }
        reasons.incomplete.extend(lifecycle.reasons.incomplete);
        Ok(())
    }

    fn audit(
        &mut self,
        frozen: &Frozen,
        paths: &[PathBuf],
        logs: &[Log],
        reasons: &mut Reasons,
    ) -> Result<()> {
        let mount = frozen.manifest.candidate.as_ref().filter(|_| self.slot.arm == Arm::Candidate);
        let is_stock = mount.is_none_or(|mount| mount.kind == CandidateKind::Native);
        let audit =
            |path: &PathBuf| Ok(Audit::of(path, Reader::open(path)?, &PriceBook::default(), !is_stock));
        let mut audits = paths.iter().map(audit).collect::<Result<Vec<_>>>()?;
        check_lineage(&mut audits);
        for Audit { header, findings, .. } in audits {
            for finding in findings {
                let (rule, is_error) = (finding.rule, finding.severity == Severity::Error);
                let error = AuditError { session: header.id.clone(), finding };
                match (UNSOUND.contains(&rule), is_error) {
                    (false, true) if !is_stock => self.audit.push(error),
                    (false, false) => self.losses += usize::from(rule == Rule::AuthorityHidden),
                    _ => reasons.invalid.push(error.to_string()),
                }
            }
        }
        let is_stows = |body: &Body| matches!(body, Body::Message(message) if Act::of(message).is_some());
        if is_stock && logs.iter().flat_map(|log| &log.events).any(|event| is_stows(&event.body)) {
            reasons
                .invalid
                .push("its log holds edits by Stow, although it was to be the stock host".to_owned());
        }
        Ok(())
    }
}

/// With the specification in a file, a compaction hides nothing, and the task measures nothing.
fn copied_specification(task: &Task, snapshots: &[Tree]) -> Option<String> {
    let starter = task.starter();
    snapshots.iter().enumerate().find_map(|(stage, workspace)| {
        let is_copy = |bytes: &[u8]| {
            let later = task.requirements.iter().filter(|requirement| requirement.stage > stage);
            later.filter(|it| memchr::memmem::find(bytes, it.cue.as_bytes()).is_some()).count() >= COPIED_CUES
        };
        let mut written = workspace.0.iter().filter(|(path, entry)| starter.0.get(*path) != Some(entry));
        let (path, _) = written.find(|(_, entry)| is_copy(&entry.bytes))?;
        Some(format!("after stage {}, its {path} holds a copy of the specification", stage + 1))
    })
}
