//! The message that restores hidden authority.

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

/// The line that stands for the quotes of these turns, if there are any.
pub(super) fn left_out_line(turns: &[u32], reach: Option<Reach>) -> Option<String> {
    let (first, last) = (turns.iter().min()?, turns.iter().max()?);
    let call = reach.and_then(|reach| reach.locate(Place::Turn(*first)));
    let advice = call.map_or_default(|call| format!("; recall each, e.g. {call}"));
    Some(format!("{LEFT_OUT}{first}-{last}{advice}\n"))
}

/// `quotes` are in time order, each with its turn. `left_out` are the turns of those that did not fit.
pub(crate) fn recovery(quotes: &[(u32, String)], left_out: &[u32], reach: Option<Reach>) -> String {
    let turns = || quotes.iter().map(|(turn, _)| *turn).chain(left_out.iter().copied());
    let (first, last) = (turns().min().unwrap_or(0), turns().max().unwrap_or(0));
    let covers = if first == last { format!("turn {first}") } else { format!("turns {first}-{last}") };
    let mut text = format!("{RECOVERY_MARK}{covers}]\n");
    if !quotes.is_empty() {
        text.extend([GUIDE, "\n"]);
    }
    text.extend(left_out_line(left_out, reach));
    let mut titled = None;
    for (turn, quote) in quotes {
        if first != last && titled.replace(turn) != Some(turn) {
            text += &format!("{TURN_MARK}{turn}\n");
        }
        text.extend([quote, "\n"]);
    }
    text + END_MARK
}
