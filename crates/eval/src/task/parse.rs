//! Reads a task's two TOML files, and refuses a task that could not carry the protocol.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;

use super::{
    Check, Compaction, Edit, FULL_SCORE, GRADER_FILE, Requirement, Stage, TASK_FILE, Task, transcript,
};
use crate::files::Tree;
use crate::stored::Version;
use crate::study::check_name;

const MIN_STAGES: usize = 5;
const MIN_COMPACTIONS: usize = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    name: Spanned<String>,
    stage: Vec<StageEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StageEntry {
    name: Spanned<String>,
    prompt: String,
    compact: Option<Compaction>,
    #[serde(default)]
    delegate: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GraderFile {
    #[serde(default)]
    prelude: String,
    requirement: Vec<RequirementEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequirementEntry {
    id: Spanned<String>,
    stage: String,
    cue: String,
    #[serde(default)]
    soft: bool,
    withdraws: Option<String>,
    forget: Vec<Edit>,
    check: Vec<CheckEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckEntry {
    name: Spanned<String>,
    points: u8,
    after: Option<String>,
    session: String,
}

struct Source {
    path: String,
    text: String,
}

impl Source {
    fn of(files: &Tree, folder: &Path, name: &str) -> Result<Self> {
        let text = files.text(name).with_context(|| folder.display().to_string())?;
        Ok(Self { path: folder.join(name).display().to_string(), text })
    }

    fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path, self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1)
    }

    fn of_named(&self, kind: &str, name: &Spanned<String>) -> String {
        format!("{}: {kind} {:?}", self.place(name.span().start), name.get_ref())
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            anyhow!("{}: {}", self.place(error.span().map_or(0, |span| span.start)), error.message())
        })
    }
}

pub fn task(files: Tree, folder: &Path) -> Result<Task> {
    let (plan, grader) = (Source::of(&files, folder, TASK_FILE)?, Source::of(&files, folder, GRADER_FILE)?);
    plan.parse::<Version>()?.check().with_context(|| plan.path.clone())?;
    let (TaskFile { name, stage, .. }, GraderFile { prelude, requirement }) =
        (plan.parse()?, grader.parse()?);
    check_name(name.get_ref()).with_context(|| plan.of_named("name", &name))?;
    ensure!(!files.folder("reference").0.is_empty(), "{}: there is no file in reference/", folder.display());

    let mut task =
        Task { name: name.into_inner(), files, stages: Vec::new(), requirements: Vec::new(), prelude };
    for entry in &stage {
        task.add_stage(entry).with_context(|| plan.of_named("stage", &entry.name))?;
    }
    task.check_lifecycle().with_context(|| plan.path.clone())?;
    for entry in requirement {
        let checks = entry
            .check
            .iter()
            .map(|check| task.check(check).with_context(|| grader.of_named("check", &check.name)));
        let (checks, place) = (checks.collect::<Result<_>>()?, grader.of_named("requirement", &entry.id));
        task.add_requirement(entry, checks).context(place)?;
    }
    task.check_grader().context(grader.path)?;
    // Notes or a study that lie in the task's folder are no part of it.
    task.files.0.retain(|path, _| {
        [TASK_FILE, GRADER_FILE].contains(&path.as_str())
            || ["starter/", "reference/"].iter().any(|folder| path.starts_with(folder))
            || stage.iter().any(|entry| entry.prompt == *path)
    });
    Ok(task)
}

impl Task {
    fn stage_named(&self, name: &str) -> Result<usize> {
        self.stages
            .iter()
            .position(|stage| stage.name == name)
            .with_context(|| format!("there is no stage {name:?}"))
    }

