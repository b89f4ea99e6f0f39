//! Folding: bulky output is shortened in place before its first request, so no cache is broken.

mod digest;
mod groups;
mod habits;
mod shape;

use stow_log::Edit;

pub(crate) use self::digest::Digest;
pub(crate) use self::habits::Habits;
pub(crate) use self::shape::{PROBLEM, Shape};
use crate::transcript::{Call, Node, Transcript};
use crate::{Reach, text};

/// A fold must at least halve a result to be worth the risk of a look-up.
const MOST_KEPT: f64 = 0.55;
/// Below this a pointer saves too little.
const LEAST_REPEAT_BYTES: usize = 1_000;

pub(crate) fn digests(transcript: &Transcript, reach: Reach) -> Vec<Edit> {
    plan(transcript, |call| digest(transcript, call, reach))
}

/// A pointer needs its target to stay in view, so this is for after any seal.
pub(crate) fn digests_and_pointers(transcript: &Transcript, reach: Reach) -> Vec<Edit> {
    let folds =
        plan(transcript, |call| pointer(transcript, call, reach).or_else(|| digest(transcript, call, reach)));
    let breaks_cache =
        || transcript.cache.intact_nodes(transcript.now_ms) > 0 && transcript.edit_rewrites_head();
    if folds.is_empty() || breaks_cache() { Vec::new() } else { folds }
}

fn plan(transcript: &Transcript, shorten: impl Fn(&Call<'_>) -> Option<String>) -> Vec<Edit> {
    let Some(step) = transcript.unsent_step() else { return Vec::new() };
    let fold = |call: Call<'_>| {
        let node = &transcript.nodes[call.result()?];
        let is_plain = node.is_visible && node.message.blocks.len() == node.message.texts().count();
        let may_fold = is_plain && !call.is_error() && !transcript.ledger.shows_authority(node.seq);
        let text = (may_fold && !transcript.habits.is_second_try(call.id)).then(|| shorten(&call))??;
        Some(Edit::Fold { result: node.seq, role: node.message.role.clone(), text })
    };
    transcript.direct_calls(step).filter_map(fold).collect()
}

fn digest(transcript: &Transcript, call: &Call<'_>, reach: Reach) -> Option<String> {
    let output = call.text();
    let shape = Shape::of(transcript, call, &output)
        .filter(|shape| output.len() >= transcript.habits.threshold(*shape))?;
    let text = text::folded(&Digest::of(&output, shape, call.has_failed()), &reach.expand(call.address()));
    (text.len() as f64 <= output.len() as f64 * MOST_KEPT).then_some(text)
}

fn pointer(transcript: &Transcript, call: &Call<'_>, reach: Reach) -> Option<String> {
    let own = &transcript.nodes[call.result()?];
    if !call.action.is_reading()
        || call.text().len() < LEAST_REPEAT_BYTES.max(transcript.habits.threshold(Shape::Repeat))
    {
        return None;
    }
    let is_copy = |node: &&Node| {
        node.step.is_some()
            && node.step < own.step
            && !node.message.is_replacement()
            && node.message.blocks == own.message.blocks
    };
    let copy = transcript.visible().rev().find(is_copy)?;
    Some(text::repeated(call, transcript.steps[copy.step?].id, &reach.expand(call.address())))
}
