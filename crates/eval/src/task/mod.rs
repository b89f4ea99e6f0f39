//! A task: staged prompts, a starter, a grader, and a reference solution. `docs/evaluation.md` has the format.

mod bundled;
mod grade;
mod parse;
mod transcript;
mod validate;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

pub(crate) use self::bundled::erase_bundled;
pub(crate) use self::grade::{Failure, Observations};
use self::transcript::Step;
pub(crate) use self::validate::Trials;
pub use self::validate::Validation;
use crate::files::{Entry, Links, Tree};

const TASK_FILE: &str = "task.toml";
pub(crate) const GRADER_FILE: &str = "grader.toml";
pub(crate) const FULL_SCORE: u32 = 100;

#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) name: String,
    pub(crate) files: Tree,
    pub(crate) stages: Vec<Stage>,
    pub(crate) requirements: Vec<Requirement>,
    /// Shell text that comes before each command of a check.
    prelude: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub name: String,
    pub prompt: String,
    pub compaction: Option<Compaction>,
    pub delegates: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Compaction {
    /// As `/compact` does, before the prompt.
    Before,
    /// By a context overflow at the second request, with the prompt already in the history.
    During,
}

/// Stages are counted from 0 here.
#[derive(Clone, Debug)]
pub(crate) struct Requirement {
    pub id: String,
    /// When it is to be built.
    pub stage: usize,
    /// Words that only the prompt stating it has.
    pub cue: String,
    is_hard: bool,
    withdraws: bool,
    /// What makes the reference forget it.
    forget: Vec<Edit>,
    checks: Vec<Check>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    file: String,
    find: String,
    put: String,
}

#[derive(Clone, Debug)]
struct Check {
    name: String,
    points: u32,
    /// Grades the workspace as this stage left it; `None` for the final one.
    after: Option<usize>,
    steps: Vec<Step>,
}

impl Task {
    /// `source` is the name of a bundled task, or else a folder.
    pub fn load(source: &str) -> Result<Self> {
        let files = bundled::named(source).map_or_else(|| Self::read(Path::new(source)), Ok)?;
        Self::of(files, Path::new(source))
    }

    fn read(folder: &Path) -> Result<Tree> {
        ensure!(
            folder.join(TASK_FILE).is_file(),
            "{} is neither a folder with a {TASK_FILE} nor a bundled task ({})",
            folder.display(),
            bundled::names().join(", ")
        );
        Tree::read(folder, Links::Follow)
    }

    /// `folder` is where the files came from, for error messages.
    pub(crate) fn of(files: Tree, folder: &Path) -> Result<Self> {
        parse::task(files, folder)
    }

    pub(crate) fn starter(&self) -> Tree {
        self.files.folder("starter")
    }

    /// The starter with the reference laid over it, less the requirements that are to be forgotten.
    pub(crate) fn solution(&self, forgets: impl Fn(&Requirement) -> bool) -> Result<Tree> {
        let mut tree = self.starter();
        tree.0.extend(self.files.folder("reference").0);
        let forgotten = self.requirements.iter().filter(|requirement| forgets(requirement));
        for Edit { file, find, put } in forgotten.flat_map(|requirement| &requirement.forget) {
            let text = tree.text(file).context("in the reference")?;
            let count = text.matches(find).count();
            ensure!(
                count == 1,
                "{find:?} must occur once in the reference's {file}, and occurs {count} times"
            );
            let edited = text.replacen(find, put, 1).into_bytes();
            tree.0.entry(file.clone()).and_modify(|entry: &mut Entry| entry.bytes = edited);
        }
        Ok(tree)
    }
}
