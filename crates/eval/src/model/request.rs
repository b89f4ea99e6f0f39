//! A request of either wire protocol, as one list of parts in the order a provider caches them.

use std::borrow::Cow;

use anyhow::Result;
use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub session: String,
    /// The host's compaction is asking for a summary.
    pub is_summary: bool,
    pub model: String,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub bytes: usize,
    pub images: usize,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    System(String),
    Tools(Vec<Value>),
    User(String),
    Assistant(String),
    Reasoning(String),
    Call {
        id: String,
        name: String,
        arguments: Value,
    },
    Result {
        id: String,
        text: String,
    },
    /// An image or a tool notice, as JSON text.
    Other(String),
}

impl Part {
    /// What a model would read, without JSON's escapes.
    pub fn text(&self) -> Cow<'_, str> {
        fn flatten(value: &Value, text: &mut String) {
            match value {
                Value::String(string) => text.extend(["\n", string]),
                Value::Array(items) => items.iter().for_each(|item| flatten(item, text)),
                Value::Object(fields) => fields.values().for_each(|item| flatten(item, text)),
                other => text.extend(["\n", &other.to_string()]),
            }
        }
        match self {
            Self::System(text)
            | Self::User(text)
            | Self::Assistant(text)
            | Self::Reasoning(text)
            | Self::Result { text, .. }
            | Self::Other(text) => text.into(),
            Self::Tools(tools) => Value::from(tools.as_slice()).to_string().into(),
            Self::Call { name, arguments, .. } => {
                let mut text = name.clone();
                flatten(arguments, &mut text);
                text.into()
            }
        }
    }
}

impl Request {
    pub(crate) fn parse(headers: &HeaderMap, body: &[u8]) -> Result<Self> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let mut json = body.to_vec();
        stow_log::repair_surrogates(&mut json);
        let json: Value = serde_json::from_slice(&json)?;

        let mut parts: Vec<_> =
            json["system"].as_str().map(|text| Part::System(text.to_owned())).into_iter().collect();
        items(&json["messages"]).for_each(|message| add_message(message, &mut parts));
        // A deferred tool is announced later in the history, and so is no part of the prefix.
        let tools = items(&json["tools"]).filter(|tool| tool["defer_loading"] != true);
        let tools = Part::Tools(tools.map(|tool| tool.get("function").unwrap_or(tool).clone()).collect());
        parts.insert(usize::from(matches!(parts.first(), Some(Part::System(_)))), tools);
        Ok(Self {
            session: header("x-deepseek-harness-session-id").to_owned(),
            is_summary: header("x-deepseek-harness-compact") == "1",
            model: string(&json["model"]),
            temperature: json["temperature"].as_f64(),
            max_tokens: json["max_tokens"].as_u64(),
            bytes: body.len(),
            images: images(&json["messages"]),
            parts,
        })
    }

    pub fn tools(&self) -> impl Iterator<Item = &Value> {
        self.parts.iter().flat_map(|part| if let Part::Tools(tools) = part { &tools[..] } else { &[] })
    }

    pub fn tool(&self, name: &str) -> Option<&Value> {
        self.tools().find(|tool| tool["name"] == name)
    }

    /// Everything but the system prompts and the tools.
    pub fn history(&self) -> impl DoubleEndedIterator<Item = &Part> {
        self.parts.iter().filter(|part| !matches!(part, Part::System(_) | Part::Tools(_)))
    }

    /// How often `text` occurs in the history.
    pub fn count(&self, text: &str) -> usize {
        self.history().map(|part| part.text().matches(text).count()).sum()
    }

    pub fn shows(&self, text: &str) -> bool {
        self.history().any(|part| part.text().contains(text))
    }

    pub fn last_result(&self) -> Option<&str> {
        self.parts.iter().rev().find_map(|part| match part {
            Part::Result { text, .. } => Some(text.as_str()),
            _ => None,
        })
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn images(content: &Value) -> usize {
    let count = |block: &Value| {
        usize::from(block["type"] == "image" || block["type"] == "image_url") + images(&block["content"])
    };
    items(content).map(count).sum()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Content is one string or a list of blocks.
fn joined(content: &Value) -> String {
    match content {
        Value::Array(blocks) => {
            blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        other => string(other),
    }
}

fn add_message(message: &Value, parts: &mut Vec<Part>) {
    let content = &message["content"];
    let spoken = match message["role"].as_str() {
        Some("tool") => {
            return parts.push(Part::Result { id: string(&message["tool_call_id"]), text: joined(content) });
        }
        Some("system") => Part::System,
        Some("assistant") => Part::Assistant,
        _ => Part::User,
    };
    let filled = |value: &Value| Some(string(value)).filter(|text| !text.is_empty());
    parts.extend(filled(&message["reasoning_content"]).map(Part::Reasoning));
    parts.extend(filled(content).map(spoken));
    parts.extend(items(content).map(|block| match block["type"].as_str() {
        Some("text") => spoken(string(&block["text"])),
        Some("thinking") => Part::Reasoning(string(&block["thinking"])),
        Some("tool_use") => Part::Call {
            id: string(&block["id"]),
            name: string(&block["name"]),
            arguments: block["input"].clone(),
        },
        Some("tool_result") => {
            Part::Result { id: string(&block["tool_use_id"]), text: joined(&block["content"]) }
        }
        _ => Part::Other(block.to_string()),
    }));
    parts.extend(items(&message["tool_calls"]).map(|call| Part::Call {
        id: string(&call["id"]),
        name: string(&call["function"]["name"]),
        arguments: serde_json::from_str(&string(&call["function"]["arguments"])).unwrap_or_default(),
    }));
}
