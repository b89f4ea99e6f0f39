//! Which version of each file, and which output of each probe, the model has been shown.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::Content;
use crate::action::Action;
use crate::passage::Passage;
use crate::transcript::{StepIx, Transcript};

/// Only this many files keep their text for a diff. The rest keep their digest.
const TEXTS_KEPT: usize = 128;
/// A shorter line can be in a program's result by chance.
const TELLING_LINE_BYTES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    File(PathBuf),
    Probe(String),
}

#[derive(Clone, Debug)]
pub(super) struct Sight {
    pub content: Content,
    /// The step whose messages show it.
    pub step: StepIx,
    pub means: Means,
}

#[derive(Clone, Debug)]
pub(super) enum Means {
    /// The model knows it without being told: it made the change, or its result has been checked.
    Known,
    /// A read, under the direct call with this id.
    Read(String),
    /// A refusal with this passage.
    Notice(String),
}

#[derive(Debug, Default)]
pub(super) struct Sights {
    /// The last that counted, and a later one that may not count yet. Least recent subject first.
    by_subject: IndexMap<Subject, (Option<Sight>, Sight)>,
    /// By call id: the file that a running call uses, and what the model will know if the call succeeds.
    pub running: HashMap<String, (PathBuf, Sight)>,
}

impl Sights {
    /// What the model knew when it made the calls of the latest step, with its own changes since.
    pub fn known(&self, transcript: &Transcript, subject: &Subject) -> Option<&Sight> {
        let (earlier, latest) = self.by_subject.get(subject)?;
        Some(latest).filter(|sight| sight.was_shown(transcript)).or(earlier.as_ref())
    }

    pub fn add(&mut self, transcript: &Transcript, subject: Subject, sight: Sight) {
        let earlier =
            self.known(transcript, &subject).map(|known| Sight { means: Means::Known, ..known.clone() });
        self.by_subject.shift_remove(&subject);
        self.by_subject.insert(subject, (earlier, sight));
        let old = self.by_subject.len().checked_sub(TEXTS_KEPT + 1);
        if let Some((_, (earlier, latest))) = old.and_then(|at| self.by_subject.get_index_mut(at)) {
            for sight in earlier.iter_mut().chain([latest]) {
                if let Content::Present { text, .. } = &mut sight.content {
                    *text = None;
                }
            }
        }
    }
}

impl Sight {
    /// A program can read a file or catch a refusal, and return neither to the model.
    fn was_shown(&self, transcript: &Transcript) -> bool {
        let is_past = self.step + 1 < transcript.steps.len();
        match &self.means {
            Means::Known => true,
            _ if !is_past => false,
            Means::Notice(passage) => {
                let passage = Passage::new(passage);
                transcript.direct_calls(self.step).any(|call| passage.is_in(&call.text()))
            }
            Means::Read(id) => {
                let program =
                    transcript.calls_with_id(self.step, id).find(|call| *call.action == Action::Program);
                let Some((program, text)) = program.zip(self.content.text()) else { return true };
                let lines = || text.lines().map(str::trim).filter(|line| line.len() >= TELLING_LINE_BYTES);
                let result = program.text();
                lines().next().is_none() || lines().any(|line| Passage::new(line).is_in(&result))
            }
        }
    }
}
