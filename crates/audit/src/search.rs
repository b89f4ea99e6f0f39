//! Search in one log, as a stream: only the best hits are kept.

use std::borrow::Cow;

use serde::Serialize;
use stow_core::{Query, Tool, input_text, line_around};
use stow_log::{Body, Event, Role, Seed, Seq, Source};

const SNIPPET_BYTES: usize = 240;

#[derive(Clone, Debug, Serialize)]
pub struct Hit {
    pub seq: Seq,
    pub time: i64,
    pub turn: u32,
    pub step: Option<u32>,
    /// As `recall_search` names them.
    pub kind: &'static str,
    pub score: f64,
    pub snippet: String,
}

/// The `limit` best texts of the session's own that have every word of `query`, and how many there are in all.
pub fn search(
    mut seed: Seed,
    events: impl Iterator<Item = Event>,
    query: &Query,
    limit: usize,
) -> (Vec<Hit>, usize) {
    let weights = query.weights_by_length();
    let (mut hits, mut count, mut turn) = (Vec::new(), 0, 0);
    let keep_best = |hits: &mut Vec<Hit>| {
        hits.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.seq.cmp(&a.seq)));
        hits.truncate(limit);
    };
    for event in events {
        if seed.observe(&event) {
            (hits, count) = Default::default();
        }
        if let Body::TurnStart(number) = event.body {
            turn = number;
        }
        for (kind, step, text) in texts(&event).into_iter().filter(|_| seed.is_own(event.seq)) {
            let Some(found) = query.has_every_word(&text).then(|| query.find(&text)).flatten() else {
                continue;
            };
            let snippet = line_around(&text, found.best(&weights), SNIPPET_BYTES).to_owned();
            hits.push(Hit {
                seq: event.seq,
                time: event.time,
                turn,
                step,
                kind,
                score: found.score(&weights),
                snippet,
            });
            count += 1;
        }
        if hits.len() > limit.saturating_mul(2) {
            keep_best(&mut hits);
        }
    }
    keep_best(&mut hits);
    (hits, count)
}

/// Originals only: no shortened or recalled copy.
fn texts(event: &Event) -> Vec<(&'static str, Option<u32>, Cow<'_, str>)> {
    let output = |is_error: bool| if is_error { "tool_error" } else { "tool_output" };
    match &event.body {
        Body::Nested(call) if Tool::named(&call.name).is_none() => {
            vec![(output(call.is_error), None, call.text.as_str().into())]
        }
        Body::Message(message) if !message.is_replacement() => match &message.role {
            Role::System | Role::Developer | Role::User(Source::Stow) => Vec::new(),
            Role::User(Source::User | Source::Answer) => vec![("user", None, message.text())],
            Role::User(_) => vec![("context", None, message.text())],
            Role::Result { .. } if stow_core::is_recalled(&message.text()) => Vec::new(),
            Role::Result { at, is_error, .. } => vec![(output(*is_error), Some(at.step), message.text())],
            Role::Assistant(reply) => {
                let calls = message.calls().filter(|call| Tool::named(&call.name).is_none());
                let inputs =
                    calls.map(|call| ("tool_input", Some(reply.at.step), input_text(&call.arguments).into()));
                inputs.chain([("assistant", Some(reply.at.step), message.text())]).collect()
            }
        },
        _ => Vec::new(),
    }
}
