//! Keyword matching and BM25 ranking. Substring matching needs no word boundaries, so it serves Chinese too.

use std::ops::Range;

use indexmap::IndexSet;
use regex::{Regex, RegexBuilder};

const MAX_TERMS: usize = 24;
/// More repeats than this say nothing more about a text.
const MAX_REPEATS: usize = 10;

pub struct Query {
    terms: Vec<Term>,
}

struct Term {
    text: String,
    pattern: Regex,
    /// No other term is a part of it. The longer ones only improve a match's rank.
    is_basic: bool,
}

/// How one text matches.
pub struct Found {
    /// For each term, how often it occurs and where first.
    terms: Vec<Option<(usize, Range<usize>)>>,
    text_bytes: usize,
}

impl Query {
    /// `None` for a query that is blank or far too long.
    pub fn new(query: &str) -> Option<Self> {
        let texts = terms(query);
        let term = |text: &&str| {
            let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok()?;
            let is_basic = texts.iter().all(|other| other == text || !text.contains(other));
            Some(Term { text: (*text).to_owned(), pattern, is_basic })
        };
        let terms: Vec<_> = texts.iter().map(term).collect::<Option<_>>()?;
        (!terms.is_empty()).then_some(Self { terms })
    }

    /// `None` if `text` has none of the terms.
    pub fn find(&self, text: &str) -> Option<Found> {
        let occurrences = |term: &Term| {
            let mut all = term.pattern.find_iter(text);
            let first = all.next()?.range();
            Some((1 + all.take(MAX_REPEATS - 1).count(), first))
        };
        let terms: Vec<_> = self.terms.iter().map(occurrences).collect();
        terms.iter().any(Option::is_some).then_some(Found { terms, text_bytes: text.len() })
    }

    pub fn has_every_word(&self, text: &str) -> bool {
        self.terms.iter().filter(|term| term.is_basic).all(|term| term.pattern.is_match(text))
    }

    /// False only if no string in this JSON text has every word.
    pub fn may_be_in_json(&self, json: &str) -> bool {
        let may_be_escaped = |term: &Term| {
            term.text.contains(['"', '\\', '/'])
                || term.text.contains(char::is_control)
                || !term.text.is_ascii() && json.contains("\\u")
        };
        self.terms
            .iter()
            .filter(|term| term.is_basic)
            .all(|term| term.pattern.is_match(json) || may_be_escaped(term))
    }

    /// Each term's rarity among `searched` texts, of which `found` matched.
    pub(super) fn weights<'a>(
        &self,
        searched: usize,
        found: impl Iterator<Item = &'a Found> + Clone,
    ) -> Vec<f64> {
        let rarity = |term: usize| {
            let holding = found.clone().filter(|found| found.terms[term].is_some()).count();
            (1.0 + searched as f64 / (holding as f64 + 0.5)).ln()
        };
        (0..self.terms.len()).map(rarity).collect()
    }

    /// For a stream of texts, in which rarity is unknown: longer terms tend to be rarer.
    pub fn weights_by_length(&self) -> Vec<f64> {
        self.terms.iter().map(|term| (term.text.len() as f64).ln_1p()).collect()
    }
}

impl Found {
    /// Each term found counts for its weight; repeats in a short text add up to half as much again.
    pub fn score(&self, weights: &[f64]) -> f64 {
        let damping = 1.0 + self.text_bytes as f64 / 2_000.0;
        let worth = |repeats: f64| 1.0 + 0.5 * repeats / (repeats + damping);
        self.terms
            .iter()
            .zip(weights)
            .filter_map(|(found, weight)| Some(weight * worth(found.as_ref()?.0 as f64)))
            .sum()
    }

    /// Where its weightiest term first is.
    pub fn best(&self, weights: &[f64]) -> Range<usize> {
        let found =
            self.terms.iter().zip(weights).filter_map(|(found, weight)| Some((found.clone()?.1, weight)));
        found.max_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(0..0, |(range, _)| range)
    }
}

/// The whole query, its words, and each two neighbouring characters of a script written without spaces.
fn terms(query: &str) -> IndexSet<&str> {
    let is_unspaced =
        |c: char| matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}');
    let mut terms = IndexSet::from([query.trim().trim_matches('"')]);
    let is_word = |c: char| c == '_' || c.is_alphanumeric() && !is_unspaced(c);
    // Words with their punctuation first, so that `v1.2` outranks `v1` beside `2`.
    let spaced = query.split(|c: char| c.is_whitespace() || is_unspaced(c));
    terms.extend(
        spaced.map(|word| word.trim_matches(|c| !is_word(c))).filter(|word| word.chars().nth(1).is_some()),
    );
    terms.extend(query.split(|c| !is_word(c)).filter(|word| word.chars().nth(1).is_some()));
    for run in query.split(|c| !is_unspaced(c)) {
        terms.insert(run);
        let bounds: Vec<_> = run.char_indices().map(|(at, _)| at).chain([run.len()]).collect();
        terms.extend(bounds.array_windows().map(|&[start, _, end]| &run[start..end]));
    }
    terms.retain(|term| !term.is_empty());
    terms.truncate(MAX_TERMS);
    terms
}
