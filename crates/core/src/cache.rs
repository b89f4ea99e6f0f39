//! What the provider's prefix cache probably holds, and how reliable it has been.

use stow_log::Usage;

use crate::Tokens;

/// DeepSeek keeps a prefix for "hours to days". Guessing cold too early would bill a warm one again.
const COLD_AFTER_MS: i64 = 24 * 60 * 60 * 1000;
/// No provider drops a prefix sooner, so a miss after a shorter pause has another cause.
const SHORTEST_LIFE_MS: i64 = 5 * 60 * 1000;
/// Trust in the cache before any evidence, in requests, so that one miss does not start a run of seals.
const PRIOR_REQUESTS: f64 = 10.0;
/// Providers cache in blocks, so a hit may fall this far short of the last prompt.
const BLOCK_SLACK_TOKENS: u64 = 256;

#[derive(Debug, Default)]
pub(crate) struct Cache {
    /// How many leading surface nodes are as the provider last saw them.
    intact_nodes: usize,
    /// Their size, with the tools.
    intact: Tokens,
    last_reply_ms: Option<i64>,
    /// The last prompt's size, as long as the next request only extends it.
    extends: Option<u64>,
    extending_requests: f64,
    missed_share: f64,
    /// The shortest pause that this route's cache did not survive, unless it has since survived a longer one.
    lost_after_ms: Option<i64>,
}

impl Cache {
    /// `surface_len` and `context` include the reply, which is cached with its request.
    pub fn replied(&mut self, surface_len: usize, context: Tokens, usage: Option<Usage>, now_ms: i64) {
        let due = self.extends.map(|tokens| tokens.saturating_sub(BLOCK_SLACK_TOKENS));
        if let (Some(due @ 1..), Some(usage)) = (due, usage) {
            let (missed, pause) = (due.saturating_sub(usage.hit) as f64 / due as f64, self.pause_ms(now_ms));
            if missed > 0.5 && pause > SHORTEST_LIFE_MS {
                self.lost_after_ms = Some(pause.min(self.lost_after_ms.unwrap_or(COLD_AFTER_MS)));
            } else {
                self.lost_after_ms = self.lost_after_ms.filter(|lost| missed > 0.5 || pause < *lost);
                self.extending_requests += 1.0;
                self.missed_share += missed;
            }
        }
        (self.intact_nodes, self.intact) = (surface_len, context);
        self.last_reply_ms = Some(now_ms);
        self.extends = usage.map(Usage::input);
    }

    /// `before` is the size of what precedes that position.
    pub fn broken_at(&mut self, position: usize, before: impl FnOnce() -> Tokens) {
        if position < self.intact_nodes {
            (self.intact_nodes, self.intact) = (position, before());
            self.extends = None;
        }
    }

    pub fn intact_nodes(&self, now_ms: i64) -> usize {
        if self.is_cold(now_ms) { 0 } else { self.intact_nodes }
    }

    pub fn intact(&self, now_ms: i64) -> Tokens {
        if self.is_cold(now_ms) { Tokens(0.0) } else { self.intact }
    }

    pub fn hit_rate(&self) -> f64 {
        1.0 - self.missed_share / (self.extending_requests + PRIOR_REQUESTS)
    }

    pub fn is_cold(&self, now_ms: i64) -> bool {
        self.pause_ms(now_ms) >= self.lost_after_ms.unwrap_or(COLD_AFTER_MS)
    }

    fn pause_ms(&self, now_ms: i64) -> i64 {
        self.last_reply_ms.map_or(0, |last| now_ms.saturating_sub(last))
    }
}
