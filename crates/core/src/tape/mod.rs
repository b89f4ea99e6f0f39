//! The tape: finished work is sealed into short entries when that pays or the window demands it.
//!
//! A seal always runs up to the present. Each entry is rendered from the original events it covers,
//! never from an earlier entry, so merging loses nothing that the log holds.

mod draft;
mod files;
mod layout;
mod money;
mod note;
mod pressure;
mod view;
mod work;

pub(crate) use note::Note;
pub(crate) use pressure::Pressure;
pub(crate) use view::PathName;
pub(crate) use work::{Deed, Detail, Work};

use self::draft::Draft;
use self::layout::Layout;
use self::money::Market;
use crate::transcript::Transcript;
use crate::{Plan, Reach, Reason, Settings, text};

pub(crate) fn balance(transcript: &Transcript, settings: &Settings) -> Reason {
    Market::of(transcript, settings).balance(&Layout::of(transcript))
}

pub(crate) fn plan(
    transcript: &Transcript,
    settings: &Settings,
    pressure: Option<&Pressure>,
    reach: Reach,
) -> Plan {
    let layout = Layout::of(transcript);
    let draft = |scope| Draft::of(transcript, &layout, scope, reach);
    let chosen = (pressure.and_then(|pressure| pressure.relieve(&layout, draft)))
        .or_else(|| Market::of(transcript, settings).best(&layout, draft));
    Plan {
        edits: chosen.map(|draft| draft.edits).unwrap_or_default(),
        warnings: layout.unpaired.iter().map(|step| text::unpaired_warning(*step)).collect(),
    }
}
