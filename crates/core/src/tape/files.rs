//! The working set: the current text of the files under edit, rebuilt from the log.

use std::ops::Range;

use indexmap::IndexMap;
use serde_json::Value;

use super::view::{PathName, View};
use crate::action::Action;
use crate::passage::Passage;
use crate::transcript::{Call, CallId, Transcript};

/// Edits this many steps before the latest one are still part of the same piece of work.
const EDIT_STEPS: usize = 4;
/// A file that is committed, or left alone for longer than this, is no longer under edit.
const IDLE_TURNS: u32 = 3;
const IDLE_STEPS: usize = 20;
/// How far back a file's text is traced.
const HISTORY_STEPS: usize = 200;
const CONTEXT_LINES: usize = 10;
/// A file this small is carried whole.
const SMALL_FILE_BYTES: usize = 3_000;

#[derive(Debug)]
pub(crate) struct Excerpt {
    pub name: PathName,
    /// Only approximate: an edit outside the lines that were read may have moved them.
    pub first_line: Option<usize>,
    pub is_whole: bool,
    pub text: String,
}

/// Consecutive lines of a file. Pieces are never joined, since the file may have changed between them.
struct Piece {
    first_line: Option<usize>,
    is_whole: bool,
    text: String,
}

#[derive(Default)]
struct File {
    /// Oldest first.
    pieces: Vec<Piece>,
}

/// The lines around the latest edits, newest first, within `left` bytes.
pub(super) fn excerpts<'a>(transcript: &'a Transcript, view: &mut View, mut left: usize) -> Vec<Excerpt> {
    let steps = transcript.steps.len();
    let touches: Vec<_> = (steps.saturating_sub(HISTORY_STEPS)..steps)
        .flat_map(|step| transcript.calls(step))
        .filter(|call| call.succeeded())
        .filter_map(|call| Some((resolved_path(&call)?, call)))
        .collect();
    let is_change = |call: &Call<'_>| matches!(call.action, Action::Edit(_) | Action::Write(_));
    let Some((_, latest)) = touches.iter().rfind(|(_, call)| is_change(call)) else { return Vec::new() };
    let is_idle =
        latest.at.turn.saturating_add(IDLE_TURNS) < transcript.turn() || latest.id.step + IDLE_STEPS < steps;
    let mut since = (latest.id.step..steps).flat_map(|step| transcript.calls(step));
    if is_idle || since.any(|call| call.id > latest.id && call.has_delivered()) {
        return Vec::new();
    }
    let mut under_edit: IndexMap<&str, Vec<&Call<'a>>> = IndexMap::new();
    for (path, call) in
        touches.iter().rev().take_while(|(_, call)| call.id.step + EDIT_STEPS >= latest.id.step)
    {
        if is_change(call) {
            under_edit.entry(path).or_default().push(call);
        }
    }

    let mut excerpts = Vec::new();
    for (resolved, changes) in under_edit {
        let mut file = File::default();
        for (_, call) in touches.iter().filter(|(path, _)| path == resolved) {
            file.apply(transcript, call);
        }
        // A write that is still raw shows the file already.
        let is_raw = |call: &Call<'_>| call.id.step + 1 == steps && matches!(call.action, Action::Write(_));
        let Some(path) = changes[0].action.path().filter(|_| !is_raw(changes[0])) else { continue };
        for (piece, lines) in file.windows(&changes) {
            let piece = &file.pieces[piece];
            let all: Vec<_> = piece.text.lines().collect();
            let mut size = 0;
            let fitting = all[lines.clone()].iter().take_while(|line| {
                size += line.len() + 1;
                size <= left
            });
            let shown: Vec<_> = fitting.copied().collect();
            let is_new = shown.iter().any(|line| !view.shows(line.trim()));
            if is_new && shown.len() >= lines.len().min(CONTEXT_LINES) {
                let text = shown.join("\n");
                left -= text.len();
                view.add(&text);
                excerpts.push(Excerpt {
                    name: view.name(path),
                    first_line: piece.first_line.map(|first| first.saturating_add(lines.start)),
                    is_whole: piece.is_whole && shown.len() == all.len(),
                    text,
                });
            }
        }
    }
    excerpts
}

/// The host's absolute path, so that two spellings of one file meet.
fn resolved_path(call: &Call<'_>) -> Option<String> {
    let given = call.action.path()?;
    let result = call.text();
    let between = |start: &str, end: &str| Some(result.strip_prefix(start)?.split_once(end)?.0);
    Some(
        between("<path>", "</path>")
            .or_else(|| between("The file ", " has been "))
            .unwrap_or(given)
            .to_owned(),
    )
}

/// The host's two editors name their arguments differently.
fn argument<'v>(arguments: &'v Value, keys: [&str; 2]) -> Option<&'v str> {
    keys.iter().find_map(|key| arguments[key].as_str())
}

