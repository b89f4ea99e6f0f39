//! Authority, quoted under its author's name. `claims.rs` reads these headings back.

use stow_log::Todo;

use super::Reach;
use super::quoting::{ending, fenced, one_line, opening, word};
use crate::authority::{Extent, Kind, Quote, Record, Status};

pub(crate) const OPENING_BYTES: usize = 200;
pub(crate) const ENDING_BYTES: usize = 600;
/// More than the words and the call that follow a part.
const LOCATOR_BYTES: usize = 120;

pub(super) const STARTING: &str = ", starting:";
pub(super) const ENDING: &str = ", ending:";
pub(super) const THE_REST: &str = "The rest";
pub(super) const ATTACHED: &str = "It came with ";
const BY_PARENT: &str = "Your parent agent wrote";

/// How each heading starts. These are stored in users' logs, so a new wording is added, never swapped in.
pub(super) const HEADINGS: [(&str, Kind); 16] = [
    ("The user wrote", Kind::Prompt),
    (BY_PARENT, Kind::Prompt),
    ("You asked the user", Kind::Question),
    ("The user answered", Kind::Answer),
    ("Your plan, approved", Kind::Plan),
    ("Your plan, not approved", Kind::Proposal),
    ("The user's feedback on your plan", Kind::PlanFeedback),
    ("The goal", Kind::Goal),
    ("Your todo list", Kind::Todos),
    ("You told a subagent", Kind::Task),
    ("A subagent reported", Kind::ChildResult),
    ("Another agent wrote", Kind::AgentMessage),
    ("A loaded skill", Kind::Skill),
    ("You replied", Kind::Reply),
    ("The contract in force", Kind::Contract),
    ("The contract's items", Kind::Progress),
];

fn heading(Quote { record, status, .. }: &Quote<'_>) -> String {
    let author = match status {
        Status::Prompt { is_delegated: true, .. } => BY_PARENT,
        _ => HEADINGS.iter().find(|(_, kind)| *kind == record.kind).map_or("", |(heading, _)| heading),
    };
    let status = match (status, record.kind) {
        (Status::Prompt { outcome: Some(outcome), .. }, _) => format!(" (turn {})", word(outcome)),
        (Status::Prompt { outcome: None, .. }, _) => " (the current turn, as of this note)".to_owned(),
        (Status::Superseded, _) => " and superseded by a later one".to_owned(),
        (Status::Goal { phase }, _) => format!(" ({})", word(phase)),
        (Status::Child { id, is_running }, kind) => {
            let id = if id.is_empty() { String::new() } else { format!("{}, ", word(id)) };
            let caution = if kind == Kind::ChildResult { "; not the user's words" } else { "" };
            format!(" ({id}{}{caution})", if *is_running { "still running" } else { "finished" })
        }
        (Status::Plain, Kind::Plan) => " by the user".to_owned(),
        (Status::Plain, Kind::Skill) => ", still in force".to_owned(),
        (Status::Plain, _) => String::new(),
    };
    format!("{author}{status}")
}

/// A reduced quote shows about `part_bytes`. `reach` is `None` if this agent cannot recall the rest.
pub(crate) fn quote(quote: &Quote<'_>, part_bytes: usize, reach: Option<Reach>) -> String {
    let (heading, text) = (heading(quote), &quote.record.text);
    let (lead, part) = match quote.extent {
        _ if text.len() <= part_bytes + LOCATOR_BYTES => return format!("{heading}:\n{}", fenced(text)),
        Extent::Whole => return format!("{heading}:\n{}", fenced(text)),
        Extent::Opening => (STARTING, opening(text, part_bytes)),
        Extent::Ending => (ENDING, ending(text, part_bytes)),
    };
    let rest = match reach.and_then(|reach| reach.locate(quote.record.place)) {
        Some(call) => format!("{THE_REST}: {call}"),
        None => format!("{THE_REST} did not fit."),
    };
    format!("{heading}{lead}\n{}\n{rest}", fenced(part))
}

/// About how many bytes reducing `quote` would save.
pub(crate) fn saved_by_reducing(quote: &Quote<'_>) -> usize {
    if quote.extent == Extent::Whole {
        quote.record.text.len().saturating_sub(OPENING_BYTES + LOCATOR_BYTES)
    } else {
        0
    }
}

/// The same for leaving out a quote that is already reduced, or too short to be.
pub(crate) fn saved_by_leaving_out(quote: &Quote<'_>) -> usize {
    quote.record.text.len().min(OPENING_BYTES + LOCATOR_BYTES) + heading(quote).len()
}

/// What follows the quote of a message with attachments, from its line break on.
pub(crate) fn attachment_line(record: &Record, is_restored: bool, reach: Option<Reach>) -> String {
    let call = reach.and_then(|reach| reach.locate(record.place)).filter(|_| !record.images.is_empty());
    match call {
        _ if is_restored => format!("\n{ATTACHED}the images at the end of this message."),
        Some(call) => format!("\n{ATTACHED}images, no longer shown: {call}"),
        None if record.images.is_empty() && !record.has_other_attachment => String::new(),
        None => format!("\n{ATTACHED}an attachment, no longer shown."),
    }
}

pub(crate) fn todo_list(todos: &[Todo]) -> String {
    todos.iter().map(|todo| format!("[{}] {}", todo.status, todo.content)).collect::<Vec<_>>().join("\n")
}

/// Enough of `text`, on one line, for a person to find it.
pub fn excerpt(text: &str) -> String {
    one_line(text, 60)
}
