//! `recall_search`: a ranked scan of the session.

use std::borrow::Cow;

use indexmap::IndexSet;
use rayon::prelude::*;
use serde_json::Value;
use stow_log::Source;

use super::arguments::{choose, invalid};
use super::history::is_recall;
use super::{Arguments, Query, Recall};
use crate::RecallError;
use crate::authority::Place;
use crate::text::{self, Page};
use crate::transcript::{Item, Transcript};

pub(crate) const KINDS: [&str; 6] =
    ["user", "assistant", "context", "tool_input", "tool_error", "tool_output"];

const DEFAULT_LIMIT: u64 = 5;
const MAX_LIMIT: u64 = 20;

struct Document<'a> {
    kind: &'static str,
    turn: u32,
    place: Place,
    tool: Option<&'a str>,
    text: Cow<'a, str>,
}

impl Recall<'_> {
    pub(super) fn search(&self, arguments: &Arguments<'_>) -> Result<Page, RecallError> {
        let query = arguments.text("query")?.ok_or(RecallError::Missing("query"))?;
        let limit = arguments.number("limit")?.unwrap_or(DEFAULT_LIMIT).clamp(1, MAX_LIMIT) as usize;
        let kinds = kinds(arguments)?;
        let query = Query::new(query).ok_or_else(|| invalid("query", "a few keywords", query))?;

        let documents: Vec<_> = documents(self.transcript, &kinds).collect();
        let matches: Vec<_> = documents
            .par_iter()
            .filter_map(|document| Some((query.find(&document.text)?, document)))
            .collect();
        if matches.is_empty() {
            return Ok(text::no_hits(&kinds));
        }
        let weights = query.weights(documents.len(), matches.iter().map(|(found, _)| found));
        // Newest first, and the sort is stable.
        let mut ranked: Vec<_> = matches.iter().rev().map(|hit| (hit.0.score(&weights), hit)).collect();
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        ranked.truncate(limit);
        let lines = ranked.iter().map(|(_, (found, Document { kind, turn, place, tool, text }))| {
            let call = self.reach.locate(*place).unwrap_or_default();
            text::hit_line(kind, *turn, *tool, text, found.best(&weights), &call)
        });
        Ok(Page {
            title: text::search_title(ranked.len(), matches.len()),
            body: lines.collect(),
            ..Page::default()
        })
    }
}

fn kinds(arguments: &Arguments<'_>) -> Result<Vec<&'static str>, RecallError> {
    let is_dialogue = arguments.choice("scope", &["auto", "dialogue"])? == Some("dialogue");
    let given = match arguments.get("kinds") {
        Some(Value::Array(given)) => &given[..],
        Some(one) => std::slice::from_ref(one),
        None => &[],
    };
    let given: IndexSet<_> = given
        .iter()
        .filter(|kind| *kind != "")
        .map(|kind| choose("kinds", kind, &KINDS))
        .collect::<Result<_, _>>()?;
    let is_wanted = |kind: &&str| match given.is_empty() {
        true => !(is_dialogue && *kind == "tool_output"),
        false => given.contains(kind),
    };
    Ok(KINDS.into_iter().filter(is_wanted).collect())
}

/// Originals only, oldest first. Recall's own traffic is left out, or a search would find its query.
/// So are a program's calls: what the model saw of them is in the program and its result.
fn documents<'a>(
    transcript: &'a Transcript,
    kinds: &'a [&str],
) -> impl ParallelIterator<Item = Document<'a>> {
    let items = transcript
        .turns
        .par_iter()
        .flat_map(|(turn, record)| record.items.par_iter().map(move |item| (*turn, *item)));
    items.flat_map_iter(move |(turn, item)| {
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
                for call in transcript
                    .direct_calls(step)
                    .filter(|call| call.is_finished() && !is_recall(transcript, call))
                {
                    add("tool_input", Place::Arguments(call.at), Some(call.name), &|| {
                        call.input_text().into()
                    });
                    let kind = if call.is_error() { "tool_error" } else { "tool_output" };
                    add(kind, Place::Result(call.address()), Some(call.name), &|| call.text());
                }
            }
        }
        documents
    })
}
