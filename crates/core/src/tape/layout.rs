//! The surface, cut into the units that a seal may cover or must leave.

use std::collections::HashSet;
use std::mem::discriminant;
use std::ops::Range;

use stow_log::{Role, Source, StepId};

use crate::size::Size;
use crate::transcript::{Item, Node, NodeIx, StepIx, Transcript};
use crate::{Tokens, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// Never covered: prompts of the host and of other plugins, live snapshots, and all the model has yet to see.
    Fixed,
    /// A reply that made calls, with all their results.
    Work(StepIx),
    /// The reply that closed a turn of work.
    Reply(StepIx),
    /// The reply of a turn without tool calls.
    Chat(StepIx),
    /// A superseded snapshot or a notice that has been acted on.
    Stale(NodeIx),
    /// Authority in a message of its own. It stays in place unless the window is short.
    Voice(NodeIx),
    /// The same with pictures, which no quote can hold.
    Pictured(NodeIx),
    Entry(NodeIx),
    /// The latest entry, which also carries the working note and is written afresh by the next seal.
    Note(NodeIx),
}

#[derive(Debug)]
pub(super) struct Unit {
    pub kind: Kind,
    /// Positions on the surface.
    pub span: Range<usize>,
    pub size: Size,
    /// How many requests have carried it.
    pub age: usize,
    /// It holds signed reasoning that this route may refuse after a changed prefix.
    pub brittle: bool,
    /// A message that other plugins have yet to have their chance to mask.
    pub is_recent: bool,
}

pub(super) struct Layout {
    pub units: Vec<Unit>,
    /// The first unit that an edit may touch without leaving a brittle one behind it.
    pub floor: usize,
    /// Where an ordinary seal starts: at the working note, or else at the first work after the last entry.
    pub frontier: usize,
    /// Steps kept raw because a call lacks its result.
    pub unpaired: Vec<StepId>,
}

impl Layout {
    pub fn of(transcript: &Transcript) -> Self {
        let surface = transcript.surface.nodes();
        let live = Live::of(transcript);
        let (mut units, mut unpaired) = (Vec::new(), Vec::new());
        let mut start = 0;
        while let Some((_, ix)) = surface.get(start) {
            let node = &transcript.nodes[*ix];
            let mut end = start + 1;
            let kind = match (&node.message.role, node.step) {
                (Role::Assistant(_), Some(step)) => {
                    let nodes = surface[start..].iter().map(|(_, ix)| &transcript.nodes[*ix]);
                    end = start + nodes.take_while(|node| node.step == Some(step)).count();
                    if is_paired(transcript, step, end - start - 1) {
                        step_kind(transcript, step)
                    } else {
                        unpaired.push(transcript.steps[step].id);
                        Kind::Fixed
                    }
                }
                (Role::User(source), _) => live.message_kind(transcript, *ix, source),
                _ => Kind::Fixed,
            };
            units.push(Unit {
                kind,
                span: start..end,
                size: surface[start..end].iter().map(|(_, ix)| transcript.nodes[*ix].size).sum(),
                age: transcript.steps.len().saturating_sub(node.born + 1),
                brittle: node.is_bound,
                is_recent: node.born + 1 >= transcript.steps.len()
                    && (matches!(kind, Kind::Voice(_) | Kind::Pictured(_))
                        || node.message.source() == Some(&Source::JobNotice)),
            });
            start = end;
        }

        let after_last = |found: Option<usize>| found.map_or(0, |at| at + 1);
        let floor = after_last(units.iter().rposition(|unit| unit.brittle && unit.kind == Kind::Fixed));
        let sealed =
            after_last(units.iter().rposition(|unit| matches!(unit.kind, Kind::Entry(_)))).max(floor);
        let fresh =
            units[sealed..].iter().position(|unit| matches!(unit.kind, Kind::Work(_) | Kind::Note(_)));
        let frontier = fresh.map_or(units.len(), |offset| sealed + offset);
        Self { units, floor, frontier, unpaired }
    }

    /// The steps done since the last seal.
    pub fn raw(&self) -> impl Iterator<Item = &Unit> {
        self.units[self.frontier..].iter().filter(|unit| matches!(unit.kind, Kind::Work(_) | Kind::Reply(_)))
    }

