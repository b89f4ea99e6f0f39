//! Which file or folder each line of a search or a listing belongs to.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::Shape;
use super::digest::LINE_BYTES;
use crate::text::clip;

/// A line that `grep` prints beside a hit, as `path-12-text`.
static BESIDE_HIT: LazyLock<Regex> = crate::pattern!(r"^((?:[A-Za-z]:)?[^\s:]*?\.\w+)-\d+-");
static NUMBERED_HIT: LazyLock<Regex> = crate::pattern!(r"^(?:[A-Za-z]:)?[^\s:]*:\d+:");
static BEFORE_COLON: LazyLock<Regex> = crate::pattern!(r"^(?:[A-Za-z]:[\\/])?[^:]*");

/// The host's `grep` lists hits under their file's path, and shown without it they would seem another file's.
pub(super) fn is_under_a_path(line: &str) -> bool {
    line.starts_with("Line ")
}

/// The file of a line beside a hit. A hit's own path may look the same, as `v1.0-2026-notes.md` does.
fn file_beside_hit(line: &str) -> Option<&str> {
    Some(BESIDE_HIT.captures(line).filter(|_| !NUMBERED_HIT.is_match(line))?.get(1)?.as_str())
}

/// The file that a line of a search's output starts with.
pub(super) fn file_of(line: &str) -> &str {
    let start = clip(line, LINE_BYTES);
    file_beside_hit(start).or_else(|| Some(BEFORE_COLON.find(start)?.as_str())).unwrap_or(start)
}

fn is_heading(lines: &[&str], line: usize) -> bool {
    !is_under_a_path(lines[line]) && lines.get(line + 1).is_some_and(|next| is_under_a_path(next))
}

/// The lines of each file or folder, hits before the lines beside them.
pub(super) fn groups<'a>(lines: &[&'a str], shape: Shape) -> IndexMap<&'a str, Vec<usize>> {
    let mut groups: IndexMap<&str, Vec<usize>> = IndexMap::new();
    let mut heading = "";
    for (line, text) in lines.iter().enumerate().filter(|(_, text)| !matches!(**text, "" | "--")) {
        let group = match shape {
            Shape::Listing => text.rsplit_once(['/', '\\']).map_or("", |(folder, _)| folder),
            _ if is_heading(lines, line) => {
                heading = text;
                heading
            }
            _ if is_under_a_path(text) || text.starts_with(|c: char| c.is_ascii_digit()) => heading,
            _ => {
                heading = file_of(text);
                heading
            }
        };
        groups.entry(group).or_default().push(line);
    }
    if shape == Shape::Search {
        let is_beside_hit =
            |line: &usize| !is_heading(lines, *line) && file_beside_hit(lines[*line]).is_some();
        groups.values_mut().for_each(|group| group.sort_by_cached_key(is_beside_hit));
    }
    groups
}
