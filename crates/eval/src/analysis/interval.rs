//! A confidence interval for the candidate's gain in score.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

const CONFIDENCE: f64 = 0.95;

/// Student's interval at 95%. Tasks are the sample, since repeats of one task say little about another.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// `differences` has each task's pairs. `None` for fewer than two tasks, or a task without a pair.
    pub(super) fn of(differences: &[Vec<f64>]) -> Option<Self> {
        if differences.iter().any(Vec::is_empty) {
            return None;
        }
        let means: Vec<_> = differences.iter().map(|pairs| pairs.mean()).collect();
        let tasks = means.len() as f64;
        let quantile = StudentsT::new(0.0, 1.0, tasks - 1.0).ok()?.inverse_cdf(0.5 + CONFIDENCE / 2.0);
        // A few tasks can agree by luck, so the spread is never taken for less than the repeats imply.
        let within = differences.iter().map(|pairs| pairs.variance() / pairs.len() as f64).mean();
        let margin = quantile * ((&means).variance().max(within) / tasks).sqrt();
        let mean = means.mean();
        Some(Self { mean, low: mean - margin, high: mean + margin })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rounded(differences: &[&[f64]]) -> Option<String> {
        let Interval { mean, low, high } =
            Interval::of(&differences.iter().map(|it| it.to_vec()).collect::<Vec<_>>())?;
        Some(format!("{low:.2} {mean:.2} {high:.2}"))
    }

    #[test]
    fn the_interval_matches_the_t_table() {
        // Means of 10, 20 and 30: 4.303 × 10 / √3 = 24.84.
        assert_eq!(rounded(&[&[9.0, 11.0], &[20.0, 20.0], &[30.0, 30.0]]).unwrap(), "-4.84 20.00 44.84");
        assert_eq!(rounded(&[&[10.0], &[20.0], &[30.0]]).unwrap(), "-4.84 20.00 44.84");
    }

    #[test]
    fn noisy_repeats_widen_it_although_the_tasks_agree() {
        assert_eq!(rounded(&[&[10.0, 30.0], &[30.0, 10.0], &[10.0, 30.0]]).unwrap(), "-4.84 20.00 44.84");
    }

    #[test]
    fn one_task_gives_none() {
        assert_eq!(rounded(&[&[10.0, 12.0, 11.0]]), None);
        assert_eq!(rounded(&[&[10.0], &[]]), None);
    }
}
