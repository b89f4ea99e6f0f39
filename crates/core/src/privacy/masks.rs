//! What another plugin changed in a copy that Stow or the host had made, so that the original can follow.

use std::borrow::Cow;

use similar::{DiffTag, TextDiff};

/// A shorter change is no secret, and would match in too many places.
const LEAST_BYTES: usize = 6;
/// A text that shares less with the old one is a summary, not a masked copy.
const LEAST_LIKENESS: f32 = 0.5;

/// Each removed text, with what took its place.
#[derive(Debug, Default, PartialEq)]
pub struct Masks(Vec<(String, String)>);

impl Masks {
    pub(crate) fn between(old: &str, new: &str) -> Self {
        let (old_words, new_words) = (words(old), words(new));
        let diff = TextDiff::from_slices(&old_words, &new_words);
        if diff.ratio() < LEAST_LIKENESS {
            return Self::default();
        }
        let changes = diff.ops().iter().filter(|change| change.tag() != DiffTag::Equal);
        let masks = changes
            .map(|change| (old_words[change.old_range()].concat(), new_words[change.new_range()].concat()));
        Self(masks.filter(|(secret, _)| secret.len() >= LEAST_BYTES && !new.contains(secret)).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn apply(&self, text: &mut String) {
        self.apply_spelled(text, Cow::Borrowed);
    }

    /// For JSON text, which must stay valid.
    pub(crate) fn apply_in_json(&self, json: &mut String) {
        self.apply_spelled(json, |text| crate::passage::as_in_json(text).into());
    }

    fn apply_spelled<'a>(&'a self, text: &mut String, spell: impl Fn(&'a str) -> Cow<'a, str>) {
        for (secret, mask) in &self.0 {
            let secret = spell(secret);
            if text.contains(&*secret) {
                *text = text.replace(&*secret, &spell(mask));
            }
        }
    }
}

/// Runs of the characters that keys are made of, and each other character by itself.
fn words(text: &str) -> Vec<&str> {
    let is_in_key = |c: char| c.is_ascii_alphanumeric() || "-_+/.@".contains(c);
    let (mut words, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let end = rest.find(|c| !is_in_key(c)).unwrap_or(rest.len());
        let (word, after) = rest.split_at(rest.ceil_char_boundary(end.max(1)));
        words.push(word);
        rest = after;
    }
    words
}
