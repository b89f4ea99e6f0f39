//! Token counts, as gateways really report them.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Usage;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireUsage {
    input_tokens: Count,
    cache_read_tokens: Count,
    cache_write_tokens: Count,
    output_tokens: Count,
}

/// The host logs whatever the provider sent: `null`, a fraction, a string. What is no number counts as 0.
#[derive(Default)]
struct Count(i64);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(count: D) -> Result<Self, D::Error> {
        let count = match Value::deserialize(count)? {
            Value::String(text) => text.trim().parse().ok(),
            other => other.as_f64(),
        };
        // No request has billions of tokens. Refusing such a count keeps every sum of them in range.
        match count.unwrap_or(0.0) {
            count if count.abs() > f64::from(u32::MAX) => {
                Err(D::Error::custom(format_args!("a token count beyond the limit of {}", u32::MAX)))
            }
            count => Ok(Self(count.round() as i64)),
        }
    }
}

impl WireUsage {
    /// `None` if the counts make no sense.
    pub fn billed(self) -> Option<Usage> {
        let (Count(input), Count(hit)) = (self.input_tokens, self.cache_read_tokens);
        // The host subtracts the hits from the prompt's count, which on some gateways never held them.
        let miss = if input < 0 { input + hit } else { input } + self.cache_write_tokens.0;
        Some(Usage {
            miss: miss.try_into().ok()?,
            hit: hit.try_into().ok()?,
            output: self.output_tokens.0.try_into().ok()?,
        })
    }
}
