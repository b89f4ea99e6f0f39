//! `recall_search`: a scan with BM25 ranking. Substring matching needs no word boundaries, so it serves Chinese too.

use std::borrow::Cow;
use std::ops::Range;

use indexmap::IndexSet;
use regex::{Regex, RegexBuilder};
use serde_json::Value;
use stow_log::Source;

use super::arguments::{choose, invalid};
use super::history::is_recall;
use super::{Arguments, Recall};
use crate::RecallError;
use crate::authority::Place;
use crate::text::{self, Page};
use crate::transcript::{Item, Transcript};

pub(crate) const KINDS: [&str; 6] =
    ["user", "assistant", "context", "tool_input", "tool_error", "tool_output"];

const DEFAULT_LIMIT: u64 = 5;
const MAX_LIMIT: u64 = 20;
const MAX_TERMS: usize = 24;
/// More repeats than this say nothing more about a text.
const MAX_REPEATS: usize = 10;

struct Document<'a> {
    kind: &'static str,
    turn: u32,
    place: Place,
    tool: Option<&'a str>,
    text: Cow<'a, str>,
}

struct Match<'a> {
    document: Document<'a>,
    /// For each term, how often it occurs and where first.
    found: Vec<Option<(usize, Range<usize>)>>,
}

impl Recall<'_> {
    pub(super) fn search(&self, arguments: &Arguments<'_>) -> Result<Page, RecallError> {
        let query = arguments.text("query")?.ok_or(RecallError::Missing("query"))?;
        let limit = arguments.number("limit")?.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as usize;
        let kinds = kinds(arguments)?;
        let terms: Vec<Regex> = (terms(query).into_iter())
            .map(|term| RegexBuilder::new(&regex::escape(term)).case_insensitive(true).build())
            .collect::<Result<_, _>>()
            .map_err(|_| invalid("query", "a few keywords", query))?;

        let (mut searched, mut matches) = (0, Vec::new());
        for document in documents(self.transcript, &kinds) {
            searched += 1;
            let occurrences = |term: &Regex| {
                let mut all = term.find_iter(&document.text);
                let first = all.next()?.range();
                Some((1 + all.take(MAX_REPEATS - 1).count(), first))
            };
            let found: Vec<_> = terms.iter().map(occurrences).collect();
            if found.iter().any(Option::is_some) {
                matches.push(Match { document, found });
            }
        }
        if matches.is_empty() {
            return Ok(text::no_hits(&kinds));
        }

        let rarity = |term: usize| {
            let holding = matches.iter().filter(|hit| hit.found[term].is_some()).count();
            (1.0 + f64::from(searched) / (holding as f64 + 0.5)).ln()
        };
        let weights: Vec<_> = (0..terms.len()).map(rarity).collect();
        // Newest first, and the sort is stable.
        let mut ranked: Vec<_> = matches.iter().rev().map(|hit| (hit.score(&weights), hit)).collect();
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        ranked.truncate(limit);
        let line = |(_, hit): &(f64, &Match<'_>)| {
            let Document { kind, turn, place, tool, text } = &hit.document;
            let call = self.reach.locate(*place).unwrap_or_default();
            text::hit_line(kind, *turn, *tool, text, hit.rarest(&weights), &call)
        };
        Ok(Page {
            title: text::search_title(ranked.len(), matches.len()),
            body: ranked.iter().map(line).collect(),
        })
    }
}

impl Match<'_> {
    /// Each term found counts for its rarity; repeats in a short text add up to half as much again.
    fn score(&self, weights: &[f64]) -> f64 {
        let damping = 1.0 + self.document.text.len() as f64 / 2_000.0;
        let worth = |repeats: f64| 1.0 + 0.5 * repeats / (repeats + damping);
        let found = self.found.iter().zip(weights);
        found.filter_map(|(found, weight)| Some(weight * worth(found.as_ref()?.0 as f64))).sum()
    }

    fn rarest(&self, weights: &[f64]) -> Range<usize> {
        let found =
            self.found.iter().zip(weights).filter_map(|(found, weight)| Some((found.clone()?.1, weight)));
        found.max_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(0..0, |(range, _)| range)
    }
}

fn kinds(arguments: &Arguments<'_>) -> Result<Vec<&'static str>, RecallError> {
    let is_dialogue = arguments.choice("scope", &["auto", "dialogue"])? == Some("dialogue");
    let given = match arguments.get("kinds") {
        Some(Value::Array(given)) => &given[..],
        Some(one) => std::slice::from_ref(one),
        None => &[],
    };
    let given: IndexSet<_> =
        given.iter().map(|kind| choose("kinds", kind, &KINDS)).collect::<Result<_, _>>()?;
    let is_wanted = |kind: &&str| match given.is_empty() {
        true => !(is_dialogue && *kind == "tool_output"),
        false => given.contains(kind),
    };
    Ok(KINDS.into_iter().filter(is_wanted).collect())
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
        terms.extend(bounds.windows(3).map(|pair| &run[pair[0]..pair[2]]));
    }
    terms.retain(|term| !term.is_empty());
    terms.truncate(MAX_TERMS);
    terms
}

/// Originals only, oldest first. Recall's own traffic is left out, or a search would find its query.
fn documents<'a>(transcript: &'a Transcript, kinds: &'a [&str]) -> impl Iterator<Item = Document<'a>> {
    let items = transcript
        .turns
        .iter()
        .flat_map(|(turn, record)| record.items.iter().map(move |item| (*turn, *item)));
    items.flat_map(move |(turn, item)| {
        let mut documents = Vec::new();
        let mut add = |kind, place, tool, text: &dyn Fn() -> Cow<'a, str>| {
            if kinds.contains(&kind) {
                documents.push(Document { kind, turn, place, tool, text: text() });
            }
        };
        match item {
            Item::Message(node) => {
                let message = &transcript.nodes[node].message;
                match message.source() {
                    Some(Source::Stow) => {}
                    Some(Source::User | Source::Answer) => {
                        add("user", Place::Turn(turn), None, &|| message.text())
                    }
                    _ => add("context", Place::Turn(turn), None, &|| message.text()),
                }
            }
            Item::Step(step) => {
                add("assistant", Place::Turn(turn), None, &|| transcript.reply_of(step).text());
                for call in
                    transcript.calls(step).filter(|call| call.is_finished() && !is_recall(transcript, call))
                {
                    add("tool_input", Place::Arguments(call.at), Some(call.name), &|| {
                        call.input_text().into()
                    });
                    let kind = if call.is_error() { "tool_error" } else { "tool_output" };
                    add(kind, Place::Result(call.at, call.id), Some(call.name), &|| call.text());
                }
            }
        }
        documents
    })
}
