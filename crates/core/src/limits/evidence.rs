//! What the log has shown of each route's limits.

use std::collections::HashMap;

use stow_log::{Failure, Request};

use super::Measure;
use super::bracket::Bracket;
use super::host::Threshold;
use crate::size::Size;

#[derive(Debug, Default)]
pub(crate) struct Evidence {
    pub(super) route: Route,
    /// By provider and model.
    others: HashMap<(String, String), Route>,
    /// The host has failed to compact after an overflow, so the stock host may still show everything.
    pub was_stuck: bool,
    /// How the open step's latest attempt failed.
    pub failure: Option<Failure>,
    /// The measure that this failure spoke of.
    pub(super) refused_in: Option<Measure>,
    /// How often the open step has failed.
    pub(super) refusals: u32,
    phase: Phase,
}

#[derive(Debug, Default)]
pub(super) struct Route {
    pub threshold: Threshold,
    /// The window and the longest reply, on which the threshold depends.
    shape: (Option<u64>, Option<u64>),
    brackets: [Bracket; Measure::OF_PROVIDERS.len()],
    pub has_answered: bool,
    was_returned_to: bool,
}

/// The host compares its meter with its threshold once, between two steps.
#[derive(Debug, Default, PartialEq)]
enum Phase {
    #[default]
    BeforeCheck,
    AfterCheck,
}

impl Route {
    pub fn bracket(&self, measure: Measure) -> Bracket {
        self.brackets.get(measure as usize).copied().unwrap_or_default()
    }
}

impl Evidence {
    pub fn switch_route(&mut self, from: &Request, to: &Request) {
        let key = |request: &Request| (request.provider.clone(), request.model.clone());
        let mut next = self.others.remove(&key(to)).unwrap_or_default();
        next.was_returned_to |= next.has_answered && self.route.has_answered;
        self.others.insert(key(from), std::mem::replace(&mut self.route, next));
    }

    /// Whether the session has come back to some other route before, and so may again.
    pub fn alternates(&self) -> bool {
        self.others.values().any(|route| route.was_returned_to)
    }

    /// The host has pruned or compacted of its own accord.
    pub fn host_acted(&mut self, reading: f64) {
        if self.close_check() {
            self.route.threshold.compact(reading);
        }
    }

    pub fn step_started(&mut self, reading: f64) {
        if self.close_check() {
            self.route.threshold.pass(reading);
        }
    }

    /// True if the check was still to come. A recovery closes it too, since it is added afterwards.
    pub fn close_check(&mut self) -> bool {
        std::mem::replace(&mut self.phase, Phase::AfterCheck) == Phase::BeforeCheck
    }

    /// A request is over. `shape` is the window and the longest reply that it was made with.
    pub fn step_ended(&mut self, shape: (Option<u64>, Option<u64>)) {
        (self.failure, self.refused_in, self.refusals, self.phase) = Default::default();
        if std::mem::replace(&mut self.route.shape, shape) != shape {
            self.route.threshold = Threshold::default();
        }
    }

    pub fn accepted(&mut self, request: Size) {
        self.route.has_answered = true;
        for measure in Measure::OF_PROVIDERS.into_iter().filter(|measure| measure.applies_to(request)) {
            self.route.brackets[measure as usize].accept(measure.of(request));
        }
    }

    /// An unexplained refusal counts only if `has_additions` of Stow's, which may be its cause.
    pub fn failed(&mut self, failure: Failure, request: Size, has_additions: bool) {
        let measure = match failure {
            // What a picture counts for is unknown, so a request with one says nothing of text alone.
            Failure::Overflow if request.pictures > 0.0 => Some(Measure::TokensWithPictures),
            Failure::Overflow => Some(Measure::Tokens),
            Failure::TooLarge => Some(Measure::Bytes),
            Failure::TooManyMessages => Some(Measure::Messages),
            Failure::Invalid => has_additions.then_some(Measure::Bytes),
            Failure::Other => None,
        };
        let is_retried = self.refused_in == measure || failure == Failure::Invalid;
        (self.failure, self.refused_in) = (Some(failure), measure);
        self.refusals += 1;
        if let Some(measure) = measure {
            self.route.brackets[measure as usize].refuse(measure.of(request), is_retried);
        }
    }
}
