//! How much a recovery may add. Near a limit, each of its tokens brings the next compaction forward.

use super::MAX_RECOVERY_BYTES;
use crate::account::{ALLOWED, Prospect};
use crate::limits::Room;
use crate::size::Size;
use crate::transcript::Transcript;
use crate::{Basis, Measure, Settings, Tokens};

/// The most that a recovery takes of the room that is left.
const MOST_SHARE: f64 = 0.5;
/// What it takes whatever the bill, far from any limit.
const FREE_SHARE: f64 = 0.25;
/// A recovery of this size costs hardly more than saying that it was left out.
const TINY_BYTES: usize = 800;
/// Unless the account is overdrawn, a recovery of this size comes whole, and a longer one gets the second size.
const SMALL_BYTES: usize = 4_000;
pub(super) const LEAST_BYTES: usize = 1_500;
/// One of this size comes whole under a limit that may be a stray error. If it is none, the recovery is taken back.
const UNDER_DOUBT_BYTES: usize = 12_000;
/// The bill's share of stock's from which even that is too much.
const OVERDRAWN: f64 = 1.09;
/// The sizes that are tried against the account, each this share of the one before.
const TRIED_SHARE: f64 = 0.8;

pub(super) struct Allowance<'a> {
    room: Room,
    request: Size,
    cached: Tokens,
    /// In bytes, what fits, and what needs no leave from the account.
    fitting: usize,
    free: usize,
    is_doubted: bool,
    prospect: Option<Prospect<'a>>,
}

impl<'a> Allowance<'a> {
    /// For a recovery that is added to `request`, and leaves so much of it `cached`.
    pub fn of(transcript: &'a Transcript, settings: &Settings, request: Size, cached: Tokens) -> Self {
        let (room, prices) = (Room::to_add(transcript, &settings.limits), transcript.prices(settings));
        let Some((spare, limit)) = room.spare(request, 1.0) else {
            return Self {
                room,
                request,
                cached,
                fitting: MAX_RECOVERY_BYTES,
                free: 0,
                is_doubted: false,
                prospect: None,
            };
        };
        let least = match limit.basis {
            // The refusal may have been a stray one. If not, the recovery is taken back.
            Basis::Refusal if !transcript.has_proven(limit) => SMALL_BYTES,
            // Where the host's threshold leaves less than this, the next step reaches it in any case.
            Basis::Default | Basis::Compaction => LEAST_BYTES,
            Basis::Refusal | Basis::Setting => 0,
        };
        // What a limit has taken comes back only while the promise holds.
        let may_be_stray =
            [Measure::Tokens, Measure::TokensWithPictures].into_iter().any(|it| transcript.doubts(it));
        let is_spent = transcript.was_compacted_at_limit()
            && !may_be_stray
            && transcript.account.ratio(prices) > ALLOWED;
        Self {
            fitting: (spare * MOST_SHARE).bytes().clamp(least, MAX_RECOVERY_BYTES),
            free: if limit.basis == Basis::Default && !is_spent { (spare * FREE_SHARE).bytes() } else { 0 },
            is_doubted: limit.basis == Basis::Refusal && transcript.doubts(limit.measure),
            prospect: limit
                .measure
                .is_compacted()
                .then(|| transcript.prospect(limit, request.tokens + spare, prices)),
            room,
            request,
            cached,
        }
    }

    /// `wanted` is the size of the whole recovery.
    pub fn bytes(&self, wanted: usize, holds_the_task: bool) -> usize {
        let unasked = if self.is_doubted { UNDER_DOUBT_BYTES } else { TINY_BYTES };
        if wanted <= unasked {
            return unasked.max(LEAST_BYTES);
        }
        let small = (wanted <= SMALL_BYTES && self.keeps_within(wanted, OVERDRAWN)).then_some(SMALL_BYTES);
        let least = small.unwrap_or(if holds_the_task || self.keeps_within(LEAST_BYTES, OVERDRAWN) {
            LEAST_BYTES
        } else {
            0
        });
        self.bytes_above_least(wanted).max(least.min(self.fitting))
    }

    pub fn bytes_above_least(&self, wanted: usize) -> usize {
        let smaller =
            |bytes: &usize| Some((*bytes as f64 * TRIED_SHARE) as usize).filter(|bytes| *bytes > LEAST_BYTES);
        let affordable = std::iter::successors(Some(self.fitting), smaller)
            .find(|bytes| self.keeps_within(wanted.min(*bytes), ALLOWED));
        affordable.unwrap_or(0).max(self.free.min(self.fitting))
    }

    fn keeps_within(&self, bytes: usize, ratio: f64) -> bool {
        let request = self.request.tokens + Tokens::of_bytes(bytes);
        self.prospect.as_ref().is_none_or(|prospect| prospect.worst(request, self.cached) <= ratio)
    }

    /// Whether a recovery of this size, pictures included, takes no more than its share of any limit's room.
    pub fn has_room_for(&self, recovery: Size) -> bool {
        let [before, after] = [self.request, self.request + recovery].map(|request| self.room.fill(request));
        after - before <= (1.0 - before) * MOST_SHARE
    }
}
