//! Sealing because of a limit: to spare a compaction or an error, and to undo a cut once there is room.

use stow_log::Seq;

use super::cut::Cut;
use super::draft::{Draft, Scope};
use super::layout::Layout;
use crate::account::{ALLOWED, Prospect};
use crate::limits::{Measure, Room, prunable};
use crate::size::Size;
use crate::transcript::Transcript;
use crate::{Act, Basis, Hindrance, Limit, Prices, Reach, Tokens};

const LOSSLESS: [Scope; 3] = [Scope::Fresh, Scope::Merge, Scope::Squeeze];
/// A seal aims to leave the room this full, so that the next is many steps away.
const AIMED_FILL: f64 = 0.6;
/// One that leaves it fuller than this is no better than a compaction, or than this where the host has none.
const WORST_FILL: f64 = 0.75;
const WORST_FILL_WITHOUT_HOST: f64 = 0.9;
/// What was cut comes back up to this fill, which is below the aim so that the two never alternate.
const RETURNING_FILL: f64 = 0.5;
/// A single refusal may be a stray one, and is worth no smaller seal than this.
const LEAST_ON_SUSPICION: Tokens = Tokens(4_000.0);

pub(super) struct Relief<'a> {
    pub transcript: &'a Transcript,
    pub layout: &'a Layout,
    pub room: &'a Room,
    pub prices: Prices,
    pub reach: Reach,
    /// The request, after any folds.
    pub request: Size,
}

