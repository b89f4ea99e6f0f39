//! The size of the request as events arrive, and what each event tells of limits, the cache and the bill.

use stow_log::{Body, Failure, Replaced, Request, Role, Source, Usage};

use super::{NodeIx, Transcript};
use crate::account::{Carried, Prospect};
use crate::limits::{Meter, is_pruned, prunable, retained};
use crate::size::Size;
use crate::{Act, Limit, Measure, Prices, Settings, Tokens, Tool};

/// The host's settings may not be its defaults, and the compaction that a seal spares never come.
const UNPROVEN_LIKELIHOOD: f64 = 0.5;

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
    pub fn stock_head(&self) -> Size {
        self.head() - self.schemas
    }

    /// The size of the request up to this position on the surface.
    fn prefix(&self, position: usize) -> Tokens {
        match position {
            0 => Tokens(0.0),
            _ => self.preamble.tokens + self.visible().take(position).map(|node| node.size.tokens).sum(),
        }
    }

    /// What the provider still has cached after an edit at this position.
    pub fn cached_before(&self, position: usize) -> Tokens {
        self.prefix(if self.edit_rewrites_head() {
            0
        } else {
            self.cache.intact_nodes(self.now_ms).min(position)
        })
    }

    /// The cached text that an edit at this position, which removes so much, has billed as new.
    pub fn billed_again(&self, position: usize, removed: Tokens) -> Tokens {
        self.prefix(self.cache.intact_nodes(self.now_ms)) - self.cached_before(position) - removed
    }

    /// The route's prices now, at the hit rate that it has shown.
    pub fn prices(&self, settings: &Settings) -> Prices {
        let listed = settings.prices.at(&self.request.provider, &self.request.model, self.now_ms);
        listed.unwrap_or_else(Prices::reference).at_hit_rate(self.cache.hit_rate())
    }

    /// Whether the latest compaction was a limit's doing, and not the human's.
    pub fn was_compacted_at_limit(&self) -> bool {
        self.compaction != Trigger::Human
    }

    /// The bills' prospect under `limit`, which a request of size `at` would meet.
    pub fn prospect(&self, limit: Limit, at: Tokens, prices: Prices) -> Prospect<'_> {
        let is_hosts = limit.measure == Measure::Meter;
        let likelihood = if is_hosts && !self.is_threshold_likely() { UNPROVEN_LIKELIHOOD } else { 1.0 };
        let at = self.overflows_at().filter(|_| limit.measure == Measure::Tokens).unwrap_or(at);
        Prospect::of(&self.account, prices, at, is_hosts, likelihood)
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
            Body::CompactionFailed(_) => self.evidence.was_stuck |= self.compaction == Trigger::Overflow,
            Body::TurnStart(_) => self.stock_checks(),
            Body::StepStart(_) => {
                self.evidence.step_started(reading);
                self.stock_checks();
            }
            Body::Attempt(failure) => {
                let has_additions = self.recoveries().next().is_some();
                self.evidence.failed(*failure, size, has_additions);
                if *failure == Failure::Overflow {
                    let limit = size.tokens - self.schemas.tokens * 2.0;
                    self.account.stock_overflows(self.is_truly_too_large().then_some(limit));
                }
            }
            Body::SeedEnd { inherited: true } => self.account.forget_bills(),
            Body::TurnEnd { .. } => self.evidence.step_ended((self.window, self.request.max_tokens)),
            _ => {}
        }
    }

    /// Done as soon as it is certain to come, since Stow's choices precede the host's check.
    fn stock_checks(&mut self) {
        if let Some(threshold) = self.threshold() {
            self.account.stock_checks(threshold, self.is_threshold_likely());
        }
    }

    fn measure_header(&mut self, request: &Request) {
        let old = &self.request;
        let is_same_route = (&old.provider, &old.model) == (&request.provider, &request.model);
        if !is_same_route {
            self.evidence.switch_route(old, request);
        }
        if old != request {
            self.meter.forget_usage();
            self.account.header_changed();
        }
        if (&old.system, &old.tools) != (&request.system, &request.tools)
            || is_same_route && old.effort != request.effort
        {
            // The stock host has no recall tools to come and go.
            if Tool::are_among(&old.tools) == Tool::are_among(&request.tools) {
                self.account.cache_lost();
            }
            self.break_caches_at(0);
        }
        self.preamble = Size::of_preamble(request);
        self.schemas = if Tool::are_among(&request.tools) { Size::of_schemas() } else { Size::default() };
        self.account.set_head(self.stock_head());
    }

    /// Comes once the message is on the surface.
    pub(super) fn measure_placed(&mut self, ix: NodeIx, replaced: &Replaced<NodeIx>) {
        let (message, size) = (&self.nodes[ix].message, self.nodes[ix].size);
        let is_result = matches!(message.role, Role::Result { .. });
        let is_reply = matches!(message.role, Role::Assistant(_));
        let carried = Carried { size, prunable: prunable(message, size), is_result, is_reply };
        match &message.role {
            _ if !replaced.hidden.is_empty() => self.measure_replacement(ix, replaced),
            Role::System if replaced.position == 0 => self.account.set_head(self.stock_head()),
            Role::User(Source::Stow) => {}
            Role::Assistant(reply) => self.measure_reply(reply.usage, carried),
            _ => self.account.appended(carried),
        }
        if is_result && replaced.hidden.is_empty() {
            self.stock_checks();
        }
    }

    fn measure_reply(&mut self, usage: Option<Usage>, reply: Carried) {
        self.take_routes_cache();
        if self.cache.is_cold(self.now_ms) {
            self.account.cache_lost();
        }
        if let Some(limit) = self.overflows_at() {
            self.account.stock_overflows(Some(limit));
        }
        let (context, cached) = (self.size(), self.cache.intact(self.now_ms));
        self.meter = Meter::after(usage, context);
        self.account.replied(self.cached_route, (context - reply.size).tokens, cached, reply, self.meter);
        self.evidence.accepted(context - reply.size);
        self.evidence.step_ended((self.window, self.request.max_tokens));
        self.cache.replied(self.surface.nodes().len(), context.tokens, usage, self.now_ms);
    }

    /// A route's cache is still warm after a visit to another, and more so after one that got no reply.
    fn take_routes_cache(&mut self) {
        let Request { provider, model, .. } = &self.request;
        if self
            .caches
            .get_index(self.cached_route)
            .is_some_and(|(route, _)| (&route.0, &route.1) == (provider, model))
        {
            return;
        }
        if let Some((_, slot)) = self.caches.get_index_mut(self.cached_route) {
            *slot = std::mem::take(&mut self.cache);
        }
        let route = self.caches.entry((provider.clone(), model.clone()));
        self.cached_route = route.index();
        self.cache = std::mem::take(route.or_default());
    }

    fn break_caches_at(&mut self, position: usize) {
        let (mut latest, mut others) = (std::mem::take(&mut self.cache), std::mem::take(&mut self.caches));
        for cache in others.values_mut().chain([&mut latest]) {
            cache.broken_at(position, || self.prefix(position));
        }
        (self.cache, self.caches) = (latest, others);
    }

    fn measure_replacement(&mut self, ix: NodeIx, replaced: &Replaced<NodeIx>) {
        let node = &self.nodes[ix];
        if node.message.source() == Some(&Source::Checkpoint) {
            let read =
                self.head().tokens + replaced.hidden.iter().map(|(_, ix)| self.nodes[*ix].size.tokens).sum();
            let retained =
                (self.compaction == Trigger::Threshold).then(|| self.retained_after(replaced.position));
            self.account.host_compacted(read, self.cache.intact(self.now_ms), node.size, retained);
            match self.compaction {
                Trigger::Human => self.account.stock_compacts(),
                Trigger::Threshold => self.stock_checks(),
                Trigger::Overflow => {}
            }
        }
        self.break_caches_at(replaced.position);
    }

    /// What the tail after a summary at this position shows of the host's setting for it.
    fn retained_after(&self, position: usize) -> f64 {
        let tail = || self.visible().skip(position + 1);
        let later = tail().skip(1).skip_while(|node| matches!(node.message.role, Role::Result { .. }));
        let [shorter, whole] =
            [later.map(|node| node.size.metered).sum(), tail().map(|node| node.size.metered).sum()];
        retained(self.header.format, self.window, self.request.max_tokens, shorter, whole)
    }
}
