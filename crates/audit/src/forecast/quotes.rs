//! What a step's calls take from earlier text, and so could not have been written without seeing it.

use std::sync::LazyLock;

use regex::Regex;
use stow_core::{parse_arguments, pattern};
use stow_log::Message;

const EDIT_LINE_CHARS: std::ops::RangeInclusive<usize> = 12..=300;
const ARGUMENT_BYTES: usize = 400;

static WORD: LazyLock<Regex> = pattern!(r"(?-u)[A-Za-z_][\w./-]{6,}\w");
static SPECIFIC: LazyLock<Regex> = pattern!(r"(?-u)[_./\d]|[a-z][A-Z]");
/// Names that a model knows without being shown.
static COMMON: LazyLock<Regex> = pattern!(
    r"(?x)^(?:dev/null|node_modules|package(?:-lock)?\.json|tsconfig\.json|(?:index|main|app|lib|setup|__init__)\.\w+
        |(?:README|CHANGELOG|AGENTS|CLAUDE)\.md|Cargo\.(?:toml|lock)|pyproject\.toml|requirements\.txt|console\.log|__pycache__
        |origin/(?:main|master)|usr/(?:local/)?bin(?:/env)?)$"
);

pub(super) fn quotes(reply: &Message) -> Vec<String> {
    let mut quotes = Vec::new();
    for call in reply.calls() {
        let arguments = parse_arguments(&call.arguments);
        let lines = arguments["old_string"].as_str().unwrap_or_default().lines().map(str::trim);
        quotes
            .extend(lines.filter(|line| EDIT_LINE_CHARS.contains(&line.chars().count())).map(str::to_owned));
        for text in
            ["file_path", "path", "pattern", "command"].into_iter().filter_map(|key| arguments[key].as_str())
        {
            let words =
                WORD.find_iter(&text[..text.floor_char_boundary(ARGUMENT_BYTES)]).map(|word| word.as_str());
            quotes.extend(
                words.filter(|word| SPECIFIC.is_match(word) && !COMMON.is_match(word)).map(str::to_owned),
            );
        }
    }
    quotes
}
