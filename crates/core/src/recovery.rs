//! Recovery: one bounded message that brings back the authority that a replacement has hidden.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stow_log::Edit;

use crate::authority::{Extent, Kind, Ledger, Quote, RecordIx};
use crate::transcript::{IMAGE, Transcript};
use crate::{Reach, Tokens, text};

pub const MAX_RECOVERY_BYTES: usize = 65_536;
/// Even in a full window, the task's opening is worth this much.
const LEAST_BYTES: usize = 1_500;
/// The share of the room before the host's next compaction that a recovery may take.
const ROOM_SHARE: f64 = 0.5;
/// A prompt this short means nothing without the reply before it.
const BARE_PROMPT_BYTES: usize = 24;
/// Nor, perhaps, does one this short, if that reply asked something.
const SHORT_PROMPT_BYTES: usize = 200;
/// A reply that is being answered comes whole up to this size, or five times this if it asks something.
const WHOLE_REPLY_BYTES: usize = 1_200;
const MAX_IMAGES: usize = 4;

struct Item<'a> {
    quote: Quote<'a>,
    /// The sizes of the quote as wanted, and reduced.
    bytes: [usize; 2],
    fit: Fit,
}

#[derive(Clone, Copy, PartialEq)]
enum Fit {
    AsWanted,
    Reduced,
    LeftOut,
}

/// `room` is what the next request can take before a limit, if one is known.
pub(crate) fn plan(transcript: &Transcript, room: Option<Tokens>, reach: Option<Reach>) -> Edit {
    let allowed = room.map_or(usize::MAX, |room| (room * ROOM_SHARE).bytes());
    let bound = allowed.clamp(LEAST_BYTES, MAX_RECOVERY_BYTES);
    let mut items: Vec<_> = wanted(transcript).into_values().map(|quote| Item::new(quote, reach)).collect();
    fit(&mut items, bound - text::RECOVERY_FRAME_BYTES);

    let spare = Tokens::of_bytes(allowed.saturating_sub(items.iter().map(Item::size).sum()));
    let pictured = (items
        .iter()
        .rposition(|item| item.fit != Fit::LeftOut && !item.quote.record.images.is_empty()))
    .filter(|at| items[*at].quote.record.images.len() <= MAX_IMAGES.min((spare.0 / IMAGE.0) as usize));
    let images = pictured.map(|at| items[at].quote.record.images.clone()).unwrap_or_default();

    let (shown, dropped): (Vec<_>, Vec<_>) =
        items.iter().enumerate().partition(|(_, item)| item.fit != Fit::LeftOut);
    let quotes: Vec<_> = (shown.into_iter())
        .map(|(at, item)| {
            (item.quote.record.turn, render(&item.quote, item.fit, pictured == Some(at), reach))
        })
        .collect();
    let turns = || dropped.iter().map(|(_, item)| item.quote.record.turn);
    let left_out = turns().min().zip(turns().max()).map(|(first, last)| first..=last);
    Edit::Restore { text: text::recovery(&quotes, left_out, reach), images }
}

/// The lost sources, with whatever is out of view and needed to understand them.
fn wanted(transcript: &Transcript) -> BTreeMap<RecordIx, Quote<'_>> {
    let ledger = &transcript.ledger;
    let mut wanted: Vec<RecordIx> = ledger.lost().map(|(ix, _)| ix).collect();
    wanted.extend(ledger.lost().filter_map(|(_, record)| {
        let answered = ledger.record(record.answers?);
        let bytes = record.text.trim().len();
        let leans_on_it = bytes <= BARE_PROMPT_BYTES || bytes <= SHORT_PROMPT_BYTES && asks(&answered.text);
        record.answers.filter(|_| record.kind == Kind::Answer || leans_on_it)
    }));
    // The human's next words may already be on their way.
    let is_turn_start = transcript.steps.last().is_none_or(|step| step.id.turn < transcript.turn());
    wanted.extend(ledger.latest_reply().filter(|ix| is_turn_start || asks(&ledger.record(*ix).text)));
    let plans = ledger.plans();
    wanted.extend(plans.iter().filter(|ix| ledger.record(**ix).kind == Kind::Plan).chain(plans.last()));
    wanted.extend(ledger.state());
    wanted.into_iter().filter_map(|ix| Some((ix, unseen(ledger, ix)?))).collect()
}

