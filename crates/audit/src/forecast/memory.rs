//! What the replayed model can see, and how it would fetch again what it cannot.

use std::collections::VecDeque;
use std::rc::Rc;

use memchr::memmem::Finder;
use serde_json::json;
use stow_core::{Tool, input_text};
use stow_log::{Block, Message, Role, Seq, Surface, ToolCall};

/// More than the largest window: the recorded model cannot have quoted from further back.
const HISTORY_BYTES: usize = 4 << 20;
const CALLS_PER_LOOKUP: usize = 3;
/// The host cuts the middle out of results not much larger than this.
const SPILL_BYTES: usize = 45_000;
const SEARCH_CONTEXT_BYTES: usize = 2_000;

/// A call that the replayed model makes, with its result.
#[derive(Clone)]
pub(super) struct Fetch {
    pub call: ToolCall,
    pub result: Rc<str>,
}

#[derive(Default)]
pub(super) struct Memory {
    surface: Surface<Rc<str>>,
    /// The recorded messages, each result with its call.
    history: VecDeque<(Rc<str>, Option<ToolCall>)>,
    history_bytes: usize,
    open_calls: Vec<ToolCall>,
}

fn readable(message: &Message) -> Rc<str> {
    let text = |block: &Block| match block {
        Block::Text(text) | Block::Reasoning(text) => Some(text.clone()),
        // Asking for a text is not seeing it.
        Block::Call(call) if Tool::named(&call.name).is_none() => Some(input_text(&call.arguments)),
        _ => None,
    };
    message.blocks.iter().filter_map(text).collect::<Vec<_>>().join("\n").into()
}

fn shell(command: &str, result: &str) -> Fetch {
    let call = ToolCall {
        id: String::new(),
        name: "bash".to_owned(),
        arguments: json!({"command": command}).to_string(),
    };
    Fetch { call, result: result.into() }
}

impl Memory {
    pub fn show(&mut self, seq: Seq, message: &Message, is_recorded: bool) {
        let text = readable(message);
        // The core has accepted the same placement.
        let _ = self.surface.place(seq, &message.placement, Rc::clone(&text));
        if !is_recorded {
            return;
        }
        let call = match &message.role {
            Role::Result { call_id, .. } => self.open_calls.iter().find(|call| call.id == *call_id).cloned(),
            Role::Assistant(_) => {
                self.open_calls = message.calls().cloned().collect();
                None
            }
            _ => None,
        };
        self.history_bytes += text.len();
        self.history.push_back((text, call));
        while self.history_bytes > HISTORY_BYTES {
            self.history_bytes -= self.history.pop_front().map_or(self.history_bytes, |(text, _)| text.len());
        }
    }

    /// Whether the recorded model had seen `quote` and the replayed one cannot.
    pub fn has_lost(&self, quote: &str) -> bool {
        let finder = Finder::new(quote);
        let holds = |text: &Rc<str>| finder.find(text.as_bytes()).is_some();
        !self.surface.nodes().iter().rev().any(|(_, text)| holds(text))
            && self.history.iter().rev().any(|(text, _)| holds(text))
    }

    /// Real models run a call again sooner than use a recall tool.
    pub fn fetches(&self, missing: &[String]) -> Vec<Fetch> {
        let mut fetches: Vec<Fetch> = Vec::new();
        for quote in missing {
            if !fetches.iter().any(|fetch| fetch.result.contains(quote)) {
                fetches.extend(self.fetch(quote));
            }
        }
        if fetches.len() > CALLS_PER_LOOKUP {
            fetches.truncate(CALLS_PER_LOOKUP);
            fetches.push(shell("grep -rn", &missing.join("\n")));
        }
        fetches
    }

    fn fetch(&self, quote: &str) -> Option<Fetch> {
        let holding =
            || self.history.iter().rev().filter_map(|(text, call)| Some((text, call, text.find(quote)?)));
        let repeatable = holding()
            .find_map(|(text, call, _)| Some(Fetch { call: call.clone()?, result: Rc::clone(text) }));
        repeatable.filter(|fetch| fetch.call.name == "read" || fetch.result.len() < SPILL_BYTES).or_else(
            || {
                let (text, _, at) = holding().next()?;
                let (start, end) = (at.saturating_sub(SEARCH_CONTEXT_BYTES), at + SEARCH_CONTEXT_BYTES);
                Some(shell(
                    "grep -rn -C40",
                    &text[text.floor_char_boundary(start)..text.floor_char_boundary(end)],
                ))
            },
        )
    }
}
