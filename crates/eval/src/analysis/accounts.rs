//! What the proxy's records say that an attempt spent, and whether the host's logs agree.

use stow_log::{Log, Usage};

use super::attempt::Reasons;
use crate::Manifest;
use crate::proxy::{Ending, Record, Spent};

pub(super) struct Accounts {
    /// Cut replies are left out: only a bound on their cost is known, which would flatter the other arm.
    pub answered: Spent,
    pub usd: Option<f64>,
    pub faults: u64,
}

impl Accounts {
    pub fn of(records: &[Record], manifest: &Manifest, reasons: &mut Reasons) -> Self {
        let answers = || records.iter().filter(|record| record.ending == Ending::Answered);
        let (answered, model) = (Spent::of(answers()), &manifest.model);
        let any = |ending| records.iter().any(|record| record.ending == ending);

        let used_up = manifest.budget.passed_by(&answered);
        match used_up.or_else(|| manifest.budget.reached_by(&answered).filter(|_| any(Ending::OverBudget))) {
            Some(limit) => reasons.incomplete.push(format!("it ran out of budget at {limit}")),
            None if any(Ending::OverBudget) => {
                reasons.invalid.push("replies that the endpoint did not meter used up its budget".to_owned());
            }
            None => {}
        }
        if any(Ending::Unmetered) || answers().any(|record| record.usage.input() == 0) {
            reasons.invalid.push("a whole reply came with no count of its tokens".to_owned());
        }
        let is_frozen = |record: &Record| {
            record.model == model.name && (record.is_summary || record.temperature == Some(model.temperature))
        };
        if let Some(record) = answers().find(|record| !is_frozen(record)) {
            reasons
                .invalid
                .push(format!("request {} did not use the frozen model and temperature", record.number));
        }
        let usd = answers().map(|record| Some(model.prices_at(record.time)?.bill(record.usage).0)).sum();
        Self { answered, usd, faults: Spent::of(records).faults }
    }
}

/// Every call that a log shows must have gone through the proxy. The proxy may have seen more: a plugin's
/// own calls, and replies that the host threw away. Those count against the arm.
pub(super) fn disagreement(records: &[Record], logs: &[Log]) -> Option<String> {
    let totals = |usage: Usage| (usage.input(), usage.output);
    logs.iter().find_map(|log| {
        let own = |record: &&Record| record.session == log.header.id && record.ending.is_billed();
        let (mut answered, others): (Vec<_>, Vec<_>) =
            records.iter().filter(own).partition(|record| record.ending == Ending::Answered);
        let is_unmatched = |usage: &Usage| {
            let found = answered.iter().position(|record| totals(record.usage) == totals(*usage));
            found.map(|at| answered.swap_remove(at)).is_none()
        };
        let unmatched = log.own_usage().filter(is_unmatched).count();
        (unmatched > others.len()).then(|| {
            format!(
                "the log of session {} shows {unmatched} model calls that the request records do not",
                log.header.id
            )
        })
    })
}
