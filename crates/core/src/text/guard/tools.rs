//! The schemas of `contract` and `checkpoint`. Together they must fit in 3,000 bytes.

use serde_json::{Value, json};

use crate::Control;

/// A log's requests are known for guarded ones by this. Keep it in every version.
const OPENING: &str = "Guarded mode refuses every change until you call this";

impl Control {
    pub(crate) fn are_among(schemas: &str) -> bool {
        schemas.contains(OPENING)
    }

    pub fn schema(self) -> Value {
        let string = json!({"type": "string"});
        let list = |description: &str| json!({"type": "array", "items": string, "description": description});
        let (description, properties) = match self {
            Self::Contract => (
                format!(
                    "{OPENING}, and again after each message from the user: with the fields that the message \
                     changes, or with no arguments if it changes nothing. The first call needs outcome and \
                     acceptance. A given list replaces the old one. It may come just before an edit in the same \
                     reply. Read a file in an earlier reply than the one that changes it. A subagent calls it with \
                     no arguments, before its first change, to read its parent's contract."
                ),
                json!({
                    "outcome": {"type": "string", "description": "What the user wants to be true in the end."},
                    "boundaries": list("What must not be touched or done."),
                    "invariants": list("What must stay true throughout."),
                    "acceptance": list("Checks that prove the outcome."),
                    "watch": list("Files that the work depends on, such as a spec. Read them before any change."),
                    "items": {
                        "type": "array",
                        "description": "Pieces of work, added or updated by id. parent is another item's id.",
                        "items": {
                            "type": "object",
                            "properties": {"id": string, "title": string, "parent": string, "acceptance": string},
                            "required": ["id"],
                        },
                    },
                    "drop": list("Ids of items to remove, with their children."),
                    "keep": list("Ids of done items that this revision leaves valid. Others need a recheck."),
                }),
            ),
            Self::Checkpoint => (
                "Record the state of a contract item (item and state), or what became of a change that a crash \
                 interrupted (settle). done must cite successful calls that prove it; settle must cite a call \
                 that inspected the workspace after the crash. Edits need no checkpoint."
                    .to_owned(),
                json!({
                    "item": string,
                    "state": {"type": "string", "enum": ["active", "done", "blocked"]},
                    "settle": {"type": "string", "enum": ["applied", "partial", "not_applied"]},
                    "calls": list("Each a call's id, or the exact command or file path that it used, or else its tool's name."),
                    "note": string,
                }),
            ),
        };
        json!({"name": self.name(), "description": description, "parameters": {"type": "object", "properties": properties}})
    }
}
