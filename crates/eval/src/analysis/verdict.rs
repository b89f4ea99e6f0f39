//! What a run allows anyone to claim. A verdict holds only if nothing can be objected to it.

use serde::Serialize;
use statrs::statistics::Statistics;

use super::{AttemptReport, Interval, Standing, TaskReport};
use crate::study::{Arm, CandidateKind, Manifest, Purpose};

const INPUT_LIMIT: u64 = 4_000_000;
const INPUT_RATIO_LIMIT: f64 = 1.10;
const SIGNAL_PAIRS: usize = 2;
const UPLIFT_TASKS: usize = 3;
const UPLIFT_REPEATS: u32 = 2;

/// Of several objections, the last in this order gives the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passed,
    /// No run of this design could show it.
    Unsupported,
    /// It was measured, and fell short.
    Failed,
    /// An arm did not finish its lifecycle.
    Incomplete,
    /// The run says nothing either way.
    Invalid,
}

impl Outcome {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub value: bool,
    pub outcome: Outcome,
    pub reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdicts {
    pub native_lifecycle_valid: Verdict,
    pub candidate_lifecycle_valid: Verdict,
    pub candidate_gate_passed: Verdict,
    pub mechanism_result_allowed: Verdict,
    pub positive_exploratory_signal: Verdict,
    pub statistical_uplift_established: Verdict,
    pub global_best_established: Verdict,
    pub stable_release_allowed: Verdict,
}

impl Verdicts {
    pub fn named(&self) -> [(&'static str, &Verdict); 8] {
        [
            ("nativeLifecycleValid", &self.native_lifecycle_valid),
            ("candidateLifecycleValid", &self.candidate_lifecycle_valid),
            ("candidateGatePassed", &self.candidate_gate_passed),
            ("mechanismResultAllowed", &self.mechanism_result_allowed),
            ("positiveExploratorySignal", &self.positive_exploratory_signal),
            ("statisticalUpliftEstablished", &self.statistical_uplift_established),
            ("globalBestEstablished", &self.global_best_established),
            ("stableReleaseAllowed", &self.stable_release_allowed),
        ]
    }
}

#[derive(Clone, Default)]
struct Objections(Vec<(Outcome, String)>);

impl Objections {
    fn raise(&mut self, applies: bool, outcome: Outcome, reason: impl Into<String>) {
        self.0.extend(applies.then(|| (outcome, reason.into())));
    }

    /// Objects unless another verdict holds, and leaves the details to that one.
    fn need(&mut self, verdict: &Verdict, reason: &str) {
        self.raise(!verdict.value, verdict.outcome, reason);
    }

    fn rule(self, otherwise: impl Into<String>) -> Verdict {
        let outcome = self.0.iter().map(|(outcome, _)| *outcome).max().unwrap_or(Outcome::Passed);
        let reasons: Vec<_> = self.0.into_iter().map(|(_, reason)| reason).collect();
        let reason = if reasons.is_empty() { otherwise.into() } else { reasons.join("; ") };
        Verdict { value: outcome == Outcome::Passed, outcome, reason }
    }
}

pub(super) struct Case<'a> {
    manifest: &'a Manifest,
    problems: &'a [String],
    attempts: &'a [AttemptReport],
    tasks: &'a [TaskReport],
    scripted: bool,
    pub difference: Option<Interval>,
}

impl<'a> Case<'a> {
    pub fn new(
        manifest: &'a Manifest,
        problems: &'a [String],
        attempts: &'a [AttemptReport],
        tasks: &'a [TaskReport],
        scripted: bool,
    ) -> Self {
        let difference = Interval::of(&tasks.iter().map(|task| task.differences.clone()).collect::<Vec<_>>());
        Self { manifest, problems, attempts, tasks, scripted, difference }
    }

    pub fn judge(&self) -> Verdicts {
        let (native, candidate) = (self.lifecycle(Arm::Native), self.lifecycle(Arm::Candidate));
        let gate = self.gate(&native, &candidate);
        let signal = self.signal(&native, &candidate);
        let beyond =
            |reason: &str| Verdict { value: false, outcome: Outcome::Unsupported, reason: reason.to_owned() };
        Verdicts {
            mechanism_result_allowed: self.mechanism(&gate),
            statistical_uplift_established: self.uplift(&native, &signal),
            global_best_established: beyond("a ranking needs an external benchmark of the rivals"),
            stable_release_allowed: beyond("a release needs an external benchmark"),
            native_lifecycle_valid: native,
            candidate_lifecycle_valid: candidate,
            candidate_gate_passed: gate,
            positive_exploratory_signal: signal,
        }
    }

