//! Whether a seal pays.

use super::draft::{Draft, Scope};
use super::layout::Layout;
use crate::transcript::Transcript;
use crate::{Prices, Reason, Settings, Tokens, Usd};

/// A session is expected to last as many requests again, within these bounds.
const HORIZON: (usize, usize) = (10, 60);
/// One look-up is a request in which the model thinks, and then reads this much afresh.
const LOOKUP_READ: Tokens = Tokens(2_000.0);
/// The look-ups that one seal causes. Work in progress needs its history more than a new prompt does.
const LOOKUPS_AT_TURN_START: f64 = 0.3;
const LOOKUPS_INSIDE_TURN: f64 = 1.5;
/// However dear the cache, less history than this is worth more than its tokens.
const LEAST_AT_TURN_START: Tokens = Tokens(6_000.0);
const LEAST_INSIDE_TURN: Tokens = Tokens(16_000.0);
/// A merge cannot shrink the tape below about this size.
const MERGED_TAPE: Tokens = Tokens(9_000.0);

pub(super) struct Market<'a> {
    transcript: &'a Transcript,
    prices: Prices,
    at_turn_start: bool,
    /// The requests still expected.
    horizon: f64,
}

impl<'a> Market<'a> {
    pub fn of(transcript: &'a Transcript, settings: &Settings) -> Self {
        let listed = settings
            .prices
            .at(&transcript.request.provider, &transcript.request.model, transcript.now_ms)
            .unwrap_or_else(Prices::reference);
        Self {
            transcript,
            prices: listed.at_hit_rate(transcript.cache.hit_rate()),
            at_turn_start: transcript.steps.last().is_some_and(|step| step.id.turn < transcript.turn()),
            horizon: transcript.steps.len().clamp(HORIZON.0, HORIZON.1) as f64,
        }
    }

    /// Each seal has much the same price, so the cheapest rhythm is to seal once
    /// carrying the history has cost as much as sealing it would.
    pub fn balance(&self, layout: &Layout) -> Reason {
        let raw: Tokens = layout.raw().map(|unit| unit.tokens).sum();
        let least = if self.at_turn_start { LEAST_AT_TURN_START } else { LEAST_INSIDE_TURN };
        let Some(first) = layout.units.get(layout.frontier).filter(|_| raw >= least) else {
            return Reason::TooLittle { raw };
        };
        let carried: Tokens = layout.raw().map(|unit| unit.tokens * unit.age as f64).sum();
        Reason::Balance { raw, rent: carried.at(self.prices.hit), price: self.price(first.span.start, raw) }
    }

    /// The seal that gains most, if one gains anything and waiting would not gain more.
    pub fn best(&self, layout: &Layout, draft: impl Fn(Scope) -> Option<Draft>) -> Option<Draft> {
        let Reason::Balance { raw, rent, price } = self.balance(layout) else { return None };
        if rent < price {
            return None;
        }
        let fresh = draft(Scope::Fresh).filter(|fresh| rent >= self.price(fresh.start, fresh.removed))?;
        let merged = (layout.old_entries() > MERGED_TAPE).then(|| draft(Scope::Merge)).flatten();
        let gain = |draft: &Draft| {
            (draft.removed * self.horizon).at(self.prices.hit) - self.price(draft.start, draft.removed)
        };
        let best = merged.filter(|merged| gain(merged) > gain(&fresh)).unwrap_or(fresh);
        (best.removed > raw * 0.25 && gain(&best) > Usd(0.0)).then_some(best)
    }

    /// What an edit at `start` costs once: the text billed again, and the look-ups it is expected to cause.
    fn price(&self, start: usize, removed: Tokens) -> Usd {
        let transcript = self.transcript;
        let intact = transcript.cache.intact_nodes(transcript.now_ms);
        let prefix = |nodes: usize| match nodes {
            0 => Tokens(0.0),
            _ => transcript.preamble() + transcript.visible().take(nodes).map(|node| node.tokens).sum(),
        };
        let still_intact = if transcript.edit_rewrites_head() { 0 } else { intact.min(start) };
        let billed_again = prefix(intact) - prefix(still_intact) - removed;

        let Prices { hit, miss, output } = self.prices;
        let lookup = transcript.lookups.output().at(output)
            + LOOKUP_READ.at(miss)
            + (transcript.context() - removed).at(hit);
        let lookups = if self.at_turn_start { LOOKUPS_AT_TURN_START } else { LOOKUPS_INSIDE_TURN };
        billed_again.at(miss - hit) + lookup * (lookups * transcript.lookups.frequency())
    }
}
