//! Follows one log's surface by size alone, and prices each model call.

mod charge;
mod makeup;
mod saving;

use std::sync::Arc;

use stow_core::{Act, PriceBook, Tokens};
use stow_log::{
    Body, Event, Format, Header, Message, Request, Role, Seed, Seq, Source, StepId, Surface, Usage,
};

pub(crate) use self::charge::Estimate;
pub use self::charge::{Bill, BreakCause, CacheBreak, Charge, Marks, Route};
pub use self::makeup::{Filling, Makeup};
pub use self::saving::Saving;
use self::saving::Stock;

/// Providers cache in blocks and sizes are estimates, so a smaller shortfall is no break.
const LEAST_BREAK_TOKENS: f64 = 1_024.0;
const ESTIMATE_SLACK: f64 = 0.05;
/// No provider drops a prefix sooner.
const IDLE_MS: i64 = 5 * 60 * 1000;

#[derive(Debug)]
pub struct Books {
    prices: PriceBook,
    format: Format,
    seed: Seed,
    surface: Surface<Makeup>,
    on_surface: Makeup,
    request: Request,
    route: Arc<Route>,
    window: Option<u64>,
    since: Since,
    last: Option<LastReply>,
    stock: Stock,
    hidden: Vec<Seq>,
    replies: usize,
}

/// What has happened since the last reply.
#[derive(Debug, Default)]
struct Since {
    marks: Marks,
    written: f64,
    cause: Option<BreakCause>,
    /// The first surface position that changed, of those that the provider had seen.
    changed_at: Option<usize>,
    is_head_changed: bool,
}

#[derive(Clone, Copy, Debug)]
struct LastReply {
    seq: Seq,
    time: i64,
    usage: Option<Usage>,
    /// With the reply, which is cached with its request.
    size: f64,
}

impl Books {
    pub fn new(header: &Header, prices: PriceBook) -> Self {
        Self {
            prices,
            format: header.format,
            seed: header.seed,
            surface: Surface::default(),
            on_surface: Makeup::default(),
            request: Request::default(),
            route: Arc::default(),
            window: None,
            since: Since::default(),
            last: None,
            stock: Stock::default(),
            hidden: Vec::new(),
            replies: 0,
        }
    }

    /// The charge for this event, if it records a model call. A fork's inherited calls are charged too:
    /// in the newer formats only a later marker tells that they were not its own.
    pub fn apply(&mut self, event: &Event) -> Option<Charge> {
        self.hidden.clear();
        if self.seed.starts_own(event) {
            self.stock.forget_bills();
            self.replies = 0;
        }
        match &event.body {
            Body::Request(request) => self.set_request(request),
            Body::Window(window) => self.window = *window,
            Body::Summary { usage, route } => {
                return Some(self.charge_summary(event, *usage, route.as_ref()));
            }
            Body::Message(message) => {
                let reply = message.reply().filter(|_| !message.is_replacement());
                let charge = reply.map(|reply| self.charge_step(event, reply.at, reply.usage));
                self.place(event.seq, message);
                if let Some(reply) = reply {
                    self.last = Some(LastReply {
                        seq: event.seq,
                        time: event.time,
                        usage: reply.usage,
                        size: self.context(),
                    });
                }
                return charge;
            }
            _ => {}
        }
        None
    }

    /// The messages that the latest event took the place of.
    pub fn hidden(&self) -> &[Seq] {
        &self.hidden
    }

    /// `None` unless the session ran with Stow.
    pub fn saving(&self) -> Option<Saving> {
        self.stock.saving()
    }

    /// The next request's input as things stand, and what it would be without Stow.
    pub fn next_input(&self) -> (f64, f64) {
        (self.context() * self.stock.scale, (self.context() + self.stock.extra()) * self.stock.scale)
    }

    /// The request size at which the host would compact or the provider overflow, if the log gives the window.
    pub(crate) fn threshold(&self) -> Option<f64> {
        let by_default =
            |window| stow_core::compaction_threshold(self.format, window, self.request.max_tokens);
        self.window.map(|window| by_default(window).unwrap_or(window as f64))
    }

    fn preamble(&self) -> Tokens {
        Tokens::of_bytes(self.request.tools.len() + self.request.system.as_ref().map_or(0, String::len))
    }

    fn context(&self) -> f64 {
        self.preamble().0 + self.on_surface.total()
    }

    fn blame(&mut self, cause: BreakCause) {
        self.since.cause = Some(self.since.cause.map_or(cause, |other| other.min(cause)));
    }

    fn set_request(&mut self, request: &Request) {
        let old = &self.request;
        let changes = [
            ((&old.provider, &old.model) != (&request.provider, &request.model), BreakCause::Model),
            (old.effort != request.effort, BreakCause::Effort),
            (old.system != request.system, BreakCause::SystemPrompt),
            (old.tools != request.tools, BreakCause::Tools),
        ];
        if let Some((_, cause)) = changes.into_iter().find(|(is_changed, _)| *is_changed) {
            self.blame(cause);
            self.since.is_head_changed = true;
            self.route = Arc::new(Route { provider: request.provider.clone(), model: request.model.clone() });
            self.stock.offered(&request.tools);
        } else if old.max_tokens == request.max_tokens {
            return;
        }
        self.request.clone_from(request);
    }

