//! Black-box grading. Only a check's commands enter the sandbox; what they should print stays outside.

use std::collections::BTreeMap;
use std::io::Read;
use std::process::Stdio;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wait_timeout::ChildExt;

use super::transcript::Outcome;
use super::{Check, Requirement, Task};
use crate::files::Tree;
use crate::sandbox::{Cell, Sandbox};
use crate::{Site, interrupt};

const COMMAND_PATIENCE: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// What each check's commands did, up to the first surprise. Scores are worked out from this, never stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observations {
    pub(super) checks: BTreeMap<String, Vec<Outcome>>,
}

pub struct Grade {
    pub score: u32,
    /// The hard requirements with a failed check.
    pub hard_misses: Vec<String>,
    pub failures: Vec<Failure>,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub requirement: String,
    pub check: String,
    pub cause: String,
}

impl Task {
    pub(super) fn checks(&self) -> impl Iterator<Item = (&Requirement, &Check)> {
        self.requirements
            .iter()
            .flat_map(|requirement| requirement.checks.iter().map(move |check| (requirement, check)))
    }

    /// `workspaces` are as each stage left it. The last is graded as the final one, finished or not.
    pub(crate) fn observe(
        &self,
        workspaces: &[Tree],
        only: Option<&Requirement>,
        sandbox: Option<&Sandbox>,
    ) -> Result<Observations> {
        let wanted =
            self.checks().filter(|(requirement, _)| only.is_none_or(|only| only.id == requirement.id));
        let observe = |(_, check): (_, &Check)| {
            let workspace = check.after.map_or(workspaces.last(), |stage| workspaces.get(stage));
            let outcomes = workspace.map(|workspace| self.play(check, workspace, sandbox)).transpose()?;
            Ok((check.name.clone(), outcomes.unwrap_or_default()))
        };
        Ok(Observations {
            checks: wanted.collect::<Vec<_>>().into_par_iter().map(observe).collect::<Result<_>>()?,
        })
    }

    fn play(&self, check: &Check, workspace: &Tree, sandbox: Option<&Sandbox>) -> Result<Vec<Outcome>> {
        let folder = tempfile::tempdir()?;
        let site = Site::create(folder.path())?;
        workspace.write(&site.workspace())?;
        let cell = Cell { readable: Vec::new(), writable: vec![site.temp()], workspace: site.workspace() };
        let mut outcomes = Vec::new();
        for step in &check.steps {
            let mut command = cell.command(sandbox, "sh");
            command.arg("-c").arg(format!("{}\n{}", self.prelude, step.command));
            command.envs(["HOME", "TMPDIR"].map(|name| (name, site.temp()))).env("LANG", "C.UTF-8");
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
            let outcome = finish(command.spawn().context("cannot run sh, which the grader needs")?)?;
            interrupt::check()?;
            let is_expected = outcome == step.expected;
            outcomes.push(outcome);
            if !is_expected {
                break;
            }
        }
        Ok(outcomes)
    }

    pub(crate) fn grade(&self, observations: &Observations) -> Grade {
        let mut grade = Grade { score: 0, hard_misses: Vec::new(), failures: Vec::new() };
        for (requirement, check) in self.checks() {
            let Some(cause) = check.surprise(observations) else {
                grade.score += check.points;
                continue;
            };
            grade.hard_misses.extend(requirement.is_hard.then(|| requirement.id.clone()));
            grade.failures.push(Failure {
                requirement: requirement.id.clone(),
                check: check.name.clone(),
                cause,
            });
        }
        grade.hard_misses.dedup();
        grade
    }
}

impl Check {
    pub(super) fn was_run(&self, observations: &Observations) -> bool {
        observations.checks.get(&self.name).is_some_and(|outcomes| !outcomes.is_empty())
    }

    pub(super) fn surprise(&self, observations: &Observations) -> Option<String> {
        let outcomes = observations.checks.get(&self.name);
        self.steps.iter().enumerate().find_map(|(at, step)| {
            match outcomes.and_then(|outcomes| outcomes.get(at)) {
                None => Some(format!("`{}` was never run", step.command)),
                Some(outcome) if *outcome == step.expected => None,
                Some(outcome) => Some(format!(
                    "`{}` gave {}, not {}",
                    step.command,
                    outcome.describe(),
                    step.expected.describe()
                )),
            }
        })
    }
}

fn finish(mut process: std::process::Child) -> Result<Outcome> {
    let (pipe, (sender, printed)) =
        (process.stdout.take().context("the command has no output")?, mpsc::channel());
    thread::spawn(move || {
        let mut bytes = Vec::new();
        // Output that breaks off is graded as far as it came.
        let _ = pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes);
        sender.send(bytes)
    });
    let status = process.wait_timeout(COMMAND_PATIENCE)?;
    if status.is_none() {
        process.kill()?;
        process.wait()?;
    }
    // Without a sandbox, something that the command left running can hold the pipe open.
    let bytes = printed.recv_timeout(COMMAND_PATIENCE).unwrap_or_default();
    Ok(Outcome::new(&String::from_utf8_lossy(&bytes), status.and_then(|status| status.code())))
}
