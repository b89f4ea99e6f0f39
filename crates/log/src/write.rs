//! Stow's edits, spelled as each format's host wants them appended.

use serde::Serialize;
use serde_json::{Value, json};

use crate::message::STOW_ID;
use crate::{Block, Format, Image, Message, Placement, Role, Seq, Source};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// One message of Stow's takes the place of `hides`, a contiguous span of the surface.
    Seal { hides: Vec<Seq>, text: String },
    /// A shorter text takes the place of a tool result, which keeps its `role`.
    Fold { result: Seq, role: Role, text: String },
    /// One message of Stow's follows the surface, or takes the place of an earlier such message.
    Restore { replaces: Option<Seq>, text: String, images: Vec<Image> },
}

/// The arguments of the host's `session.append`.
#[derive(Debug, Serialize)]
pub struct Append {
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// A new message has the start of its id, which the adapter makes unique.
    pub data: Value,
    /// If given, the event's data is that of the event it replaces, with `data` put at this path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Value>,
    pub intent: Value,
}

/// The host's content blocks for a text and its images.
pub fn content(text: &str, images: &[Image]) -> Value {
    let images = images.iter().map(|Image(attachment)| json!({"type": "image", "attachment": attachment}));
    [json!({"type": "text", "text": text})].into_iter().chain(images).collect()
}

impl Edit {
    pub fn text(&self) -> &str {
        let (Self::Seal { text, .. } | Self::Fold { text, .. } | Self::Restore { text, .. }) = self;
        text
    }

    pub fn hides(&self) -> &[Seq] {
        match self {
            Self::Seal { hides, .. } => hides,
            Self::Fold { result, .. } => std::slice::from_ref(result),
            Self::Restore { replaces, .. } => replaces.as_slice(),
        }
    }

    fn images(&self) -> &[Image] {
        if let Self::Restore { images, .. } = self { images } else { &[] }
    }

    pub fn spell(&self, format: Format) -> Append {
        let hides = self.hides();
        let intent = match (hides.first().zip(hides.last()), format) {
            (None, _) => json!({"surfaceOp": "append"}),
            (Some((start, end)), Format::V0 | Format::V2) => {
                json!({"surfaceOp": {"op": "replace", "start": start, "end": end}, "sourceEventSeqs": hides})
            }
            (Some((start, end)), Format::V3 | Format::V4) => {
                json!({"surfaceOp": {"op": "replace", "startSeq": start, "endSeq": end}, "sourceEventSeqs": hides})
            }
        };
        let content = content(self.text(), self.images());
        // Extra fields on a format 0 source would block the log's migration.
        let (source, path) = match format {
            Format::V4 => (json!({"kind": "plugin:stow"}), json!(["message", "content"])),
            _ => (json!({"kind": "plugin", "plugin": "stow"}), json!(["message", "content", 0, "content"])),
        };
        if matches!(self, Self::Fold { .. }) {
            return Append { kind: "tool/result", data: content, at: Some(path), intent };
        }
        let data = json!({"id": STOW_ID, "role": "user", "content": content, "source": source});
        Append { kind: "user/message", data, at: None, intent }
    }

    /// The message that a log holds once the host has appended this edit.
    pub fn message(&self) -> Message {
        let hides = self.hides();
        let placement = hides.first().zip(hides.last()).map_or(Placement::Append, |(&start, &end)| {
            Placement::Replace { start, end, cites: hides.iter().map(|&seq| seq..=seq).collect() }
        });
        let images = self.images().iter().cloned().map(Block::Image);
        Message {
            role: if let Self::Fold { role, .. } = self { role.clone() } else { Role::User(Source::Stow) },
            blocks: [Block::Text(self.text().to_owned())].into_iter().chain(images).collect(),
            placement,
            id: Some(format!("{STOW_ID}{}", hides.first().copied().unwrap_or_default())),
        }
    }
}