    /// The size of the entries that only a merge would write again.
    pub fn old_entries(&self) -> Tokens {
        let old = self.units[self.floor..self.frontier].iter();
        old.filter(|unit| matches!(unit.kind, Kind::Entry(_) | Kind::Reply(_)))
            .map(|unit| unit.size.tokens)
            .sum()
    }
}

impl Unit {
    /// The original steps and messages that covering this unit would hide.
    pub fn items(&self, transcript: &Transcript) -> Vec<Item> {
        match self.kind {
            Kind::Fixed => Vec::new(),
            Kind::Work(step) | Kind::Reply(step) | Kind::Chat(step) => vec![Item::Step(step)],
            Kind::Stale(node) | Kind::Voice(node) | Kind::Pictured(node) => vec![Item::Message(node)],
            Kind::Entry(node) | Kind::Note(node) => transcript.nodes[node].covers.clone(),
        }
    }
}

fn is_paired(transcript: &Transcript, step: StepIx, results_in_view: usize) -> bool {
    results_in_view == transcript.steps[step].calls.len()
        && transcript.direct_calls(step).all(|call| call.is_finished())
}

fn step_kind(transcript: &Transcript, step: StepIx) -> Kind {
    let record = &transcript.steps[step];
    let results = transcript.direct_calls(step).filter_map(|call| call.result());
    // The recall tools return text and the images in results, so a step with anything else has to stay.
    let has_opaque = results.chain([record.reply]).any(|node| transcript.nodes[node].message.has_opaque());
    let has_opaque = has_opaque || transcript.reply_of(step).images().next().is_some();
    let is_unseen = step + 1 == transcript.steps.len() && !record.calls.is_empty();
    if has_opaque || is_unseen {
        Kind::Fixed
    } else if !record.calls.is_empty() {
        Kind::Work(step)
    } else if transcript.turns.get(&record.id.turn).is_some_and(|turn| turn.used_tools) {
        Kind::Reply(step)
    } else {
        Kind::Chat(step)
    }
}

/// The messages whose place no later one of their kind has taken.
struct Live {
    nodes: Vec<NodeIx>,
}

impl Live {
    fn of(transcript: &Transcript) -> Self {
        let mut seen = HashSet::new();
        let is_latest = |ix: &NodeIx| match transcript.nodes[*ix].message.source() {
            Some(source @ (Source::RuntimeContext(_) | Source::Clock | Source::GoalRound | Source::User)) => {
                seen.insert(discriminant(source))
            }
            _ => false,
        };
        Self { nodes: transcript.surface.nodes().iter().rev().map(|(_, ix)| *ix).filter(is_latest).collect() }
    }

    fn message_kind(&self, transcript: &Transcript, ix: NodeIx, source: &Source) -> Kind {
        let node = &transcript.nodes[ix];
        if node.message.is_replacement() {
            return entry_kind(node, ix, source);
        }
        let is_unseen = node.born == transcript.steps.len();
        let is_live = self.nodes.contains(&ix) || transcript.ledger.is_delegated_prompt(node.seq);
        // A prompt whose turn has failed may be the very cause, and must not fail every later one.
        let is_abandoned = *source == Source::User && node.turn < transcript.turn();
        if is_unseen && !is_abandoned || node.turn == 0 || node.message.has_opaque() || is_live {
            return Kind::Fixed;
        } else if node.size.pictures > 0.0 {
            return if *source == Source::User { Kind::Pictured(ix) } else { Kind::Fixed };
        }
        match source {
            Source::RuntimeContext(_) if node.turn == transcript.turn() => Kind::Fixed,
            Source::RuntimeContext(_) | Source::Clock | Source::GoalRound => Kind::Stale(ix),
            Source::JobNotice | Source::RepeatReminder => Kind::Stale(ix),
            Source::User
            | Source::Answer
            | Source::Skill
            | Source::Agent { .. }
            | Source::ChildSettled { .. } => Kind::Voice(ix),
            _ => Kind::Fixed,
        }
    }
}

/// Text of Stow's that this version did not write, or cannot trace to its originals, stays as it is.
fn entry_kind(node: &Node, ix: NodeIx, source: &Source) -> Kind {
    match node.message.texts().next().filter(|_| *source == Source::Stow && !node.covers.is_empty()) {
        Some(text) if text.starts_with(text::ENTRY_MARK) => Kind::Entry(ix),
        Some(text) if text.starts_with(text::NOTE_MARK) => Kind::Note(ix),
        _ => Kind::Fixed,
    }
}