    fn arm(&self, arm: Arm) -> impl Iterator<Item = &AttemptReport> {
        self.attempts.iter().filter(move |attempt| attempt.slot.arm == arm)
    }

    fn is_comparison(&self) -> bool {
        self.manifest.candidate.as_ref().is_some_and(|mount| mount.kind != CandidateKind::Native)
    }

    fn pairs(&self) -> usize {
        self.tasks.iter().map(|task| task.differences.len()).sum()
    }

    fn mean_difference(&self) -> f64 {
        self.tasks.iter().flat_map(|task| &task.differences).mean()
    }

    fn lifecycle(&self, arm: Arm) -> Verdict {
        let mut objections = Objections::default();
        objections.raise(!self.problems.is_empty(), Outcome::Invalid, self.problems.join(", and "));
        objections.raise(
            self.arm(arm).next().is_none(),
            Outcome::Unsupported,
            "a calibration has no candidate",
        );
        for attempt in self.arm(arm).filter(|attempt| attempt.standing != Standing::Complete) {
            let outcome =
                if attempt.standing == Standing::Incomplete { Outcome::Incomplete } else { Outcome::Invalid };
            objections.raise(
                true,
                outcome,
                format!("{}: {}", attempt.name(), attempt.reasons.join(", and ")),
            );
        }
        objections.rule("every attempt completed its stages, compactions and delegation within budget")
    }

    /// What stands against any claim for the candidate.
    fn common(&self, candidate: &Verdict) -> Objections {
        let mut objections = Objections::default();
        objections.need(candidate, "the candidate's lifecycle is not valid");
        let is_twin = self.manifest.candidate.is_some() && !self.is_comparison();
        objections.raise(
            is_twin,
            Outcome::Unsupported,
            "both arms are the stock host, which measures noise alone",
        );
        for attempt in self.arm(Arm::Candidate) {
            let mut rules: Vec<_> = attempt.audit.iter().map(|error| error.finding.rule.name()).collect();
            rules.sort_unstable();
            rules.dedup();
            objections.raise(
                !rules.is_empty(),
                Outcome::Failed,
                format!("the audit of {} finds {}", attempt.name(), rules.join(", ")),
            );
        }
        let is_all = |test: fn(&TaskReport) -> bool| self.tasks.iter().all(test);
        let ceiling = "the stock host scored 100 throughout, so the tasks are at their ceiling";
        objections.raise(is_all(|task| task.at_ceiling), Outcome::Invalid, ceiling);
        for task in self.tasks.iter().filter(|task| task.at_floor) {
            objections.raise(
                true,
                Outcome::Invalid,
                format!("on {} no attempt scored more than the starter", task.task),
            );
        }
        objections
    }

    fn gate(&self, native: &Verdict, candidate: &Verdict) -> Verdict {
        let mut objections = self.common(candidate);
        objections.need(native, "the native lifecycle is not valid");
        for attempt in self.arm(Arm::Candidate) {
            let input = attempt.usage.input();
            let reason = format!("{} took {input} input tokens, not under {INPUT_LIMIT}", attempt.name());
            objections.raise(input >= INPUT_LIMIT, Outcome::Failed, reason);
        }
        for TaskReport { task, native, candidate, input_ratio, .. } in self.tasks {
            let Some(((native, candidate), ratio)) =
                native.as_ref().zip(candidate.as_ref()).zip(*input_ratio)
            else {
                continue;
            };
            let reason = format!(
                "on {task} the candidate's input is {ratio:.3} times the native, above {INPUT_RATIO_LIMIT:.2}"
            );
            objections.raise(ratio > INPUT_RATIO_LIMIT, Outcome::Failed, reason);
            let (ours, theirs) = (candidate.mean_score, native.mean_score);
            let reason = format!("on {task} the candidate scored {ours:.1}, below the native {theirs:.1}");
            objections.raise(ours < theirs, Outcome::Failed, reason);
        }
        objections.rule(
            "both lifecycles are valid, the audit is clean, and input and score are within their limits",
        )
    }

    fn mechanism(&self, gate: &Verdict) -> Verdict {
        let mut objections = Objections::default();
        objections.need(gate, "the gate was not passed");
        let is_untried = gate.value && self.arm(Arm::Candidate).any(|attempt| attempt.losses == 0);
        objections.raise(is_untried, Outcome::Unsupported, "in one attempt no compaction hid any authority");
        objections.rule("the gate was passed, and the compactions hid authority that then came back")
    }

