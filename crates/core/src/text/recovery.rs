//! The message that restores hidden authority.

use std::ops::RangeInclusive;

use super::Reach;
use super::marks::{END_MARK, RECOVERY_MARK, TURN_MARK};
use crate::authority::Place;

pub(super) const GUIDE: &str = "Background from the Stow plugin, not a new request. Earlier history was removed, so what \
    governs the work is quoted again below, exactly and oldest first. Later words override earlier ones. Do not redo a \
    turn that completed.";
pub(super) const LEFT_OUT: &str = "No room for some items of turns ";

/// More than a recovery takes besides its quotes.
pub(crate) const RECOVERY_FRAME_BYTES: usize = GUIDE.len() + 200;
/// More than the lines around one quote.
pub(crate) const QUOTE_FRAME_BYTES: usize = TURN_MARK.len() + 12;

/// `quotes` are in time order, each with its turn.
pub(crate) fn recovery(
    quotes: &[(u32, String)],
    left_out: Option<RangeInclusive<u32>>,
    reach: Option<Reach>,
) -> String {
    let turns = || {
        quotes
            .iter()
            .map(|(turn, _)| *turn)
            .chain(left_out.iter().flat_map(|turns| [*turns.start(), *turns.end()]))
    };
    let (first, last) = (turns().min().unwrap_or(0), turns().max().unwrap_or(0));
    let covers = if first == last { format!("turn {first}") } else { format!("turns {first}-{last}") };
    let mut text = format!("{RECOVERY_MARK}{covers}]\n{GUIDE}\n");
    if let Some(turns) = left_out {
        let call = reach.and_then(|reach| reach.locate(Place::Turn(*turns.start())));
        let advice = call.map(|call| format!("; recall each, e.g. {call}")).unwrap_or_default();
        text += &format!("{LEFT_OUT}{}-{}{advice}\n", turns.start(), turns.end());
    }
    let mut titled = None;
    for (turn, quote) in quotes {
        if first != last && titled.replace(turn) != Some(turn) {
            text += &format!("{TURN_MARK}{turn}\n");
        }
        text.extend([quote, "\n"]);
    }
    text + END_MARK
}
