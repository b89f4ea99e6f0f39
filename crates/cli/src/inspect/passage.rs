//! A message as a person reads it.

use serde::Serialize;
use stow_core::{Act, input_text};
use stow_log::{Block, Message, Role, Seq, Source};

#[derive(Serialize)]
pub struct Passage {
    pub seq: Seq,
    pub author: String,
    pub parts: Vec<Part>,
}

#[derive(Serialize)]
pub struct Part {
    /// `text`, `reasoning`, `call`, `result` or `attachment`.
    pub kind: &'static str,
    pub text: String,
}

impl Passage {
    pub fn of(seq: Seq, message: &Message) -> Self {
        let author = match (&message.role, Act::of(message)) {
            (_, Some(Act::Seal)) => "Stow, sealed history".to_owned(),
            (_, Some(Act::Restore)) => "Stow, restored instructions".to_owned(),
            (Role::System | Role::Developer, _) => "system".to_owned(),
            (Role::User(Source::User | Source::Answer), _) => "user".to_owned(),
            (Role::User(source), _) => format!("context from {}", source.name()),
            (Role::Assistant(reply), _) => {
                format!("assistant, turn {}, step {}", reply.at.turn, reply.at.step)
            }
            (Role::Result { .. }, Some(Act::Fold)) => "tool result, folded by Stow".to_owned(),
            (Role::Result { is_error, .. }, None) => {
                (if *is_error { "tool error" } else { "tool result" }).to_owned()
            }
        };
        let part = |block: &Block| {
            let (kind, text) = match block {
                Block::Text(text) if matches!(message.role, Role::Result { .. }) => ("result", text.clone()),
                Block::Text(text) => ("text", text.clone()),
                Block::Reasoning(text) => ("reasoning", text.clone()),
                Block::Call(call) => {
                    ("call", format!("{}: {}", call.name, input_text(&call.arguments).trim_end()))
                }
                Block::Image(_) => ("attachment", "[image]".to_owned()),
                Block::Opaque(kind) => ("attachment", format!("[{kind}]")),
            };
            Part { kind, text }
        };
        Self { seq, author, parts: message.blocks.iter().map(part).collect() }
    }
}
