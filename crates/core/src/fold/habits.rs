//! What this session's model has done about earlier folds, rebuilt from the log.

use std::collections::{HashMap, HashSet};

use super::Shape;
use crate::action::Action;
use crate::transcript::{Call, CallId};

/// A rerun shares at least this many of its lines with the first run, or it was made for its news.
const SAME_LINES_SHARE: f64 = 0.9;

#[derive(Debug, Default)]
pub(crate) struct Habits {
    /// The folds that the model has not gone back to.
    accepted: HashMap<CallId, Shape>,
    /// The folded calls since a file last changed, by what they asked.
    recent: HashMap<String, CallId>,
    /// Calls that asked again for something folded.
    second_tries: HashSet<CallId>,
    by_shape: HashMap<Shape, Tally>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    folds: u32,
    regrets: u32,
}

impl Habits {
    pub fn folded(&mut self, call: &Call<'_>, shape: Shape) {
        self.accepted.insert(call.id, shape);
        self.recent.insert(call.request(), call.id);
        self.by_shape.entry(shape).or_default().folds += 1;
    }

    /// `recalled` are the results that this call asked a recall tool for.
    pub fn finished<'a>(
        &mut self,
        call: &Call<'_>,
        recalled: impl Iterator<Item = CallId>,
        call_at: impl Fn(CallId) -> Call<'a>,
    ) {
        recalled.for_each(|id| self.regret(id));
        if matches!(call.action, Action::Edit(_) | Action::Write(_)) {
            self.recent.clear();
        } else if !self.recent.is_empty()
            && let Some(earlier) = self.recent.get(&call.request()).map(|id| call_at(*id))
            && tells_nothing_new(call, &earlier)
        {
            self.second_tries.insert(call.id);
            // Once the fold is sealed, the model would have had to ask again in any case.
            if earlier.is_in_view {
                self.regret(earlier.id);
            }
        }
    }

    pub fn is_second_try(&self, call: CallId) -> bool {
        self.second_tries.contains(&call)
    }

    /// Each fold that the model went back to doubles the size from which its kind folds.
    pub fn threshold(&self, shape: Shape) -> usize {
        match self.by_shape.get(&shape).copied().unwrap_or_default() {
            Tally { folds, regrets } if regrets >= 2 && 2 * regrets >= folds => usize::MAX,
            Tally { regrets, .. } => shape.least_bytes() << regrets.min(16),
        }
    }

    fn regret(&mut self, call: CallId) {
        if let Some(shape) = self.accepted.remove(&call) {
            self.by_shape.entry(shape).or_default().regrets += 1;
        }
    }
}

/// Tells asking again for what a fold left out from polling, or from a rerun after a change.
fn tells_nothing_new(call: &Call<'_>, earlier: &Call<'_>) -> bool {
    let (output, before) = (call.text(), earlier.text());
    if output == before {
        return true;
    }
    // The host returns only what a job has printed since the last call, however alike its lines are.
    if matches!(call.action, Action::JobOutput { .. }) {
        return false;
    }
    // Times, counts and ids differ from run to run.
    let wording = |line: &str| -> String {
        let words = line.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
    };
    let known: HashSet<_> = before.lines().map(wording).collect();
    let same = output.lines().filter(|line| known.contains(&wording(line))).count();
    same as f64 >= output.lines().count() as f64 * SAME_LINES_SHARE
}
