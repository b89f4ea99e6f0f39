//! Tokens and money.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

/// Between English prose (about 4) and JSON or Chinese (about 3), on DeepSeek's tokenizer.
const BYTES_PER_TOKEN: f64 = 3.5;

macro_rules! quantity {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
        pub struct $name(pub f64);

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold(Self(0.0), Add::add)
            }
        }
    };
}

quantity! {
    /// An estimate, or a difference of two, so neither whole nor always positive.
    Tokens
}
quantity! {
    /// US dollars.
    Usd
}

impl Tokens {
    pub fn of_bytes(bytes: usize) -> Self {
        Self(bytes as f64 / BYTES_PER_TOKEN)
    }

    pub fn bytes(self) -> usize {
        (self.0 * BYTES_PER_TOKEN) as usize
    }

    pub fn at(self, usd_per_million: f64) -> Usd {
        Usd(self.0 * usd_per_million / 1e6)
    }
}
