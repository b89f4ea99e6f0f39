//! Tape entries.

use std::collections::VecDeque;

use stow_log::StepId;

use super::Reach;
use super::marks::{END_MARK, ENTRY_MARK, NOTE_MARK, TURN_MARK};
use super::quote::{OPENING_BYTES, attachment_line, quote};
use super::quoting::{one_line, span, word};
use super::recovery::left_out_line;
use crate::action::{Action, Exit, started_child};
use crate::authority::{Extent, Kind, Quote};
use crate::tape::{Deed, Detail, Note, PathName, Work};
use crate::transcript::{Item, Transcript};

pub(crate) const COMMAND_BYTES: usize = 160;
pub(crate) const REMARK_BYTES: usize = 240;
const PATTERN_BYTES: usize = 100;
pub(crate) const PROBLEM_BYTES: usize = 160;
const REPLY_OPENING_BYTES: usize = 480;

/// An entry being put together from its end.
pub(crate) struct Entry {
    covers: String,
    spans_turns: bool,
    left_out: Option<String>,
    reach: Reach,
    parts: VecDeque<(u32, String)>,
    ends_with_reply: bool,
}

impl Entry {
    /// `left_out` are the turns of the quotes that there was no room for.
    pub fn covering(transcript: &Transcript, items: &[Item], left_out: &[u32], reach: Reach) -> Self {
        let turn = |item: &Item| match *item {
            Item::Step(step) => transcript.steps[step].id.turn,
            Item::Message(node) => transcript.nodes[node].turn,
        };
        let steps = || {
            items.iter().filter_map(|item| match *item {
                Item::Step(step) => Some(transcript.steps[step].id.step),
                Item::Message(_) => None,
            })
        };
        let (first, last) = (items.first().map_or(0, turn), items.last().map_or(0, turn));
        let covers = match (steps().next(), steps().next_back()) {
            _ if first != last => format!("turns {first}-{last}"),
            (Some(from), Some(to)) if from != to => format!("turn {first}, steps {from}-{to}"),
            (Some(step), _) => format!("turn {first}, step {step}"),
            _ => format!("turn {first}, earlier messages"),
        };
        let left_out = left_out_line(left_out, Some(reach));
        Self {
            covers,
            spans_turns: first != last,
            left_out,
            reach,
            parts: VecDeque::new(),
            ends_with_reply: false,
        }
    }

    pub fn prepend(&mut self, turn: u32, text: String, is_reply: bool) {
        if !text.is_empty() {
            self.ends_with_reply |= is_reply && self.parts.is_empty();
            self.parts.push_front((turn, text));
        }
    }

    /// One call spelled out is enough for an entry.
    pub fn has_locator(&self) -> bool {
        self.parts.iter().any(|(_, part)| part.ends_with("})"))
    }

    pub fn finish(mut self, note: Option<&Note<'_>>) -> String {
        if let Some(note) = note {
            // A closing reply stays next to the message that answers it.
            let at = self.parts.len() - usize::from(self.ends_with_reply);
            let turn = self.parts.back().map_or(0, |(turn, _)| *turn);
            self.parts.insert(at, (turn, super::note::note(note, self.reach)));
        }
        let mark = if note.is_some() { NOTE_MARK } else { ENTRY_MARK };
        let mut text = format!("{mark}{}]\n", self.covers);
        text.extend(self.left_out);
        let mut titled = None;
        for (turn, part) in &self.parts {
            if self.spans_turns && titled.replace(turn) != Some(turn) {
                text += &format!("{TURN_MARK}{turn}\n");
            }
            text.extend([part, "\n"]);
        }
        text + END_MARK
    }
}

pub(super) fn path(name: &PathName) -> String {
    match name {
        PathName::Full(path) => word(path),
        PathName::Known(end) => word(&format!("…{end}")),
    }
}