    fn add_stage(&mut self, entry: &StageEntry) -> Result<()> {
        let (name, prompt) =
            (entry.name.get_ref().clone(), self.files.text(&entry.prompt)?.trim().to_owned());
        ensure!(self.stage_named(&name).is_err(), "an earlier stage has this name");
        ensure!(!prompt.is_empty(), "{} is empty", entry.prompt);
        ensure!(
            self.stages
                .iter()
                .all(|earlier| !earlier.prompt.contains(&prompt) && !prompt.contains(&earlier.prompt)),
            "its prompt repeats an earlier one; each is given once"
        );
        ensure!(entry.compact.is_none() || !self.stages.is_empty(), "the first stage has nothing to compact");
        self.stages.push(Stage { name, prompt, compaction: entry.compact, delegates: entry.delegate });
        Ok(())
    }

    fn check_lifecycle(&self) -> Result<()> {
        let compactions = self.stages.iter().filter(|stage| stage.compaction.is_some()).count();
        ensure!(self.stages.len() >= MIN_STAGES, "a task needs at least {MIN_STAGES} stages");
        ensure!(compactions >= MIN_COMPACTIONS, "at least {MIN_COMPACTIONS} stages need `compact`");
        ensure!(self.stages.iter().any(|stage| stage.delegates), "one stage needs `delegate = true`");
        Ok(())
    }

    fn check(&self, entry: &CheckEntry) -> Result<Check> {
        ensure!(entry.points > 0, "it is worth no points");
        Ok(Check {
            name: entry.name.get_ref().clone(),
            points: entry.points.into(),
            after: entry.after.as_deref().map(|name| self.stage_named(name)).transpose()?,
            steps: transcript::parse(&entry.session)?,
        })
    }

    fn add_requirement(&mut self, entry: RequirementEntry, checks: Vec<Check>) -> Result<()> {
        let RequirementEntry { cue, forget, .. } = entry;
        let (id, stage) = (entry.id.into_inner(), self.stage_named(&entry.stage)?);
        ensure!(
            self.requirements.iter().all(|earlier| earlier.id != id),
            "an earlier requirement has this id"
        );
        ensure!(!checks.is_empty() && !forget.is_empty(), "it needs a check, and an edit under `forget`");
        ensure!(
            checks.iter().all(|check| check.after.is_none_or(|after| after >= stage)),
            "it is checked before it is due"
        );
        let stating: Vec<_> =
            (0..self.stages.len()).filter(|at| self.stages[*at].prompt.contains(&cue)).collect();
        ensure!(
            matches!(stating[..], [at] if at <= stage),
            "its cue must be in exactly one prompt, no later than its stage"
        );
        if let Some(name) = &entry.withdraws {
            let withdrawn =
                self.requirements.iter().find(|earlier| earlier.id == *name && earlier.stage < stage);
            let withdrawn = withdrawn
                .with_context(|| format!("no requirement {name:?} of an earlier stage comes before it"))?;
            ensure!(
                withdrawn.checks.iter().all(|check| check.after.is_some_and(|after| after < stage)),
                "each check of {name:?} needs `after`, naming a stage before its withdrawal"
            );
        }
        let (is_hard, withdraws) = (!entry.soft, entry.withdraws.is_some());
        self.requirements.push(Requirement {
            id: id.clone(),
            stage,
            cue,
            is_hard,
            withdraws,
            forget,
            checks,
        });
        self.solution(|requirement| requirement.id == id)?;
        self.solution(|_| true).map(drop).context("its edits overlap those of an earlier requirement")
    }

    fn check_grader(&self) -> Result<()> {
        let checks: Vec<_> = self.checks().map(|(_, check)| check).collect();
        let points: u32 = checks.iter().map(|check| check.points).sum();
        ensure!(points == FULL_SCORE, "the checks are worth {points} points, not {FULL_SCORE}");
        ensure!(
            self.requirements.iter().any(|requirement| requirement.withdraws),
            "one requirement needs `withdraws`"
        );
        for (at, check) in checks.iter().enumerate() {
            ensure!(
                checks[..at].iter().all(|earlier| earlier.name != check.name),
                "two checks are named {:?}",
                check.name
            );
        }
        Ok(())
    }
}
