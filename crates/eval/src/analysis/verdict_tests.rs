//! The rules over many pairs, which would take too long to play. Single pairs are tested through the binary.

use serde_json::json;
use stow_log::Usage;

use super::*;
use crate::{Budget, Digest, Slot};

/// For each task, the native and the candidate's score in each repeat.
type Scores<'a> = &'a [&'a [(u32, u32)]];

const CLEAR_GAIN: Scores<'_> = &[&[(40, 90), (44, 92)], &[(50, 96), (52, 100)], &[(30, 85), (35, 85)]];

struct Run {
    manifest: Manifest,
    attempts: Vec<AttemptReport>,
    scripted: bool,
}

impl Run {
    fn of(scores: Scores<'_>) -> Self {
        let digest = Digest::of("");
        let tasks =
            (0..scores.len()).map(|at| json!({"name": at.to_string(), "digest": digest, "grader": digest}));
        let manifest = json!({
            "id": "trial", "purpose": "comparison", "frozen": "2027-01-01T00:00:00Z", "sandboxed": true,
            "driver": {"release": "1", "digest": digest},
            "host": {"release": "0.2.1rc2", "executable": "dsh", "digest": digest, "files": {}},
            "candidate": {"kind": "stow", "entry": "", "config": {}, "digest": digest},
            "model": {"name": "flash", "endpoint": "", "isLocalModel": false, "temperature": 0},
            "tasks": tasks.collect::<Vec<_>>(), "budget": Budget::DEFAULT, "repeats": scores[0].len(),
            "order": [], "smokes": [], "calibrations": [], "inputs": {},
        });
        let mut attempts = Vec::new();
        for (task, pairs) in scores.iter().enumerate() {
            for ((native, candidate), repeat) in pairs.iter().zip(1..) {
                for (arm, score) in [(Arm::Native, native), (Arm::Candidate, candidate)] {
                    let slot = Slot { number: attempts.len() + 1, task: task.to_string(), repeat, arm };
                    let usage = Usage { miss: 1_000_000, hit: 0, output: 1 };
                    let blank = AttemptReport::unplayed(&slot, 10, 5);
                    attempts.push(AttemptReport {
                        standing: Standing::Complete,
                        score: Some(*score),
                        usage,
                        losses: 2,
                        ..blank
                    });
                }
            }
        }
        Self { manifest: serde_json::from_value(manifest).unwrap(), attempts, scripted: false }
    }

    fn each(mut self, arm: Arm, change: impl Fn(&mut AttemptReport)) -> Self {
        self.attempts.iter_mut().filter(|attempt| attempt.slot.arm == arm).for_each(change);
        self
    }

    /// The outcomes of gate, mechanism, signal and uplift, and the statement.
    fn judge(&self) -> (String, String) {
        let tasks: Vec<_> =
            self.manifest.tasks.iter().map(|task| TaskReport::of(&task.name, &self.attempts)).collect();
        let case = Case::new(&self.manifest, &[], &self.attempts, &tasks, self.scripted);
        let verdicts = case.judge();
        assert!(!verdicts.global_best_established.value && !verdicts.stable_release_allowed.value);
        let outcomes: Vec<_> =
            verdicts.named()[2..6].iter().map(|(_, verdict)| verdict.outcome.name()).collect();
        (outcomes.join(" "), case.statement(&verdicts))
    }
}

#[test]
fn uplift_needs_three_open_tasks_repeats_and_an_interval_above_zero() {
    let (outcomes, statement) = Run::of(CLEAR_GAIN).judge();
    assert_eq!(outcomes, "passed passed passed passed");
    assert!(
        statement.contains("49.5 points above the stock host; the 95% confidence interval"),
        "{statement}"
    );

    let weaker: [(Scores<'_>, _); 4] = [
        (&CLEAR_GAIN[..2], "unsupported"),
        (&[&[(40, 90)], &[(50, 98)], &[(30, 82)]], "unsupported"),
        (&[CLEAR_GAIN[0], CLEAR_GAIN[1], &[(100, 100), (100, 100)]], "unsupported"),
        (&[CLEAR_GAIN[0], &[(50, 52), (50, 50)], &[(30, 31), (35, 35)]], "failed"),
    ];
    for (scores, uplift) in weaker {
        let (outcomes, statement) = Run::of(scores).judge();
        assert_eq!(outcomes, format!("passed passed passed {uplift}"));
        assert!(statement.contains("exploratory, and may be chance"), "{statement}");
    }
}

#[test]
fn one_pair_or_a_script_allows_a_statement_of_mechanism_alone() {
    for run in [Run::of(&[&[(40, 100)]]), Run { scripted: true, ..Run::of(CLEAR_GAIN) }] {
        let (outcomes, statement) = run.judge();
        assert_eq!(outcomes, "passed passed unsupported unsupported");
        assert!(statement.contains("in view") && !statement.contains("scored"), "{statement}");
        assert_eq!(statement.contains("a scripted model"), run.scripted);
    }
}

#[test]
fn the_input_limits_are_exact_and_do_not_void_a_better_score() {
    let spending = |native, candidate| {
        let run = Run::of(&[&[(40, 100), (40, 100)]]).each(Arm::Native, |it| it.usage.miss = native);
        run.each(Arm::Candidate, |it| it.usage.miss = candidate).judge().0
    };
    assert_eq!(spending(1_000_000, 1_100_000), "passed passed passed unsupported");
    assert_eq!(spending(1_000_000, 1_100_001), "failed failed passed unsupported");
    assert_eq!(spending(3_900_000, 3_999_999), "passed passed passed unsupported");
    assert_eq!(spending(3_900_000, 4_000_000), "failed failed passed unsupported");
}

#[test]
fn a_native_arm_that_fell_short_leaves_the_signal_and_an_invalid_one_does_not() {
    let native = |standing| Run::of(CLEAR_GAIN).each(Arm::Native, |it| it.standing = standing).judge().0;
    assert_eq!(native(Standing::Incomplete), "incomplete incomplete passed incomplete");
    assert_eq!(native(Standing::Invalid), "invalid invalid invalid invalid");
}

#[test]
fn a_loss_on_one_task_fails_the_gate_whatever_the_others_gain() {
    assert_eq!(
        Run::of(&[CLEAR_GAIN[0], &[(60, 59), (60, 60)]]).judge().0,
        "failed failed passed unsupported"
    );
}

#[test]
fn twin_arms_and_untried_recovery_support_no_claim() {
    let mut twins = Run::of(CLEAR_GAIN);
    twins.manifest.candidate.as_mut().unwrap().kind = CandidateKind::Native;
    assert_eq!(
        twins.judge(),
        ("unsupported ".repeat(4).trim().to_owned(), "This run supports no claim.".to_owned())
    );
    let untried = Run::of(&[&[(40, 100)]]).each(Arm::Candidate, |it| it.losses = 0);
    assert_eq!(untried.judge().0, "passed unsupported unsupported unsupported");
}
