//! What kind of output a result is, judged by its call and by its lines.

use std::sync::LazyLock;

use regex::Regex;

use crate::action::Action;
use crate::pattern;
use crate::transcript::{Call, Transcript};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    Search,
    Listing,
    Log,
    Data,
    Prose,
    /// The same text is still in view.
    Repeat,
}

pub(crate) static PROBLEM: LazyLock<Regex> = pattern!(
    r"(?i-u:error\b|\bfail(?:ed|ure|ing)?\b|\bpanic(?:ked)?\b|exception\b|traceback|\bfatal\b|\bnot ok\b|not found|no such|denied)|错误|失败|[✗✕✖]"
);
static HIT: LazyLock<Regex> = pattern!(r"^(?:[^\s:]*[./][^\s:]*:(?:\d+:|[^:\d])|\d+:\D)");
static LISTED: LazyLock<Regex> =
    pattern!(r"^(?:[-dl][-rwxsStT]{9}|[│├└ ]*[├└]─|(?:\s*\S{1,8}\s+)?[^\s:]*[./][^\s:]*$)");
static CODE: LazyLock<Regex> = pattern!(
    r"[{};]\s*$|\):\s*$|=>|^\s*(?:\d+\W\s*)?(?:def|class|fn|func|function|import|from|export|const|let|var|pub|use|return|if|for|while|end|package|#include)\b"
);
static DIFF: LazyLock<Regex> = pattern!(r"(?m)^(?:@@ -\d|diff --git |\+\+\+ )");
/// How compilers and linters point into the source lines that they quote.
static UNDERLINE: LazyLock<Regex> = pattern!(r"^[\s|│]+[\^~]+(?:\s|$)");
static LOGGED: LazyLock<Regex> = pattern!(
    r"\d\d:\d\d:\d\d|(?i-u:\b(?:info|warn(?:ing)?|debug|trace|error|pass(?:ed)?|fail(?:ed)?|ok|test|compiling|download(?:ing|ed))\b)|[✓✔✗]|\d ?ms\b"
);
/// Tools of other plugins that return a file or a page for the model to read.
static READER: LazyLock<Regex> = pattern!(r"(?i-u)read|view|file|cat\b|diff|source|code");

/// Lines sampled to judge a shape.
const SAMPLE: usize = 400;
const CODE_SHARE: f64 = 0.15;
const UNDERLINE_SHARE: f64 = 0.04;

impl Shape {
    pub const ALL: [Self; 6] =
        [Self::Search, Self::Listing, Self::Log, Self::Data, Self::Prose, Self::Repeat];

    /// The size from which it folds.
    pub fn least_bytes(self) -> usize {
        match self {
            Self::Search | Self::Log | Self::Data => 4_000,
            // A listing is asked for in order to pick a name, and any name left out may be the one.
            Self::Listing => 12_000,
            Self::Prose => 24_000,
            Self::Repeat => 1_000,
        }
    }

    /// `None` for what is never folded: source code, diffs, file reads and recalled text.
    pub fn of(transcript: &Transcript, call: &Call<'_>, output: &str) -> Option<Self> {
        let is_exempt = |call: Call<'_>| call.action.is_reading() || *call.action == Action::Recall;
        let may_fold = match call.action {
            Action::Search { .. } | Action::Shell(_) | Action::JobOutput { .. } => !is_exempt(*call),
            Action::Program => !transcript.nested_calls(call.id).any(is_exempt),
            Action::Other => !READER.is_match(call.name),
            _ => false,
        };
        if !may_fold || output.len() < Self::Log.least_bytes() {
            return None;
        }
        match call.name {
            "grep" => Some(Self::Search),
            "glob" => Some(Self::Listing),
            _ => Self::of_text(output),
        }
    }

    fn of_text(output: &str) -> Option<Self> {
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        let sample: Vec<_> = lines.iter().step_by(lines.len() / SAMPLE + 1).collect();
        let share = |test: &dyn Fn(&str) -> bool| {
            sample.iter().filter(|line| test(line)).count() as f64 / sample.len().max(1) as f64
        };
        let matching = |pattern: &Regex| share(&|line| pattern.is_match(line));
        let is_json =
            output.trim_start().starts_with(['{', '[']) && share(&|line| line.contains("\":")) >= 0.3;
        Some(match () {
            () if DIFF.is_match(output) => return None,
            () if is_json => Self::Data,
            () if matching(&UNDERLINE) >= UNDERLINE_SHARE => Self::Log,
            () if matching(&HIT) >= 0.6 => Self::Search,
            () if matching(&CODE) >= CODE_SHARE => return None,
            () if matching(&LISTED) >= 0.6 => Self::Listing,
            () if matching(&LOGGED) >= 0.3 => Self::Log,
            () if share(&is_sentence) >= 0.2 => Self::Prose,
            () => Self::Data,
        })
    }
}

fn is_sentence(line: &str) -> bool {
    let line = line.trim_end();
    line.contains(['。', '，'])
        || line.split(' ').count() >= 8 && (line.ends_with(['.', '?', '!', ':']) || line.contains(". "))
}
