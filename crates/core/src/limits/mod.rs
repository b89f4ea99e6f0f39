//! How large a request may grow, money aside.
//!
//! Every limit is a belief about one route and one measure, held as firmly as the log warrants. An unproven
//! one may cause a seal, which loses nothing, but never a cut. So a request that no seal can keep under it
//! goes out as it would on the stock host, and proves it right or wrong.

mod bracket;
mod evidence;
mod host;

use stow_log::{Failure, Format, Seq};

use self::bracket::Trust;
pub(crate) use self::evidence::Evidence;
pub use self::host::compaction_threshold;
pub(crate) use self::host::{Meter, is_pruned, prunable, retained};
use crate::size::{ESCAPING, Size};
use crate::transcript::{Node, Transcript};
use crate::{Act, Limits, Tokens};

/// Some gateways refuse more than 2,048.
const DEFAULT_MESSAGES: usize = 2_000;
/// Stow sees all that the host's check will, so it needs to be only just ahead of it.
const AHEAD_OF_HOST: f64 = 0.985;
/// The prompt that is on its way is not yet in the request.
const AHEAD_OF_SETTING: f64 = 0.85;
/// Sizes are estimates, so an overflow from this share of the configured window on is the window's.
const NEAR_WINDOW: f64 = 0.7;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Tokens,
    TokensWithPictures,
    Bytes,
    Messages,
    /// The host's own count of tokens.
    Meter,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    pub measure: Measure,
    pub at: f64,
    pub basis: Basis,
}

/// Why a limit is believed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// The host's default settings would compact there.
    Default,
    Compaction,
    Refusal,
    Setting,
}

impl Measure {
    const OF_PROVIDERS: [Self; 4] = [Self::Tokens, Self::TokensWithPictures, Self::Bytes, Self::Messages];

    fn applies_to(self, request: Size) -> bool {
        self != Self::TokensWithPictures || request.pictures > 0.0
    }

    fn of(self, size: Size) -> f64 {
        match self {
            Self::Tokens | Self::TokensWithPictures => size.tokens.0,
            Self::Bytes => size.bytes,
            Self::Messages => size.messages,
            Self::Meter => size.metered,
        }
    }

    /// Whether the stock host answers a request beyond it with a compaction. Otherwise its turn fails.
    pub(crate) fn is_compacted(self) -> bool {
        !matches!(self, Self::Bytes | Self::Messages)
    }
}

/// The limits on the next request.
#[derive(Debug)]
pub(crate) struct Room {
    limits: Vec<Limit>,
    meter: Meter,
    context: Size,
    /// The system prompt and the tools, which no edit can shorten.
    head: Size,
}

impl Room {
    /// The limits worth a seal before they are reached.
    pub fn to_keep(transcript: &Transcript, settings: &Limits) -> Self {
        Self::of(transcript, settings, Trust::Confirmed)
    }

    /// The limits that nothing which Stow adds should pass.
    pub fn to_add(transcript: &Transcript, settings: &Limits) -> Self {
        let mut room = Self::of(transcript, settings, Trust::Suspected);
        // An overflow at the configured window is not the pictures' doing.
        let pictured = room.limits.iter().find(|limit| limit.measure == Measure::TokensWithPictures);
        let of_window = pictured.filter(|limit| transcript.is_near_window(limit.at));
        room.limits.extend(of_window.map(|limit| Limit { measure: Measure::Tokens, ..*limit }));
        room
    }

    /// The one limit that the open step's refusal spoke of, however little it is believed.
    pub fn to_retry(transcript: &Transcript) -> Option<(Self, Limit)> {
        let measure = transcript.evidence.refused_in?;
        let (at, _) = transcript.evidence.route.bracket(measure).limit()?;
        let limit = Limit { measure, at, basis: Basis::Refusal };
        Some((Self::within(transcript, vec![limit]), limit))
    }

    fn within(transcript: &Transcript, limits: Vec<Limit>) -> Self {
        Self { limits, meter: transcript.meter, context: transcript.size(), head: transcript.head() }
    }

    fn of(transcript: &Transcript, settings: &Limits, least: Trust) -> Self {
        let Evidence { route, refused_in, .. } = &transcript.evidence;
        let set =
            |measure, at: usize| Limit { measure, at: at as f64 * AHEAD_OF_SETTING, basis: Basis::Setting };
        let mut limits = vec![set(Measure::Messages, settings.messages.map_or(DEFAULT_MESSAGES, Into::into))];
        limits.extend(settings.request_bytes.map(|at| set(Measure::Bytes, at.get())));
        limits.extend(transcript.threshold().map(|at| Limit {
            measure: Measure::Meter,
            at: at * AHEAD_OF_HOST,
            basis: if route.threshold.compacted.is_some() { Basis::Compaction } else { Basis::Default },
        }));
        limits.extend(Measure::OF_PROVIDERS.into_iter().filter_map(|measure| {
            let (at, trust) = route.bracket(measure).limit()?;
            let is_believed = trust >= least && (route.has_answered || *refused_in == Some(measure));
            is_believed.then_some(Limit { measure, at, basis: Basis::Refusal })
        }));
        Self::within(transcript, limits)
    }

    fn reading(&self, limit: &Limit, size: Size) -> f64 {
        if limit.measure == Measure::Meter { self.meter.later(size) } else { limit.measure.of(size) }
    }

    fn limits_on(&self, request: Size) -> impl Iterator<Item = &Limit> {
        self.limits.iter().filter(move |limit| limit.measure.applies_to(request))
    }

