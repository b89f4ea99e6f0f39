//! Whether a seal pays.

use super::draft::{Draft, Scope};
use super::layout::Layout;
use crate::action::Action;
use crate::transcript::Transcript;
use crate::{Prices, Reason, Settings, Tokens, Usd};

/// A session is expected to last this share of its requests so far again, and one more for each turn, up to a limit.
const HORIZON_SHARE: f64 = 0.6;
const LONGEST_HORIZON: f64 = 60.0;
/// One look-up is a request in which the model thinks, and then reads this much afresh.
const LOOKUP_READ: Tokens = Tokens(2_000.0);
/// The look-ups that one seal causes. Work in progress needs its history more than a new task does,
/// and most of all when the model has just been reading in order to edit.
const LOOKUPS_BETWEEN_TASKS: f64 = 0.2;
const LOOKUPS_AFTER_COMMAND: f64 = 1.0;
const LOOKUPS_IN_MID_EDIT: f64 = 2.5;
/// A seal can go badly, so it must still pay with this many more. That bounds a short session's loss.
const UNLUCKY_BETWEEN_TASKS: f64 = 1.5;
const UNLUCKY_INSIDE_TASK: f64 = 3.0;
/// The rest of a seal's price, its lasting entries and the look-ups for old text, is only put off by waiting.
const RECURRING_SHARE: f64 = 0.7;
/// However dear the cache, less history than this is worth more than its tokens.
const LEAST_BETWEEN_TASKS: Tokens = Tokens(6_000.0);
const LEAST_INSIDE_TASK: Tokens = Tokens(20_000.0);
/// A merge cannot shrink the tape below about this size.
const MERGED_TAPE: Tokens = Tokens(9_000.0);

/// Where the work stands, judged by the latest step.
#[derive(Clone, Copy, PartialEq)]
enum Moment {
    /// A turn has ended, or the work was committed.
    BetweenTasks,
    AfterCommand,
    InMidEdit,
}

impl Moment {
    fn of(transcript: &Transcript) -> Self {
        let last = transcript
            .steps
            .len()
            .checked_sub(1)
            .filter(|last| transcript.steps[*last].id.turn == transcript.turn());
        let Some(last) = last else { return Self::BetweenTasks };
        let mut moment = Self::AfterCommand;
        for call in transcript.calls(last) {
            match call.action {
                _ if call.has_delivered() => return Self::BetweenTasks,
                Action::Edit(_) | Action::Search { .. } => moment = Self::InMidEdit,
                action if action.is_reading() || call.has_failed() => moment = Self::InMidEdit,
                _ => {}
            }
        }
        moment
    }
}

pub(super) struct Market<'a> {
    transcript: &'a Transcript,
    prices: Prices,
    moment: Moment,
    /// The requests still expected.
    horizon: f64,
}

impl<'a> Market<'a> {
    pub fn of(transcript: &'a Transcript, settings: &Settings) -> Self {
        Self {
            transcript,
            prices: transcript.prices(settings),
            moment: Moment::of(transcript),
            horizon: LONGEST_HORIZON
                .min(transcript.steps.len() as f64 * HORIZON_SHARE + transcript.turn() as f64),
        }
    }

    /// Each seal has much the same price, so the cheapest rhythm is to seal once
    /// carrying the history has cost as much as sealing it would.
    pub fn balance(&self, layout: &Layout) -> Reason {
        let raw: Tokens = layout.raw().map(|unit| unit.size.tokens).sum();
        let least = if self.moment == Moment::BetweenTasks { LEAST_BETWEEN_TASKS } else { LEAST_INSIDE_TASK };
        if layout.floor == layout.units.len() && layout.floor > 0 {
            return Reason::BoundReasoning;
        }
        let Some(first) = layout.units.get(layout.frontier).filter(|_| raw >= least) else {
            return Reason::TooLittle { raw };
        };
        let carried: Tokens = layout.raw().map(|unit| unit.size.tokens * unit.age as f64).sum();
        Reason::Balance {
            raw,
            rent: carried.at(self.prices.hit),
            price: self.recurring_price(first.span.start, raw),
        }
    }

    /// The seal that gains most, if one gains anything and waiting would not gain more.
    pub fn best(&self, layout: &Layout, draft: impl Fn(Scope) -> Option<Draft>) -> (Option<Draft>, Reason) {
        match self.balance(layout) {
            balance @ Reason::Balance { raw, rent, price } if rent >= price => {
                let best = self.gainful(layout, raw, rent, draft);
                let reason = if best.is_some() { balance } else { Reason::Unlikely { raw } };
                (best, reason)
            }
            waiting => (None, waiting),
        }
    }

    fn gainful(
        &self,
        layout: &Layout,
        raw: Tokens,
        rent: Usd,
        draft: impl Fn(Scope) -> Option<Draft>,
    ) -> Option<Draft> {
        let fresh = draft(Scope::Fresh)
            .filter(|fresh| rent >= self.recurring_price(fresh.start, fresh.removed.tokens))?;
        let merged = (layout.old_entries() > MERGED_TAPE).then(|| draft(Scope::Merge)).flatten();
        let bad_luck =
            if self.moment == Moment::BetweenTasks { UNLUCKY_BETWEEN_TASKS } else { UNLUCKY_INSIDE_TASK };
        let gain = |draft: &Draft| {
            (draft.removed.tokens * self.horizon).at(self.prices.hit)
                - self.price(draft.start, draft.removed.tokens, bad_luck)
        };
        let best = merged.filter(|merged| gain(merged) > gain(&fresh)).unwrap_or(fresh);
        (best.removed.tokens > raw * 0.25 && gain(&best) > Usd(0.0)).then_some(best)
    }

    fn recurring_price(&self, start: usize, removed: Tokens) -> Usd {
        self.price(start, removed, 0.0) * RECURRING_SHARE
    }

    /// What an edit at `start` costs once: the text billed again, and the look-ups it is expected to cause.
    fn price(&self, start: usize, removed: Tokens, more_lookups: f64) -> Usd {
        let transcript = self.transcript;
        let Prices { hit, miss, output } = self.prices;
        let lookup = transcript.lookups.output().at(output)
            + LOOKUP_READ.at(miss)
            + (transcript.context() - removed).at(hit);
        let lookups = match self.moment {
            Moment::BetweenTasks => LOOKUPS_BETWEEN_TASKS,
            Moment::AfterCommand => LOOKUPS_AFTER_COMMAND,
            Moment::InMidEdit => LOOKUPS_IN_MID_EDIT,
        };
        transcript.billed_again(start, removed).at(miss - hit)
            + lookup * ((lookups + more_lookups) * transcript.lookups.frequency())
    }
}