impl Relief<'_> {
    /// The mildest seal that keeps the request under `limit` for many steps, at a price that the account bears.
    pub fn under(&self, limit: Limit) -> Result<Draft, Hindrance> {
        let worst = if limit.measure.is_compacted() { WORST_FILL } else { WORST_FILL_WITHOUT_HOST };
        let (mut hindrance, mut fair, mut squeezed) = (Hindrance::TooLittleToGain, None, None);
        let mut is_good = |draft: &Draft, fill| {
            let helps = self.helps(draft, limit, fill);
            let is_dear = helps && limit.measure.is_compacted() && !self.is_affordable(draft, limit);
            hindrance = if is_dear { Hindrance::TooDear } else { hindrance };
            helps && !is_dear
        };
        for draft in LOSSLESS.into_iter().filter_map(|scope| self.draft(scope)) {
            squeezed = Some(draft.removed);
            if is_good(&draft, AIMED_FILL) {
                return Ok(draft);
            } else if fair.is_none() && is_good(&draft, worst) {
                fair = Some(draft);
            }
        }
        let cut = || {
            // The host's check is certain to come. A provider is given the chance to take the request.
            let is_due = limit.measure == Measure::Meter || self.transcript.evidence.failure.is_some();
            let spared_from =
                self.transcript.stock_horizon().filter(|_| is_due && self.transcript.has_proven(limit))?;
            let excess = self.excess(self.lasting(squeezed.unwrap_or_default()), AIMED_FILL);
            self.draft(Scope::Cut(Cut { excess, drops_pictures: false, spared_from, is_last_resort: false }))
        };
        let chosen = fair.or_else(|| cut().filter(|draft| is_good(draft, worst)));
        chosen.ok_or(hindrance)
    }

    /// A seal that loses nothing and is likely to get a refused request through.
    pub fn lossless(&self) -> Option<Draft> {
        let mut drafts = LOSSLESS.into_iter().filter_map(|scope| self.draft(scope));
        drafts.find(|draft| self.room.met_by(self.request - draft.removed).is_none())
    }

    /// Whatever it takes, since the turn fails otherwise. Pictures go first and the human's words last.
    pub fn at_any_price(&self, limit: Limit) -> Option<Draft> {
        let spared_from = self.transcript.stock_horizon().unwrap_or_default();
        let drops_pictures =
            matches!(limit.measure, Measure::Bytes | Measure::TokensWithPictures | Measure::Messages);
        let cut = |excess| {
            self.draft(Scope::Cut(Cut { excess, drops_pictures, spared_from, is_last_resort: true }))
        };
        let bare = cut(Tokens(0.0))?;
        let after = self.request - bare.removed;
        // A retry is free, so a request that has lost a picture is tried before any more words go.
        let may_pass = self.room.met_by(after).is_none() || after.pictures < self.request.pictures;
        // Words are no remedy where the pictures that must stay are most of the request.
        let excess =
            Some(self.excess(after, WORST_FILL)).filter(|excess| !may_pass && *excess < after.tokens);
        // What an earlier cut took stays out.
        let excess = excess.unwrap_or_default().max(after.tokens - self.request.tokens);
        let draft = if excess > Tokens(0.0) { cut(excess)? } else { bare };
        (draft.removed.tokens > Tokens(0.0) || draft.removed.pictures > 0.0).then_some(draft)
    }

    /// Writes the tape again with what a cut took, or as much of that as now fits.
    pub fn returning(&self) -> Option<Draft> {
        let transcript = self.transcript;
        // Under a mere default nothing is cut, so there is no need to stay clear of it.
        let is_default =
            self.room.spare(self.request, 1.0).is_none_or(|(_, limit)| limit.basis == Basis::Default);
        let fill = if is_default { WORST_FILL_WITHOUT_HOST } else { RETURNING_FILL };
        let spare = self.room.spare(self.request, fill);
        let is_entry =
            |seq| transcript.node_at(seq).is_some_and(|node| Act::of(&node.message) == Some(Act::Seal));
        let cut = transcript.ledger.shortened().filter(|(_, holder)| is_entry(*holder));
        let sizes = cut.map(|(record, _)| Tokens::of_bytes(record.text.len()));
        let fitting: Tokens = sizes.filter(|size| spare.is_none_or(|(spare, _)| *size < spare)).sum();
        if fitting == Tokens(0.0) || !transcript.has_settled() {
            return None;
        }
        let whole = self.draft(Scope::Merge)?;
        let excess = self.excess(self.request - whole.removed, fill);
        let draft = if excess > Tokens(0.0) {
            let cut =
                Cut { excess, drops_pictures: false, spared_from: Seq(u64::MAX), is_last_resort: false };
            let worth_a_seal = spare.map_or(fitting, |(spare, _)| Tokens(fitting.0.min(spare.0))) * 0.5;
            self.draft(Scope::Cut(cut)).filter(|draft| Tokens(0.0) - draft.removed.tokens > worth_a_seal)?
        } else {
            whole
        };
        let near = spare
            .map(|(_, limit)| limit)
            .filter(|limit| limit.measure.is_compacted() && transcript.has_proven(*limit));
        near.is_none_or(|limit| self.worst(&draft, &self.prospect(limit)) <= ALLOWED).then_some(draft)
    }

    fn draft(&self, scope: Scope) -> Option<Draft> {
        Draft::of(self.transcript, self.layout, scope, self.reach)
    }

    fn excess(&self, request: Size, fill: f64) -> Tokens {
        self.room.spare(request, fill).map_or_default(|(spare, _)| Tokens(0.0) - spare)
    }

    /// What the model has yet to see, and the part of that which the host's pruner would take.
    fn unseen(&self) -> (Size, Size) {
        let last = self.transcript.steps.len().checked_sub(1);
        let nodes = self.transcript.visible().rev().take_while(|node| node.born > last.unwrap_or(0));
        let results = || nodes.clone().filter(|node| node.step.is_some());
        let folded = self.transcript.size() - self.request;
        let pruned = results().map(|node| prunable(&node.message, node.size)).sum();
        (
            results().map(|node| node.size).sum::<Size>() - folded,
            if folded.tokens > Tokens(0.0) { Size::default() } else { pruned },
        )
    }

    /// The request after a seal, without the results that the next one can take.
    fn lasting(&self, removed: Size) -> Size {
        self.request - removed - self.unseen().0
    }

    fn helps(&self, draft: &Draft, limit: Limit, fill: f64) -> bool {
        let transcript = self.transcript;
        let pruned = if limit.measure == Measure::Meter { self.unseen().1 } else { Size::default() };
        let is_suspected = limit.basis == Basis::Refusal && !transcript.has_proven(limit);
        self.room.met_by(self.request - draft.removed - pruned).is_none()
            && self.room.fill(self.lasting(draft.removed)) <= fill
            && !(is_suspected && limit.measure.is_compacted() && draft.removed.tokens < LEAST_ON_SUSPICION)
    }

    fn prospect(&self, limit: Limit) -> Prospect<'_> {
        self.transcript.prospect(limit, self.request.tokens - self.excess(self.request, 1.0), self.prices)
    }

    /// The most that the bill comes to with this seal, as a share of stock's.
    fn worst(&self, draft: &Draft, prospect: &Prospect<'_>) -> f64 {
        prospect.worst((self.request - draft.removed).tokens, self.transcript.cached_before(draft.start))
    }

    fn is_affordable(&self, draft: &Draft, limit: Limit) -> bool {
        let prospect = self.prospect(limit);
        self.worst(draft, &prospect) <= ALLOWED.max(prospect.worst_if_compacted())
    }
}
