//! Which parts of a result to keep. Every kept part is exact.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::{PROBLEM, Shape};
use crate::text::clip;

/// Of the size from which its kind folds; errors come on top.
const KEPT_PERCENT: usize = 35;
const LINE_BYTES: usize = 240;
/// The last line may be the host's notice of a spill, with its path.
const LAST_LINE_BYTES: usize = 600;
const PROBLEM_CONTEXT_LINES: usize = 2;
const STACK_LINES: usize = 20;
/// After a failure, the summary and the failing case are usually at the end.
const FAILURE_TAIL_LINES: usize = 30;
const HITS_PER_FILE: usize = 5;
/// Of a search's output, for the names of the files whose hits did not fit.
const NAMES_PERCENT: usize = 20;
/// What a gap's marker costs.
const GAP_BYTES: usize = 16;

/// A line that `grep` prints beside a hit, as `path-12-text`.
static BESIDE_HIT: LazyLock<Regex> = crate::pattern!(r"^((?:[A-Za-z]:)?[^\s:]*?\.\w+)-\d+-");
static NUMBERED_HIT: LazyLock<Regex> = crate::pattern!(r"^(?:[A-Za-z]:)?[^\s:]*:\d+:");
static BEFORE_COLON: LazyLock<Regex> = crate::pattern!(r"^(?:[A-Za-z]:[\\/])?[^:]*");
static COMPILER_ERROR: LazyLock<Regex> = crate::pattern!(r"(?m)(?:^|: | - )error(?:\[\w+\]| TS\d+)?: ");
/// A frame of a stack, or a source line that a compiler quotes after its number.
static UNDER_PROBLEM: LazyLock<Regex> = crate::pattern!(r"^(?:[ \t]|\d+ +[|│])");

pub(crate) struct Digest<'a> {
    pub shape: Shape,
    pub lines: Vec<&'a str>,
    /// By line, the bytes of it that are kept, in order.
    pub kept: BTreeMap<usize, Vec<Range<usize>>>,
}

/// The host's `grep` lists hits under their file's path, and shown without it they would seem another file's.
fn is_under_a_path(line: &str) -> bool {
    line.starts_with("Line ")
}

/// The file of a line beside a hit. A hit's own path may look the same, as `v1.0-2026-notes.md` does.
fn file_beside_hit(line: &str) -> Option<&str> {
    Some(BESIDE_HIT.captures(line).filter(|_| !NUMBERED_HIT.is_match(line))?.get(1)?.as_str())
}

/// The file that a line of a search's output starts with.
fn file_of(line: &str) -> &str {
    let start = clip(line, LINE_BYTES);
    file_beside_hit(start).or_else(|| Some(BEFORE_COLON.find(start)?.as_str())).unwrap_or(start)
}

impl<'a> Digest<'a> {
    pub fn of(output: &'a str, shape: Shape, has_failed: bool) -> Self {
        let mut digest = Self { shape, lines: output.lines().collect(), kept: BTreeMap::new() };
        let (budget, count) = (shape.least_bytes() * KEPT_PERCENT / 100, digest.lines.len());
        // The exit status, and the host's or the tool's closing words.
        for line in count.saturating_sub(2)..count {
            if !is_under_a_path(digest.lines[line]) {
                digest.keep_ends(line, LAST_LINE_BYTES);
            }
        }
        if has_failed {
            digest.take((0..count).rev().take(FAILURE_TAIL_LINES), usize::MAX);
        }
        digest.keep_problems(match shape {
            // A pipe hides the exit status of a build.
            _ if has_failed || COMPILER_ERROR.is_match(output) => usize::MAX,
            Shape::Search | Shape::Listing => budget / 4,
            _ => budget,
        });
        match shape {
            Shape::Search | Shape::Listing => {
                digest.keep_each_group(budget, output.len() * NAMES_PERCENT / 100)
            }
            _ if output.len() / count.max(1) > budget => {
                (0..count)
                    .step_by(count.div_ceil(4))
                    .for_each(|line| digest.keep_ends(line, budget / count.min(4)));
            }
            Shape::Log => {
                digest.take(0..count, budget / 4);
                digest.take((0..count).rev(), budget / 2);
            }
            Shape::Data | Shape::Prose | Shape::Repeat => {
                digest.take(0..count, budget / 2);
                digest.take((0..count).rev(), budget / 4);
                digest.take(digest.outline().into_iter(), budget / 4);
            }
        }
        digest
    }

    fn keep(&mut self, line: usize, bytes: Range<usize>) {
        let length = self.lines[line].len();
        let start = if bytes.start <= GAP_BYTES { 0 } else { bytes.start };
        let end = if bytes.end + GAP_BYTES >= length { length } else { bytes.end };
        let parts = self.kept.entry(line).or_default();
        parts.push(start..end);
        parts.sort_by_key(|part| part.start);
        parts.dedup_by(|next, part| {
            let meets = next.start <= part.end + GAP_BYTES;
            part.end = if meets { part.end.max(next.end) } else { part.end };
            meets
        });
    }

    fn keep_ends(&mut self, line: usize, bytes: usize) {
        let text = self.lines[line];
        self.keep(line, 0..clip(text, bytes * 2 / 3).len());
        self.keep(line, text.ceil_char_boundary(text.len().saturating_sub(bytes / 3))..text.len());
    }

