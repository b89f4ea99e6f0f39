//! The tape: finished work is sealed into short entries when that pays or the window demands it.
//!
//! A seal always runs up to the present. Each entry is rendered from the original events it covers,
//! never from an earlier entry, so merging loses nothing that the log holds.

mod cut;
mod draft;
mod files;
mod layout;
mod money;
mod note;
mod relief;
mod view;
mod work;

pub(crate) use note::Note;
pub(crate) use view::PathName;
pub(crate) use work::{Deed, Detail, Work};

use self::draft::Draft;
use self::layout::Layout;
use self::money::Market;
use self::relief::Relief;
use crate::limits::Room;
use crate::size::Size;
use crate::transcript::Transcript;
use crate::{Limit, Measure, Plan, Reach, Reason, Settings, text};

pub(crate) fn balance(transcript: &Transcript, settings: &Settings) -> Reason {
    Market::of(transcript, settings).balance(&Layout::of(transcript))
}

/// The seals that a session can make as it stands.
pub(crate) struct Tape<'a> {
    transcript: &'a Transcript,
    settings: &'a Settings,
    reach: Reach,
    layout: Layout,
}

impl<'a> Tape<'a> {
    pub fn of(transcript: &'a Transcript, settings: &'a Settings, reach: Reach) -> Self {
        Self { transcript, settings, reach, layout: Layout::of(transcript) }
    }

    /// `request` is the next one, after any folds.
    pub fn before_step(&self, room: &Room, request: Size) -> Plan {
        let limit = room.met_by(request);
        let relieved = limit.map(|limit| self.under(room, limit, request));
        // The host is about to compact, which would waste a seal made for money.
        let is_final = |plan: &Plan| {
            !plan.edits.is_empty() || limit.is_some_and(|limit| limit.measure == Measure::Meter)
        };
        let aside = match relieved {
            Some(plan) if is_final(&plan) => return plan,
            aside => aside,
        };
        if self.transcript.ledger.shortened().next().is_some()
            && let room = Room::to_add(self.transcript, &self.settings.limits)
            && let Some(draft) = self.relief(&room, request).returning()
        {
            return self.plan(Some(draft), Reason::Room);
        }
        let draft = |scope| Draft::of(self.transcript, &self.layout, scope, self.reach);
        let (best, reason) = Market::of(self.transcript, self.settings).best(&self.layout, draft);
        aside.filter(|_| best.is_none()).unwrap_or_else(|| self.plan(best, reason))
    }

    pub fn under(&self, room: &Room, limit: Limit, request: Size) -> Plan {
        match self.relief(room, request).under(limit) {
            Ok(draft) => self.plan(Some(draft), Reason::Limit(limit)),
            Err(hindrance) => self.plan(None, Reason::SteppedAside(limit, hindrance)),
        }
    }

    pub fn lossless(&self, room: &Room, limit: Limit) -> Plan {
        self.plan(self.relief(room, self.transcript.size()).lossless(), Reason::Limit(limit))
    }

    pub fn at_any_price(&self, room: &Room, limit: Limit) -> Plan {
        self.plan(self.relief(room, self.transcript.size()).at_any_price(limit), Reason::Limit(limit))
    }

    fn relief<'r>(&'r self, room: &'r Room, request: Size) -> Relief<'r> {
        let Self { transcript, layout, reach, settings } = self;
        Relief { transcript, layout, room, prices: transcript.prices(settings), reach: *reach, request }
    }

    fn plan(&self, draft: Option<Draft>, reason: Reason) -> Plan {
        Plan {
            edits: draft.map_or_default(|draft| draft.edits),
            warnings: self.layout.unpaired.iter().map(|step| text::unpaired_warning(*step)).collect(),
            reason: Some(reason),
        }
    }
}
