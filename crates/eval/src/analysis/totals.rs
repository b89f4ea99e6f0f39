//! Each arm's attempts at one task, taken together.

use serde::Serialize;
use statrs::statistics::Statistics;
use stow_log::Usage;

use super::AttemptReport;
use crate::Arm;
use crate::task::FULL_SCORE;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskReport {
    pub task: String,
    /// `None` if no attempt of the arm was graded.
    pub native: Option<ArmTotals>,
    pub candidate: Option<ArmTotals>,
    /// The candidate's score less the native one, for each repeat.
    pub differences: Vec<f64>,
    pub input_ratio: Option<f64>,
    /// The stock host scored full marks every time.
    pub at_ceiling: bool,
    /// No attempt beat the starter.
    pub at_floor: bool,
}

/// Sums, but for the score.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArmTotals {
    pub mean_score: f64,
    pub hard_misses: usize,
    pub requests: u64,
    pub usage: Usage,
    pub usd: Option<f64>,
    pub seconds: f64,
}

impl ArmTotals {
    fn of(attempts: &[&AttemptReport]) -> Option<Self> {
        let mut usage = Usage::default();
        attempts.iter().for_each(|attempt| usage += attempt.usage);
        (!attempts.is_empty()).then(|| Self {
            mean_score: attempts.iter().filter_map(|attempt| attempt.score.map(f64::from)).mean(),
            hard_misses: attempts.iter().map(|attempt| attempt.hard_misses.len()).sum(),
            requests: attempts.iter().map(|attempt| attempt.requests).sum(),
            usage,
            usd: attempts.iter().map(|attempt| attempt.usd).sum(),
            seconds: attempts.iter().map(|attempt| attempt.seconds).sum(),
        })
    }
}

impl TaskReport {
    pub(super) fn of(task: &str, attempts: &[AttemptReport]) -> Self {
        let graded =
            || attempts.iter().filter(|attempt| attempt.slot.task == task && attempt.score.is_some());
        let [natives, candidates] = [Arm::Native, Arm::Candidate]
            .map(|arm| graded().filter(|it| it.slot.arm == arm).collect::<Vec<_>>());
        let difference = |candidate: &&AttemptReport| {
            let native = natives.iter().find(|native| native.slot.repeat == candidate.slot.repeat)?;
            Some(f64::from(candidate.score?) - f64::from(native.score?))
        };
        let (native, candidate) = (ArmTotals::of(&natives), ArmTotals::of(&candidates));
        let inputs = native.as_ref().zip(candidate.as_ref()).map(|(a, b)| (a.usage.input(), b.usage.input()));
        Self {
            task: task.to_owned(),
            differences: candidates.iter().filter_map(difference).collect(),
            input_ratio: inputs
                .filter(|(native, _)| *native > 0)
                .map(|(native, other)| other as f64 / native as f64),
            at_ceiling: !natives.is_empty()
                && natives.iter().all(|attempt| attempt.score == Some(FULL_SCORE)),
            at_floor: graded().count() > 0
                && graded().all(|attempt| attempt.score <= Some(attempt.starter_score)),
            native,
            candidate,
        }
    }
}
