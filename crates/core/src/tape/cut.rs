//! How authority gives way when nothing else makes a request fit.

use std::collections::HashSet;

use stow_log::Seq;

use crate::authority::{Extent, Kind, Place, Quote, RecordIx};
use crate::{Tokens, text};

/// A longer message is likelier a paste than an instruction.
const PASTE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cut {
    /// How much to save.
    pub excess: Tokens,
    pub drops_pictures: bool,
    /// The stock host may show the human's words from here on, so they give way only as a last resort.
    pub spared_from: Seq,
    /// The turn fails otherwise.
    pub is_last_resort: bool,
}

impl Cut {
    /// Reduces quotes to their openings, by rank and then oldest first. If that is not enough, it returns
    /// those of `quotes` to leave out altogether.
    pub fn give_way<'a>(self, quotes: Vec<&mut Quote<'a>>, state: &mut [Quote<'a>]) -> HashSet<RecordIx> {
        // No tool recalls the host's state, so that stays whole.
        let recallable = quotes.into_iter().chain(state).filter(|quote| quote.record.place != Place::State);
        let (mut spared, mut first): (Vec<_>, Vec<_>) = recallable
            .partition(|quote| quote.record.kind.is_humans() && quote.record.seq >= self.spared_from);
        let (mut due, mut left_out) = (self.excess.bytes(), HashSet::new());
        for tier in [&mut first].into_iter().chain(self.is_last_resort.then_some(&mut spared)) {
            tier.sort_by_key(|quote| (quote.record.kind.rank(), quote.record.text.len() < PASTE_BYTES));
            for quote in tier.iter_mut() {
                let saved = text::saved_by_reducing(quote);
                if due > 0 && saved > 0 {
                    quote.extent = Extent::Opening;
                    due = due.saturating_sub(saved);
                }
            }
            // There is one of each of these, and the work may hang on it.
            let may_go = |quote: &&&mut Quote<'_>| {
                quote.record.is_source()
                    && !matches!(quote.record.kind, Kind::Plan | Kind::Task | Kind::Contract)
            };
            for quote in tier.iter().filter(may_go) {
                if due > 0 {
                    left_out.insert(quote.ix);
                    due = due.saturating_sub(text::saved_by_leaving_out(quote));
                }
            }
        }
        left_out
    }
}
