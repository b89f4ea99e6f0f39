//! What one arm may spend on one task, children and compaction included.

use serde::{Deserialize, Serialize};
use stow_log::Usage;

use super::{Ending, Record};

/// A request is let through while every total is under its limit, so the last may pass it by one request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Budget {
    pub requests: u64,
    /// Cached tokens count in full.
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub minutes: u64,
}

impl Budget {
    pub const DEFAULT: Self =
        Self { requests: 100, input_tokens: 4_000_000, output_tokens: 500_000, minutes: 60 };

    /// The first limit that `test` holds for, given the amount spent and the limit, in words.
    fn find(&self, spent: &Spent, test: fn(u64, u64) -> bool) -> Option<String> {
        let totals = [
            (spent.requests, self.requests, "requests"),
            (spent.usage.input(), self.input_tokens, "input tokens"),
            (spent.usage.output, self.output_tokens, "output tokens"),
        ];
        let (used, limit, unit) = totals.into_iter().find(|(used, limit, _)| test(*used, *limit))?;
        Some(format!("{used} of {limit} {unit}"))
    }

    pub(crate) fn reached_by(&self, spent: &Spent) -> Option<String> {
        self.find(spent, |used, limit| used >= limit)
    }

    pub(crate) fn passed_by(&self, spent: &Spent) -> Option<String> {
        self.find(spent, |used, limit| used > limit)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    /// Those that were billed.
    pub requests: u64,
    pub usage: Usage,
    /// Errors and cut streams from the endpoint.
    pub faults: u64,
}

impl Spent {
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> Self {
        let mut spent = Self::default();
        records.into_iter().for_each(|record| spent.add(record.ending, record.usage));
        spent
    }

    pub fn add(&mut self, ending: Ending, usage: Usage) {
        self.requests += u64::from(ending.is_billed());
        self.faults += u64::from(ending.is_fault());
        self.usage += usage;
    }
}
