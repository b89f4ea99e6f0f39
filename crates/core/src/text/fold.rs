//! Folded results.

use stow_log::StepId;

use super::marks::FOLD_MARK;
use super::quoting::word;
use crate::fold::{Digest, Shape};
use crate::transcript::Call;

const GAP_MARK: &str = "[… ";

/// These are stored in users' logs, and read back to learn which kinds the model goes back to.
fn name(shape: Shape) -> &'static str {
    match shape {
        Shape::Search => "search hits",
        Shape::Listing => "listing",
        Shape::Log => "log",
        Shape::Data => "data",
        Shape::Prose => "text",
        Shape::Repeat => "repeat",
    }
}

pub(crate) fn shape_of_fold(text: &str) -> Option<Shape> {
    let rest = text.strip_prefix(FOLD_MARK)?;
    Shape::ALL.into_iter().find(|shape| rest.starts_with(name(*shape)))
}

/// The parts of a fold that claim to be the original's.
pub fn kept_parts(fold: &str) -> impl Iterator<Item = &str> {
    let pieces = fold.lines().skip(1).flat_map(|line| line.split(GAP_MARK).enumerate());
    pieces.map(|(at, piece)| if at == 0 { piece } else { piece.split_once(']').map_or("", |(_, rest)| rest) })
}

/// Stands for this many bytes inside a line.
pub(crate) fn gap(bytes: usize) -> String {
    format!("{GAP_MARK}{bytes} bytes]")
}

pub(crate) fn folded(Digest { shape, lines, kept, numbered }: &Digest<'_>, recall: &str) -> String {
    let mut text = format!(
        "{FOLD_MARK}{}, {} of {} lines shown. For the rest, {recall}; add \"grep\" or \"lines\" to narrow it]",
        name(*shape),
        kept.len(),
        lines.len(),
    );
    let mut next = 0;
    for (&line, parts) in kept {
        match &lines[next..line] {
            [] => {}
            [""] => text.push('\n'),
            hidden if line > *numbered => text += &format!("\n{GAP_MARK}{} lines]", hidden.len()),
            [_] => text += &format!("\n{GAP_MARK}line {line}]"),
            _ => text += &format!("\n{GAP_MARK}lines {}-{line}]", next + 1),
        }
        text.push('\n');
        let (whole, mut at) = (lines[line], 0);
        for part in parts.iter().chain([&(whole.len()..whole.len())]) {
            if part.start > at {
                text += &gap(part.start - at);
            }
            text += &whole[part.clone()];
            at = part.end;
        }
        next = line + 1;
    }
    text
}

pub(crate) fn repeated(call: &Call<'_>, StepId { turn, step }: StepId, recall: &str) -> String {
    let subject = call.action.path().map_or_else(|| "This output".to_owned(), word);
    format!(
        "{FOLD_MARK}{}. {subject} is unchanged: the same text is above, in full, from turn {turn}, step {step}. Also: {recall}]",
        name(Shape::Repeat)
    )
}
