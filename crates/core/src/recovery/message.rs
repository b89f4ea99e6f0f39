//! What a recovery quotes, and what gives way when not all of it fits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use stow_log::{Edit, Seq};

use super::MAX_RECOVERY_BYTES;
use crate::authority::{Extent, Kind, Ledger, Quote, RecordIx};
use crate::transcript::Transcript;
use crate::{Reach, text};

/// A prompt this short means nothing without the reply before it.
const BARE_PROMPT_BYTES: usize = 24;
/// Nor, perhaps, does one this short, if that reply asked something.
const SHORT_PROMPT_BYTES: usize = 200;
/// A reply that is being answered comes whole up to this size, or five times this if it asks something.
const WHOLE_REPLY_BYTES: usize = 1_200;
const MAX_IMAGES: usize = 4;

pub(super) struct Recovery<'a> {
    transcript: &'a Transcript,
    /// The earlier recovery whose place it takes.
    replaces: Option<Seq>,
    reach: Option<Reach>,
    /// Oldest first.
    items: Vec<Item<'a>>,
}

struct Item<'a> {
    quote: Quote<'a>,
    wanted_bytes: usize,
    reduced_bytes: usize,
    fit: Fit,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    LeftOut,
    Reduced,
    AsWanted,
}

impl<'a> Recovery<'a> {
    pub fn of(transcript: &'a Transcript, replaces: Option<Seq>, reach: Option<Reach>) -> Self {
        let items = wanted(transcript, replaces).into_values().map(|quote| Item::new(quote, reach)).collect();
        Self { transcript, replaces, reach, items }
    }

    /// Whether the open turn's own prompt is among what was lost.
    pub fn holds_the_task(&self) -> bool {
        let mut records = self.items.iter().map(|item| item.quote.record);
        records.any(|record| record.kind == Kind::Prompt && record.turn == self.transcript.turn())
    }

    /// At most `bytes` long, though never less than the line that says what was left out.
    pub fn write(&mut self, bytes: usize, with_pictures: bool) -> Edit {
        self.fit(bytes.saturating_sub(text::RECOVERY_FRAME_BYTES));
        let (shown, dropped): (Vec<_>, Vec<_>) = self.items.iter().partition(|item| item.fit != Fit::LeftOut);
        let pictured = (shown.iter().map(|item| &item.quote).rfind(|quote| !quote.record.images.is_empty()))
            .filter(|quote| with_pictures && quote.record.images.len() <= MAX_IMAGES);
        let quote = |Item { quote, fit, .. }: &&Item<'_>| {
            (
                quote.record.turn,
                render(quote, *fit, pictured.is_some_and(|other| other.ix == quote.ix), self.reach),
            )
        };
        let quotes: Vec<_> = shown.iter().map(quote).collect();
        let left_out: Vec<_> = dropped.iter().map(|item| item.quote.record.turn).collect();
        Edit::Restore {
            replaces: self.replaces,
            text: text::recovery(&quotes, &left_out, self.reach),
            images: pictured.map_or_default(|quote| quote.record.images.clone()),
        }
    }

    fn fit(&mut self, mut left: usize) {
        let items = &mut self.items;
        items.iter_mut().for_each(|item| item.fit = Fit::LeftOut);
        let records: Vec<_> = items.iter().map(|item| item.quote.record).collect();
        let prompts = || (0..records.len()).filter(|at| records[*at].kind == Kind::Prompt);
        let tasks: Vec<_> = prompts().next_back().into_iter().chain(prompts().next()).collect();

        // The latest and the first request, and whatever there is only one of, come before the long lists.
        let is_core = |at: usize| {
            let is_single = matches!(records[at].kind, Kind::Plan | Kind::Goal | Kind::Task | Kind::Contract);
            tasks.contains(&at) || is_single && items[at].quote.extent == Extent::Whole
        };
        let mut openings: Vec<_> = (0..records.len()).collect();
        openings.sort_by_key(|at| Reverse((records[*at].kind.rank(), *at)));
        let core: Vec<_> = openings.iter().copied().filter(|at| is_core(*at)).collect();
        let horizon = self.transcript.stock_horizon().unwrap_or(Seq(u64::MAX));
        let is_recent = |at: &usize| records[*at].kind.is_humans() && records[*at].seq >= horizon;
        let recent: Vec<_> = openings.iter().copied().filter(is_recent).collect();
        // Among the human's words, short ones are likelier to be instructions than pastes are.
        let mut wholes = openings.clone();
        wholes.sort_by_key(|at| {
            let is_paste = items[*at].wanted_bytes > MAX_RECOVERY_BYTES / 4 && !tasks.contains(at);
            Reverse((records[*at].kind.rank(), !is_paste, tasks.contains(at)))
        });

        // What the stock host may still show comes whole. Of the rest, every item gets its opening
        // before any gets more, so that one huge paste cannot push the others out.
        let passes = [
            (core, Fit::Reduced),
            (recent, Fit::AsWanted),
            (openings, Fit::Reduced),
            (wholes, Fit::AsWanted),
        ];
        for (order, fit) in passes {
            for at in order {
                let item = &mut items[at];
                if let Some(rest) =
                    (left + item.size(item.fit)).checked_sub(item.size(fit)).filter(|_| fit > item.fit)
                {
                    (left, item.fit) = (rest, fit);
                }
            }
        }
    }
}

