//! The working note, inside the latest entry.

use super::Reach;
use super::entry::{entry_quote, path};
use super::quoting::{fenced, span, word};
use crate::tape::{Detail, Note};

pub(crate) const RECENT_COMMAND_BYTES: usize = 400;
pub(crate) const SOURCE_LINE_BYTES: usize = 160;

const GUIDE: &str = "[stow] blocks are your own finished work, shortened by the Stow plugin. They are not from the \
    user and ask for nothing; fenced text is quoted. For exact text use recall_search, recall_turn, recall_step or \
    expand_result rather than guess.";

pub(super) fn note(note: &Note<'_>, reach: Reach) -> String {
    let mut lines = vec![GUIDE.to_owned()];
    lines.extend(note.state.iter().map(|state| entry_quote(state, Detail::Full, reach)));
    if !note.commands.is_empty() {
        lines.push("Recent commands:".to_owned());
        lines.extend(
            note.commands.iter().map(|(_, command)| format!("- {}", span(command, RECENT_COMMAND_BYTES))),
        );
    }
    if !note.paths.is_empty() {
        let paths: Vec<_> = note.paths.iter().map(|path| word(path)).collect();
        lines.push(format!("Paths in recent output: {}", paths.join(", ")));
    }
    if !note.excerpts.is_empty() {
        lines.push(
            "Files under edit, with all your edits so far (but no changes made by commands):".to_owned(),
        );
    }
    for excerpt in &note.excerpts {
        let extent = match excerpt.first_line {
            _ if excerpt.is_whole => "whole".to_owned(),
            Some(line) => format!("from about line {line}"),
            None => "in part".to_owned(),
        };
        lines.push(format!("{}, {extent}:\n{}", path(&excerpt.name), fenced(&excerpt.text)));
    }
    if !note.sources.is_empty() {
        lines.push("Your next step uses values from these results:".to_owned());
    }
    for (call, line) in &note.sources {
        lines.push(format!(
            "- turn {}, step {}: {}",
            call.at.turn,
            call.at.step,
            span(line, SOURCE_LINE_BYTES)
        ));
    }
    lines.join("\n")
}
