//! Why a request got no reply.

use serde::Deserialize;
use serde_json::Value;

use crate::Failure;

/// One chunk of a reply's stream. Only the last can have a reason.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Streamed {
    chunk: Chunk,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    reason: Option<Value>,
}

impl Streamed {
    pub fn failure(&self) -> Option<Failure> {
        let failure = self.chunk.reason.as_ref()?.get("failure")?;
        let message = failure["message"].as_str().unwrap_or_default().to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let is_invalid = matches!(failure["code"].as_str(), Some("INVALID_REQUEST" | "UNSUPPORTED_CONTENT"));
        // Through `llm-pi-ai` a failure has no status, but its message starts with one.
        let is_too_large = failure["status"] == 413
            || message.starts_with("413 ")
            || is_invalid && says(&["payload too large", "entity too large", "body too large"]);
        Some(if failure["code"] == "CONTEXT_WINDOW_EXCEEDED" {
            Failure::Overflow
        } else if is_too_large {
            Failure::TooLarge
        } else if is_invalid && says(&["too many messages", "'messages': array too long"]) {
            Failure::TooManyMessages
        } else if is_invalid {
            Failure::Invalid
        } else {
            Failure::Other
        })
    }
}
