//! Stow's bill so far against the stock host's, so that what it spends near a limit stays within bounds.
//!
//! Both bills are estimated in the same way from sizes alone, since gateways' usage cannot be relied on.

use derive_more::{AddAssign, SubAssign};

use crate::size::Size;
use crate::{Prices, Tokens, Usd};

/// What Stow lets itself spend, as a share of stock's bill. The promise is 1.10; the rest is for errors.
const ALLOWED: f64 = 1.04;
const OVERDRAWN: f64 = 1.06;
/// The recall tools bring the real compaction forward by less than this leaves.
const IN_STEP: f64 = 0.85;
/// What the host adds to the history when it asks for a summary.
const INSTRUCTION: Tokens = Tokens(500.0);
/// Until a compaction has been seen. A small one makes stock seem cheap, which errs on the safe side.
const USUAL_SUMMARY: Tokens = Tokens(800.0);
/// Text is not expected to be carried for more requests than this.
const LONGEST_CARRY: f64 = 200.0;

#[derive(Clone, Copy, Debug, Default, AddAssign, SubAssign)]
struct Billed {
    hit: Tokens,
    miss: Tokens,
    output: Tokens,
}

impl Billed {
    fn request(input: Tokens, cached: Tokens, output: Tokens) -> Self {
        let hit = Tokens(cached.0.min(input.0));
        Self { hit, miss: input - hit, output }
    }

    fn at(self, prices: Prices) -> Usd {
        self.hit.at(prices.hit) + self.miss.at(prices.miss) + self.output.at(prices.output)
    }
}

/// What the host's compaction leaves of the history.
#[derive(Clone, Copy, Debug)]
struct Remains {
    summary: Tokens,
    tail: Tokens,
}

#[derive(Debug)]
pub(crate) struct Account {
    stow: Billed,
    stock: Billed,
    /// Stock's share of the latest step, which it would not have taken if that proves to be a look-up.
    last_step: Billed,
    /// What the stock host would carry besides its system prompt and tools, and what its pruner could take.
    history: Tokens,
    prunable: Tokens,
    /// The part of its next request that the provider has cached.
    cached: Tokens,
    remains: Remains,
    /// All the history there has been, and the requests that it took.
    grown: Tokens,
    requests: f64,
}

impl Default for Account {
    fn default() -> Self {
        let none = Tokens(0.0);
        Self {
            stow: Billed::default(),
            stock: Billed::default(),
            last_step: Billed::default(),
            history: none,
            prunable: none,
            cached: none,
            remains: Remains { summary: USUAL_SUMMARY, tail: none },
            grown: none,
            requests: 0.0,
        }
    }
}

/// In these methods, `head` is the stock host's system prompt and tools.
impl Account {
    /// A message that the stock host would have too.
    pub fn appended(&mut self, size: Size, prunable: Size) {
        self.history += size.tokens;
        self.grown += size.tokens;
        self.prunable += prunable.tokens;
    }

    /// The stock host prunes and compacts if its request has reached `limit`.
    pub fn stock_checks(&mut self, head: Tokens, limit: Option<Tokens>, keeps_tail: bool) {
        let is_over = |account: &Self| limit.is_some_and(|limit| head + account.history >= limit);
        if is_over(self) && self.prunable > Tokens(0.0) {
            self.history -= std::mem::take(&mut self.prunable);
            self.cached = head;
        }
        if is_over(self) {
            self.stock_compacts(head, if keeps_tail { self.remains.tail } else { Tokens(0.0) });
        }
    }

    pub fn stock_compacts(&mut self, head: Tokens, tail: Tokens) {
        let (summary, replaced) = (self.remains.summary, self.history - tail);
        if replaced > summary {
            self.stock += Billed::request(head + replaced + INSTRUCTION, self.cached, summary);
            (self.history, self.prunable, self.cached) = (summary + tail, Tokens(0.0), head);
        }
    }

    /// The real host has summarised `read`, of which `cached` was. `tail` is known if it was pressed by its threshold.
    pub fn host_compacted(&mut self, read: Tokens, cached: Tokens, summary: Tokens, tail: Option<Tokens>) {
        self.stow += Billed::request(read + INSTRUCTION, cached, summary);
        self.remains = Remains { summary, tail: tail.unwrap_or(self.remains.tail) };
    }

    /// Something other than Stow has emptied the cache.
    pub fn cache_lost(&mut self) {
        self.cached = Tokens(0.0);
    }

    /// A request of `input`, of which `cached` was, has got a `reply`.
    pub fn replied(&mut self, head: Tokens, input: Tokens, cached: Tokens, reply: Tokens) {
        self.stow += Billed::request(input, cached, reply);
        self.last_step = Billed::request(head + self.history, self.cached, reply);
        self.stock += self.last_step;
        self.cached = head + self.history + reply;
        self.requests += 1.0;
    }

    /// The stock host is taken to compact with the real one, if it carries about as much as `history` or more.
    pub fn stock_follows(&mut self, head: Tokens, history: Tokens, tail: Tokens) {
        if self.history >= history * IN_STEP {
            self.stock_compacts(head, tail);
        }
    }

    /// A fork's parent has paid for what came before.
    pub fn forget_bills(&mut self) {
        (self.stow, self.stock) = Default::default();
    }

    pub fn was_lookup(&mut self) {
        self.stock -= Billed { miss: Tokens(0.0), ..std::mem::take(&mut self.last_step) };
    }

    /// What Stow may still spend. Negative if it has overspent.
    pub fn credit(&self, prices: Prices) -> Usd {
        self.stock.at(prices) * ALLOWED - self.stow.at(prices)
    }

    /// Whether even a small recovery would put the promise at risk.
    pub fn is_overdrawn(&self, prices: Prices) -> bool {
        self.stow.at(prices) > self.stock.at(prices) * OVERDRAWN
    }

    /// What a compaction at `limit` costs, with what it makes the next request pay again, and what it frees.
    pub fn compaction(&self, head: Tokens, limit: Tokens, prices: Prices) -> (Usd, Tokens) {
        let Remains { summary, tail } = self.remains;
        let billed = Billed { hit: limit - tail, miss: INSTRUCTION + summary + tail, output: summary };
        (billed.at(prices), Tokens((limit - head - summary - tail).0.max(1.0)))
    }

    /// How many requests it takes for the history to grow by `tokens`.
    pub fn requests_for(&self, tokens: Tokens) -> f64 {
        (tokens.0 * self.requests / self.grown.0.max(1.0)).min(LONGEST_CARRY)
    }
}