    /// Keeps the starts of `lines` until `budget` is spent, and returns what is left of it.
    fn take(&mut self, lines: impl Iterator<Item = usize>, mut budget: usize) -> usize {
        let limit = if self.shape == Shape::Prose { 8 * LINE_BYTES } else { LINE_BYTES };
        for line in lines {
            if self.kept.get(&line).is_some_and(|parts| parts[0].start == 0) {
                continue;
            }
            let bytes = clip(self.lines[line], limit).len();
            let opens_gap =
                !self.kept.contains_key(&line.wrapping_sub(1)) && !self.kept.contains_key(&(line + 1));
            let Some(left) = budget.checked_sub(bytes + 1 + if opens_gap { GAP_BYTES } else { 0 }) else {
                return 0;
            };
            budget = left;
            self.keep(line, 0..bytes);
        }
        budget
    }

    /// Each distinct error, with its neighbours and the stack or source under it: the first, then from the last back.
    fn keep_problems(&mut self, mut budget: usize) {
        let mut seen = HashSet::new();
        let mut problems = Vec::new();
        for (line, text) in self.lines.iter().enumerate().filter(|(_, text)| !is_under_a_path(text)) {
            for found in PROBLEM.find_iter(text) {
                let start = text.floor_char_boundary(found.start().saturating_sub(LINE_BYTES / 2));
                let part = clip(&text[start..], 2 * LINE_BYTES);
                // A compiler's errors differ by their place, which is in the line or the one below.
                let identity = match self.lines.get(line + 1).filter(|_| COMPILER_ERROR.is_match(part)) {
                    Some(below) => [part, clip(below, LINE_BYTES)].concat(),
                    None => part.replace(|c: char| c.is_ascii_digit(), ""),
                };
                if seen.insert(identity) {
                    problems.push((line, start..start + part.len()));
                }
            }
        }
        problems.get_mut(1..).unwrap_or_default().reverse();
        for (line, part) in &problems {
            let Some(left) = budget.checked_sub(part.len() / 2 + GAP_BYTES) else { break };
            budget = left;
            self.keep(*line, part.clone());
            if self.shape == Shape::Search {
                self.keep(*line, 0..file_of(self.lines[*line]).len());
            }
        }
        for (line, _) in problems {
            let below = self.lines[line + 1..].iter().take(STACK_LINES);
            let stack = below.take_while(|text| UNDER_PROBLEM.is_match(text)).count();
            let end = self.lines.len().min(line + 1 + stack.max(PROBLEM_CONTEXT_LINES));
            budget = self.take(line.saturating_sub(PROBLEM_CONTEXT_LINES)..end, budget);
        }
    }

    /// The first line for every file or folder before the second for any, so that none goes unmentioned.
    fn keep_each_group(&mut self, budget: usize, mut names_budget: usize) {
        let mut groups = self.groups();
        // Which files matched is most of a search's answer, so their names have allowances of their own.
        self.take(groups.values().map(|lines| lines[0]), budget);
        groups.retain(|name, lines| {
            let is_shown = self.kept.contains_key(&lines[0]);
            let needs_name =
                !is_shown && self.shape == Shape::Search && self.lines[lines[0]].starts_with(name);
            if needs_name && let Some(left) = names_budget.checked_sub(name.len() + 2 * GAP_BYTES) {
                names_budget = left;
                self.keep(lines[0], 0..name.len());
            }
            is_shown
        });
        let nth = |rank: usize| groups.values().filter_map(move |lines| lines.get(rank).copied());
        let deepest = groups.values().map(Vec::len).max().unwrap_or(0);
        let depth = if groups.len() > 2 && self.shape == Shape::Search { HITS_PER_FILE + 1 } else { deepest };
        self.take((1..depth).flat_map(nth), budget * 2 / 3);
    }

    fn is_heading(&self, line: usize) -> bool {
        !is_under_a_path(self.lines[line])
            && self.lines.get(line + 1).is_some_and(|next| is_under_a_path(next))
    }

    /// The lines of each file or folder, hits before the lines beside them.
    fn groups(&self) -> IndexMap<&'a str, Vec<usize>> {
        let mut groups: IndexMap<&str, Vec<usize>> = IndexMap::new();
        let mut heading = "";
        for (line, text) in self.lines.iter().enumerate().filter(|(_, text)| !matches!(**text, "" | "--")) {
            let group = match self.shape {
                Shape::Listing => text.rsplit_once(['/', '\\']).map_or("", |(folder, _)| folder),
                _ if self.is_heading(line) => {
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
        if self.shape == Shape::Search {
            let is_beside_hit =
                |line: &usize| !self.is_heading(*line) && file_beside_hit(self.lines[*line]).is_some();
            groups.values_mut().for_each(|lines| lines.sort_by_cached_key(is_beside_hit));
        }
        groups
    }

    /// Headings, or the outermost keys of indented data.
    fn outline(&self) -> Vec<usize> {
        let depth = |text: &str| text.len() - text.trim_start().len();
        let is_key = |text: &str| text.contains("\":") && (1..=2).contains(&depth(text));
        (0..self.lines.len())
            .filter(|line| self.lines[*line].starts_with('#') || is_key(self.lines[*line]))
            .collect()
    }
}
