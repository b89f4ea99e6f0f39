//! What fills a request.

use std::ops::{AddAssign, Index, IndexMut, Mul, SubAssign};

use serde::Serialize;
use serde::ser::SerializeMap;
use stow_core::{Tokens, estimate};
use stow_log::{Block, Message, Role, Source};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filling {
    System,
    Prompts,
    Context,
    Stow,
    Replies,
    Reasoning,
    Calls,
    Results,
}

impl Filling {
    pub const ALL: [Self; 8] = [
        Self::System,
        Self::Prompts,
        Self::Context,
        Self::Stow,
        Self::Replies,
        Self::Reasoning,
        Self::Calls,
        Self::Results,
    ];

    /// Its key in JSON and CSV, and its name for people.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::System => ("system", "system prompt and tools"),
            Self::Prompts => ("prompts", "prompts"),
            Self::Context => ("context", "host and plugin context"),
            Self::Stow => ("stow", "Stow's entries"),
            Self::Replies => ("replies", "replies"),
            Self::Reasoning => ("reasoning", "reasoning"),
            Self::Calls => ("calls", "tool calls"),
            Self::Results => ("results", "tool results"),
        }
    }
}

/// Tokens by [`Filling`], estimated from bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Makeup([f64; Filling::ALL.len()]);

impl Makeup {
    pub(crate) fn of(message: &Message) -> Self {
        let mut makeup = Self::default();
        for block in &message.blocks {
            let filling = match (&message.role, block) {
                (Role::System | Role::Developer, _) => Filling::System,
                (Role::User(Source::User | Source::Answer), _) => Filling::Prompts,
                (Role::User(Source::Stow), _) => Filling::Stow,
                (Role::User(_), _) => Filling::Context,
                (Role::Assistant(_), Block::Reasoning(_)) => Filling::Reasoning,
                (Role::Assistant(_), Block::Call(_)) => Filling::Calls,
                (Role::Assistant(_), _) => Filling::Replies,
                (Role::Result { .. }, _) => Filling::Results,
            };
            makeup[filling] += estimate(&message.role, block).0;
        }
        makeup
    }

    pub(crate) fn with_preamble(mut self, preamble: Tokens) -> Self {
        self[Filling::System] += preamble.0;
        self
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }
}

impl Index<Filling> for Makeup {
    type Output = f64;

    fn index(&self, filling: Filling) -> &f64 {
        &self.0[filling as usize]
    }
}

impl IndexMut<Filling> for Makeup {
    fn index_mut(&mut self, filling: Filling) -> &mut f64 {
        &mut self.0[filling as usize]
    }
}

impl AddAssign for Makeup {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own += other);
    }
}

impl SubAssign for Makeup {
    fn sub_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own = (*own - other).max(0.0));
    }
}

impl Mul<f64> for Makeup {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|tokens| tokens * factor))
    }
}

impl Serialize for Makeup {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        for filling in Filling::ALL {
            map.serialize_entry(filling.names().0, &(self[filling].round() as u64))?;
        }
        map.end()
    }
}
