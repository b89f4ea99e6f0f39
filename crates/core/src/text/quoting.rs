//! Shortening and fencing other authors' text.

use std::ops::Range;

/// Longer than any real path.
const PATH_BYTES: usize = 300;

/// At most `bytes` of the start of `text`, never half a character.
pub(crate) fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The start of `text`, ending with a whole line or sentence where one ends late enough.
pub(super) fn opening(text: &str, bytes: usize) -> &str {
    let clipped = clip(text, bytes);
    let ends = ["\n", ". ", "。"].iter().filter_map(|end| Some(clipped.rfind(end)? + end.len()));
    match ends.max() {
        Some(end) if clipped.len() < text.len() && end > bytes * 2 / 3 => clipped[..end].trim_end(),
        _ => clipped,
    }
}

/// The end of `text`, starting with a whole line or sentence where one starts early enough.
pub(super) fn ending(text: &str, bytes: usize) -> &str {
    let clipped = &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..];
    let starts = ["\n", ". ", "。"].iter().filter_map(|end| Some(clipped.find(end)? + end.len()));
    starts.min().filter(|start| *start < bytes / 3).map_or(clipped, |start| clipped[start..].trim_start())
}

/// At most about `bytes` of `text`, around `found`.
pub(super) fn around(text: &str, found: Range<usize>, bytes: usize) -> &str {
    let start = text.floor_char_boundary(found.start.saturating_sub(bytes.saturating_sub(found.len()) / 3));
    clip(&text[start..], bytes)
}

/// The line of `text` that holds `found`, or the part of it nearby.
pub fn line_around(text: &str, found: Range<usize>, bytes: usize) -> &str {
    let start = text[..found.start].rfind('\n').map_or(0, |at| at + 1);
    let end = text[found.end..].find('\n').map_or(text.len(), |at| found.end + at);
    let line = &text[start..end];
    if line.len() <= bytes { line } else { around(line, found.start - start..found.end - start, bytes) }
        .trim()
}

/// The start of `text` with its line breaks made visible.
pub(crate) fn one_line(text: &str, bytes: usize) -> String {
    let text = text.trim();
    let clipped = clip(text, bytes);
    let is_break = |c: char| c.is_control() && c != '\t' || matches!(c, '\u{2028}' | '\u{2029}');
    let lines: Vec<_> = clipped.split(is_break).map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join(" ⏎ ") + if clipped.len() < text.len() { "…" } else { "" }
}

/// More backticks than `text` has in a row, and at least `least`.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// A Markdown code span of the start of `text`.
pub(super) fn span(text: &str, bytes: usize) -> String {
    let line = one_line(text, bytes);
    let ticks = ticks(&line, 1);
    let pad = if line.is_empty() || line.starts_with('`') || line.ends_with('`') { " " } else { "" };
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

/// A Markdown code block of exactly `text`.
pub(super) fn fenced(text: &str) -> String {
    let ticks = ticks(text, 3);
    format!("{ticks}\n{text}\n{ticks}")
}

/// A path or a name: bare if it could not be mistaken for anything else.
pub(super) fn word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "/\\._-~@+:…".contains(c);
    if !text.is_empty() && text.len() <= PATH_BYTES && text.chars().all(is_plain) {
        text.to_owned()
    } else {
        span(text, PATH_BYTES)
    }
}
