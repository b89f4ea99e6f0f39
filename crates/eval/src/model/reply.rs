//! A scripted reply, and its event stream in each wire protocol.

use serde_json::{Value, json};
use stow_log::Usage;

use super::Part;

/// The host matches this wording, compacts, and retries the step.
pub(crate) const OVERFLOW: &str = "This model's maximum context length is exceeded.";

#[derive(Clone, Debug)]
pub enum Reply {
    /// Reasoning, text and calls. The model gives each call its id.
    Parts(Vec<Part>),
    Refusal {
        status: u16,
        message: String,
    },
}

/// How the endpoint reports what it has billed. Gateways do each of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metering {
    Exact,
    Missing,
    /// The prompt's count leaves out the hits where the protocol includes them, and the reverse.
    HitsMisplaced,
}

impl Reply {
    pub fn say(text: impl Into<String>) -> Self {
        Self::Parts(vec![Part::Assistant(text.into())])
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::Parts(Vec::new()).and_call(name, arguments)
    }

    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        if let Self::Parts(parts) = &mut self {
            parts.push(Part::Call { id: String::new(), name: name.to_owned(), arguments });
        }
        self
    }

    pub fn after_thinking(mut self, reasoning: impl Into<String>) -> Self {
        if let Self::Parts(parts) = &mut self {
            parts.insert(0, Part::Reasoning(reasoning.into()));
        }
        self
    }

    /// Makes the host compact and retry the step.
    pub fn overflow() -> Self {
        Self::Refusal { status: 400, message: OVERFLOW.to_owned() }
    }
}

fn makes_calls(parts: &[Part]) -> bool {
    parts.iter().any(|part| matches!(part, Part::Call { .. }))
}

pub(super) fn messages_stream(parts: &[Part], usage: Usage, metering: Metering) -> String {
    let input = if metering == Metering::HitsMisplaced { usage.input() } else { usage.miss };
    let [input, output] = match metering {
        Metering::Missing => [json!({}), json!({})],
        _ => [
            json!({"input_tokens": input, "cache_read_input_tokens": usage.hit, "output_tokens": 0}),
            json!({"output_tokens": usage.output}),
        ],
    };
    let mut events = vec![json!({"type": "message_start", "message": {"usage": input}})];
    for (index, part) in parts.iter().enumerate() {
        let (block, delta) = match part {
            Part::Call { id, name, arguments } => (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
            ),
            Part::Reasoning(text) => (
                json!({"type": "thinking", "thinking": ""}),
                json!({"type": "thinking_delta", "thinking": text}),
            ),
            other => {
                (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": other.text()}))
            }
        };
        events.extend([
            json!({"type": "content_block_start", "index": index, "content_block": block}),
            json!({"type": "content_block_delta", "index": index, "delta": delta}),
            json!({"type": "content_block_stop", "index": index}),
        ]);
    }
    let stop = if makes_calls(parts) { "tool_use" } else { "end_turn" };
    events.extend([
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": output}),
        json!({"type": "message_stop"}),
    ]);
    let frame =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    events.iter().map(frame).collect()
}

pub(super) fn chat_stream(parts: &[Part], usage: Usage, metering: Metering) -> String {
    let mut calls = 0..;
    let mut delta = |part: &Part| match part {
        Part::Call { id, name, arguments } => {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"tool_calls": [{"index": calls.next(), "id": id, "type": "function", "function": function}]})
        }
        Part::Reasoning(text) => json!({"reasoning_content": text}),
        other => json!({"content": other.text()}),
    };
    let finish = if makes_calls(parts) { "tool_calls" } else { "stop" };
    let mut last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]});
    if metering != Metering::Missing {
        last["usage"] = json!({
            "prompt_tokens": if metering == Metering::HitsMisplaced { usage.miss } else { usage.input() },
            "completion_tokens": usage.output,
            "prompt_cache_hit_tokens": usage.hit,
            "prompt_cache_miss_tokens": usage.miss,
        });
    }
    let chunks =
        parts.iter().map(|part| json!({"choices": [{"index": 0, "delta": delta(part)}]})).chain([last]);
    chunks.map(|chunk| format!("data: {chunk}\n\n")).collect::<String>() + "data: [DONE]\n\n"
}
