//! The working note: what the next few steps are likely to need. Each seal replaces the last one's.

use std::ops::Range;

use indexmap::IndexSet;
use stow_log::Block;

use super::files::{self, Excerpt};
use super::layout::{Kind, Layout};
use super::view::{View, paths_in};
use crate::action::Action;
use crate::authority::Quote;
use crate::text;
use crate::transcript::{Call, StepIx, Transcript};

const RECENT_STEPS: usize = 14;
/// How far back the values in the kept step are traced.
const SOURCE_STEPS: usize = 40;
const EXCERPT_BYTES: usize = 6_000;
const COMMAND_BYTES: usize = 2_800;
const PATH_BYTES: usize = 1_000;
const SOURCE_BYTES: usize = 1_200;
/// A step that writes a whole file uses too many words to trace each one.
const MAX_TRACED_VALUES: usize = 64;

pub(crate) struct Note<'a> {
    pub state: Vec<Quote<'a>>,
    pub excerpts: Vec<Excerpt>,
    /// Recent commands that name something which the entries do not.
    pub commands: Vec<(Call<'a>, &'a str)>,
    /// Paths that recent searches and commands listed.
    pub paths: Vec<String>,
    /// The sealed lines that the step kept raw took its values from.
    pub sources: Vec<(Call<'a>, String)>,
}

impl<'a> Note<'a> {
    pub(super) fn of(
        transcript: &'a Transcript,
        layout: &Layout,
        state: Vec<Quote<'a>>,
        view: &mut View,
        share: f64,
    ) -> Self {
        let allowance = |bytes: usize| (bytes as f64 * share) as usize;
        let kept = kept_step(transcript, layout);
        let end = kept.unwrap_or(transcript.steps.len());
        let recent = end.saturating_sub(RECENT_STEPS)..end;
        let excerpts = files::excerpts(transcript, view, allowance(EXCERPT_BYTES));
        let commands = commands(transcript, recent.clone(), view, allowance(COMMAND_BYTES));
        let sources = kept.map_or_default(|step| sources(transcript, step, view, allowance(SOURCE_BYTES)));
        let paths = listed_paths(transcript, recent, view, allowance(PATH_BYTES));
        Self { state, excerpts, commands, paths, sources }
    }
}

/// The latest step, if its results are still to be seen and so stay raw.
fn kept_step(transcript: &Transcript, layout: &Layout) -> Option<StepIx> {
    let last = transcript.steps.len().checked_sub(1)?;
    let is_it = |position: usize| transcript.nodes[transcript.surface.nodes()[position].1].step == Some(last);
    layout
        .units
        .iter()
        .rfind(|unit| is_it(unit.span.start))
        .filter(|unit| unit.kind == Kind::Fixed)
        .map(|_| last)
}

/// Takes `text` out of the allowance and into view, unless it is in view already or does not fit.
fn admit(text: &str, view: &mut View, left: &mut usize) -> bool {
    let is_admitted = text.len() <= *left && !view.shows(text);
    if is_admitted {
        *left -= text.len();
        view.add(text);
    }
    is_admitted
}

fn latest_calls(transcript: &Transcript, steps: Range<StepIx>) -> impl Iterator<Item = Call<'_>> {
    steps.rev().flat_map(|step| transcript.calls(step).rev())
}

fn commands<'a>(
    transcript: &'a Transcript,
    steps: Range<StepIx>,
    view: &mut View,
    mut left: usize,
) -> Vec<(Call<'a>, &'a str)> {
    let mut commands: Vec<_> = latest_calls(transcript, steps)
        .filter_map(|call| match call.action {
            Action::Shell(command) => Some((call, command.as_str())),
            _ => None,
        })
        .filter(|(_, command)| {
            let line = text::one_line(command, text::RECENT_COMMAND_BYTES);
            line.len() <= left
                && !view.shows_each_word(text::clip(command, text::RECENT_COMMAND_BYTES))
                && admit(&line, view, &mut left)
        })
        .collect();
    commands.reverse();
    commands
}

fn listed_paths(
    transcript: &Transcript,
    steps: Range<StepIx>,
    view: &mut View,
    mut left: usize,
) -> Vec<String> {
    const PER_RESULT: usize = 8;
    let mut paths = Vec::new();
    for call in latest_calls(transcript, steps) {
        // What a program saw was not necessarily shown to the model.
        if call.id.nested.is_none() && matches!(call.action, Action::Search { .. } | Action::Shell(_)) {
            let output = call.text();
            let distinct: IndexSet<_> = paths_in(text::clip(&output, 8_000)).collect();
            let shown = distinct.into_iter().filter(|path| transcript.has_shown(&call, path));
            let new = shown.take(4 * PER_RESULT).filter(|path| admit(path, view, &mut left));
            paths.extend(new.take(PER_RESULT).map(str::to_owned));
        }
    }
    paths
}

/// A model that sees itself use a value from nowhere learns to invent values.
fn sources<'a>(
    transcript: &'a Transcript,
    kept: StepIx,
    view: &mut View,
    mut left: usize,
) -> Vec<(Call<'a>, String)> {
    let mut used: String = transcript.direct_calls(kept).map(|call| call.input_text()).collect();
    for block in &transcript.reply_of(kept).blocks {
        if let Block::Text(text) | Block::Reasoning(text) = block {
            used.extend([text, "\n"]);
        }
    }
    let words = used.split(|c: char| !(c.is_ascii_alphanumeric() || "_-.".contains(c)));
    let is_value = |word: &&str| word.len() >= 4 && word.contains(|c: char| c.is_ascii_digit());
    let values: IndexSet<_> = words.map(|word| word.trim_matches(['.', '-'])).filter(is_value).collect();

    let results: Vec<_> = latest_calls(transcript, kept.saturating_sub(SOURCE_STEPS)..kept)
        .filter(|call| call.id.nested.is_none())
        .map(|call| (call, call.text()))
        .collect();
    let mut sources = Vec::new();
    for value in values.into_iter().take(MAX_TRACED_VALUES) {
        if view.shows(value) {
            continue;
        }
        let found = results.iter().find_map(|(call, output)| Some((*call, output, output.find(value)?)));
        if let Some((call, output, at)) = found {
            let line = text::line_around(output, at..at + value.len(), text::SOURCE_LINE_BYTES);
            if transcript.has_shown(&call, line) && admit(line, view, &mut left) {
                sources.push((call, line.to_owned()));
            }
        }
    }
    sources.sort_by_key(|(call, _)| call.id);
    sources
}
