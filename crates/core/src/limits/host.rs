//! When the host compacts: its defaults, its meter, and what a log has shown of its real settings.

use stow_log::{Format, Message, Role, Usage};

use crate::Tokens;
use crate::size::Size;

const THRESHOLD_RATIO: f64 = 0.8;
/// From format 4 on, the host also leaves room for the longest reply and this much more.
const HEADROOM: f64 = 65_536.0;
/// It keeps this share of the window as a tail, and never compacts at a threshold below that.
const TAIL_RATIO: f64 = 0.16;
/// How far our reading of the host's meter may be from its own.
const METER_ERROR: f64 = 0.03;
/// Without a better guess, the threshold is taken to be this share of the least size that was compacted.
const BELOW_COMPACTED: f64 = 0.85;

/// The host's pruner shortens a result of more characters than this to the second number.
const PRUNED_ABOVE: f64 = 8_192.0;
const PRUNED_TO: f64 = 5_160.0;
const PRUNE_MARK: &str = "[... tool result middle pruned ...]";

/// What is left of the window beside the longest reply.
pub(super) fn for_messages(window: u64, longest_reply: Option<u64>) -> f64 {
    window.saturating_sub(longest_reply.unwrap_or(0)) as f64
}

/// The reading of its meter at which a host with default settings compacts.
/// `None` if those leave it no room, so that it compacts only when the provider refuses.
pub fn compaction_threshold(format: Format, window: u64, longest_reply: Option<u64>) -> Option<f64> {
    let by_ratio = window as f64 * THRESHOLD_RATIO;
    if format < Format::V4 {
        return Some(by_ratio);
    }
    let room = for_messages(window, longest_reply);
    let threshold = by_ratio.min(room - HEADROOM);
    (threshold > room * TAIL_RATIO).then_some(threshold)
}

/// The least that the host keeps at a compaction, given that it has kept `tail` and that `shorter` was too little.
pub(crate) fn retained(
    format: Format,
    window: Option<u64>,
    longest_reply: Option<u64>,
    shorter: f64,
    tail: f64,
) -> f64 {
    let reserved = longest_reply.filter(|_| format >= Format::V4);
    let by_default = window.map(|window| for_messages(window, reserved) * TAIL_RATIO);
    let is_possible =
        |guess: &f64| (shorter * (1.0 - METER_ERROR)..=tail * (1.0 + METER_ERROR)).contains(guess);
    by_default.filter(is_possible).unwrap_or(shorter)
}

pub(crate) fn is_pruned(message: &Message) -> bool {
    matches!(message.role, Role::Result { .. }) && message.texts().any(|text| text.contains(PRUNE_MARK))
}

/// What the host's pruner would take from a message of this size.
pub(crate) fn prunable(message: &Message, size: Size) -> Size {
    let characters = size.metered * 4.0;
    if !matches!(message.role, Role::Result { .. }) || characters <= PRUNED_ABOVE || size.pictures > 0.0 {
        return Size::default();
    }
    let share = 1.0 - PRUNED_TO / characters;
    let (tokens, metered, bytes) = (size.tokens * share, size.metered * share, size.bytes * share);
    Size { tokens, metered, bytes, ..Size::default() }
}

/// The host's meter: the last reported usage plus an estimate of what has changed, and never under its estimate.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meter {
    /// How far the last usage was above the estimate.
    surplus: f64,
    /// Reported tokens for each of our own estimate; 0 without usage.
    scale: f64,
}

impl Meter {
    /// `context` includes the reply.
    pub fn after(usage: Option<Usage>, context: Size) -> Self {
        let reported = usage.map_or(0.0, |usage| usage.input() as f64 + usage.output as f64);
        Self { surplus: (reported - context.metered).max(0.0), scale: reported / context.tokens.0.max(1.0) }
    }

    /// The meter of a host whose last request and reply had this size instead.
    pub fn for_request(self, context: Size) -> Self {
        Self { surplus: self.later(context) - context.metered, ..self }
    }

    /// The host forgets the last usage when the request's header changes.
    pub fn forget_usage(&mut self) {
        self.surplus = 0.0;
    }

    /// What it reads before the next reply.
    pub fn now(self, size: Size) -> f64 {
        size.metered + self.surplus
    }

    /// What it will read once the provider has counted a request of this size.
    pub fn later(self, size: Size) -> f64 {
        size.metered.max(size.tokens.0 * self.scale)
    }

    /// How much of our own estimate the provider will count as `reading`, in text like that of `sample`.
    pub fn tokens(self, reading: f64, sample: Size) -> Tokens {
        sample.tokens * (reading / self.later(sample).max(1.0))
    }
}

/// Brackets one route's real threshold, since a plugin cannot read the host's settings.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Threshold {
    /// The highest reading at which the host did nothing.
    passed: f64,
    /// The lowest at which it pruned or compacted.
    pub compacted: Option<f64>,
}

impl Threshold {
    pub fn pass(&mut self, reading: f64) {
        self.passed = self.passed.max(reading);
        self.compacted.take_if(|compacted| reading > *compacted * (1.0 + METER_ERROR));
    }

    pub fn compact(&mut self, reading: f64) {
        self.compacted = Some(self.compacted.map_or(reading, |least| least.min(reading)));
        if reading < self.passed * (1.0 - METER_ERROR) {
            self.passed = 0.0;
        }
    }

    /// The likeliest threshold that the log has not ruled out.
    pub fn believed(self, format: Format, window: Option<u64>, longest_reply: Option<u64>) -> Option<f64> {
        let guesses = window.into_iter().flat_map(|window| {
            let room = for_messages(window, longest_reply);
            let by_default = compaction_threshold(format, window, longest_reply);
            by_default.into_iter().chain([room.min(window as f64 * THRESHOLD_RATIO), room])
        });
        let is_possible = |guess: &f64| {
            self.passed < guess * (1.0 + METER_ERROR)
                && self.compacted.is_none_or(|compacted| guess * (1.0 - METER_ERROR) <= compacted)
        };
        let bracketed = self.compacted.map(|compacted| self.passed.max(compacted * BELOW_COMPACTED));
        guesses.into_iter().find(is_possible).or(bracketed)
    }
}
