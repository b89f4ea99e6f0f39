//! What the model will see beside a new entry, so that the entry need not repeat it.

use std::collections::HashSet;
use std::ops::Range;

use stow_log::Seq;

use super::layout::{Kind, Layout};
use crate::transcript::Transcript;

#[derive(Default)]
pub(super) struct View {
    /// Entries, which outlast this seal.
    tape: String,
    /// Everything else that stays, some of which the next seal will cover.
    rest: String,
    staying: HashSet<Seq>,
}

/// A path is spelled out once on the tape, and goes by its last part after that.
#[derive(Debug)]
pub(crate) enum PathName {
    Full(String),
    Known(String),
}

impl View {
    pub fn beside(
        transcript: &Transcript,
        layout: &Layout,
        covered: impl Iterator<Item = Range<usize>>,
    ) -> Self {
        let mut stays = vec![true; layout.units.len()];
        covered.for_each(|units| stays[units].fill(false));
        let mut view = Self::default();
        for (unit, _) in layout.units.iter().zip(stays).filter(|(_, stays)| *stays) {
            let text = if matches!(unit.kind, Kind::Entry(_)) { &mut view.tape } else { &mut view.rest };
            for (seq, node) in &transcript.surface.nodes()[unit.span.clone()] {
                view.staying.insert(*seq);
                transcript.nodes[*node].message.texts().for_each(|block| text.extend([block, "\n"]));
            }
        }
        view
    }

    pub fn keeps_any(&self, messages: &[Seq]) -> bool {
        messages.iter().any(|seq| self.staying.contains(seq))
    }

    pub fn add(&mut self, text: &str) {
        self.tape.extend([text, "\n"]);
    }

    pub fn shows(&self, text: &str) -> bool {
        self.tape.contains(text) || self.rest.contains(text)
    }

    pub fn shows_each_word(&self, text: &str) -> bool {
        let words = text.split(|c: char| !(c.is_alphanumeric() || "_./-".contains(c)));
        words.map(|word| word.trim_matches(['.', '/', '-'])).all(|word| self.shows(word))
    }

    pub fn tape_shows(&self, text: &str) -> bool {
        self.tape.contains(text)
    }

    pub fn name(&mut self, path: &str) -> PathName {
        // The folder tells one `index.ts` from another.
        let short = path.rmatch_indices(['/', '\\']).nth(1).map(|(at, _)| &path[at..]);
        match short.filter(|short| short.len() + 8 < path.len() && self.tape_shows(path)) {
            Some(short) => PathName::Known(short.to_owned()),
            None => {
                self.add(path);
                PathName::Full(path.to_owned())
            }
        }
    }
}

/// The words of `text` that look like paths.
pub(super) fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    const LONGEST: usize = 200;
    let words = text.split(|c: char| !(c.is_alphanumeric() || "/\\._-~@+".contains(c)));
    words.map(|word| word.trim_end_matches('.')).filter(|word| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or_default();
        let has_extension = name.rsplit_once('.').is_some_and(|(stem, extension)| {
            !stem.is_empty() && extension.len() <= 6 && extension.starts_with(char::is_alphabetic)
        });
        let is_path = match word.matches('/').count() {
            0 => has_extension && word.matches('\\').count() >= 2,
            1 => has_extension,
            _ => word.contains(char::is_alphabetic),
        };
        is_path && word.len() <= LONGEST && !word.starts_with("//") && !word.starts_with("/dev/")
    })
}
