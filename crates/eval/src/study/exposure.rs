//! The most that a run can spend.

use serde::Serialize;
use stow_log::Usage;

use super::{Manifest, ModelChoice};

/// The context window of DeepSeek's models: the most input that one request can be billed for.
const LARGEST_REQUEST: u64 = 1_000_000;
const HOUR_MS: i64 = 3_600_000;
/// Long enough to hold a peak hour whatever the holidays.
const HOURS_AHEAD: i64 = 21 * 24;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Exposure {
    pub attempts: usize,
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// With nothing cached, at the dearest hour. `None` for a model without a price.
    pub usd: Option<f64>,
}

impl Exposure {
    pub fn of(manifest: &Manifest) -> Self {
        let (budget, attempts) = (manifest.budget, manifest.order.len());
        // The request that reaches a limit is let through whole.
        let most = |limit: u64, largest: u64| {
            limit
                .saturating_add(largest)
                .min(budget.requests.saturating_mul(largest))
                .saturating_mul(attempts as u64)
        };
        let miss = most(budget.input_tokens, LARGEST_REQUEST);
        let usage = Usage { miss, hit: 0, output: most(budget.output_tokens, ModelChoice::HOST_MAX_TOKENS) };
        let now = jiff::Timestamp::now().as_millisecond();
        let tariffs = (0..HOURS_AHEAD).filter_map(|hour| manifest.model.prices_at(now + hour * HOUR_MS));
        Self {
            attempts,
            requests: budget.requests.saturating_mul(attempts as u64),
            input_tokens: usage.miss,
            output_tokens: usage.output,
            usd: tariffs.map(|prices| prices.bill(usage).0).reduce(f64::max),
        }
    }
}
