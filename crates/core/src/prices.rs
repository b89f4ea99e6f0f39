//! What a route charges.

use serde::{Deserialize, Serialize};
use stow_log::Usage;

use crate::{Settings, Tokens, Usd};

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub hit: f64,
    pub miss: f64,
    pub output: f64,
}

/// Off-peak. Peak hours double all three, which changes no decision.
const FLASH: Prices = Prices { hit: 0.003, miss: 0.15, output: 0.60 };
const PRO: Prices = Prices { hit: 0.022, miss: 0.66, output: 1.98 };

impl Prices {
    /// Only the ratios matter to a decision. Flash has the cheapest hits and so seals least,
    /// which makes it the guess least likely to raise a bill.
    pub(crate) const UNKNOWN: Self = FLASH;

    pub fn of(model: &str, settings: &Settings) -> Option<Self> {
        settings.prices.get(model).copied().or(match model {
            "deepseek-flash" | "deepseek-v4-flash" => Some(FLASH),
            "deepseek-v4-pro" => Some(PRO),
            _ => None,
        })
    }

    pub fn bill(self, usage: Usage) -> Usd {
        let at = |tokens: u64, price| Tokens(tokens as f64).at(price);
        at(usage.hit, self.hit) + at(usage.miss, self.miss) + at(usage.output, self.output)
    }

    /// The prices in effect when only `rate` of what should hit the cache does.
    pub(crate) fn at_hit_rate(self, rate: f64) -> Self {
        Self { hit: rate * self.hit + (1.0 - rate) * self.miss, ..self }
    }
}
