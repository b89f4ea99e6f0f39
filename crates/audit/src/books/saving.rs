//! What a session that ran with Stow would have cost without it.
//!
//! The stock host would have sent everything Stow hid, and would not have needed the recall tools' schemas,
//! a recovery, or a step spent fetching hidden text again.

use std::collections::HashMap;
use std::ops::{AddAssign, Sub};

use serde::Serialize;
use stow_core::{Action, Tokens, Tool, parse_arguments, schema_tokens};
use stow_log::{Message, Role, Seq, Surface};

use super::{Charge, Estimate, Makeup};

/// What the host's compaction keeps, as a share of the size at which it starts, and what its summary takes to write.
const KEPT_BY_COMPACTION: f64 = 0.2;
const SUMMARY: Tokens = Tokens(2_000.0);

/// An estimate. An unpriced model is counted at Flash's prices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Saving {
    pub stock_usd: f64,
    pub stow_usd: f64,
    /// Negative if Stow cost more than it saved.
    pub net_usd: f64,
    /// Requests spent on recalls and repeated reads, and what they cost.
    pub lookups: u64,
    pub lookups_usd: f64,
}

impl AddAssign for Saving {
    fn add_assign(&mut self, other: Self) {
        self.stock_usd += other.stock_usd;
        self.stow_usd += other.stow_usd;
        self.net_usd += other.net_usd;
        self.lookups += other.lookups;
        self.lookups_usd += other.lookups_usd;
    }
}

impl Sub for Saving {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            stock_usd: self.stock_usd - earlier.stock_usd,
            stow_usd: self.stow_usd - earlier.stow_usd,
            net_usd: self.net_usd - earlier.net_usd,
            lookups: self.lookups.saturating_sub(earlier.lookups),
            lookups_usd: self.lookups_usd - earlier.lookups_usd,
        }
    }
}

#[derive(Debug)]
pub(super) struct Stock {
    /// Logged tokens for each estimated one, at the latest request.
    pub scale: f64,
    has_stow: bool,
    schemas: f64,
    /// How much more history the stock host would carry.
    hidden: f64,
    /// Its latest request and reply.
    cached: f64,
    totals: Saving,
    step: Step,
    /// By what was asked: where its result is, and its size.
    results: HashMap<String, (Seq, usize)>,
}

/// The latest step, until its results show whether it was only a look-up.
#[derive(Debug, Default)]
struct Step {
    stock_usd: f64,
    stow_usd: f64,
    cached_before: f64,
    tokens: f64,
    /// By call id, what each open call asked; `None` for a recall.
    open: Vec<(String, Option<String>)>,
    is_lookup: bool,
}

impl Default for Stock {
    fn default() -> Self {
        Self {
            scale: 1.0,
            has_stow: false,
            schemas: 0.0,
            hidden: 0.0,
            cached: 0.0,
            totals: Saving::default(),
            step: Step::default(),
            results: HashMap::new(),
        }
    }
}

impl Stock {
    pub fn saving(&self) -> Option<Saving> {
        self.has_stow
            .then_some(Saving { net_usd: self.totals.stock_usd - self.totals.stow_usd, ..self.totals })
    }

    pub fn extra(&self) -> f64 {
        self.hidden - self.schemas
    }

    pub fn forget_bills(&mut self) {
        self.totals = Saving::default();
    }

    pub fn offered(&mut self, tools: &str) {
        self.schemas = if Tool::are_among(tools) { schema_tokens().0 } else { 0.0 };
        self.has_stow |= self.schemas > 0.0;
    }

    pub fn edited(&mut self, removed: f64) {
        self.has_stow = true;
        self.hidden += removed;
    }

    /// The stock host would have compacted by now too.
    pub fn compacted(&mut self) {
        self.hidden = 0.0;
    }

    pub fn appended(&mut self, seq: Seq, message: &Message, surface: &Surface<Makeup>) {
        let tokens = surface.nodes().last().map_or(0.0, |(_, makeup)| makeup.total());
        match &message.role {
            Role::Assistant(_) => {
                self.cached += tokens;
                self.step.tokens = tokens;
                let calls = message.calls().filter(|_| self.has_stow).map(|call| {
                    let action = Action::of(&call.name, &parse_arguments(&call.arguments));
                    (
                        call.id.clone(),
                        (action != Action::Recall).then(|| action.request(&call.name, &call.arguments)),
                    )
                });
                self.step.open = calls.collect();
                self.step.is_lookup = true;
            }
            Role::Result { call_id, .. } => {
                let Some(at) = self.step.open.iter().position(|(id, _)| id == call_id) else { return };
                let size = message.texts().map(str::len).sum();
                let fetches_hidden_text = self.step.open.remove(at).1.is_none_or(|request| {
                    // A short result that repeats is a status, such as a passing test, that stock would ask for too.
                    let earlier = self
                        .results
                        .insert(request, (seq, size))
                        .filter(|(_, old)| *old == size && size > 500);
                    earlier.is_some_and(|(earlier, _)| {
                        surface.nodes().iter().rev().all(|(seq, _)| *seq != earlier)
                    })
                });
                self.step.is_lookup &= fetches_hidden_text;
                self.step.tokens += tokens;
                if self.step.is_lookup && self.step.open.is_empty() {
                    self.unmake_step();
                }
            }
            _ => {}
        }
    }

    fn unmake_step(&mut self) {
        self.totals.stock_usd -= self.step.stock_usd;
        self.totals.lookups += 1;
        self.totals.lookups_usd += self.step.stow_usd;
        self.hidden -= self.step.tokens;
        self.cached = self.step.cached_before;
    }

    /// Returns the stock request's input. `is_broken_anyway` if something other than Stow broke the cache.
    pub fn charge(&mut self, charge: &Charge, is_broken_anyway: bool, threshold: Option<f64>) -> f64 {
        let (real, prices) = (charge.estimate, charge.prices_or_reference());
        self.scale = real.scale;
        let mut input = real.input + self.extra();
        let mut intact = if is_broken_anyway { real.intact } else { self.cached };
        let stow_usd = prices.bill(charge.usage.unwrap_or_default()).0;
        let mut stock_usd = stow_usd - Estimate::usd(real.input, real.intact, &real, prices);
        if let Some(threshold) =
            threshold.map(|tokens| tokens / real.scale).filter(|at| self.hidden > 0.0 && input > *at)
        {
            stock_usd += Estimate::usd(input, intact, &real, prices) + SUMMARY.at(prices.output).0;
            intact = charge.makeup[super::Filling::System] / real.scale;
            let kept = intact + threshold * KEPT_BY_COMPACTION;
            self.hidden -= input - kept;
            input = kept;
        }
        stock_usd += Estimate::usd(input, intact, &real, prices);
        self.totals.stock_usd += stock_usd;
        self.totals.stow_usd += stow_usd;
        self.step = Step { stock_usd, stow_usd, cached_before: self.cached, ..Step::default() };
        self.cached = input;
        input * real.scale
    }

    pub fn charge_alike(&mut self, charge: &Charge) {
        let usd = charge.prices_or_reference().bill(charge.usage.unwrap_or_default()).0;
        self.totals.stock_usd += usd;
        self.totals.stow_usd += usd;
    }
}