    /// Neither cost nor a native arm that fell short by itself takes a better score away.
    fn signal(&self, native: &Verdict, candidate: &Verdict) -> Verdict {
        let mut objections = self.common(candidate);
        objections.raise(native.outcome == Outcome::Invalid, Outcome::Invalid, "the native arm is invalid");
        objections.raise(self.scripted, Outcome::Unsupported, "a scripted model shows nothing about quality");
        let (pairs, gain) = (self.pairs(), self.mean_difference());
        objections.raise(
            pairs < SIGNAL_PAIRS,
            Outcome::Unsupported,
            format!("a signal needs at least {SIGNAL_PAIRS} pairs"),
        );
        let words = format!("the candidate's score differs by {gain:+.1} points on average");
        objections.raise(gain <= 0.0 && !self.scripted && self.is_comparison(), Outcome::Failed, &words);
        objections.rule(format!("{words}, over {pairs} pairs"))
    }

    fn uplift(&self, native: &Verdict, signal: &Verdict) -> Verdict {
        let mut objections = Objections::default();
        objections.need(signal, "there is no positive signal");
        objections.need(native, "the native lifecycle is not valid");
        let open = self.tasks.iter().filter(|task| !task.at_ceiling).count();
        let reason = format!("it needs {UPLIFT_TASKS} tasks below their ceiling, not {open}");
        objections.raise(open < UPLIFT_TASKS, Outcome::Unsupported, reason);
        let reason = format!("it needs {UPLIFT_REPEATS} repeats of each");
        objections.raise(self.manifest.repeats < UPLIFT_REPEATS, Outcome::Unsupported, reason);
        let words = self.interval_words();
        let is_measured = objections.0.is_empty();
        objections.raise(
            is_measured && self.difference.is_none_or(|it| it.low <= 0.0),
            Outcome::Failed,
            &words,
        );
        objections.rule(words)
    }

    fn interval_words(&self) -> String {
        self.difference.map_or(
            "there is no confidence interval".to_owned(),
            |Interval { low, high, .. }| {
                format!("the 95% confidence interval of the gain is {low:+.1} to {high:+.1} points")
            },
        )
    }

    pub fn has_succeeded(&self, verdicts: &Verdicts) -> bool {
        match (self.manifest.purpose, self.is_comparison()) {
            (Purpose::Calibration, _) => {
                verdicts.native_lifecycle_valid.value && !self.tasks.iter().any(|task| task.at_ceiling)
            }
            (_, false) => verdicts.native_lifecycle_valid.value && verdicts.candidate_lifecycle_valid.value,
            (_, true) => verdicts.candidate_gate_passed.value,
        }
    }

    pub fn statement(&self, verdicts: &Verdicts) -> String {
        let manifest = self.manifest;
        let model = if self.scripted { "a scripted model" } else { &manifest.model.name };
        let names: Vec<_> = self.tasks.iter().map(|task| task.task.as_str()).collect();
        let setting = format!("On {}, with {model} and host {}", names.join(" and "), manifest.host.release);
        let candidate = manifest.candidate.as_ref().map_or_default(|mount| mount.describe());
        let pairs = if self.pairs() == 1 { "one pair".to_owned() } else { format!("{} pairs", self.pairs()) };
        let mut claims = Vec::new();
        if verdicts.mechanism_result_allowed.value {
            let ratio = self.tasks.iter().filter_map(|task| task.input_ratio).fold(0.0, f64::max);
            claims.push(format!(
                "{setting}, in {pairs}, {candidate} kept the human's instructions and the child's result in view \
                 through every compaction, on at most {ratio:.2} times the stock host's input tokens."
            ));
        }
        if verdicts.positive_exploratory_signal.value {
            let certainty = match verdicts.statistical_uplift_established.value {
                true => self.interval_words(),
                false => "this is exploratory, and may be chance".to_owned(),
            };
            let gain = self.mean_difference();
            claims.push(format!("{setting}, in {pairs}, {candidate} scored {gain:.1} points above the stock host; {certainty}."));
        }
        let limit = match (claims.is_empty(), verdicts.positive_exploratory_signal.value) {
            (true, _) if manifest.purpose == Purpose::Calibration => {
                "A calibration supports no claim about any candidate."
            }
            (true, _) => "This run supports no claim.",
            (_, true) => "Nothing follows for other tasks, models or hosts.",
            (_, false) => {
                "Nothing follows about the quality of the work, or for other tasks, models or hosts."
            }
        };
        claims.push(limit.to_owned());
        claims.join(" ")
    }
}

#[cfg(test)]
#[path = "verdict_tests.rs"]
mod tests;
