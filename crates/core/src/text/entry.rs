//! Tape entries. `docs/stored-text.md` describes their format, which later versions must go on reading.

use std::collections::VecDeque;

use stow_log::{StepId, Todo};

use super::Reach;
use super::quoting::{fenced, one_line, opening, span, word};
use crate::authority::{Kind, Place, PlanStatus, Quote};
use crate::tape::{Deed, Detail, Note, PathName, Work};
use crate::transcript::{Action, Children, Exit, Item, Transcript};

pub(crate) const ENTRY_MARK: &str = "[stow v1 sealed: ";
pub(crate) const NOTE_MARK: &str = "[stow v1 latest: ";
const END_MARK: &str = "[/stow]";

pub(crate) const COMMAND_BYTES: usize = 160;
pub(crate) const REMARK_BYTES: usize = 240;
const PATTERN_BYTES: usize = 100;
const PROBLEM_BYTES: usize = 160;
const REPLY_OPENING_BYTES: usize = 480;
const OPENING_BYTES: usize = 200;
/// More than the words and the call that follow an opening.
const LOCATOR_BYTES: usize = 120;

/// An entry being put together from its end.
pub(crate) struct Entry {
    covers: String,
    spans_turns: bool,
    reach: Reach,
    parts: VecDeque<(u32, String)>,
    ends_with_reply: bool,
}

impl Entry {
    pub fn covering(transcript: &Transcript, items: &[Item], reach: Reach) -> Self {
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
        Self { covers, spans_turns: first != last, reach, parts: VecDeque::new(), ends_with_reply: false }
    }

    pub fn prepend(&mut self, turn: u32, text: String, is_reply: bool) {
        if !text.is_empty() {
            self.ends_with_reply |= is_reply && self.parts.is_empty();
            self.parts.push_front((turn, text));
        }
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
        let mut titled = 0;
        for (turn, part) in &self.parts {
            if self.spans_turns && std::mem::replace(&mut titled, *turn) != *turn {
                text += &format!("# Turn {turn}\n");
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
        let place = place.as_ref().map(|place| format!(" in {}", path(place))).unwrap_or_default();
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
    lines.extend(work.example.map(|call| format!("Recall, e.g. {}", reach.expand(call.at, call.id))));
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
            let outcome = match Children::started(&call.text()) {
                _ if call.is_error() => ", failed".to_owned(),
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
pub(crate) fn quote(quote: &Quote<'_>, detail: Detail, reach: Reach) -> String {
    let author = match &quote.kind {
        Kind::Prompt { outcome: None } => "The user wrote (turn still open)".to_owned(),
        Kind::Prompt { outcome: Some(outcome) } => format!("The user wrote (turn {})", word(outcome)),
        Kind::Question => "You asked the user".to_owned(),
        Kind::Answer => "The user answered".to_owned(),
        Kind::Plan(PlanStatus::Approved) => "Your plan, approved by the user".to_owned(),
        Kind::Plan(PlanStatus::Superseded) => "Your plan, approved but superseded by a later one".to_owned(),
        Kind::Plan(PlanStatus::NotApproved) => "Your plan, not approved".to_owned(),
        Kind::PlanFeedback => "The user's feedback on it".to_owned(),
        Kind::Goal { phase } => format!("The goal ({})", word(phase)),
        Kind::Todos => "Your todo list".to_owned(),
        Kind::RunningChild { id } => format!("Subagent {} is still running; you told it", word(id)),
        Kind::ChildResult => "A subagent reported (not the user's words)".to_owned(),
        Kind::AgentMessage => "Another agent wrote".to_owned(),
        Kind::Skill => "A loaded skill, still in force".to_owned(),
        Kind::Reply => "You replied".to_owned(),
    };
    let bytes = match (&quote.kind, detail) {
        (Kind::Reply, Detail::Bare) if quote.reduced => return String::new(),
        (Kind::Reply, Detail::Full) => REPLY_OPENING_BYTES,
        _ => OPENING_BYTES,
    };
    match reach.locate(quote.place).filter(|_| quote.reduced && quote.text.len() > bytes + LOCATOR_BYTES) {
        Some(call) => {
            format!("{author}, starting:\n{}\nThe rest: {call}", fenced(opening(&quote.text, bytes)))
        }
        None => format!("{author}:\n{}", fenced(&quote.text)),
    }
}

/// About how many bytes reducing `quote` would save.
pub(crate) fn saved_by_reducing(quote: &Quote<'_>) -> usize {
    let can_reduce = !quote.reduced && quote.place != Place::State;
    if can_reduce { quote.text.len().saturating_sub(OPENING_BYTES + LOCATOR_BYTES) } else { 0 }
}

pub(crate) fn todo_list(todos: &[Todo]) -> String {
    todos.iter().map(|todo| format!("[{}] {}", todo.status, todo.content)).collect::<Vec<_>>().join("\n")
}

pub(crate) fn unpaired_warning(StepId { turn, step }: StepId) -> String {
    format!("turn {turn}, step {step} has a tool call without its result, so it stays unsealed")
}
