//! `expand_result`'s `grep` and `lines`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};

use super::arguments::{Arguments, invalid};
use crate::RecallError;
use crate::text::{Page, gap};

const CONTEXT_LINES: usize = 2;
/// Of a longer line, `grep` shows only the second number of bytes around each match.
const LONG_LINE_BYTES: usize = 4_000;
const CONTEXT_BYTES: usize = 300;

static ESCAPE: LazyLock<Regex> = crate::pattern!(r"\\.");

pub(super) fn narrow(page: &mut Page, arguments: &Arguments<'_>) -> Result<(), RecallError> {
    let (pattern, range) = (arguments.text("grep")?, arguments.text("lines")?);
    if pattern.is_none() && range.is_none() {
        return Ok(());
    }
    let lines: Vec<_> = page.body.split_inclusive('\n').collect();
    let (body, what) = match (pattern, range) {
        (Some(pattern), _) => grep(&lines, &compile(pattern)?),
        (None, range) => {
            let chosen = select(range.unwrap_or_default(), lines.len())?;
            (lines[chosen.clone()].concat(), format!("{}-{}", chosen.start + 1, chosen.end))
        }
    };
    page.narrow(body, &what, lines.len());
    Ok(())
}

/// The `regex` crate matches in linear time, so no pattern can hang.
fn compile(pattern: &str) -> Result<Regex, RecallError> {
    // Unicode's word boundaries are hundreds of times slower, and see none between Chinese and a Latin word.
    let boundary = |escape: &Captures<'_>| match &escape[0] {
        boundary @ (r"\b" | r"\B") if pattern.is_ascii() => format!("(?-u:{boundary})"),
        other => other.to_owned(),
    };
    RegexBuilder::new(&ESCAPE.replace_all(pattern, boundary)).case_insensitive(true).build().map_err(
        |error| RecallError::BadPattern(error.to_string().lines().next_back().unwrap_or_default().to_owned()),
    )
}

/// Joins `next` to the last range if they meet.
fn extend(ranges: &mut Vec<Range<usize>>, next: Range<usize>) {
    match ranges.last_mut() {
        Some(last) if last.end >= next.start => last.end = next.end,
        _ => ranges.push(next),
    }
}

fn grep(lines: &[&str], regex: &Regex) -> (String, String) {
    let line = |at: usize| lines[at].trim_suffix('\n').trim_suffix('\r');
    let (mut groups, mut matches) = (Vec::new(), 0);
    for at in (0..lines.len()).filter(|at| regex.is_match(line(*at))) {
        matches += 1;
        extend(&mut groups, at.saturating_sub(CONTEXT_LINES)..lines.len().min(at + CONTEXT_LINES + 1));
    }
    let numbered = |group: Range<usize>| {
        group.map(|at| format!("{}: {}\n", at + 1, around_matches(line(at), regex))).collect::<String>()
    };
    (groups.into_iter().map(numbered).collect::<Vec<_>>().join("--\n"), format!("grep matches {matches}"))
}

fn around_matches(line: &str, regex: &Regex) -> String {
    if line.len() <= LONG_LINE_BYTES {
        return line.to_owned();
    }
    let around = |found: Range<usize>| {
        line.floor_char_boundary(found.start.saturating_sub(CONTEXT_BYTES))
            ..line.ceil_char_boundary(found.end + CONTEXT_BYTES)
    };
    let mut parts = Vec::new();
    regex.find_iter(line).for_each(|found| extend(&mut parts, around(found.range())));
    if parts.is_empty() {
        parts.push(around(0..0));
    }
    let (mut text, mut at) = (String::new(), 0);
    for part in parts.into_iter().chain(std::iter::once(line.len()..line.len())) {
        if part.start > at {
            text += &gap(part.start - at);
        }
        at = part.end;
        text += &line[part];
    }
    text
}

/// The positions of the lines that `range` names, of `count` in all.
fn select(range: &str, count: usize) -> Result<Range<usize>, RecallError> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let bounds = match (first.trim().parse::<usize>(), last.trim()) {
        (Ok(first), "" | "0") => Some((first, usize::MAX)),
        (Ok(first), last) => last.parse().ok().map(|last| (first, last)),
        _ => None,
    };
    let (first, last) =
        (bounds.map(|(first, last)| (first.max(1), last)).filter(|(first, last)| first <= last))
            .ok_or_else(|| invalid("lines", "a range such as \"10-40\"", range))?;
    if first > count { Err(RecallError::PastTheEnd(count)) } else { Ok(first - 1..last.min(count)) }
}
