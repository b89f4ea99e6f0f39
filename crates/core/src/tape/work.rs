//! What a colleague needs to know about a stretch of steps.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::hash::Hash;

use indexmap::IndexSet;

use super::view::{PathName, View, paths_in};
use crate::action::{Action, started_child};
use crate::fold::PROBLEM;
use crate::text;
use crate::transcript::{Call, CallId, StepIx, Transcript};

const MAX_FILES: usize = 40;
const MAX_BRIEF_FILES: usize = 12;
const MAX_SEARCHES: usize = 10;
const MAX_COMMANDS: usize = 5;
const MAX_FAILURES: usize = 6;
/// How far before a stretch a failure that it mends may lie.
const FAILURE_STEPS: usize = 40;
const MAX_OTHER_CALLS: usize = 6;
const MAX_COMMAND_PATHS: usize = 20;
const REMARK_BYTES: usize = 240;
/// A shorter remark only announces the next call.
const LEAST_REMARK_BYTES: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detail {
    Full,
    /// The files touched and the start of the reply.
    Brief,
    /// Authority alone.
    Bare,
}

/// The latest few of something, oldest first, and how many more there were.
#[derive(Debug)]
pub(crate) struct Latest<T> {
    pub items: Vec<T>,
    pub omitted: usize,
}

/// A call worth a line of its own.
pub(crate) struct Deed<'a> {
    pub call: Call<'a>,
    /// The line of its result that says what went wrong.
    pub problem: Option<String>,
}

#[derive(Default)]
pub(crate) struct Work<'a> {
    pub read: Latest<PathName>,
    pub changed: Latest<PathName>,
    /// Each pattern, with where it was sought and whether it found nothing.
    pub searches: Latest<(&'a str, Option<PathName>, bool)>,
    pub deeds: Latest<Deed<'a>>,
    /// Paths that only the omitted or shortened commands named.
    pub command_paths: Vec<&'a str>,
    /// What the model said between its calls, by step.
    pub remarks: Vec<(u32, Cow<'a, str>)>,
    pub empty_reply: Option<u32>,
    /// How the turn ended, if here and not by completing.
    pub cut_short: Option<&'a str>,
    /// Some of these calls were a program's, whose results the model may not have seen.
    pub has_nested: bool,
    /// The result most likely to be wanted again.
    pub example: Option<Call<'a>>,
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self { items: Vec::new(), omitted: 0 }
    }
}

impl<T> Latest<T> {
    /// Of items with the same key, only the last counts.
    fn of<K: Hash + Eq>(
        items: impl DoubleEndedIterator<Item = T>,
        limit: usize,
        key: impl Fn(&T) -> K,
    ) -> Self {
        let mut seen = IndexSet::new();
        let mut items: Vec<_> = items.rev().filter(|item| seen.insert(key(item))).collect();
        let omitted = items.len().saturating_sub(limit);
        items.truncate(limit);
        items.reverse();
        Self { items, omitted }
    }

    fn map<U>(self, convert: impl FnMut(T) -> U) -> Latest<U> {
        Latest { items: self.items.into_iter().map(convert).collect(), omitted: self.omitted }
    }
}

impl<'a> Work<'a> {
    pub(super) fn of(transcript: &'a Transcript, steps: &[StepIx], detail: Detail, view: &mut View) -> Self {
        if detail == Detail::Bare {
            return Self::default();
        }
        let calls: Vec<_> = steps.iter().flat_map(|step| transcript.calls(*step)).collect();
        let done = || calls.iter().filter(|call| call.succeeded());
        let changed = || {
            done().filter_map(|call| match call.action {
                Action::Write(path) | Action::Edit(path) => Some(path.as_str()),
                _ => None,
            })
        };
        let limit = if detail == Detail::Full { MAX_FILES } else { MAX_BRIEF_FILES };
        let mut work = Self {
            changed: Latest::of(changed(), limit, |path| *path).map(|path| view.name(path)),
            cut_short: steps.last().and_then(|step| cut_short(transcript, *step)),
            example: (calls.iter().filter(|call| call.id.nested.is_none()).copied())
                .max_by_key(|call| (call.has_failed(), call.action.path().is_none(), call.text().len())),
            ..Self::default()
        };
        let changed: IndexSet<_> = changed().collect();
        let read = done().filter_map(|call| call.action.path()).filter(|path| !changed.contains(path));
        let unnamed = read.filter(|path| detail == Detail::Full || !view.tape_shows(path));
        work.read = Latest::of(unnamed, limit, |path| *path).map(|path| view.name(path));
        if detail == Detail::Brief {
            return work;
        }
        let searches = done().filter_map(|call| match call.action {
            Action::Search { pattern, path } => {
                Some((pattern.as_str(), path.as_deref(), call.text().starts_with("No ")))
            }
            _ => None,
        });
        work.searches = Latest::of(searches, MAX_SEARCHES, |(pattern, ..)| *pattern)
            .map(|(pattern, path, found_nothing)| (pattern, path.map(|path| view.name(path)), found_nothing));
        work.deeds = deeds(transcript, &calls, &mending(transcript, steps));
        work.command_paths = command_paths(&calls, &work.deeds.items, view);
        // A closing reply sums up what was said on the way.
        let is_summed_up = steps.last().is_some_and(|step| {
            let turn = transcript.steps[*step].id.turn;
            transcript.turns.get(&turn).is_some_and(|turn| turn.end.as_deref() == Some("completed"))
        });
        if !is_summed_up {
            work.remarks = remarks(transcript, steps);
        }
        let is_empty = |step: &&StepIx| {
            transcript.steps[**step].calls.is_empty() && transcript.reply_of(**step).text().trim().is_empty()
        };
        work.empty_reply = steps.iter().rfind(is_empty).map(|step| transcript.steps[*step].id.step);
        work.has_nested = calls.iter().any(|call| call.id.nested.is_some());
        work
    }
}

