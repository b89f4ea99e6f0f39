//! Stow's edits, spelled as each format's host wants them appended.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{Format, Seq};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// One message of Stow's takes the place of `hides`, a contiguous span of the surface.
    Seal { hides: Vec<Seq>, text: String },
}

/// The arguments of the host's `session.append`.
#[derive(Debug, Serialize)]
pub struct Append {
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// The adapter gives a new message its id.
    pub data: Value,
    pub intent: Value,
}

impl Edit {
    pub fn spell(&self, format: Format) -> Append {
        let Self::Seal { hides, text } = self;
        // Extra fields on a format 0 source would block the log's migration.
        let source = match format {
            Format::V4 => json!({"kind": "plugin:stow"}),
            Format::V0 | Format::V2 | Format::V3 => json!({"kind": "plugin", "plugin": "stow"}),
        };
        let op = match format {
            Format::V0 | Format::V2 => json!({"op": "replace", "start": hides.first(), "end": hides.last()}),
            Format::V3 | Format::V4 => {
                json!({"op": "replace", "startSeq": hides.first(), "endSeq": hides.last()})
            }
        };
        Append {
            kind: "user/message",
            data: json!({"role": "user", "content": [{"type": "text", "text": text}], "source": source}),
            intent: json!({"surfaceOp": op, "sourceEventSeqs": hides}),
        }
    }
}
