//! The size of a request, or of a part of one, in each way that anyone measures it.

use derive_more::{Add, AddAssign, Sub, SubAssign, Sum};
use stow_log::{Block, Message, Request, Role};

use crate::{Tokens, schema_tokens};

/// Role markers and separators around each block.
const BLOCK_FRAMING: Tokens = Tokens(3.0);
/// What a picture costs is not in the log; this is a typical screenshot.
const PICTURE: Tokens = Tokens(1000.0);
/// Text grows by about this much as JSON, and a picture by this much as base 64.
pub(crate) const ESCAPING: f64 = 1.15;
const BASE_64: f64 = 4.0 / 3.0;
/// The host's meter counts a token for every four characters, and four more for each block and each message.
const METER_CHARACTERS: usize = 4;
const METER_FRAMING: f64 = 4.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Add, AddAssign, Sub, SubAssign, Sum)]
pub(crate) struct Size {
    pub tokens: Tokens,
    /// As the host's meter estimates it.
    pub metered: f64,
    /// On the wire, with pictures sent inline.
    pub bytes: f64,
    /// As the chat protocol counts them; the Messages protocol joins neighbours and has fewer.
    pub messages: f64,
    pub pictures: f64,
}

impl Size {
    pub fn of(message: &Message) -> Self {
        if message.role == Role::System && message.blocks.is_empty() {
            return Self::default();
        }
        let block = |block: &Block| {
            let tokens = estimate(&message.role, block);
            match block {
                Block::Text(text) | Block::Reasoning(text) => Self::of_text(tokens, metered(text)),
                Block::Call(call) => Self::of_text(tokens, metered(&call.name) + metered(&call.arguments)),
                Block::Image(image) => {
                    let bytes = image.bytes() as f64 * BASE_64;
                    Self { tokens, metered: tokens.0, bytes, messages: 0.0, pictures: 1.0 }
                }
                Block::Opaque(_) => Self::of_text(tokens, 0.0),
            }
        };
        message.blocks.iter().map(block).sum::<Self>()
            + Self { messages: 1.0, metered: METER_FRAMING, ..Self::default() }
    }

    /// What a request carries outside the surface.
    pub fn of_preamble(request: &Request) -> Self {
        let system = request.system.as_deref().unwrap_or_default();
        Self::of_text(
            Tokens::of_bytes(request.tools.len() + system.len()),
            metered(&request.tools) + metered(system),
        )
    }

    /// The recall tools' share of that.
    pub fn of_schemas() -> Self {
        Self::of_text(schema_tokens(), (schema_tokens().bytes() / METER_CHARACTERS) as f64)
    }

    fn of_text(tokens: Tokens, metered: f64) -> Self {
        let bytes = tokens.bytes() as f64 * ESCAPING;
        Self { tokens, metered: metered + METER_FRAMING, bytes, ..Self::default() }
    }
}

fn metered(text: &str) -> f64 {
    text.chars().count().div_ceil(METER_CHARACTERS) as f64
}

/// About how many tokens one block of a message adds to a request.
pub fn estimate(role: &Role, block: &Block) -> Tokens {
    let content = match block {
        Block::Text(text) | Block::Reasoning(text) => Tokens::of_bytes(text.len()),
        Block::Call(call) => Tokens::of_bytes(call.name.len() + call.arguments.len()),
        Block::Opaque(_) if *role == Role::Developer => Tokens(0.0),
        Block::Image(_) | Block::Opaque(_) => PICTURE,
    };
    content + BLOCK_FRAMING
}
