//! Which parts of a result to keep. Every kept part is exact.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::groups::{file_of, groups, is_under_a_path};
use super::{PROBLEM, Shape};
use crate::spill::Spill;
use crate::text::clip;

/// Of the size from which its kind folds; errors come on top.
const KEPT_PERCENT: usize = 35;
pub(super) const LINE_BYTES: usize = 240;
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

static COMPILER_ERROR: LazyLock<Regex> = crate::pattern!(r"(?m)(?:^|: | - )error(?:\[\w+\]| TS\d+)?: ");
/// A frame of a stack, or a source line that a compiler quotes after its number.
static UNDER_PROBLEM: LazyLock<Regex> = crate::pattern!(r"^(?:[ \t]|\d+ +[|│])");

pub(crate) struct Digest<'a> {
    pub shape: Shape,
    pub lines: Vec<&'a str>,
    /// By line, the bytes of it that are kept, in order.
    pub kept: BTreeMap<usize, Vec<Range<usize>>>,
    /// How many lines have the numbers that recall gives them. It reads the whole of what the host has spilled.
    pub numbered: usize,
}

impl<'a> Digest<'a> {
    pub fn of(output: &'a str, shape: Shape, has_failed: bool) -> Self {
        let lines: Vec<_> = output.lines().collect();
        let before_cut = Spill::of(output).map(|spill| spill.lines_before_cut());
        let mut digest =
            Self { shape, numbered: before_cut.unwrap_or(lines.len()), lines, kept: BTreeMap::new() };
        // The gap before the host's cut ends here, so that it can be numbered.
        if let Some(last) = before_cut.and_then(|count| count.checked_sub(1)) {
            digest.take([last].into_iter(), usize::MAX);
        }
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
    fn keep_each_group(&mut self, budget: usize, names_budget: usize) {
        let groups = groups(&self.lines, self.shape);
        // Which files matched is most of a search's answer, so their names have allowances of their own.
        self.take(groups.values().map(|lines| lines[0]), budget);
        let (shown, unshown): (Vec<_>, Vec<_>) =
            groups.iter().partition(|(_, lines)| self.kept.contains_key(&lines[0]));
        if self.shape == Shape::Search {
            self.keep_names(unshown.into_iter().map(|(name, lines)| (*name, lines[0])), names_budget);
        }
        let nth = |rank: usize| shown.iter().filter_map(move |(_, lines)| lines.get(rank).copied());
        let deepest = shown.iter().map(|(_, lines)| lines.len()).max().unwrap_or(0);
        let depth = if shown.len() > 2 && self.shape == Shape::Search { HITS_PER_FILE + 1 } else { deepest };
        self.take((1..depth).flat_map(nth), budget * 2 / 3);
    }

    /// Keeps only the name of each file, where its line starts with it.
    fn keep_names(&mut self, files: impl Iterator<Item = (&'a str, usize)>, mut budget: usize) {
        for (name, line) in files {
            if self.lines[line].starts_with(name)
                && let Some(left) = budget.checked_sub(name.len() + 2 * GAP_BYTES)
            {
                budget = left;
                self.keep(line, 0..name.len());
            }
        }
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
