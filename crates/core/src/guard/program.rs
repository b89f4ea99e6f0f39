//! Whether a `run_code` program keeps to the tools, whose calls each come to the gate.

use std::sync::LazyLock;

use regex::Regex;

use super::syntax;
use crate::pattern;

/// The names by which a program gets at Node's own files, processes and network.
static REACHES_OUT: LazyLock<Regex> =
    pattern!(r"\b(?:import|require|process|global|globalThis|eval|Function|fetch|WebSocket)\b");
static PURE_IMPORT: LazyLock<Regex> =
    pattern!(r#"^import\(\s*['"](?:node:)?(?:assert|assert/strict|crypto|path|url|util)['"]\s*\)"#);
/// Where such a name is only text, as in the content of a file that the program passes to `write`.
const INERT: [&str; 4] = ["string_fragment", "comment", "regex_pattern", "property_identifier"];
/// A longer program is not parsed.
const MAX_PARSED_BYTES: usize = 256 << 10;

pub(super) fn keeps_to_tools(code: &str) -> bool {
    let names = REACHES_OUT.find_iter(code).filter(|name| !PURE_IMPORT.is_match(&code[name.start()..]));
    let mut names = names.peekable();
    if names.peek().is_none() {
        return true;
    }
    let language = tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into();
    let tree = (code.len() <= MAX_PARSED_BYTES).then(|| syntax::parse(code, &language)).flatten();
    tree.is_some_and(|tree| {
        names.all(|name| {
            let node = tree.root_node().descendant_for_byte_range(name.start(), name.end());
            node.is_some_and(|node| INERT.contains(&node.kind()))
        })
    })
}
