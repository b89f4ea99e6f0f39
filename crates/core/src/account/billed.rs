//! Tokens by the price that they are billed at.

use derive_more::{Add, AddAssign, Sub, SubAssign};

use crate::{Prices, Tokens, Usd};

/// What the host adds to the history when it asks for a summary.
const INSTRUCTION: Tokens = Tokens(500.0);

#[derive(Clone, Copy, Debug, Default, Add, AddAssign, Sub, SubAssign)]
pub(super) struct Billed {
    pub hit: Tokens,
    pub miss: Tokens,
    pub output: Tokens,
}

impl Billed {
    pub fn request(input: Tokens, cached: Tokens, output: Tokens) -> Self {
        let hit = cached.min(input);
        Self { hit, miss: input - hit, output }
    }

    /// The request for a summary of `read`.
    pub fn summary(read: Tokens, cached: Tokens, summary: Tokens) -> Self {
        Self::request(read + INSTRUCTION, cached.min(read), summary)
    }

    pub fn at(self, prices: Prices) -> Usd {
        self.hit.at(prices.hit) + self.miss.at(prices.miss) + self.output.at(prices.output)
    }
}
