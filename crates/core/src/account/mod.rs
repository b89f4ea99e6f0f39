//! Stow's bill against the stock host's, so that what it spends near a limit stays within the promise.
//!
//! Both bills are estimated in the same way from sizes, since gateways' usage cannot be relied on.

mod billed;
mod prospect;
mod stock;

use self::billed::Billed;
pub(crate) use self::prospect::{ALLOWED, Prospect};
pub(crate) use self::stock::Carried;
use self::stock::StockHost;
use crate::limits::Meter;
use crate::size::Size;
use crate::{Prices, Tokens};

/// Until a compaction has been seen. A small one makes stock seem cheap, which errs on the safe side.
const USUAL_SUMMARY: Size =
    Size { tokens: Tokens(700.0), metered: 600.0, bytes: 0.0, messages: 1.0, pictures: 0.0 };

#[derive(Debug)]
pub(crate) struct Account {
    stow: Billed,
    stock: Billed,
    /// What stock's compactions have cost at a threshold that may not be the host's. It counts once that is proven.
    unproven: Billed,
    /// Stock's share of the latest step, which it would not have taken if that proves to be a look-up.
    last_step: Billed,
    host: StockHost,
    /// The route of the latest reply, by any numbering.
    route: usize,
    summary: Size,
    /// The least that the host's compaction keeps of the history's end, by its meter.
    retained: f64,
    /// All the history there has been, the replies in it, and their number.
    grown: Tokens,
    replied: Tokens,
    requests: f64,
}

impl Default for Account {
    fn default() -> Self {
        Self {
            stow: Billed::default(),
            stock: Billed::default(),
            unproven: Billed::default(),
            last_step: Billed::default(),
            host: StockHost::default(),
            route: 0,
            summary: USUAL_SUMMARY,
            retained: 0.0,
            grown: Tokens(0.0),
            replied: Tokens(0.0),
            requests: 0.0,
        }
    }
}

impl Account {
    /// The stock host's system prompt and tools.
    pub fn set_head(&mut self, head: Size) {
        self.host.head = head;
    }

    /// A message that the stock host would have too.
    pub fn appended(&mut self, message: Carried) {
        self.grown += message.size.tokens;
        self.host.append(message);
    }

    /// A request of `input`, of which `cached` was, has got a `reply`. `meter` is the real host's after it.
    pub fn replied(&mut self, route: usize, input: Tokens, cached: Tokens, reply: Carried, meter: Meter) {
        let output = reply.size.tokens;
        self.stow += Billed::request(input, cached, output);
        self.last_step = self.host.bill(route, output);
        self.stock += self.last_step;
        self.appended(reply);
        self.host.cache_request(route);
        self.host.meter = meter.for_request(self.host.request());
        (self.route, self.replied, self.requests) = (route, self.replied + output, self.requests + 1.0);
    }

    pub fn was_lookup(&mut self) {
        self.stock -= Billed { miss: Tokens(0.0), ..std::mem::take(&mut self.last_step) };
    }

    /// Something other than Stow has emptied the cache.
    pub fn cache_lost(&mut self) {
        self.host.break_cache_at(Tokens(0.0));
    }

    pub fn header_changed(&mut self) {
        self.host.meter.forget_usage();
    }

    /// The stock host's check between two steps.
    pub fn stock_checks(&mut self, threshold: f64, is_proven: bool) {
        let is_over = |host: &StockHost| host.meter.now(host.request()) >= threshold;
        if is_proven {
            self.stock += std::mem::take(&mut self.unproven);
        }
        if !is_over(&self.host) {
            return;
        }
        self.host.prune();
        let summarised =
            is_over(&self.host).then(|| self.host.compact(self.summary, self.retained, self.route));
        if is_proven {
            self.stock += summarised.unwrap_or_default();
        } else {
            // Stock is taken to have all the good of it, and none of the cost.
            let billed_again = self.host.bill(self.route, Tokens(0.0));
            self.unproven += summarised.unwrap_or_default() + Billed { hit: Tokens(0.0), ..billed_again };
            self.host.cache_request(self.route);
        }
    }

    /// The provider refuses the stock host's request, if that has reached `limit`. A stray error has none.
    pub fn stock_overflows(&mut self, limit: Option<Tokens>) {
        let Some(limit) = limit else { return self.stock_prunes_and_compacts() };
        if self.host.request().tokens < limit {
            return;
        }
        // A limit can be learned long after stock met it. The steps since are billed again, as they would have been.
        let later = self.host.rewind(limit);
        let (mut carried, mut unsent) = (self.host.request().tokens, Tokens(0.0));
        self.stock_prunes_and_compacts();
        for message in later {
            if message.is_reply && self.host.request().tokens >= limit {
                self.stock_prunes_and_compacts();
            }
            if message.is_reply {
                self.stock -= Billed::request(carried, carried - std::mem::take(&mut unsent), Tokens(0.0));
                self.stock += self.host.bill(self.route, Tokens(0.0));
            }
            self.host.append(message);
            carried += message.size.tokens;
            if message.is_reply {
                self.host.cache_request(self.route);
            } else {
                unsent += message.size.tokens;
            }
        }
    }

    fn stock_prunes_and_compacts(&mut self) {
        self.host.prune();
        self.stock_compacts();
    }

    /// With no more of a tail than the last step.
    pub fn stock_compacts(&mut self) {
        self.stock += self.host.compact(self.summary, 0.0, self.route);
    }

    /// The real host has summarised `read`, of which `cached` was. `retained` is known if its threshold made it.
    pub fn host_compacted(&mut self, read: Tokens, cached: Tokens, summary: Size, retained: Option<f64>) {
        self.stow += Billed::summary(read, cached, summary.tokens);
        (self.summary, self.retained) = (summary, retained.unwrap_or(self.retained));
    }

    /// A fork's parent has paid for what came before.
    pub fn forget_bills(&mut self) {
        (self.stow, self.stock, self.unproven) = Default::default();
    }

    /// Whether the bill stays within what is allowed if so much is billed as new.
    pub fn can_bear(&self, missed: Tokens, prices: Prices) -> bool {
        self.stow.at(prices) + missed.at(prices.miss) <= self.stock.at(prices) * ALLOWED
    }

    /// Stow's bill so far as a share of stock's.
    pub fn ratio(&self, prices: Prices) -> f64 {
        let stock = self.stock.at(prices).0;
        if stock > 0.0 { self.stow.at(prices).0 / stock } else { 1.0 }
    }
}
