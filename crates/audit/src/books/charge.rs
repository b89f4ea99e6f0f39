//! One model call, priced and explained.

use std::ops::AddAssign;
use std::sync::Arc;

use serde::Serialize;
use stow_core::{Act, Prices, Tokens};
use stow_log::{Seq, StepId, Usage};

use super::Makeup;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub provider: String,
    pub model: String,
}

#[derive(Clone, Debug)]
pub struct Charge {
    /// Among the session's own requests that got a reply, from 1.
    pub number: usize,
    pub seq: Seq,
    pub time: i64,
    /// `None` for the compaction's call.
    pub at: Option<StepId>,
    pub route: Arc<Route>,
    /// As logged; `None` if the provider reported none.
    pub usage: Option<Usage>,
    /// At the time of the call.
    pub prices: Option<Prices>,
    /// Scaled to the logged input.
    pub makeup: Makeup,
    /// What the input would have been without Stow, estimated.
    pub stock_input: f64,
    pub marks: Marks,
    pub cache_break: Option<CacheBreak>,
    pub(crate) estimate: Estimate,
}

/// The request in Stow's own token estimates.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Estimate {
    pub input: f64,
    /// The prefix that no edit has touched since the last request.
    pub intact: f64,
    /// What no request has carried before.
    pub fresh: f64,
    /// The part of that which Stow wrote.
    pub written: f64,
    /// Logged tokens for each estimated one.
    pub scale: f64,
    /// The share of the intact prefix that the provider missed all the same.
    pub missed: f64,
}

/// What happened to the history since the request before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Marks {
    pub sealed: bool,
    pub folded: bool,
    pub recovered: bool,
    pub compacted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CacheBreak {
    pub cause: BreakCause,
    /// Sent before, and billed again as new.
    pub tokens: u64,
    /// What they cost above the hit price.
    pub usd: Option<f64>,
}

/// Where several apply, the first in this order is named: it broke the prefix earliest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BreakCause {
    Model,
    Effort,
    SystemPrompt,
    Tools,
    Compaction,
    Pruner,
    Plugin,
    Seal,
    SummaryRequest,
    Idle,
    Provider,
}

impl Marks {
    pub(super) fn note(&mut self, act: Act) {
        *match act {
            Act::Seal => &mut self.sealed,
            Act::Fold => &mut self.folded,
            Act::Restore => &mut self.recovered,
        } = true;
    }
}

impl BreakCause {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Model => "the model changed",
            Self::Effort => "the reasoning effort changed",
            Self::SystemPrompt => "the system prompt changed",
            Self::Tools => "the tool list changed",
            Self::Compaction => "the host compacted",
            Self::Pruner => "an old tool result was shortened",
            Self::Plugin => "another plugin replaced history",
            Self::Seal => "Stow sealed history",
            Self::SummaryRequest => "the compaction's request did not share the cached prefix",
            Self::Idle => "the session was idle",
            Self::Provider => "the provider missed an unchanged prefix",
        }
    }
}

/// A sum of charges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Bill {
    pub requests: u64,
    pub usage: Usage,
    /// Of the priced requests alone.
    pub usd: f64,
    pub hit_usd: f64,
    pub miss_usd: f64,
    pub output_usd: f64,
    pub unpriced_requests: u64,
}

impl Charge {
    pub fn bill(&self) -> Bill {
        let usage = self.usage.unwrap_or_default();
        let Some(prices) = self.prices else {
            return Bill { requests: 1, usage, unpriced_requests: 1, ..Bill::default() };
        };
        let at = |tokens: u64, price| Tokens(tokens as f64).at(price).0;
        Bill {
            requests: 1,
            usage,
            usd: prices.bill(usage).0,
            hit_usd: at(usage.hit, prices.hit),
            miss_usd: at(usage.miss, prices.miss),
            output_usd: at(usage.output, prices.output),
            unpriced_requests: 0,
        }
    }

    /// For comparing two ways to run one session, which needs some price.
    pub(crate) fn prices_or_reference(&self) -> Prices {
        self.prices.unwrap_or_else(Prices::reference)
    }
}

impl Estimate {
    /// What the input of a request of this size costs when it meets the cache as `like` did.
    pub fn usd(input: f64, intact: f64, like: &Self, prices: Prices) -> f64 {
        let hit = intact.min(input) * (1.0 - like.missed);
        (Tokens(hit).at(prices.hit) + Tokens(input - hit).at(prices.miss)).0 * like.scale
    }
}

impl AddAssign for Bill {
    fn add_assign(&mut self, other: Self) {
        self.requests += other.requests;
        self.usage += other.usage;
        self.usd += other.usd;
        self.hit_usd += other.hit_usd;
        self.miss_usd += other.miss_usd;
        self.output_usd += other.output_usd;
        self.unpriced_requests += other.unpriced_requests;
    }
}
