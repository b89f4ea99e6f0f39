//! Everything that is decided before a run.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use stow_core::{PriceBook, Prices};

use super::candidate::Mount;
use crate::files::{Digest, Listing};
use crate::proxy::{Budget, is_loopback};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub id: String,
    pub purpose: Purpose,
    pub frozen: Timestamp,
    pub driver: Driver,
    pub host: HostFiles,
    /// `None` in a calibration.
    pub candidate: Option<Mount>,
    pub tasks: Vec<TaskDigests>,
    pub sandboxed: bool,
    pub model: ModelChoice,
    /// For each attempt.
    pub budget: Budget,
    pub repeats: u32,
    pub order: Vec<Slot>,
    pub smokes: Vec<Citation>,
    pub calibrations: Vec<Citation>,
    /// The copies beside the manifest, which are what the run uses.
    pub inputs: Listing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    Smoke,
    /// The stock host alone, to show that a task leaves room above its score.
    Calibration,
    Comparison,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    pub release: String,
    pub digest: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostFiles {
    pub release: String,
    pub executable: PathBuf,
    pub digest: Digest,
    /// Of the executable's folder.
    pub files: Listing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskDigests {
    pub name: String,
    /// Of all its files.
    pub digest: Digest,
    pub grader: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelChoice {
    pub name: String,
    pub endpoint: String,
    /// The user's word that what answers on loopback is a real model, and no script.
    pub is_local_model: bool,
    pub temperature: f64,
    /// `None` keeps the host's own limit.
    pub max_tokens: Option<u64>,
    /// The user's own; `None` for the list prices.
    pub prices: Option<Prices>,
}

impl ModelChoice {
    /// What every supported host asks for unless told otherwise.
    pub const HOST_MAX_TOKENS: u64 = 256_000;

    pub(crate) fn prices_at(&self, time_ms: i64) -> Option<Prices> {
        self.prices.or_else(|| PriceBook::default().at("", &self.name, time_ms))
    }

    /// Nothing can tell a mock on loopback from a model, so it is taken for a mock.
    pub(crate) fn may_be_scripted(&self) -> bool {
        is_loopback(&self.endpoint) && !self.is_local_model
    }

    pub(super) fn behaves_like(&self, other: &Self) -> bool {
        (&self.name, &self.endpoint, self.is_local_model, self.temperature, self.max_tokens)
            == (&other.name, &other.endpoint, other.is_local_model, other.temperature, other.max_tokens)
    }
}

/// Another run that this one rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Citation {
    pub id: String,
    pub manifest: Digest,
    pub evidence: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arm {
    Native,
    Candidate,
}

impl Arm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Candidate => "candidate",
        }
    }
}

/// One attempt's place in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// From 1, as is `repeat`.
    pub number: usize,
    pub task: String,
    pub repeat: u32,
    pub arm: Arm,
}

/// Whoever goes second finds the provider's cache warm, so the lead changes with each repeat and each task.
pub(super) fn order(purpose: Purpose, tasks: &[TaskDigests], repeats: u32) -> Vec<Slot> {
    let mut slots = Vec::new();
    for repeat in 1..=repeats {
        for (at, task) in tasks.iter().enumerate() {
            let arms: &[Arm] = match (purpose, (repeat as usize + at) % 2) {
                (Purpose::Calibration, _) => &[Arm::Native],
                (_, 1) => &[Arm::Native, Arm::Candidate],
                _ => &[Arm::Candidate, Arm::Native],
            };
            for arm in arms {
                slots.push(Slot { number: slots.len() + 1, task: task.name.clone(), repeat, arm: *arm });
            }
        }
    }
    slots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_is_led_by_each_arm_in_turn() {
        let task =
            |name: &str| TaskDigests { name: name.into(), digest: Digest::of(""), grader: Digest::of("") };
        let spelled = |purpose| {
            let slots = order(purpose, &[task("a"), task("b")], 2);
            slots.iter().map(|slot| format!("{}{} ", slot.task, &slot.arm.name()[..1])).collect::<String>()
        };
        assert_eq!(spelled(Purpose::Comparison), "an ac bc bn ac an bn bc ");
        assert_eq!(spelled(Purpose::Calibration), "an bn an bn ");
    }
}
