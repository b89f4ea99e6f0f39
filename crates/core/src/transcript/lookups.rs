//! What sealing has cost this session in look-ups: steps spent fetching again what a seal had hidden.

use std::collections::HashMap;

use super::{Call, CallId, Node, Step, StepIx};
use crate::Tokens;
use crate::action::Action;

/// What is assumed before any evidence, and how many seals or look-ups that assumption is worth.
const USUAL_PER_SEAL: f64 = 1.5;
const USUAL_OUTPUT: Tokens = Tokens(650.0);
const PRIOR: f64 = 6.0;

#[derive(Debug, Default)]
pub(crate) struct Lookups {
    seals: f64,
    count: f64,
    output: Tokens,
    last: Option<StepIx>,
    /// The latest read, by what it asked.
    reads: HashMap<String, CallId>,
}

impl Lookups {
    pub(super) fn sealed(&mut self) {
        self.seals += 1.0;
    }

    /// True if this call makes its step a look-up.
    pub(super) fn finished(&mut self, call: &Call<'_>, nodes: &[Node], steps: &[Step]) -> bool {
        let earlier = call.action.is_reading().then(|| self.reads.insert(call.request(), call.id)).flatten();
        let reads_again = (earlier.map(|id| Call::at(nodes, steps, id)))
            .is_some_and(|earlier| !earlier.is_in_view && earlier.text() == call.text());
        let is_lookup = self.seals > 0.0 && (reads_again || *call.action == Action::Recall);
        if is_lookup && self.last.replace(call.id.step) != Some(call.id.step) {
            let usage = nodes[steps[call.id.step].reply].message.reply().and_then(|reply| reply.usage);
            self.count += 1.0;
            self.output += usage.map_or(USUAL_OUTPUT, |usage| Tokens(usage.output as f64));
        }
        is_lookup
    }

    /// How many times more often than usual this model looks things up after a seal. Never under 1.
    pub fn frequency(&self) -> f64 {
        ((self.count / USUAL_PER_SEAL + PRIOR) / (self.seals + PRIOR)).max(1.0)
    }

    /// What the model writes, reasoning included, to make one look-up. Never under the usual.
    pub fn output(&self) -> Tokens {
        Tokens(((self.output + USUAL_OUTPUT * PRIOR).0 / (self.count + PRIOR)).max(USUAL_OUTPUT.0))
    }
}
