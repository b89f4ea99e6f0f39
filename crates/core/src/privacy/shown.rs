//! A `run_code` program's calls are logged, but the model sees only the program and what it returns.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::action::{input_text, parse_arguments};
use crate::text::WITHHELD;

/// The host's and Stow's own lines around a result, which hold nothing of it.
static FRAME: LazyLock<Regex> = crate::pattern!(
    r"(?x)^(?: </?content> | <type>\w+</type> | \(End\ of\ file\ -\ total\ \d+\ lines\) | \[stderr\]
        | \[(?:exit\ code|Command\ finished|timed\ out|killed\ by\ signal|still\ running|status:)[^\]]*\]
        | started\ (?:subagent|background)\ .* | (?:Error:\ )?\[stow\ v\d.* )$"
);
static LINE_NUMBER: LazyLock<Regex> = crate::pattern!(r"^\d+: ");

/// The words that the model has seen. Programs reformat what they return, so whole lines would not match.
pub(crate) struct Shown<'a>(HashSet<&'a str>);

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

impl<'a> Shown<'a> {
    pub fn in_texts(texts: [&'a str; 2]) -> Self {
        // In JSON a line break leaves a letter in front of the next word.
        let after_escapes = |text: &'a str| {
            text.split('\\').skip(1).filter_map(|rest| words(rest.strip_prefix(['n', 'r', 't'])?).next())
        };
        Self(texts.into_iter().flat_map(|text| words(text).chain(after_escapes(text))).collect())
    }

    /// Of JSON only the values count.
    pub fn covers(&self, text: &str) -> bool {
        self.has_words_of(&input_text(text))
    }

    fn has_words_of(&self, text: &str) -> bool {
        words(text).all(|word| self.0.contains(word))
    }

    /// `text` with a mark in place of each line that was not shown; `None` if all were.
    pub fn lines_of(&self, text: &str) -> Option<String> {
        let is_shown = |line: &str| {
            let content = &line[LINE_NUMBER.find(line).map_or(0, |number| number.end())..];
            self.has_words_of(content) || FRAME.is_match(line)
        };
        (!text.lines().all(is_shown) && !self.covers(text)).then(|| {
            text.lines()
                .map(|line| if is_shown(line) { line } else { WITHHELD })
                .collect::<Vec<_>>()
                .join("\n")
        })
    }

    /// The same for each string in a call's arguments.
    pub fn arguments_of(&self, json: &str) -> Option<String> {
        let mut arguments = parse_arguments(json);
        self.withhold(&mut arguments).then(|| arguments.to_string())
    }

    /// True if that changed anything.
    fn withhold(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.lines_of(text).map(|shown| *text = shown).is_some(),
            Value::Array(items) => items.iter_mut().fold(false, |any, item| self.withhold(item) | any),
            Value::Object(fields) => fields.values_mut().fold(false, |any, item| self.withhold(item) | any),
            _ => false,
        }
    }
}