pub(crate) fn work(work: &Work<'_>, reach: Reach) -> String {
    let mut lines = Vec::new();
    let mut list = |title: &str, items: Vec<String>, omitted: usize| match omitted {
        _ if items.is_empty() => {}
        0 => lines.push(format!("{title}: {}", items.join(", "))),
        _ => lines.push(format!("{title}: {} and {omitted} earlier", items.join(", "))),
    };
    list("Read", work.read.items.iter().map(path).collect(), work.read.omitted);
    list("Changed", work.changed.items.iter().map(path).collect(), work.changed.omitted);
    let search = |(pattern, place, found_nothing): &(&str, Option<PathName>, bool)| {
        let place = place.as_ref().map_or_default(|place| format!(" in {}", path(place)));
        format!("{}{place}{}", span(pattern, PATTERN_BYTES), if *found_nothing { " (no match)" } else { "" })
    };
    list("Searched for", work.searches.items.iter().map(search).collect(), work.searches.omitted);
    list("Commands also named", work.command_paths.iter().map(|path| word(path)).collect(), 0);

    let remarks =
        (work.remarks.iter()).map(|(step, text)| (*step, format!("you said {}", span(text, REMARK_BYTES))));
    let deeds = work.deeds.items.iter().map(|item| (item.call.at.step, deed(item)));
    let empty = work.empty_reply.map(|step| (step, "your reply was empty".to_owned()));
    let mut by_step: Vec<_> = remarks.chain(deeds).chain(empty).collect();
    by_step.sort_by_key(|(step, _)| *step);
    lines.extend(by_step.iter().map(|(step, text)| format!("Step {step}: {text}")));
    if work.deeds.omitted > 0 {
        lines.push(format!("Earlier calls not listed: {}.", work.deeds.omitted));
    }
    if work.has_nested {
        lines.push("Includes calls made inside run_code, whose results you may not have seen.".to_owned());
    }
    lines.extend(work.cut_short.map(|reason| format!("The turn did not complete: {}.", word(reason))));
    lines.extend(work.example.map(|call| format!("Recall, e.g. {}", reach.expand(call.address()))));
    lines.join("\n")
}

fn deed(Deed { call, problem }: &Deed<'_>) -> String {
    let name = word(call.name);
    let told = match call.action {
        Action::Shell(command) => {
            let outcome = match Exit::of(&call.text()) {
                _ if call.is_error() => "failed".to_owned(),
                Exit::Success => "exit 0".to_owned(),
                Exit::Failure(marker) => {
                    one_line(&marker.replace("code: ", "").replace("code ", ""), 40).replace('`', "'")
                }
                Exit::Background => "left running".to_owned(),
            };
            format!("ran {}, {outcome}", span(command, COMMAND_BYTES))
        }
        action => {
            let subject = match (action.path(), call.argument("description")) {
                (Some(path), _) => word(path),
                (None, Some(description)) => span(&description, PATTERN_BYTES),
                (None, None) => span(&call.input_text(), PATTERN_BYTES),
            };
            let outcome = match started_child(&call.text()) {
                _ if call.has_failed() => ", failed".to_owned(),
                Some(child) if *action == Action::Delegate => format!(", started as {}", word(child)),
                _ => String::new(),
            };
            format!("called {name} {subject}{outcome}")
        }
    };
    match problem.as_deref() {
        None | Some("") => told,
        Some(problem) => format!("{told}: {}", span(problem, PROBLEM_BYTES)),
    }
}

pub(crate) fn notice(text: &str, detail: Detail) -> String {
    if detail == Detail::Full { format!("Host notice: {}", span(text, COMMAND_BYTES)) } else { String::new() }
}

/// `detail` sets how much of an old reply is shown; it never affects other authority.
pub(crate) fn entry_quote(quoted: &Quote<'_>, detail: Detail, reach: Reach) -> String {
    match (quoted.record.kind, detail) {
        (Kind::Reply, Detail::Bare) if quoted.extent != Extent::Whole => String::new(),
        (Kind::Reply, Detail::Full) => quote(quoted, REPLY_OPENING_BYTES, Some(reach)),
        _ => quote(quoted, OPENING_BYTES, Some(reach)) + &attachment_line(quoted.record, false, Some(reach)),
    }
}

pub(crate) fn unpaired_warning(StepId { turn, step }: StepId) -> String {
    format!("turn {turn}, step {step} has a tool call without its result, so it stays unsealed")
}