    fn place(&mut self, seq: Seq, message: &Message) {
        let makeup = Makeup::of(message);
        // The reader reports a replacement that fits nowhere.
        let Ok(replaced) = self.surface.place(seq, &message.placement, makeup) else { return };
        let mut removed = -makeup.total();
        self.on_surface += makeup;
        for (seq, makeup) in &replaced.hidden {
            self.on_surface -= *makeup;
            removed += makeup.total();
            self.hidden.push(*seq);
        }
        let act = Act::of(message);
        if let Some(act) = act {
            self.since.marks.note(act);
            self.since.written += makeup[Filling::Stow];
            self.stock.edited(removed);
        }
        let cause = match &message.role {
            _ if !message.is_replacement() => return self.stock.appended(seq, message, &self.surface),
            _ if act.is_some() => BreakCause::Seal,
            Role::User(Source::Checkpoint) => {
                self.since.marks.compacted = true;
                self.stock.compacted();
                BreakCause::Compaction
            }
            Role::Result { .. } => BreakCause::Pruner,
            Role::System => BreakCause::SystemPrompt,
            _ => BreakCause::Plugin,
        };
        if self.last.is_some_and(|last| self.hidden.iter().any(|hidden| *hidden <= last.seq)) {
            self.blame(cause);
            self.since.changed_at =
                Some(self.since.changed_at.map_or(replaced.position, |at| at.min(replaced.position)));
        }
    }

    pub(crate) fn estimate(&self, usage: Option<Usage>) -> Estimate {
        let (input, nodes) = (self.context(), self.surface.nodes());
        let size = |(_, makeup): &(Seq, Makeup)| makeup.total();
        let (intact, fresh) = match (self.last, self.since.changed_at) {
            (None, _) => (0.0, input),
            (Some(last), None) if !self.since.is_head_changed => (last.size, input - last.size),
            (Some(last), at) => {
                let intact = at.filter(|at| *at > 0 && !self.since.is_head_changed);
                let intact =
                    intact.map_or(0.0, |at| self.preamble().0 + nodes.iter().take(at).map(size).sum::<f64>());
                (
                    intact,
                    nodes[at.unwrap_or(0).min(nodes.len())..]
                        .iter()
                        .filter(|(seq, _)| *seq > last.seq)
                        .map(size)
                        .sum(),
                )
            }
        };
        let Some(usage) = usage.filter(|usage| usage.input() > 0) else {
            return Estimate {
                input,
                intact,
                fresh,
                written: self.since.written,
                scale: self.stock.scale,
                missed: 0.0,
            };
        };
        let scale = usage.input() as f64 / input.max(1.0);
        let due = self.extended_input().unwrap_or(intact * scale);
        let shortfall = due - usage.hit as f64;
        let missed = if is_break(shortfall, due) { shortfall / due } else { 0.0 };
        Estimate { input, intact, fresh, written: self.since.written, scale, missed }
    }

    /// The last request's logged size, if this one only extends it.
    fn extended_input(&self) -> Option<f64> {
        Some(self.last.filter(|_| self.since.cause.is_none())?.usage?.input() as f64)
    }

    fn charge_step(&mut self, event: &Event, at: StepId, usage: Option<Usage>) -> Charge {
        self.replies += 1;
        let estimate = self.estimate(usage);
        let mut charge = self.charge(event, Arc::clone(&self.route), usage, estimate);
        if let Some((last, usage)) = self.last.zip(usage) {
            let sent_before =
                (self.extended_input()).unwrap_or((estimate.input - estimate.fresh) * estimate.scale);
            let unexplained = if event.time.saturating_sub(last.time) > IDLE_MS {
                BreakCause::Idle
            } else {
                BreakCause::Provider
            };
            let cause = self.since.cause.filter(|_| estimate.missed < 0.5).unwrap_or(unexplained);
            charge.cache_break = cache_break(cause, sent_before, usage, &charge);
        }
        charge.at = Some(at);
        let since = std::mem::take(&mut self.since);
        charge.marks = since.marks;
        let is_broken_anyway =
            since.cause.is_some_and(|cause| cause != BreakCause::Seal) || self.last.is_none();
        charge.stock_input = self.stock.charge(&charge, is_broken_anyway, self.threshold());
        charge
    }

    fn charge_summary(
        &mut self,
        event: &Event,
        usage: Option<Usage>,
        route: Option<&(String, String)>,
    ) -> Charge {
        let route = route
            .cloned()
            .map_or_else(|| Arc::clone(&self.route), |(provider, model)| Arc::new(Route { provider, model }));
        let mut charge = self.charge(event, route, usage, self.estimate(usage));
        if let Some(usage) = usage.filter(|usage| usage.hit < usage.miss && self.last.is_some()) {
            let cause = self.since.cause.unwrap_or(BreakCause::SummaryRequest);
            charge.cache_break = cache_break(cause, usage.input() as f64, usage, &charge);
        }
        self.stock.charge_alike(&charge);
        charge
    }

    fn charge(&self, event: &Event, route: Arc<Route>, usage: Option<Usage>, estimate: Estimate) -> Charge {
        Charge {
            number: self.replies,
            seq: event.seq,
            time: event.time,
            at: None,
            prices: self.prices.at(&route.provider, &route.model, event.time),
            route,
            usage,
            makeup: self.on_surface.with_preamble(self.preamble()) * estimate.scale,
            stock_input: estimate.input * estimate.scale,
            marks: Marks::default(),
            cache_break: None,
            estimate,
        }
    }
}

fn is_break(shortfall: f64, due: f64) -> bool {
    shortfall > LEAST_BREAK_TOKENS.max(due * ESTIMATE_SLACK)
}

fn cache_break(cause: BreakCause, sent_before: f64, usage: Usage, charge: &Charge) -> Option<CacheBreak> {
    let tokens = (sent_before - usage.hit as f64).min(usage.miss as f64);
    let usd = charge.prices.map(|prices| Tokens(tokens).at(prices.miss - prices.hit).0);
    is_break(tokens, sent_before).then_some(CacheBreak { cause, tokens: tokens as u64, usd })
}
