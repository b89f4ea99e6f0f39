//! One line of any format to an [`Event`], in one pass.

mod data;
mod failure;
mod message;
mod usage;

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Error as _, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use self::data::Data;
use crate::damage::without_position;
use crate::{Body, Cause, Event, Placement, Seq};

impl Event {
    /// `due` is the seq for an event that states none, as in the host's own test logs.
    /// Lone surrogates must have been repaired.
    pub fn parse(json: &str, due: Seq) -> Result<Self, Cause> {
        let mut kind = None;
        let mut line = serde_json::Deserializer::from_str(json);
        let parsed = line
            .deserialize_map(Envelope { due, kind: &mut kind })
            .and_then(|event| line.end().map(|()| event));
        parsed.map_err(|error| {
            let kind = kind.map_or_default(|Name(kind)| format!("{kind}: "));
            Cause::Malformed(format!("{kind}{} at column {}", without_position(&error), error.column()))
        })
    }
}

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Key {
    Type,
    #[serde(alias = "seq0")]
    Seq,
    #[serde(alias = "time0")]
    Time,
    Data,
    SurfaceOp,
    SourceEventSeqs,
    Ignorable,
    #[serde(other)]
    Other,
}

struct Envelope<'k, 'de> {
    due: Seq,
    /// Kept outside, so that an error can name it.
    kind: &'k mut Option<Name<'de>>,
}

impl<'de> Visitor<'de> for Envelope<'_, 'de> {
    type Value = Event;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Event, A::Error> {
        let (mut seq, mut time, mut ignorable, mut body) = (self.due, 0, false, None);
        let [mut early_data, mut op, mut cited]: [Option<&RawValue>; 3] = [None; 3];
        while let Some(key) = map.next_key()? {
            match (key, &*self.kind) {
                (Key::Type, _) => *self.kind = Some(map.next_value()?),
                (Key::Seq, _) => seq = map.next_value()?,
                (Key::Time, _) => time = map.next_value()?,
                (Key::Data, Some(Name(kind))) => body = Some(map.next_value_seed(Data(kind))?),
                (Key::Data, None) => early_data = Some(map.next_value()?),
                (Key::SurfaceOp, _) => op = Some(map.next_value()?),
                (Key::SourceEventSeqs, _) => cited = Some(map.next_value()?),
                (Key::Ignorable, _) => ignorable = map.next_value()?,
                (Key::Other, _) => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        let nested = |error: serde_json::Error| A::Error::custom(without_position(&error));
        let Name(kind) = self.kind.as_ref().ok_or_else(|| A::Error::missing_field("type"))?;
        let mut body = match (body, early_data) {
            (Some(body), _) => body,
            (None, Some(data)) => Data(kind).deserialize(data).map_err(nested)?,
            (None, None) => return Err(A::Error::missing_field("data")),
        };
        match &mut body {
            Body::Message(message) => {
                let op = op.ok_or_else(|| A::Error::missing_field("surfaceOp"))?;
                message.placement = placement(op, cited).map_err(nested)?;
            }
            Body::Unknown(_) if ignorable => body = Body::Other,
            _ => {}
        }
        Ok(Event { seq, time, body })
    }
}

fn placement(op: &RawValue, cited: Option<&RawValue>) -> serde_json::Result<Placement> {
    #[derive(Deserialize)]
    struct Span {
        #[serde(alias = "startSeq")]
        start: Seq,
        #[serde(alias = "endSeq")]
        end: Seq,
    }
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Cited {
        One(Seq),
        Range(Seq, Seq),
    }
    if op.get() == "\"append\"" {
        return Ok(Placement::Append);
    }
    let Span { start, end } = Span::deserialize(op)?;
    let cited: Vec<Cited> = serde_json::from_str(cited.map_or("[]", RawValue::get))?;
    let cites = cited.into_iter().map(|cited| match cited {
        Cited::One(seq) => seq..=seq,
        Cited::Range(first, last) => first..=last,
    });
    Ok(Placement::Replace { start, end, cites: cites.collect() })
}
