//! How much a recovery may add. Near a limit, each of its tokens brings the next compaction forward.

use super::MAX_RECOVERY_BYTES;
use crate::limits::Room;
use crate::size::Size;
use crate::transcript::Transcript;
use crate::{Basis, Settings, Tokens};

/// The most that a recovery takes of the room that is left.
const MOST_SHARE: f64 = 0.5;
/// What it takes whatever the bill, while the limit is only a default or rests on one refusal.
const SHARE_UNDER_DEFAULT: f64 = 0.25;
const SHARE_UNDER_SUSPICION: f64 = 0.1;
/// Unless the account is overdrawn, a recovery of this size comes whole, and a longer one gets the second size.
const SMALL_BYTES: usize = 4_000;
const LEAST_BYTES: usize = 1_500;

pub(super) struct Allowance {
    room: Room,
    request: Size,
    /// What fits and what the account bears.
    fitting: usize,
    affordable: usize,
    is_overdrawn: bool,
}

impl Allowance {
    /// For a recovery that is added to `request`, and has so much of it `billed_again`.
    pub fn of(transcript: &Transcript, settings: &Settings, request: Size, billed_again: Tokens) -> Self {
        let (room, prices) = (Room::to_add(transcript, &settings.limits), transcript.prices(settings));
        let account = &transcript.account;
        let (fitting, affordable) = match room.spare(request, 1.0) {
            None => (usize::MAX, usize::MAX),
            Some((spare, limit)) if !limit.measure.is_compacted() => {
                ((spare * MOST_SHARE).bytes(), usize::MAX)
            }
            Some((spare, limit)) => {
                let (compaction, _) =
                    account.compaction(transcript.stock_head(), request.tokens + spare, prices);
                let price_of_all =
                    spare.at(prices.miss + prices.hit * account.requests_for(spare)) + compaction;
                let credit = account.credit(prices) - billed_again.at(prices.miss - prices.hit);
                let free = match limit.basis {
                    _ if transcript.has_proven(limit) => 0.0,
                    Basis::Refusal => SHARE_UNDER_SUSPICION,
                    _ => SHARE_UNDER_DEFAULT,
                };
                let affordable = (spare * (credit.0 / price_of_all.0).max(free)).bytes();
                let is_doubtful = limit.basis == Basis::Refusal && !transcript.has_proven(limit);
                ((spare * MOST_SHARE).bytes().max(if is_doubtful { SMALL_BYTES } else { 0 }), affordable)
            }
        };
        Self { room, request, fitting, affordable, is_overdrawn: account.is_overdrawn(prices) }
    }

    /// `wanted` is the size of the whole recovery.
    pub fn bytes(&self, wanted: usize, holds_the_task: bool) -> usize {
        let least = match (self.is_overdrawn, holds_the_task) {
            (false, _) if wanted <= SMALL_BYTES => SMALL_BYTES,
            (false, _) | (true, true) => LEAST_BYTES,
            (true, false) => 0,
        };
        self.bytes_above_least().max(least.min(self.fitting))
    }

    pub fn bytes_above_least(&self) -> usize {
        self.fitting.min(self.affordable).min(MAX_RECOVERY_BYTES)
    }

    /// Whether a recovery of this size, pictures included, takes no more than its share of any limit's room.
    pub fn has_room_for(&self, recovery: Size) -> bool {
        let [before, after] = [self.request, self.request + recovery].map(|request| self.room.fill(request));
        after - before <= (1.0 - before) * MOST_SHARE
    }
}
