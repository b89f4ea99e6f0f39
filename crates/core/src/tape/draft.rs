//! One candidate seal: which units it covers, and the entries that take their place.

use std::collections::HashSet;
use std::ops::Range;

use stow_log::{Block, Edit, Source};

use super::cut::Cut;
use super::layout::{Kind, Layout, Unit};
use super::note::Note;
use super::view::View;
use super::work::{Detail, Work};
use crate::authority::{self, Extent, Origin, Quote, RecordIx};
use crate::size::Size;
use crate::transcript::{Item, NodeIx, StepIx, Transcript};
use crate::{Reach, Tokens, text};

/// A closing reply this small, reasoning included, costs no more in place than quoted.
const SHORT_REPLY: Tokens = Tokens(170.0);
/// How much of the tape, newest first, is told in full, and how much more in brief.
const DETAIL_BYTES: Budget = Budget { full: 6_000, brief: 7_000 };
const SQUEEZED_DETAIL_BYTES: Budget = Budget { full: 2_000, brief: 2_000 };
const NO_DETAIL: Budget = Budget { full: 0, brief: 0 };
/// The share of its allowances that the note keeps when the window is short.
const SQUEEZED_NOTE_SHARE: f64 = 1.0 / 3.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    /// The work since the last seal.
    Fresh,
    /// The old entries too.
    Merge,
    /// The dialogue too, quoted.
    Squeeze,
    /// And authority gives way, item by item.
    Cut(Cut),
}

#[derive(Debug)]
pub(super) struct Draft {
    pub edits: Vec<Edit>,
    /// The first surface position that changes.
    pub start: usize,
    /// Negative if it brings text back.
    pub removed: Size,
}

/// Neighbouring units that one entry replaces.
struct Run<'a> {
    units: Range<usize>,
    items: Vec<Item>,
    parts: Vec<(u32, Part<'a>)>,
    /// The turns of the quotes that there was no room for.
    left_out: Vec<u32>,
}

enum Part<'a> {
    Work(Vec<StepIx>),
    Quote(Quote<'a>),
    Notice(NodeIx),
}

#[derive(Clone, Copy)]
struct Budget {
    full: usize,
    brief: usize,
}

impl Draft {
    /// `None` if there is nothing to cover.
    pub fn of(transcript: &Transcript, layout: &Layout, scope: Scope, reach: Reach) -> Option<Self> {
        let mut runs: Vec<_> = covered(transcript, layout, scope)
            .into_iter()
            .map(|units| Run::new(transcript, layout, units))
            .collect();
        let mut view = View::beside(transcript, layout, runs.iter().map(|run| run.units.clone()));
        let state = transcript.ledger.state().filter_map(|ix| transcript.ledger.quote(ix));
        let mut state: Vec<_> = state.filter(|quote| !view.keeps_any(&quote.record.holders)).collect();
        let (mut budget, mut last_budget, note_share) = match scope {
            Scope::Fresh | Scope::Merge => (DETAIL_BYTES, DETAIL_BYTES, 1.0),
            Scope::Cut(cut) if cut.is_last_resort => (NO_DETAIL, NO_DETAIL, 0.0),
            Scope::Squeeze | Scope::Cut(_) => {
                (SQUEEZED_DETAIL_BYTES, SQUEEZED_DETAIL_BYTES, SQUEEZED_NOTE_SHARE)
            }
        };
        if let Scope::Cut(cut) = scope {
            let left_out = cut.give_way(runs.iter_mut().flat_map(Run::quotes).collect(), &mut state);
            runs.iter_mut().for_each(|run| run.leave_out(&left_out));
        }

        // The note's entry is short-lived, so it comes last and no other entry leans on what it shows.
        let (last, lasting) = runs.split_last()?;
        let mut texts: Vec<_> = (lasting.iter().rev())
            .map(|run| run.render(transcript, &mut view, &mut budget, reach))
            .map(|entry| entry.finish(None))
            .collect();
        texts.reverse();
        let entry = last.render(transcript, &mut view, &mut last_budget, reach);
        let note = Note::of(transcript, layout, state, &mut view, note_share);
        texts.push(entry.finish(Some(&note)));

        let mut draft = Self { edits: Vec::new(), start: usize::MAX, removed: Size::default() };
        for (run, text) in runs.iter().zip(texts) {
            draft.add(transcript, &layout.units[run.units.clone()], text);
        }
        (!draft.edits.is_empty()).then_some(draft)
    }

    fn add(&mut self, transcript: &Transcript, units: &[Unit], text: String) {
        let (Some(first), Some(last)) = (units.first(), units.last()) else { return };
        let hidden = &transcript.surface.nodes()[first.span.start..last.span.end];
        if matches!(hidden, [(_, node)] if transcript.nodes[*node].message.text() == text) {
            return;
        }
        self.start = self.start.min(first.span.start);
        let edit = Edit::Seal { hides: hidden.iter().map(|(seq, _)| *seq).collect(), text };
        self.removed += units.iter().map(|unit| unit.size).sum::<Size>() - Size::of(&edit.message());
        self.edits.push(edit);
    }
}

