//! How large a request may grow, money aside: the window, a gateway's byte limit, and its message limit.

use stow_log::Role;

use crate::transcript::Transcript;
use crate::{Limits, Tokens};

/// The defaults of the host's compaction, whose own settings a plugin cannot read.
const HOST_THRESHOLD_RATIO: f64 = 0.8;
const HOST_HEADROOM: u64 = 65_536;
/// Some gateways refuse more than 2,048.
const DEFAULT_MESSAGES: usize = 2_000;
/// Text grows by about this much as JSON, and an image by this much as base 64.
const ESCAPING: f64 = 1.15;
const BASE_64: f64 = 4.0 / 3.0;

/// The request size, in tokens, at which the host's compaction starts.
pub fn compaction_threshold(window: u64, max_tokens: Option<u64>) -> f64 {
    let reserved = max_tokens.unwrap_or(0);
    // The host cannot compact at all with a budget of zero or less, and is not run with a tiny one.
    let budgets = [reserved.saturating_add(HOST_HEADROOM), reserved].map(|held| window.saturating_sub(held));
    let budget = budgets.into_iter().find(|budget| *budget >= window / 4).unwrap_or(window);
    (window as f64 * HOST_THRESHOLD_RATIO).min(budget as f64)
}

/// The limits on the next request, in the transcript's own estimates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ceiling {
    pub tokens: Option<Tokens>,
    pub messages: usize,
}

impl Ceiling {
    pub fn of(transcript: &Transcript, limits: &Limits) -> Self {
        let by_window = transcript.window.map(|window| {
            Tokens(
                compaction_threshold(window, transcript.request.max_tokens)
                    / transcript.token_scale.clamp(0.8, 2.0),
            )
        });
        let by_bytes = limits.request_bytes.map(|limit| {
            let images: u64 =
                transcript.visible().flat_map(|node| node.message.images()).map(|image| image.bytes()).sum();
            let bytes = transcript.context().bytes() as f64 * ESCAPING + images as f64 * BASE_64;
            transcript.context() * (limit.get() as f64 / bytes.max(1.0))
        });
        let known = [by_window, by_bytes, transcript.refused_size];
        Self {
            tokens: known.into_iter().flatten().min_by(|a, b| a.0.total_cmp(&b.0)),
            messages: limits.messages.map_or(DEFAULT_MESSAGES, Into::into),
        }
    }

    /// The provider has just refused a request of this size.
    pub fn below(self, refused: Tokens) -> Self {
        Self { tokens: Some(self.tokens.filter(|tokens| *tokens < refused).unwrap_or(refused)), ..self }
    }
}

impl Transcript {
    /// As the chat protocol counts them; the Messages protocol joins neighbours and has fewer.
    pub(crate) fn message_count(&self) -> usize {
        self.visible()
            .filter(|node| node.message.role != Role::System || !node.message.blocks.is_empty())
            .count()
    }
}
