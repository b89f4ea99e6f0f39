//! What a route charges, and when. DeepSeek's list prices are data, in `prices.json`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Weekday};
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use stow_log::Usage;

use crate::{Tokens, Usd};

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub hit: f64,
    pub miss: f64,
    pub output: f64,
}

/// The user's own prices, by `provider/model` or by model. They outrank the list prices.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct PriceBook(pub BTreeMap<String, Prices>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PriceList {
    /// A model's newest comes first.
    tariffs: Vec<Tariff>,
    peak_hours_utc: Vec<(i8, i8)>,
    /// China's public holidays, on which no hour is peak.
    holidays: Vec<(Date, Date)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tariff {
    models: Vec<String>,
    from: Date,
    peak_factor: f64,
    prices: Prices,
}

#[allow(clippy::expect_used)]
static LIST: LazyLock<PriceList> =
    LazyLock::new(|| serde_json::from_str(include_str!("prices.json")).expect("the price list is valid"));

impl PriceList {
    fn is_peak(&self, utc: DateTime) -> bool {
        !matches!(utc.weekday(), Weekday::Saturday | Weekday::Sunday)
            && self.peak_hours_utc.iter().any(|(from, to)| (*from..*to).contains(&utc.hour()))
            && !self.holidays.iter().any(|(first, last)| (*first..=*last).contains(&utc.date()))
    }
}

impl PriceBook {
    /// `None` for a model without a price.
    pub fn at(&self, provider: &str, model: &str, time_ms: i64) -> Option<Prices> {
        let given = |name: &str| {
            self.0.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, prices)| *prices)
        };
        let own = if self.0.is_empty() {
            None
        } else {
            given(&format!("{provider}/{model}")).or_else(|| given(model))
        };
        own.or_else(|| {
            let utc = Offset::UTC
                .to_datetime(Timestamp::from_millisecond(time_ms.max(0)).unwrap_or(Timestamp::MAX));
            let applies = |tariff: &&Tariff| {
                tariff.from <= utc.date()
                    && tariff.models.iter().any(|listed| listed.eq_ignore_ascii_case(model))
            };
            let Tariff { prices, peak_factor, .. } = LIST.tariffs.iter().find(applies)?;
            let factor = if LIST.is_peak(utc) { *peak_factor } else { 1.0 };
            Some(Prices {
                hit: prices.hit * factor,
                miss: prices.miss * factor,
                output: prices.output * factor,
            })
        })
    }

    /// The error names the key at fault.
    pub fn check(&self) -> Result<(), String> {
        let is_sound = |Prices { hit, miss, output }: &Prices| {
            0.0 <= *hit && hit <= miss && *miss > 0.0 && *output >= 0.0
        };
        match self.0.iter().find(|(_, prices)| !is_sound(prices)) {
            Some((model, _)) => Err(format!(
                "`prices.{model}`: `miss` must be above 0, `hit` from 0 to `miss`, and `output` at least 0"
            )),
            None => Ok(()),
        }
    }
}

impl Prices {
    /// Flash today, off-peak. Only the ratios matter to a decision, and Flash has the cheapest hits and
    /// so seals least: for an unpriced model it is the guess least likely to raise a bill.
    pub fn reference() -> Self {
        LIST.tariffs[0].prices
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