fn cut_short(transcript: &Transcript, step: StepIx) -> Option<&str> {
    let turn = transcript.steps[step].id.turn;
    let is_last = transcript.steps.get(step + 1).is_none_or(|next| next.id.turn != turn);
    transcript.turns.get(&turn)?.end.as_deref().filter(|end| is_last && *end != "completed")
}

/// The commands that succeeded after they had failed. Without them a failure on the tape would seem to stand.
fn mending(transcript: &Transcript, steps: &[StepIx]) -> HashSet<CallId> {
    let Some((first, last)) = steps.first().zip(steps.last()) else { return HashSet::new() };
    let (mut failing, mut mending) = (HashSet::new(), HashSet::new());
    let calls = (first.saturating_sub(FAILURE_STEPS)..=*last).flat_map(|step| transcript.calls(step));
    for call in calls {
        let Action::Shell(command) = call.action else { continue };
        if call.has_failed() {
            failing.insert(command);
        } else if failing.remove(command) {
            mending.insert(call.id);
        }
    }
    mending
}

/// Commands, failures and calls of other tools, each with an allowance of its own.
fn deeds<'a>(transcript: &Transcript, calls: &[Call<'a>], mending: &HashSet<CallId>) -> Latest<Deed<'a>> {
    #[derive(PartialEq)]
    enum Group {
        Failure,
        Mending,
        Command,
        Other,
    }
    let group = |call: &Call<'_>| match call.action {
        Action::Plan => None,
        _ if call.has_failed() => Some(Group::Failure),
        Action::Shell(_) if mending.contains(&call.id) => Some(Group::Mending),
        Action::Shell(_) => Some(Group::Command),
        Action::Delegate if started_child(&call.text()).is_none() => None,
        Action::Delegate | Action::Send { .. } | Action::Program | Action::Other => Some(Group::Other),
        _ => None,
    };
    let grouped: Vec<_> = calls.iter().filter_map(|call| Some((group(call)?, *call))).collect();
    let mut all = Latest::default();
    for (wanted, limit) in [
        (Group::Failure, MAX_FAILURES),
        (Group::Mending, MAX_FAILURES),
        (Group::Command, MAX_COMMANDS),
        (Group::Other, MAX_OTHER_CALLS),
    ] {
        let members = grouped.iter().filter(|(group, _)| *group == wanted).map(|(_, call)| *call);
        let latest = Latest::of(members, limit, |call| match call.action {
            Action::Shell(command) => (call.name, command.as_str()),
            _ => (call.name, call.arguments),
        });
        all.omitted += latest.omitted;
        all.items.extend(latest.items.into_iter().map(|call| Deed {
            call,
            problem: (wanted == Group::Failure).then(|| problem_line(transcript, &call)),
        }));
    }
    all.items.sort_by_key(|deed| deed.call.id);
    all
}

fn problem_line(transcript: &Transcript, call: &Call<'_>) -> String {
    let output = call.text();
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_marker = |line: &str| line.starts_with('[') && line.ends_with(']');
    let problems = lines().filter(|line| PROBLEM.is_match(line));
    let mut candidates = problems.chain(lines().rev().filter(|line| !is_marker(line)));
    let shown = candidates.find(|line| transcript.has_shown(call, text::clip(line, text::PROBLEM_BYTES)));
    shown.unwrap_or_default().to_owned()
}

fn command_paths<'a>(calls: &[Call<'a>], listed: &[Deed<'a>], view: &View) -> Vec<&'a str> {
    let command = |call: &Call<'a>| match call.action {
        Action::Shell(command) => Some(command.as_str()),
        _ => None,
    };
    let shown: String = listed
        .iter()
        .filter_map(|deed| command(&deed.call))
        .map(|text| text::clip(text, text::COMMAND_BYTES))
        .collect();
    // Beyond its first lines a command is usually a script or a document.
    let named = calls.iter().rev().filter_map(command).flat_map(|text| paths_in(text::clip(text, 600)));
    let distinct: IndexSet<_> = named.collect();
    let unseen = distinct.into_iter().filter(|path| !shown.contains(path) && !view.tape_shows(path));
    unseen.take(MAX_COMMAND_PATHS).collect()
}

/// The longest remarks, in order: those hold findings, where short ones announce the next call.
fn remarks<'a>(transcript: &'a Transcript, steps: &[StepIx]) -> Vec<(u32, Cow<'a, str>)> {
    let mut remarks: Vec<_> =
        (steps.iter().filter(|step| transcript.ledger.reply_at(transcript.steps[**step].id).is_none()))
            .map(|step| (transcript.steps[*step].id.step, transcript.reply_of(*step).text()))
            .filter(|(_, text)| text.len() >= LEAST_REMARK_BYTES)
            .collect();
    remarks.sort_by_key(|(_, text)| Reverse(text.len()));
    let mut left = REMARK_BYTES;
    remarks.retain(|(_, remark)| {
        let Some(rest) = left.checked_sub(remark.len().min(text::REMARK_BYTES)) else { return false };
        left = rest;
        true
    });
    remarks.sort_by_key(|(step, _)| *step);
    remarks
}
