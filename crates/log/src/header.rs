//! The first line of a log.

use serde::Deserialize;

use crate::{Body, Cause, Event, Seq};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    V0 = 0,
    V2 = 2,
    V3 = 3,
    V4 = 4,
}

impl Format {
    pub fn number(self) -> u64 {
        self as u64
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    pub format: Format,
    pub id: String,
    /// Milliseconds since the Unix epoch.
    pub created: i64,
    pub cwd: Option<String>,
    pub parent: Option<String>,
    /// Another agent started this session. A user's own fork has a parent but is not delegated.
    pub delegated: bool,
    pub seed: Seed,
}

/// Where a fork's copy of its parent's events ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seed {
    own_start: Seq,
    /// Formats after 0 give the boundary as an event, and a fork of a fork holds several.
    marked: bool,
}

impl Seed {
    pub const NONE: Self = Self { own_start: Seq(0), marked: false };

    /// Observes `event`. True if everything before it has proved to be inherited, and is to be forgotten.
    pub fn starts_own(&mut self, event: &Event) -> bool {
        self.observe(event) || self.own_start > Seq(0) && self.own_start == event.seq
    }

    /// False for a fork whose log, ending before `end`, is all seed.
    pub fn has_own(self, end: Seq) -> bool {
        !self.is_fork() || self.own_start != end
    }

    /// Moves the boundary if `event` marks it. True if so: every event before this one is inherited.
    pub fn observe(&mut self, event: &Event) -> bool {
        let moves = self.marked && event.body == (Body::SeedEnd { inherited: true });
        if moves {
            self.own_start = event.seq;
        }
        moves
    }

    pub fn is_own(self, seq: Seq) -> bool {
        seq >= self.own_start
    }

    /// The first own event; `None` if the header promises a marker that has not come.
    pub fn boundary(self) -> Option<Seq> {
        Some(self.own_start).filter(|seq| seq.0 != u64::MAX)
    }

    pub fn is_fork(self) -> bool {
        self.marked || self.own_start > Seq(0)
    }
}

impl Header {
    /// Reads the header of an unknown format as the latest known one, which may serve for reading but never for writing.
    pub fn parse_as_latest(json: &str) -> Result<Self, Cause> {
        let mut header: serde_json::Map<_, _> = serde_json::from_str(json).unwrap_or_default();
        header.insert("version".to_owned(), Format::V4.number().into());
        Self::parse(&serde_json::Value::Object(header).to_string())
    }

    pub fn parse(json: &str) -> Result<Self, Cause> {
        #[derive(Deserialize)]
        struct Version {
            version: u64,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Wire {
            id: String,
            #[serde(default)]
            created_at: i64,
            cwd: Option<String>,
            parent_session: Option<String>,
            origin: Option<String>,
            #[serde(default)]
            is_seeded: bool,
            #[serde(default)]
            seed_length: u64,
        }
        let no_header = |error| Cause::NoHeader(crate::damage::without_position(&error));
        // The version is read alone first: an unknown format may change every other field.
        let format = match serde_json::from_str::<Version>(json).map_err(no_header)?.version {
            0 => Format::V0,
            2 => Format::V2,
            3 => Format::V3,
            4 => Format::V4,
            other => return Err(Cause::UnknownFormat(other)),
        };
        let wire: Wire = serde_json::from_str(json).map_err(no_header)?;
        let marked = wire.is_seeded;
        Ok(Self {
            format,
            id: wire.id,
            created: wire.created_at,
            cwd: wire.cwd,
            parent: wire.parent_session,
            delegated: wire.origin.as_deref() == Some("subagent"),
            seed: Seed { own_start: Seq(if marked { u64::MAX } else { wire.seed_length }), marked },
        })
    }
}
