//! Writes that the host accepts and that break the session later.

use std::collections::BTreeSet;

use crate::{Body, Cause, Event, Message, Placement, Role, StepId, Surface};

/// The tool calls that a node makes or answers. Ids recur across steps.
type Halves = Vec<(StepId, String)>;

#[derive(Default)]
pub(crate) struct Integrity {
    surface: Surface<Halves>,
    turn_open: bool,
}

impl Integrity {
    pub fn check(&mut self, event: &Event, report: &mut impl FnMut(Cause)) {
        match &event.body {
            Body::TurnStart(_) => self.turn_open = true,
            Body::TurnEnd { .. } => self.turn_open = false,
            Body::Unknown(name) => report(Cause::UnknownEvent(name.clone())),
            Body::Message(message) => self.check_message(event, message, report),
            _ => {}
        }
    }

    fn check_message(&mut self, event: &Event, message: &Message, report: &mut impl FnMut(Cause)) {
        if message.id.is_none() {
            report(Cause::MessageWithoutId);
        }
        let halves = match &message.role {
            Role::Assistant(reply) => message.calls().map(|call| (reply.at, call.id.clone())).collect(),
            Role::Result { at, call_id, .. } => vec![(*at, call_id.clone())],
            _ => Vec::new(),
        };
        let replaced = match self.surface.place(event.seq, &message.placement, halves) {
            Ok(replaced) => replaced,
            Err(cause) => return report(cause),
        };
        let Placement::Replace { cites, .. } = &message.placement else { return };

        if let Some(range) = cites.iter().find(|range| *range.end() >= event.seq) {
            report(Cause::CitesNothing(*range.end()));
        }
        let mut cites = cites.clone();
        cites.sort_by_key(|range| *range.start());
        let is_cited = |seq| {
            cites[..cites.partition_point(|range| range.start() <= seq)]
                .last()
                .is_some_and(|range| range.contains(seq))
        };
        if let Some((seq, _)) = replaced.hidden.iter().find(|(seq, _)| !is_cited(seq)) {
            report(Cause::Uncited(*seq));
        }

        if matches!(message.role, Role::Result { .. }) {
            if !self.turn_open {
                report(Cause::FoldOutsideTurn);
            }
            return;
        }
        let hidden: BTreeSet<_> = replaced.hidden.iter().flat_map(|(_, halves)| halves).collect();
        // A call and its results are neighbours, so a cut between them is at one of the two edges.
        let nodes = self.surface.nodes();
        let (before, after) = (&nodes[..replaced.position], &nodes[replaced.position + 1..]);
        let step_before = hidden.first().map(|(step, _)| *step);
        let step_after = hidden.last().map(|(step, _)| *step);
        let within = |step, halves: &Halves| halves.first().is_some_and(|half| Some(half.0) == step);
        let left = before.iter().rev().take_while(|(_, halves)| within(step_before, halves));
        let right = after.iter().take_while(|(_, halves)| within(step_after, halves));
        if let Some((_, id)) =
            left.chain(right).flat_map(|(_, halves)| halves).find(|half| hidden.contains(half))
        {
            report(Cause::SplitPair(id.clone()));
        }
    }
}