    /// A limit that a request of this size would meet, the provider's before the host's.
    pub fn met_by(&self, request: Size) -> Option<Limit> {
        let is_met = |limit: &&Limit| match limit.measure {
            Measure::Meter => self.meter.now(request) >= limit.at,
            measure => measure.of(request) > limit.at,
        };
        self.limits_on(request).filter(is_met).last().copied()
    }

    /// The largest share that `request` takes of the room which any limit leaves for history.
    pub fn fill(&self, request: Size) -> f64 {
        let share = |limit: &Limit| {
            let head = self.reading(limit, self.head);
            (self.reading(limit, request) - head) / (limit.at - head).max(1.0)
        };
        self.limits_on(request).map(share).fold(0.0, f64::max)
    }

    /// The text that `request` can take before it has this `fill`, and the limit that says so.
    /// Negative if it is fuller. `None` if no limit on text is known.
    pub fn spare(&self, request: Size, fill: f64) -> Option<(Tokens, Limit)> {
        let spare = |limit: &Limit| {
            let head = self.reading(limit, self.head);
            let spare = head + (limit.at - head) * fill - self.reading(limit, request);
            let tokens = match limit.measure {
                Measure::Tokens | Measure::TokensWithPictures => Tokens(spare),
                Measure::Bytes => Tokens::of_bytes(1) * (spare / ESCAPING),
                Measure::Meter => self.meter.tokens(spare, self.context),
                Measure::Messages => return None,
            };
            Some((tokens, *limit))
        };
        self.limits_on(request).filter_map(spare).min_by(|(a, _), (b, _)| a.0.total_cmp(&b.0))
    }
}

impl Transcript {
    /// The reading of its meter at which the host is believed to compact.
    pub(crate) fn threshold(&self) -> Option<f64> {
        self.evidence.route.threshold.believed(self.header.format, self.window, self.request.max_tokens)
    }

    /// Whether that is as good as certain. Format 4's default suits no small window, so its users change it.
    pub(crate) fn is_threshold_likely(&self) -> bool {
        self.evidence.route.threshold.compacted.is_some() || self.header.format < Format::V4
    }

    /// The size at which the provider is believed to overflow.
    pub(crate) fn overflows_at(&self) -> Option<Tokens> {
        self.evidence.route.bracket(Measure::Tokens).midpoint().map(Tokens)
    }

    /// Whether the open step was refused for its size, and nothing in the log says otherwise.
    pub(crate) fn is_truly_too_large(&self) -> bool {
        let Evidence { route, failure, refused_in, .. } = &self.evidence;
        let limit = refused_in.and_then(|measure| route.bracket(measure).limit());
        *failure != Some(Failure::Invalid) && limit.is_some_and(|(_, trust)| trust > Trust::Stray)
    }

    /// Whether the log proves this limit, by a compaction or by more than one refusal.
    pub(crate) fn has_proven(&self, limit: Limit) -> bool {
        match limit.basis {
            Basis::Compaction => true,
            Basis::Refusal => self.evidence.route.bracket(limit.measure).refused_for_good().is_some(),
            Basis::Default | Basis::Setting => false,
        }
    }

    /// Whether this route has answered a request of as many bytes.
    pub(crate) fn has_accepted(&self, request: Size) -> bool {
        request.bytes <= self.evidence.route.bracket(Measure::Bytes).accepted
    }

    /// Whether a request of this size would show the open step's only refusal to be a stray one, or confirm it.
    pub(crate) fn would_test_refusal(&self, request: Size) -> bool {
        let Evidence { route, refused_in, refusals, .. } = &self.evidence;
        refused_in.is_some_and(|measure| {
            *refusals == 1 && self.doubts(measure) && route.bracket(measure).is_tested_by(measure.of(request))
        })
    }

    /// Whether the route has refused only once in this measure, and far below its configured window.
    pub(crate) fn doubts(&self, measure: Measure) -> bool {
        let refused = self.evidence.route.bracket(measure).refused_once();
        refused.is_some_and(|size| !(measure.is_compacted() && self.is_near_window(size)))
    }

    fn is_near_window(&self, tokens: f64) -> bool {
        self.window
            .is_some_and(|window| tokens >= host::for_messages(window, self.request.max_tokens) * NEAR_WINDOW)
    }

    /// Whether the room on this route is worth filling: it has answered, and so may be there for a while.
    pub(crate) fn has_settled(&self) -> bool {
        self.evidence.route.has_answered
    }

    /// The stock host can show nothing older than this, if the log has proven where it compacts.
    pub(crate) fn stock_horizon(&self) -> Option<Seq> {
        let route = &self.evidence.route;
        // The host's meter never reads less than its estimate, whatever the provider reports.
        let bounds = [
            route.threshold.compacted.map(|at| (Measure::Meter, at)),
            route.bracket(Measure::Tokens).refused_for_good().map(|at| (Measure::Tokens, at)),
        ];
        bounds.iter().flatten().next()?;
        let mut carried = self.stock_head();
        let is_full = |node: &&Node| {
            carried += node.size - prunable(&node.message, node.size);
            bounds.iter().flatten().any(|(measure, at)| measure.of(carried) > *at)
        };
        let is_stocks = |node: &&Node| !node.message.is_replacement() && Act::of(&node.message).is_none();
        Some(self.nodes.iter().rev().filter(is_stocks).find(is_full).map_or_default(|node| node.seq))
    }
}