fn written(arguments: &Value) -> Option<&str> {
    argument(arguments, ["content", "file_text"])
}

fn inserted(arguments: &Value) -> &str {
    argument(arguments, ["new_string", "new_str"]).unwrap_or_default()
}

impl File {
    fn apply(&mut self, transcript: &Transcript, call: &Call<'_>) {
        let arguments = call.parsed_arguments();
        let piece = match (call.action, argument(&arguments, ["old_string", "old_str"])) {
            (Action::Read(_), _) => read_piece(&call.text()),
            (Action::Write(_), _) => written(&arguments).map(|text| Piece {
                first_line: Some(1),
                is_whole: true,
                text: text.to_owned(),
            }),
            (_, Some(old)) => self.edit(old, inserted(&arguments), arguments["replace_all"] == true),
            // A change that cannot be replayed leaves nothing known.
            (_, None) => return self.pieces.clear(),
        };
        let Some(piece) = piece else { return };
        if piece.is_whole {
            self.pieces.clear();
        }
        if was_shown(transcript, call, &piece.text) {
            self.pieces.push(piece);
        }
    }

    /// Applies an edit to every piece that holds it. If none does, the new text is a piece by itself.
    fn edit(&mut self, old: &str, new: &str, everywhere: bool) -> Option<Piece> {
        let telling = || old.lines().map(str::trim).filter(|line| line.len() > 3);
        let edges: Vec<_> = telling().take(1).chain(telling().next_back()).collect();
        let mut applied = false;
        self.pieces.retain_mut(|piece| {
            if !old.is_empty() && piece.text.contains(old) {
                piece.text = piece.text.replacen(old, new, if everywhere { usize::MAX } else { 1 });
                applied = true;
                return true;
            }
            // The edit straddles this piece's edge, or the file was changed by other means.
            !piece.is_whole && !edges.iter().any(|edge| piece.text.contains(edge))
        });
        (!applied).then(|| Piece { first_line: None, is_whole: false, text: new.to_owned() })
    }

    /// The lines to carry for `changes`, as a piece and a range in it. Ranges that meet are joined.
    fn windows(&self, changes: &[&Call<'_>]) -> Vec<(usize, Range<usize>)> {
        let mut windows: Vec<(usize, Range<usize>)> = Vec::new();
        for change in changes {
            let arguments = change.parsed_arguments();
            let wanted = if written(&arguments).is_some() { "" } else { inserted(&arguments) };
            let mut pieces = self.pieces.iter().enumerate().rev();
            let Some((ix, piece, at)) =
                pieces.find_map(|(ix, piece)| Some((ix, piece, piece.text.find(wanted)?)))
            else {
                continue;
            };
            let (first, count) = (piece.text[..at].matches('\n').count(), piece.text.lines().count());
            let mut lines = match written(&arguments) {
                _ if piece.is_whole && piece.text.len() <= SMALL_FILE_BYTES => 0..count,
                Some(_) => 0..count,
                // A deletion leaves nothing to find it by.
                None if wanted.trim().is_empty() => continue,
                None => {
                    first.saturating_sub(CONTEXT_LINES)
                        ..count.min(first + wanted.lines().count() + CONTEXT_LINES)
                }
            };
            let mut place = windows.len();
            while let Some(met) = (windows.iter()).position(|(other, range)| {
                *other == ix && range.start <= lines.end && lines.start <= range.end
            }) {
                let (_, range) = windows.remove(met);
                lines = lines.start.min(range.start)..lines.end.max(range.end);
                place = place.min(met);
            }
            windows.insert(place.min(windows.len()), (ix, lines));
        }
        windows
    }
}

/// The host's `read` numbers each line as `N: text`.
fn read_piece(result: &str) -> Option<Piece> {
    let (_, content) = result.split_once("<content>\n")?;
    let numbered: Vec<(usize, &str)> = (content.lines())
        .map_while(|line| {
            let (number, text) = line.split_once(':')?;
            Some((number.parse().ok()?, text.trim_prefix(' ')))
        })
        .collect();
    let first = numbered.first()?.0;
    Some(Piece {
        first_line: Some(first),
        is_whole: first == 1 && content.contains("\n\n(End of file"),
        text: numbered.iter().flat_map(|(_, text)| [*text, "\n"]).collect(),
    })
}

/// An entry must not be the first to show a text, as it would one that was pruned unseen or that a program kept.
fn was_shown(transcript: &Transcript, call: &Call<'_>, text: &str) -> bool {
    if matches!(call.action, Action::Read(_)) && !transcript.has_shown(call, text) {
        return false;
    } else if call.id.nested.is_none() {
        return true;
    }
    let program = transcript.call(CallId { nested: None, ..call.id });
    let seen = program.input_text() + &program.text();
    text.lines().all(|line| Passage::new(line.trim()).is_in(&seen))
}
