//! What a choice near a limit would do to the bill, whenever the session should end.

use super::Account;
use super::billed::Billed;
use crate::{Prices, Tokens, Usd};

/// What Stow lets the bill come to, as a share of stock's. The promise is 1.10; the rest is for errors.
pub(crate) const ALLOWED: f64 = 1.06;

/// Both hosts on their way to a limit at which they compact.
pub(crate) struct Prospect<'a> {
    account: &'a Account,
    prices: Prices,
    limit: Tokens,
    /// The request just after a compaction, and what one costs with all that it has billed again.
    compacted: Tokens,
    compaction: Usd,
}

impl<'a> Prospect<'a> {
    /// `keeps_tail` is false if the compaction is one after an overflow. `likelihood` is that of there being one at all.
    pub fn of(
        account: &'a Account,
        prices: Prices,
        limit: Tokens,
        keeps_tail: bool,
        likelihood: f64,
    ) -> Self {
        let (head, request, summary) = (account.host.head, account.host.request(), account.summary.tokens);
        let tail =
            request.tokens * (if keeps_tail { account.retained } else { 0.0 } / request.metered.max(1.0));
        let billed = Billed::summary(limit - tail, limit, summary)
            + Billed::request(summary + tail, Tokens(0.0), Tokens(0.0));
        Self {
            account,
            prices,
            limit,
            compacted: head.tokens + summary + tail,
            compaction: billed.at(prices) * likelihood,
        }
    }

    /// The highest ratio of the bills between now and Stow's next compaction, if its next request is
    /// of this size and has only so much cached.
    pub fn worst(&self, request: Tokens, cached: Tokens) -> f64 {
        self.worst_after(request, Billed::request(request, cached, Tokens(0.0)).at(self.prices))
    }

    /// The same if the host compacts now.
    pub fn worst_if_compacted(&self) -> f64 {
        self.worst_after(self.compacted, self.compaction + self.compacted.at(self.prices.hit))
    }

    fn worst_after(&self, request: Tokens, price: Usd) -> f64 {
        let Account { stow, stock, host, route, .. } = self.account;
        let stocks = host.request().tokens;
        let stow = stow.at(self.prices) + price;
        let stock = stock.at(self.prices) + host.bill(*route, Tokens(0.0)).at(self.prices);
        let growth = (self.limit - request).max(Tokens(0.0));
        let later_stow = stow + self.growing(request, growth) + self.compaction;
        (stow.0 / stock.0).max(later_stow.0 / (stock + self.stock_growing(stocks, growth)).0)
    }

    /// What the requests cost in which one of this size grows by so much.
    fn growing(&self, request: Tokens, growth: Tokens) -> Usd {
        let Account { grown, replied, requests, .. } = self.account;
        let share = growth.0 / grown.0.max(1.0);
        let billed = Billed {
            hit: (request + growth * 0.5) * (requests * share),
            miss: growth - *replied * share,
            output: *replied * share,
        };
        billed.at(self.prices)
    }

    /// The same with the stock host's compactions on the way. One that is a step away counts as made.
    fn stock_growing(&self, request: Tokens, growth: Tokens) -> Usd {
        let step = self.account.grown * (1.0 / self.account.requests.max(1.0));
        let first = (self.limit - request).max(Tokens(0.0));
        if growth + step < first {
            return self.growing(request, growth);
        }
        let (cycle, rest) = ((self.limit - self.compacted).max(step), (growth - first).max(Tokens(0.0)));
        let cycles = ((rest + step * 0.5).0 / cycle.0).floor();
        self.growing(request, first.min(growth))
            + self.compaction * (1.0 + cycles)
            + self.growing(self.compacted, cycle) * cycles
            + self.growing(self.compacted, (rest - cycle * cycles).max(Tokens(0.0)))
    }
}