fn asks(reply: &str) -> bool {
    reply.contains(['?', '？'])
}

fn unseen(ledger: &Ledger, ix: RecordIx) -> Option<Quote<'_>> {
    let mut quote = ledger.quote(ix).filter(|quote| quote.record.holders.is_empty())?;
    if quote.record.kind == Kind::Reply {
        let limit = WHOLE_REPLY_BYTES * if asks(&quote.record.text) { 5 } else { 1 };
        quote.extent = if quote.record.text.len() <= limit { Extent::Whole } else { Extent::Ending };
    }
    Some(quote)
}

fn render(quote: &Quote<'_>, fit: Fit, has_its_images: bool, reach: Option<Reach>) -> String {
    let record = quote.record;
    let (part, part_bytes) = match record.kind {
        Kind::Reply if fit == Fit::AsWanted => (Extent::Ending, text::ENDING_BYTES),
        Kind::Reply => (Extent::Ending, text::OPENING_BYTES),
        _ => (Extent::Opening, text::OPENING_BYTES),
    };
    let extent = if fit == Fit::AsWanted { quote.extent } else { part };
    let quoted = text::quote(&Quote { extent, ..quote.clone() }, part_bytes, reach);
    match record.has_other_attachment || !record.images.is_empty() {
        true => format!("{quoted}\n{}", text::attachment_line(has_its_images)),
        false => quoted,
    }
}

impl<'a> Item<'a> {
    fn new(quote: Quote<'a>, reach: Option<Reach>) -> Self {
        let bytes = [Fit::AsWanted, Fit::Reduced]
            .map(|fit| render(&quote, fit, true, reach).len() + text::QUOTE_FRAME_BYTES);
        Self { quote, bytes, fit: Fit::LeftOut }
    }

    fn size(&self) -> usize {
        match self.fit {
            Fit::AsWanted => self.bytes[0],
            Fit::Reduced => self.bytes[1],
            Fit::LeftOut => 0,
        }
    }
}

/// Every item gets its opening before any gets more, so that one huge paste cannot push the task out.
fn fit(items: &mut [Item<'_>], mut left: usize) {
    let is_prompt = |item: &Item<'_>| item.quote.record.kind == Kind::Prompt;
    let tasks = [items.iter().rposition(is_prompt), items.iter().position(is_prompt)];
    let mut order: Vec<_> = (0..items.len()).collect();
    let mut raise = |item: &mut Item<'_>, fit| {
        let before = std::mem::replace(&mut item.fit, fit);
        let had = if before == Fit::Reduced { item.bytes[1] } else { 0 };
        match (left + had).checked_sub(item.size()) {
            Some(rest) => left = rest,
            None => item.fit = before,
        }
    };
    // The latest and the first request, and whatever there is only one of, come before the long lists.
    let is_core = |at: usize, item: &Item<'_>| {
        tasks.contains(&Some(at))
            || matches!(item.quote.record.kind, Kind::Plan | Kind::Goal | Kind::Task | Kind::Contract)
                && item.quote.extent == Extent::Whole
    };
    order.sort_by_key(|at| Reverse((is_core(*at, &items[*at]), items[*at].quote.record.kind.rank(), *at)));
    order.iter().for_each(|at| raise(&mut items[*at], Fit::Reduced));

    // Among the human's words, short ones are likelier to be instructions than pastes are.
    order.retain(|at| items[*at].fit == Fit::Reduced);
    order.sort_by_key(|at| {
        let Item { quote, bytes, .. } = &items[*at];
        let is_paste = bytes[0] > MAX_RECOVERY_BYTES / 4 && !tasks.contains(&Some(*at));
        Reverse((quote.record.kind.rank(), !is_paste, tasks.contains(&Some(*at)), *at))
    });
    order.iter().for_each(|at| raise(&mut items[*at], Fit::AsWanted));
}