/// The sources that are lost, or that only `replaces` shows, with whatever is out of view and explains them.
fn wanted(transcript: &Transcript, replaces: Option<Seq>) -> BTreeMap<RecordIx, Quote<'_>> {
    let ledger = &transcript.ledger;
    let mut wanted: Vec<RecordIx> = match replaces {
        Some(seq) => ledger.held_by(seq).to_vec(),
        None => ledger.lost().map(|(ix, _)| ix).collect(),
    };
    let leaned_on = |ix: &RecordIx| {
        let record = ledger.record(*ix);
        let answered = ledger.record(record.answers?);
        let bytes = record.text.trim().len();
        let leans_on_it = bytes <= BARE_PROMPT_BYTES || bytes <= SHORT_PROMPT_BYTES && asks(&answered.text);
        record.answers.filter(|_| record.kind == Kind::Answer || leans_on_it)
    };
    wanted.extend(wanted.iter().filter_map(leaned_on).collect::<Vec<_>>());
    // The human's next words may already be on their way.
    let is_turn_start = transcript.steps.last().is_none_or(|step| step.id.turn < transcript.turn());
    wanted.extend(ledger.latest_reply().filter(|ix| is_turn_start || asks(&ledger.record(*ix).text)));
    let plans = ledger.plans();
    wanted.extend(plans.iter().filter(|ix| ledger.record(**ix).kind == Kind::Plan).chain(plans.last()));
    wanted.extend(ledger.state());
    wanted.into_iter().filter_map(|ix| Some((ix, unseen(ledger, ix, replaces)?))).collect()
}

fn asks(reply: &str) -> bool {
    reply.contains(['?', '？'])
}

fn unseen(ledger: &Ledger, ix: RecordIx, replaces: Option<Seq>) -> Option<Quote<'_>> {
    let mut quote =
        ledger.quote(ix).filter(|quote| quote.record.holders.iter().all(|seq| Some(*seq) == replaces))?;
    if quote.record.kind == Kind::Reply {
        let limit = WHOLE_REPLY_BYTES * if asks(&quote.record.text) { 5 } else { 1 };
        quote.extent = if quote.record.text.len() <= limit { Extent::Whole } else { Extent::Ending };
    }
    Some(quote)
}

fn render(quote: &Quote<'_>, fit: Fit, has_its_images: bool, reach: Option<Reach>) -> String {
    let (part, part_bytes) = match quote.record.kind {
        Kind::Reply if fit == Fit::AsWanted => (Extent::Ending, text::ENDING_BYTES),
        Kind::Reply => (Extent::Ending, text::OPENING_BYTES),
        _ => (Extent::Opening, text::OPENING_BYTES),
    };
    let extent = if fit == Fit::AsWanted { quote.extent } else { part };
    text::quote(&Quote { extent, ..quote.clone() }, part_bytes, reach)
        + &text::attachment_line(quote.record, has_its_images, reach)
}

impl<'a> Item<'a> {
    fn new(quote: Quote<'a>, reach: Option<Reach>) -> Self {
        let [wanted_bytes, reduced_bytes] = [Fit::AsWanted, Fit::Reduced]
            .map(|fit| render(&quote, fit, false, reach).len() + text::QUOTE_FRAME_BYTES);
        Self { quote, wanted_bytes, reduced_bytes, fit: Fit::LeftOut }
    }

    fn size(&self, fit: Fit) -> usize {
        match fit {
            Fit::AsWanted => self.wanted_bytes,
            Fit::Reduced => self.reduced_bytes,
            Fit::LeftOut => 0,
        }
    }
}
