//! The recall tools' schemas. Every request carries them, so all four must fit in 2,000 bytes.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::{Tokens, Tool};

/// Other plugins use the same tool names, so a log's tools are known for Stow's by this. Keep it in every version.
const SEARCH_DESCRIPTION: &str = "Keyword search of this session's whole history, sealed parts included.";

impl Tool {
    /// Whether a request's tool schemas, as JSON text, hold Stow's.
    pub fn are_among(schemas: &str) -> bool {
        schemas.contains(SEARCH_DESCRIPTION)
    }
}

/// What the four schemas add to every request.
pub fn schema_tokens() -> Tokens {
    static SIZE: LazyLock<Tokens> =
        LazyLock::new(|| Tokens::of_bytes(json!(tool_schemas()).to_string().len()));
    *SIZE
}

pub fn tool_schemas() -> Vec<Value> {
    Tool::ALL.into_iter().map(schema).collect()
}

fn schema(tool: Tool) -> Value {
    let (integer, string) = (json!({"type": "integer"}), json!({"type": "string"}));
    let one_of = |values: &[&str]| json!({"type": "string", "enum": values});
    let (description, properties, required): (_, _, &[&str]) = match tool {
        Tool::RecallTurn => (
            "Exact messages and an index of calls for a turn of this session. view=full adds arguments and results.",
            json!({"turn": integer, "view": one_of(&["dialogue", "full"]), "page": integer}),
            &["turn"],
        ),
        Tool::RecallStep => (
            "Exact text, calls and results of an earlier step.",
            json!({"turn": integer, "step": integer, "page": integer}),
            &["turn", "step"],
        ),
        Tool::RecallSearch => (
            SEARCH_DESCRIPTION,
            json!({
                "query": string,
                "scope": one_of(&["auto", "dialogue"]),
                "kinds": {"type": "array", "items": one_of(&crate::recall::KINDS)},
                "limit": integer,
            }),
            &["query"],
        ),
        Tool::ExpandResult => (
            "An earlier tool result, exactly, by turn, step and call. Narrow with grep (regex) or lines (\"10-40\").",
            json!({
                "turn": integer, "step": integer, "call": integer, "nested": integer, "block": integer,
                "grep": string, "lines": string, "page": integer, "seq": integer, "formatVersion": integer,
            }),
            &[],
        ),
    };
    let mut parameters = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        parameters["required"] = json!(required);
    }
    json!({"name": tool.name(), "description": description, "parameters": parameters})
}

pub(crate) fn parameter_names(tool: Tool) -> Vec<String> {
    schema(tool)["parameters"]["properties"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys().cloned())
        .collect()
}
