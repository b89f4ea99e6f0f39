//! Sealing to stay inside the window, whatever it costs: the alternative is the host's lossy compaction.

use super::draft::{Draft, Scope};
use super::layout::{Kind, Layout};
use crate::Tokens;
use crate::transcript::Transcript;

/// The defaults of the host's compaction, whose own settings a plugin cannot read.
const HOST_THRESHOLD_RATIO: f64 = 0.8;
const HOST_HEADROOM: u64 = 65_536;
/// Act at this share of the host's threshold, since one step's results can be large.
const ACT_AT: f64 = 0.85;
/// Aim to leave this share of the room for history free, so that the next seal is many steps away.
const FREE_SHARE: f64 = 0.4;
/// A seal that frees less of the room than this would be due again at the next step.
const LEAST_SHARE: f64 = 0.1;

pub(super) struct Pressure {
    context: Tokens,
    limit: Tokens,
}

impl Pressure {
    /// `None` while the request is well inside the window.
    pub fn on(transcript: &Transcript) -> Option<Self> {
        let window = transcript.window?;
        let reserved = transcript.request.max_tokens.unwrap_or(0);
        // The host cannot compact at all with a budget of zero or less, and is not run with a tiny one.
        let budgets =
            [reserved.saturating_add(HOST_HEADROOM), reserved].map(|held| window.saturating_sub(held));
        let budget = budgets.into_iter().find(|budget| *budget >= window / 4).unwrap_or(window);
        let threshold = (window as f64 * HOST_THRESHOLD_RATIO).min(budget as f64);
        let limit = Tokens(threshold * ACT_AT / transcript.token_scale.clamp(0.8, 2.0));
        let context = transcript.context();
        (context > limit).then_some(Self { context, limit })
    }

    /// The mildest seal that frees enough or, failing that, the one that frees most.
    pub fn relieve(&self, layout: &Layout, draft: impl Fn(Scope) -> Option<Draft>) -> Option<Draft> {
        let movable = layout.units[layout.floor..].iter().filter(|unit| unit.kind != Kind::Fixed);
        let movable: Tokens = movable.map(|unit| unit.tokens).sum();
        let room = Tokens((self.limit - (self.context - movable)).0.max(0.0));
        let due = movable - room * (1.0 - FREE_SHARE);

        let mut drafts = Vec::new();
        for scope in [Scope::Fresh, Scope::Merge, Scope::Squeeze { excess: Tokens(0.0) }] {
            match draft(scope) {
                Some(draft) if draft.removed >= due => return Some(draft),
                other => drafts.extend(other),
            }
        }
        // Authority gives way only if nothing else gets the request under the limit.
        let most = drafts.last().map_or(Tokens(0.0), |draft| draft.removed);
        if self.context - most > self.limit {
            drafts.extend(draft(Scope::Squeeze { excess: due - most }));
        }
        let best = drafts.into_iter().max_by(|a, b| a.removed.0.total_cmp(&b.removed.0))?;
        (best.removed > self.limit * (LEAST_SHARE / 2.0)
            || best.removed > room * LEAST_SHARE && self.context - best.removed < self.limit)
            .then_some(best)
    }
}
