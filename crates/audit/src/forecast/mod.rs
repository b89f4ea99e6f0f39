//! What a stock session would have cost with Stow.
//!
//! The recorded model is assumed to take the same steps, but first to fetch again whatever a step quotes
//! and can no longer see. Each request's logged bill is moved by the estimated difference that Stow makes.

mod memory;
mod quotes;
mod replay;

use std::ops::AddAssign;
use std::sync::Arc;

use serde::Serialize;
use stow_core::{Settings, Tokens, schema_tokens};
use stow_log::{Event, Header};

use self::replay::{LOOKUP_OUTPUT, Played, Replay};
use crate::books::Estimate;
use crate::{Bill, Books, Charge, Filling};

/// On average a request misses half a cache block that the one before had sent.
const BLOCK_ROUNDING: Tokens = Tokens(64.0);

/// An unpriced model is counted at Flash's prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Forecast {
    pub stock_usd: f64,
    pub stow_usd: f64,
    pub stock_input: f64,
    pub stow_input: f64,
    pub seals: u64,
    pub lookups: u64,
    pub waste: Split,
    /// The session had Stow, so `stow_usd` is its bill and `stock_usd` the estimate.
    pub ran_with_stow: bool,
}

/// What is left of the bill with Stow, in dollars, above paying for each token once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Split {
    /// Unsealed history sent again.
    pub history: f64,
    /// Text billed as new again, after an edit or a miss.
    pub billed_again: f64,
    /// Entries, and the recall tools' schemas.
    pub entries: f64,
    pub lookups: f64,
    /// Negative: text never sent.
    pub folds: f64,
}

impl Forecast {
    /// Also returns what the session's own requests were billed.
    pub fn of(
        header: &Header,
        events: impl Iterator<Item = Event>,
        settings: &Arc<Settings>,
    ) -> (Self, Bill) {
        let (mut books, mut seed) = (Books::new(header, settings.prices.clone()), header.seed);
        let mut replay = Replay::new(header, Arc::clone(settings));
        let (mut forecast, mut bill, mut next) = (Self::default(), Bill::default(), stow_log::Seq(0));
        for event in events {
            if seed.starts_own(&event) {
                (forecast, bill) = Default::default();
            }
            next = event.next_seq();
            let recorded = books.apply(&event);
            if let Some(recorded) = &recorded {
                bill += recorded.bill();
                forecast.add_recorded(recorded);
            }
            let step = recorded.filter(|charge| charge.at.is_some());
            if books.saving().is_none() {
                let played = replay.play(event, step.as_ref().map(|charge| &charge.estimate));
                for (played, recorded) in played.iter().zip(step.iter().cycle()) {
                    forecast.add_played(played, recorded, std::mem::take(&mut replay.folded));
                }
            }
        }
        if !seed.has_own(next) {
            return Default::default();
        }
        if let Some(saving) = books.saving() {
            let (stock_usd, stow_usd, lookups) = (saving.stock_usd, saving.stow_usd, saving.lookups);
            let stow_input = bill.usage.input() as f64;
            forecast = Self {
                stock_usd,
                stow_usd,
                lookups,
                stow_input,
                stock_input: forecast.stock_input,
                ran_with_stow: true,
                ..Self::default()
            };
        }
        (forecast, bill)
    }

    fn add_recorded(&mut self, charge: &Charge) {
        self.stock_usd += charge.prices_or_reference().bill(charge.usage.unwrap_or_default()).0;
        self.stock_input += charge.stock_input;
    }

    fn add_played(&mut self, played: &Played, recorded: &Charge, folded: f64) {
        let Some(usage) = recorded.usage else { return };
        let (own, like, prices) = (played.charge.estimate, recorded.estimate, recorded.prices_or_reference());
        let input_usd = Estimate::usd(own.input, own.intact, &like, prices);
        let at = |tokens: f64, price| Tokens(tokens).at(price).0;
        self.stow_input += own.input * like.scale;
        self.seals += u64::from(played.charge.marks.sealed);

        let makeup = &played.charge.makeup;
        let written = own.written * like.scale;
        self.waste.entries += at(written, prices.miss - prices.hit);
        self.waste.folds -= at(folded, prices.miss);
        self.waste.billed_again += at(
            (own.input - own.fresh - own.intact * (1.0 - like.missed)) * like.scale,
            prices.miss - prices.hit,
        );
        if let Some(fetched) = played.fetched {
            let extra = (LOOKUP_OUTPUT.at(prices.output) + BLOCK_ROUNDING.at(prices.miss)).0;
            self.lookups += 1;
            self.stow_usd += input_usd + extra;
            self.waste.lookups +=
                extra + at(own.input * like.scale, prices.hit) + at(fetched * like.scale, prices.miss);
        } else {
            self.stow_usd +=
                prices.bill(usage).0 + input_usd - Estimate::usd(like.input, like.intact, &like, prices);
            let raw: f64 = [Filling::Replies, Filling::Reasoning, Filling::Calls, Filling::Results]
                .map(|part| makeup[part])
                .iter()
                .sum();
            self.waste.history += at((raw - (own.fresh * like.scale - written)).max(0.0), prices.hit);
            self.waste.entries += at(makeup[Filling::Stow] + schema_tokens().0 * like.scale, prices.hit);
        }
    }
}

impl AddAssign for Forecast {
    fn add_assign(&mut self, other: Self) {
        self.stock_usd += other.stock_usd;
        self.stow_usd += other.stow_usd;
        self.stock_input += other.stock_input;
        self.stow_input += other.stow_input;
        self.seals += other.seals;
        self.lookups += other.lookups;
        self.waste.history += other.waste.history;
        self.waste.billed_again += other.waste.billed_again;
        self.waste.entries += other.waste.entries;
        self.waste.lookups += other.waste.lookups;
        self.waste.folds += other.waste.folds;
    }
}
