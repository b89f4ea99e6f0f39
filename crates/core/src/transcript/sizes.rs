//! The size of the request as events arrive, and what each event tells of limits, the cache and the bill.

use stow_log::{Body, Replaced, Request, Role, Source};

use super::{NodeIx, Transcript};
use crate::cache::Cache;
use crate::limits::{Meter, is_pruned, prunable};
use crate::size::Size;
use crate::{Act, Prices, Settings, Tokens, Tool, schema_tokens};

/// What set off a compaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trigger {
    Human,
    Threshold,
    Overflow,
}

impl Transcript {
    /// The next request, as things stand.
    pub fn size(&self) -> Size {
        self.preamble + self.surface_size
    }

    pub fn context(&self) -> Tokens {
        self.size().tokens
    }

    /// The system prompt and the tools.
    pub fn head(&self) -> Size {
        let system = self.visible().next().filter(|node| node.message.role == Role::System);
        self.preamble + system.map_or_default(|node| node.size)
    }

    /// The same without the recall tools.
    pub fn stock_head(&self) -> Tokens {
        self.head().tokens - self.schemas
    }

    /// The size of the request up to this position on the surface.
    fn prefix(&self, position: usize) -> Tokens {
        match position {
            0 => Tokens(0.0),
            _ => self.preamble.tokens + self.visible().take(position).map(|node| node.size.tokens).sum(),
        }
    }

    /// The cached text that an edit at this position, which removes so much, has billed as new.
    pub fn billed_again(&self, position: usize, removed: Tokens) -> Tokens {
        let intact = self.cache.intact_nodes(self.now_ms);
        let still_intact = if self.edit_rewrites_head() { 0 } else { intact.min(position) };
        self.prefix(intact) - self.prefix(still_intact) - removed
    }

    /// The route's prices now, at the hit rate that it has shown.
    pub fn prices(&self, settings: &Settings) -> Prices {
        let listed = settings.prices.at(&self.request.provider, &self.request.model, self.now_ms);
        listed.unwrap_or_else(Prices::reference).at_hit_rate(self.cache.hit_rate())
    }

    /// Comes before the event changes anything.
    pub(super) fn measure(&mut self, body: &Body) {
        let size = self.size();
        let reading = self.meter.now(size);
        match body {
            Body::Request(request) => self.measure_header(request),
            Body::CompactionStart { is_manual: true } => self.compaction = Trigger::Human,
            Body::CompactionStart { .. } if self.evidence.failure.is_some() => {
                self.compaction = Trigger::Overflow
            }
            Body::CompactionStart { .. } => {
                self.compaction = Trigger::Threshold;
                self.evidence.host_acted(reading);
            }
            Body::Message(message) if message.is_replacement() && is_pruned(message) => {
                self.evidence.host_acted(reading);
            }
            Body::Message(message) if Act::of(message) == Some(Act::Restore) => {
                _ = self.evidence.close_check()
            }
            Body::StepStart(_) => {
                self.evidence.step_started(reading);
                let limit = self.threshold().map(|threshold| self.meter.tokens(threshold, size));
                self.account.stock_checks(self.stock_head(), limit, true);
            }
            Body::Attempt(failure) => {
                let has_additions = self.recoveries().next().is_some();
                self.evidence.failed(*failure, size, has_additions);
            }
            Body::SeedEnd { inherited: true } => self.account.forget_bills(),
            Body::TurnEnd { .. } => self.evidence.step_ended((self.window, self.request.max_tokens)),
            _ => {}
        }
    }

    fn measure_header(&mut self, request: &Request) {
        let old = &self.request;
        if (&old.provider, &old.model) != (&request.provider, &request.model) {
            self.cache = Cache::default();
            self.evidence.switch_route(old, request);
            self.account.cache_lost();
        } else if (&old.system, &old.tools, &old.effort) != (&request.system, &request.tools, &request.effort)
        {
            self.cache.broken_at(0, Tokens::default);
            // The stock host has no recall tools to come and go.
            if Tool::are_among(&old.tools) == Tool::are_among(&request.tools) {
                self.account.cache_lost();
            }
        }
        if old != request {
            self.meter.forget_usage();
        }
        self.preamble = Size::of_preamble(request);
        self.schemas = if Tool::are_among(&request.tools) { schema_tokens() } else { Tokens(0.0) };
    }

    /// Comes once the message is on the surface.
    pub(super) fn measure_placed(&mut self, ix: NodeIx, replaced: &Replaced<NodeIx>) {
        if !replaced.hidden.is_empty() {
            return self.measure_replacement(ix, replaced);
        }
        let (message, size) = (&self.nodes[ix].message, self.nodes[ix].size);
        let is_history = replaced.position > 0 || message.role != Role::System;
        let pruned = (is_history && Act::of(message).is_none()).then(|| prunable(message, size));
        if let Some(reply) = message.reply() {
            let (head, context) = (self.stock_head(), self.size());
            if self.cache.is_cold(self.now_ms) {
                self.account.cache_lost();
            }
            self.account.stock_checks(head, self.overflows_at(), false);
            self.account.replied(head, (context - size).tokens, self.cache.intact(self.now_ms), size.tokens);
            self.evidence.accepted(context - size);
            self.evidence.step_ended((self.window, self.request.max_tokens));
            self.meter = Meter::after(reply.usage, context);
            self.cache.replied(self.surface.nodes().len(), context.tokens, reply.usage, self.now_ms);
        }
        if let Some(pruned) = pruned {
            self.account.appended(size, pruned);
        }
    }

    fn measure_replacement(&mut self, ix: NodeIx, replaced: &Replaced<NodeIx>) {
        let node = &self.nodes[ix];
        if node.message.source() == Some(&Source::Checkpoint) {
            let before = self.head().tokens;
            let read = before + replaced.hidden.iter().map(|(_, ix)| self.nodes[*ix].size.tokens).sum();
            let tail = self.context() - before - node.size.tokens;
            let kept = (self.compaction == Trigger::Threshold).then_some(tail);
            self.account.host_compacted(read, self.cache.intact(self.now_ms), node.size.tokens, kept);
            match self.compaction {
                Trigger::Human => self.account.stock_compacts(self.stock_head(), tail),
                _ => self.account.stock_follows(self.stock_head(), read - before + tail, tail),
            }
        }
        let mut cache = std::mem::take(&mut self.cache);
        cache.broken_at(replaced.position, || self.prefix(replaced.position));
        self.cache = cache;
    }
}
