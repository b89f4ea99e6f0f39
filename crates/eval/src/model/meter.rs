//! A simulated prefix cache that never expires. A reply is cached with its request, as DeepSeek does.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use stow_log::Usage;

use super::Part;

const BYTES_PER_TOKEN: f64 = 3.5;
const FRAMING_TOKENS: f64 = 3.0;
const CACHE_BLOCK_TOKENS: u64 = 128;

#[derive(Default)]
pub(super) struct Meter {
    prefixes: HashSet<u64>,
}

impl Meter {
    pub fn bill(&mut self, request: &[Part], reply: &[Part]) -> Usage {
        let mut prefix = DefaultHasher::new();
        let (mut total, mut prompt, mut cached) = (0.0, 0, 0);
        for (at, part) in request.iter().chain(reply).enumerate() {
            let text = part.text();
            text.hash(&mut prefix);
            total += text.len() as f64 / BYTES_PER_TOKEN + FRAMING_TOKENS;
            let is_new = self.prefixes.insert(prefix.finish());
            if at < request.len() {
                prompt = total as u64;
                cached = if is_new { cached } else { prompt };
            }
        }
        let hit = cached - cached % CACHE_BLOCK_TOKENS;
        Usage { miss: prompt - hit, hit, output: total as u64 - prompt }
    }
}
