//! The stock host, followed by sizes alone: what it would carry, prune and compact in this very session.

use std::collections::HashMap;

use super::billed::Billed;
use crate::Tokens;
use crate::limits::Meter;
use crate::size::Size;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Carried {
    pub size: Size,
    pub prunable: Size,
    /// A compaction never cuts between a call and its result.
    pub is_result: bool,
    pub is_reply: bool,
}

#[derive(Debug, Default)]
pub(super) struct StockHost {
    /// Its system prompt and tools.
    pub head: Size,
    history: Vec<Carried>,
    size: Size,
    pub meter: Meter,
    /// By route, how much of the request's start the provider has cached.
    cached: HashMap<usize, Tokens>,
}

impl StockHost {
    pub fn request(&self) -> Size {
        self.head + self.size
    }

    fn cached(&self, route: usize) -> Tokens {
        self.cached.get(&route).copied().unwrap_or_default()
    }

    /// What its next request is billed on this route.
    pub fn bill(&self, route: usize, output: Tokens) -> Billed {
        Billed::request(self.request().tokens, self.cached(route), output)
    }

    pub fn cache_request(&mut self, route: usize) {
        self.cached.insert(route, self.request().tokens);
    }

    pub fn break_cache_at(&mut self, prefix: Tokens) {
        self.cached.values_mut().for_each(|cached| *cached = cached.min(prefix));
    }

    pub fn append(&mut self, message: Carried) {
        self.size += message.size;
        self.history.push(message);
    }

    /// Takes off the steps that came after the request had reached `limit`.
    pub fn rewind(&mut self, limit: Tokens) -> Vec<Carried> {
        let mut request = self.head.tokens;
        let is_later = |message: &Carried| {
            let was_over = request >= limit;
            request += message.size.tokens;
            was_over && message.is_reply
        };
        let later = self.history.iter().position(is_later).map_or_default(|at| self.history.split_off(at));
        self.size -= later.iter().map(|message| message.size).sum();
        later
    }

    pub fn prune(&mut self) {
        let Some(first) = self.history.iter().position(|message| message.prunable.tokens > Tokens(0.0))
        else {
            return;
        };
        self.break_cache_at(
            self.head.tokens + self.history[..first].iter().map(|message| message.size.tokens).sum(),
        );
        for message in &mut self.history[first..] {
            let pruned = std::mem::take(&mut message.prunable);
            message.size -= pruned;
            self.size -= pruned;
        }
    }

    /// Replaces all but a tail that meters `retained` or more. Returns what the summary was billed.
    pub fn compact(&mut self, summary: Size, retained: f64, route: usize) -> Billed {
        let mut kept = 0.0;
        let starts_tail = |message: &Carried| {
            kept += message.size.metered;
            kept >= retained && !message.is_result
        };
        let tail = self.history.iter().rposition(starts_tail).unwrap_or(0);
        let read: Size = self.history[..tail].iter().map(|message| message.size).sum();
        if read.metered <= summary.metered {
            return Billed::default();
        }
        let billed = Billed::summary(self.head.tokens + read.tokens, self.cached(route), summary.tokens);
        self.history.splice(
            ..tail,
            [Carried { size: summary, prunable: Size::default(), is_result: false, is_reply: false }],
        );
        self.size += summary - read;
        self.break_cache_at(self.head.tokens);
        billed
    }
}
