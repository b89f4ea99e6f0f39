//! Sealing to stay inside a limit, whatever it costs: the alternative is the host's lossy compaction, or an error.

use super::draft::{Draft, Scope};
use super::layout::{Kind, Layout};
use crate::Tokens;
use crate::limits::Ceiling;
use crate::transcript::Transcript;

/// Act at this share of a limit, since one step's results can be large.
const ACT_AT: f64 = 0.85;
/// Aim to leave this share of the room for history free, so that the next seal is many steps away.
const FREE_SHARE: f64 = 0.4;
/// A seal that frees less of the room than this would be due again at the next step.
const LEAST_SHARE: f64 = 0.1;

pub(crate) enum Pressure {
    Size {
        context: Tokens,
        limit: Tokens,
    },
    /// This many messages should go.
    Count {
        due: usize,
    },
}

impl Pressure {
    /// `None` while the request is well inside every limit.
    pub fn on(transcript: &Transcript, ceiling: Ceiling) -> Option<Self> {
        let context = transcript.context();
        if let Some(limit) = ceiling.tokens.map(|tokens| tokens * ACT_AT).filter(|limit| context > *limit) {
            return Some(Self::Size { context, limit });
        }
        let (count, limit) = (transcript.message_count() as f64, ceiling.messages as f64 * ACT_AT);
        (count > limit).then_some(Self::Count { due: (count - limit * (1.0 - FREE_SHARE)) as usize })
    }

    /// The mildest seal that frees enough or, failing that, the one that frees most.
    pub(super) fn relieve(&self, layout: &Layout, draft: impl Fn(Scope) -> Option<Draft>) -> Option<Draft> {
        let scopes = [Scope::Fresh, Scope::Merge, Scope::Squeeze { excess: Tokens(0.0) }];
        match *self {
            Self::Size { context, limit } => shrink(context, limit, layout, scopes, draft),
            Self::Count { due } => {
                let enough =
                    scopes.into_iter().filter_map(&draft).find(|draft| draft.removed_messages >= due);
                enough.or_else(|| draft(scopes[2]).filter(|draft| draft.removed_messages > due / 2))
            }
        }
    }
}

fn shrink(
    context: Tokens,
    limit: Tokens,
    layout: &Layout,
    scopes: [Scope; 3],
    draft: impl Fn(Scope) -> Option<Draft>,
) -> Option<Draft> {
    let movable = layout.units[layout.floor..].iter().filter(|unit| unit.kind != Kind::Fixed);
    let movable: Tokens = movable.map(|unit| unit.tokens).sum();
    let room = Tokens((limit - (context - movable)).0.max(0.0));
    let due = movable - room * (1.0 - FREE_SHARE);

    let mut drafts = Vec::new();
    for scope in scopes {
        match draft(scope) {
            Some(draft) if draft.removed >= due => return Some(draft),
            other => drafts.extend(other),
        }
    }
    // Authority gives way only if nothing else gets the request under the limit.
    let most = drafts.last().map_or(Tokens(0.0), |draft| draft.removed);
    if context - most > limit {
        drafts.extend(draft(Scope::Squeeze { excess: due - most }));
    }
    let best = drafts.into_iter().max_by(|a, b| a.removed.0.total_cmp(&b.removed.0))?;
    let gets_under = context - best.removed < limit;
    let least = if gets_under { room * LEAST_SHARE } else { limit * (LEAST_SHARE / 2.0) };
    (best.removed > least).then_some(best)
}
