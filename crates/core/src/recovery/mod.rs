//! Recovery: one bounded message that brings back the authority that a replacement has hidden.
//!
//! It is the one thing that Stow adds to a request, so it must be able to take it back: a recovery is written
//! again, shorter after a refusal and longer once there is room.

mod allowance;
mod message;

use stow_log::{Edit, Failure};

use self::allowance::{Allowance, LEAST_BYTES};
use self::message::Recovery;
use crate::limits::Room;
use crate::size::Size;
use crate::transcript::{Node, Transcript};
use crate::{Measure, Reach, Settings, text};

pub const MAX_RECOVERY_BYTES: usize = 65_536;
/// A withdrawal aims to leave the room this full.
const WITHDRAWN_FILL: f64 = 0.75;

pub(crate) struct Recoverer<'a> {
    pub transcript: &'a Transcript,
    pub settings: &'a Settings,
    pub reach: Option<Reach>,
}

impl Recoverer<'_> {
    /// For what is lost.
    pub fn recover(&self) -> Edit {
        let (transcript, request) = (self.transcript, self.transcript.size());
        let mut recovery = Recovery::of(transcript, None, self.reach);
        let whole = recovery.write(MAX_RECOVERY_BYTES, true);
        // A refusal costs nothing, and only a request of the same size can show that it was a stray one.
        if transcript.would_test_refusal(request + Size::of(&whole.message())) {
            return whole;
        }
        let allowance =
            Allowance::of(transcript, self.settings, request, transcript.cache.intact(transcript.now_ms));
        let bytes = allowance.bytes(whole.text().len(), recovery.holds_the_task());
        let pictured = recovery.write(bytes, true);
        if allowance.has_room_for(Size::of(&pictured.message())) {
            pictured
        } else {
            recovery.write(bytes, false)
        }
    }

    /// A shorter recovery in place of the latest that can be shorter, after a refusal under `room`.
    pub fn withdraw(&self, room: &Room, only_unsent: bool) -> Option<Edit> {
        let transcript = self.transcript;
        let request = transcript.size();
        let (spare, limit) = room.spare(request, WITHDRAWN_FILL)?;
        let is_unexplained = transcript.evidence.failure == Some(Failure::Invalid);
        let mut editable =
            self.editable().filter(|(_, node)| !only_unsent || node.born == transcript.steps.len());
        editable.find_map(|(position, node)| {
            let bytes = node.message.text().len();
            let bytes = if node.size.pictures > 0.0 && limit.measure != Measure::Tokens {
                bytes + text::RECOVERY_FRAME_BYTES
            } else if is_unexplained {
                // Its size is to blame only if the route has never taken as much.
                (!transcript.has_accepted(request)).then_some(0)?
            } else {
                let allowed = Allowance::of(
                    transcript,
                    self.settings,
                    request - node.size,
                    transcript.cached_before(position),
                );
                (bytes / 2).min((node.size.tokens + spare).bytes()).min(allowed.bytes(bytes, false))
            };
            let mut recovery = Recovery::of(transcript, Some(node.seq), self.reach);
            // While the host can still compact, the prompt being worked on stays.
            let least = if only_unsent && recovery.holds_the_task() { LEAST_BYTES } else { 0 };
            let shorter = recovery.write(bytes.max(least), false);
            let is_smaller =
                node.size.pictures > 0.0 || Size::of(&shorter.message()).tokens < node.size.tokens * 0.9;
            is_smaller.then_some(shorter)
        })
    }

    /// A fuller recovery in place of one that had too little room, if there is now at least twice as much.
    pub fn refill(&self) -> Option<Edit> {
        let transcript = self.transcript;
        transcript.ledger.shortened().next()?;
        // Back on a smaller route, the request would be billed afresh and then compacted.
        let may_go_back = transcript.evidence.alternates()
            && !transcript.evidence.was_stuck
            && !transcript.account.can_bear(transcript.context() * 2.0, transcript.prices(self.settings));
        if may_go_back || !transcript.has_settled() {
            return None;
        }
        self.editable().find_map(|(position, node)| {
            let (had, request) = (node.message.text().len(), transcript.size() - node.size);
            let missing = || transcript.ledger.shortened().filter(|(_, holder)| *holder == node.seq);
            let sizes = || missing().map(|(record, _)| record.text.len() + text::RECOVERY_FRAME_BYTES);
            let (least, all) = (had + sizes().min()?, had + sizes().sum::<usize>());
            let allowance =
                Allowance::of(transcript, self.settings, request, transcript.cached_before(position));
            let bytes = allowance.bytes_above_least(all);
            if bytes < least.max((2 * had).min(MAX_RECOVERY_BYTES)) {
                return None;
            }
            let fuller =
                Recovery::of(transcript, Some(node.seq), self.reach).write(bytes, node.size.pictures > 0.0);
            (fuller.text().len() > had + had / 10).then_some(fuller)
        })
    }

    /// The recoveries that no bound reasoning follows, newest first.
    fn editable(&self) -> impl Iterator<Item = (usize, &Node)> {
        let bound = self.transcript.visible().rposition(|node| node.is_bound);
        self.transcript.recoveries().rev().take_while(move |(position, _)| Some(*position) > bound)
    }
}
