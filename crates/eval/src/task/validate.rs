//! Tries a grader on the reference, on the starter, and on a mutant for each requirement.

use std::collections::BTreeMap;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Observations, Requirement, Task};
use crate::files::Tree;
use crate::sandbox::Sandbox;

/// The most that doing nothing may score.
const STARTER_LIMIT: u32 = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trials {
    reference: Observations,
    starter: Observations,
    /// Each is put only to the checks of the requirement that it forgets.
    mutants: BTreeMap<String, Observations>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Validation {
    pub task: String,
    pub reference: u32,
    pub starter: u32,
    pub mutants: usize,
    pub mutants_caught: usize,
    pub problems: Vec<String>,
}

impl Task {
    /// The reference as it would stand after each stage.
    fn history(&self, forgotten: Option<&Requirement>) -> Result<Vec<Tree>> {
        let is_forgotten = |requirement: &Requirement| forgotten.is_some_and(|it| it.id == requirement.id);
        let after =
            |stage| self.solution(|requirement| requirement.stage > stage || is_forgotten(requirement));
        (0..self.stages.len()).map(after).collect()
    }

    pub(crate) fn try_grader(&self, sandbox: Option<&Sandbox>) -> Result<Trials> {
        let mutant = |it: &Requirement| {
            Ok((it.id.clone(), self.observe(&self.history(Some(it))?, Some(it), sandbox)?))
        };
        Ok(Trials {
            reference: self.observe(&self.history(None)?, None, sandbox)?,
            starter: self.observe(&vec![self.starter(); self.stages.len()], None, sandbox)?,
            mutants: self.requirements.par_iter().map(mutant).collect::<Result<_>>()?,
        })
    }

    pub(crate) fn validate(&self, trials: &Trials) -> Validation {
        let (reference, starter) = (self.grade(&trials.reference), self.grade(&trials.starter));
        let is_caught = |requirement: &&Requirement| {
            let fails = |seen| {
                requirement.checks.iter().any(|check| check.was_run(seen) && check.surprise(seen).is_some())
            };
            trials.mutants.get(&requirement.id).is_some_and(fails)
        };
        let (caught, missed): (Vec<_>, Vec<_>) = self.requirements.iter().partition(is_caught);
        let is_unearned = |it: &&Requirement| {
            it.withdraws && starter.failures.iter().all(|failure| failure.requirement != it.id)
        };

        let failures = reference.failures.iter();
        let mut problems: Vec<_> =
            failures.map(|it| format!("the reference fails {:?}: {}", it.check, it.cause)).collect();
        if starter.score > STARTER_LIMIT {
            problems.push(format!("the starter scores {}, above {STARTER_LIMIT}", starter.score));
        }
        let unearned = self.requirements.iter().filter(is_unearned);
        problems.extend(
            unearned.map(|it| format!("the starter passes {:?} by lacking what it never had", it.id)),
        );
        problems
            .extend(missed.iter().map(|it| format!("a solution that forgets {:?} passes its checks", it.id)));
        Validation {
            task: self.name.clone(),
            reference: reference.score,
            starter: starter.score,
            mutants: self.requirements.len(),
            mutants_caught: caught.len(),
            problems,
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;
    use crate::task::bundled;

    #[test]
    fn each_bundled_grader_passes_the_reference_and_fails_the_starter_and_every_mutant() {
        let sandbox = Sandbox::find([]).unwrap();
        assert_eq!(bundled::names(), ["stencil", "toolshed"]);
        for name in bundled::names() {
            let task = Task::load(name).unwrap();
            let trials = task.try_grader(Some(&sandbox)).unwrap();
            let found = task.validate(&trials);
            assert_eq!(
                (found.reference, found.mutants_caught, &found.problems[..]),
                (100, task.requirements.len(), &[][..])
            );
            assert!(found.starter <= 20 && found.mutants >= 17, "{found:?}");
            for (id, seen) in &trials.mutants {
                let mut outcomes = seen.checks.values().flatten();
                assert!(
                    outcomes.all(|it| it.exit.is_some_and(|code| code != 1)),
                    "{name} without {id} only crashes"
                );
            }
        }
    }
}
