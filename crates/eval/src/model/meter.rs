//! A simulated prefix cache that never expires. A reply is cached with its request, as DeepSeek does.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use stow_log::Usage;

use super::{Part, Request};

const BYTES_PER_TOKEN: f64 = 3.5;
const FRAMING_TOKENS: f64 = 3.0;
/// A typical screenshot, however many bytes it has.
const PICTURE_TOKENS: f64 = 1_200.0;
const CACHE_BLOCK_TOKENS: u64 = 128;

#[derive(Default)]
pub struct Meter {
    prefixes: HashSet<u64>,
}

impl Meter {
    pub fn bill(&mut self, request: &Request, reply: &[Part]) -> Usage {
        let mut prefix = DefaultHasher::new();
        request.model.hash(&mut prefix);
        let request = &request.parts;
        let (mut total, mut prompt, mut cached) = (0.0, 0, 0);
        for (at, part) in request.iter().chain(reply).enumerate() {
            let text = part.text();
            text.hash(&mut prefix);
            total += tokens(part, &text);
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

fn tokens(part: &Part, text: &str) -> f64 {
    let is_picture = matches!(part, Part::Other(_)) && text.starts_with("{\"type\":\"image");
    FRAMING_TOKENS + if is_picture { PICTURE_TOKENS } else { text.len() as f64 / BYTES_PER_TOKEN }
}

impl Request {
    /// As the meter counts them.
    pub fn tokens(&self) -> u64 {
        self.parts.iter().map(|part| tokens(part, &part.text())).sum::<f64>() as u64
    }
}
