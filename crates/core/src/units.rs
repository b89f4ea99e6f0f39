//! Tokens and money.

use derive_more::{Add, AddAssign, Mul, Sub, SubAssign, Sum};

/// Between English prose (about 4) and JSON or Chinese (about 3), on DeepSeek's tokenizer.
const BYTES_PER_TOKEN: f64 = 3.5;

/// An estimate, or a difference of two, so neither whole nor always positive.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Add, AddAssign, Sub, SubAssign, Mul, Sum)]
pub struct Tokens(pub f64);

/// US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Add, AddAssign, Sub, SubAssign, Mul, Sum)]
pub struct Usd(pub f64);

impl Tokens {
    pub fn of_bytes(bytes: usize) -> Self {
        Self(bytes as f64 / BYTES_PER_TOKEN)
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn bytes(self) -> usize {
        (self.0 * BYTES_PER_TOKEN) as usize
    }

    pub fn at(self, usd_per_million: f64) -> Usd {
        Usd(self.0 * usd_per_million / 1e6)
    }
}