/// The runs of units to replace. The last is a single unit, so that the next seal bills little again.
fn covered(transcript: &Transcript, layout: &Layout, scope: Scope) -> Vec<Range<usize>> {
    let start = if scope == Scope::Fresh { layout.frontier } else { layout.floor };
    let is_squeeze = matches!(scope, Scope::Squeeze | Scope::Cut(_));
    let cut = if let Scope::Cut(cut) = scope { Some(cut) } else { None };
    let covers = |unit: &Unit| match unit.kind {
        Kind::Fixed => false,
        _ if unit.brittle => true,
        _ if unit.is_recent && !cut.is_some_and(|cut| cut.is_last_resort) => false,
        Kind::Pictured(_) => cut.is_some_and(|cut| cut.drops_pictures),
        Kind::Work(_) | Kind::Stale(_) | Kind::Entry(_) | Kind::Note(_) => true,
        Kind::Reply(step) => is_squeeze || !reply_stays(transcript, step, unit.size.tokens, scope),
        Kind::Chat(_) | Kind::Voice(_) => is_squeeze,
    };
    let mut runs: Vec<Range<usize>> = Vec::new();
    for at in (start..layout.units.len()).filter(|at| covers(&layout.units[*at])) {
        match runs.last_mut() {
            Some(run) if run.end == at => run.end += 1,
            _ => runs.push(at..at + 1),
        }
    }
    // An entry in place of a lone notice would be no shorter.
    runs.retain(|run| {
        let units = &layout.units[run.clone()];
        units.iter().any(|unit| !matches!(unit.kind, Kind::Stale(_)) || unit.size.tokens > SHORT_REPLY)
    });
    if let Some(run) = runs.last_mut().filter(|run| run.len() > 1) {
        run.end -= 1;
        let last = run.end;
        runs.push(last..last + 1);
    }
    runs
}

fn reply_stays(transcript: &Transcript, step: StepIx, tokens: Tokens, scope: Scope) -> bool {
    let is_short = tokens <= SHORT_REPLY;
    let ledger = &transcript.ledger;
    if ledger.reply_at(transcript.steps[step].id).is_some_and(|reply| ledger.is_recent_reply(reply)) {
        is_short || !transcript.reply_of(step).blocks.iter().any(|block| matches!(block, Block::Reasoning(_)))
    } else {
        is_short && scope == Scope::Fresh
    }
}

impl<'a> Run<'a> {
    fn new(transcript: &'a Transcript, layout: &Layout, units: Range<usize>) -> Self {
        let items: Vec<_> =
            layout.units[units.clone()].iter().flat_map(|unit| unit.items(transcript)).collect();
        let ledger = &transcript.ledger;
        let quotes = |origin| ledger.records_of(origin).filter_map(|ix| ledger.quote(ix));
        let mut parts = Vec::new();
        // Where the open stretch of work is in `parts`. A message from someone, or a reply, ends it.
        let mut stretch: Option<usize> = None;
        for item in &items {
            match *item {
                Item::Step(step) => {
                    let turn = transcript.steps[step].id.turn;
                    match stretch.and_then(|at| parts.get_mut(at)) {
                        Some((open_turn, Part::Work(steps))) if *open_turn == turn => steps.push(step),
                        _ => {
                            stretch = Some(parts.len());
                            parts.push((turn, Part::Work(vec![step])));
                        }
                    }
                    let id = transcript.steps[step].id;
                    stretch = stretch.filter(|_| ledger.reply_at(id).is_none());
                    parts.extend(quotes(Origin::Step(id)).map(|quote| (turn, Part::Quote(quote))));
                }
                Item::Message(node) => {
                    let turn = transcript.nodes[node].turn;
                    if let Some(quote) = quotes(Origin::Message(transcript.nodes[node].seq)).next() {
                        stretch = None;
                        parts.push((turn, Part::Quote(quote)));
                    } else if transcript.nodes[node].message.source() == Some(&Source::JobNotice) {
                        parts.push((turn, Part::Notice(node)));
                    }
                }
            }
        }
        Self { units, items, parts, left_out: Vec::new() }
    }

    fn quotes(&mut self) -> impl Iterator<Item = &mut Quote<'a>> {
        self.parts.iter_mut().filter_map(|(_, part)| match part {
            Part::Quote(quote) => Some(quote),
            _ => None,
        })
    }

    fn leave_out(&mut self, records: &HashSet<RecordIx>) {
        let is_left_out = |(_, part): &mut (u32, Part<'_>)| matches!(part, Part::Quote(quote) if records.contains(&quote.ix));
        self.left_out = self.parts.extract_if(.., is_left_out).map(|(turn, _)| turn).collect();
    }

    /// Spends `budget` on the newest parts first. Authority is outside the budget.
    fn render(
        &self,
        transcript: &Transcript,
        view: &mut View,
        budget: &mut Budget,
        reach: Reach,
    ) -> text::Entry {
        let mut entry = text::Entry::covering(transcript, &self.items, &self.left_out, reach);
        for (turn, part) in self.parts.iter().rev() {
            let detail = budget.detail();
            let text = match part {
                Part::Work(steps) => {
                    let mut work = Work::of(transcript, steps, detail, view);
                    work.example.take_if(|_| entry.has_locator());
                    text::work(&work, reach)
                }
                Part::Quote(quote) => text::entry_quote(quote, detail, reach),
                Part::Notice(node) => text::notice(&transcript.nodes[*node].message.text(), detail),
            };
            let is_reply = matches!(part, Part::Quote(quote) if quote.record.kind == authority::Kind::Reply);
            if !matches!(part, Part::Quote(quote) if !(is_reply && quote.extent != Extent::Whole)) {
                budget.spend(text.len());
            }
            view.add(&text);
            entry.prepend(*turn, text, is_reply);
        }
        entry
    }
}

impl Budget {
    fn detail(self) -> Detail {
        match self {
            Self { full: 1.., .. } => Detail::Full,
            Self { brief: 1.., .. } => Detail::Brief,
            _ => Detail::Bare,
        }
    }

    fn spend(&mut self, bytes: usize) {
        let left = if self.full > 0 { &mut self.full } else { &mut self.brief };
        *left = left.saturating_sub(bytes);
    }
}
