//! What `contract` and `checkpoint` answer.

use crate::action::Action;
use crate::guard::{Contract, Control, Item, Settlement, State};
use crate::text::marks::END_MARK;
use crate::text::quoting::{span, word};
use crate::transcript::Call;

const PROGRESS: &str = "Progress: ";
const SUBJECT_BYTES: usize = 200;

/// How a successful result starts.
pub(crate) fn mark(control: Control) -> &'static str {
    match control {
        Control::Contract => "[stow v1 contract: ",
        Control::Checkpoint => "[stow v1 checkpoint: ",
    }
}

/// On one line, so that it cannot end the block or start an entry.
fn whole(text: &str) -> String {
    span(text, usize::MAX)
}

/// Each item after its parent, with its depth.
fn outline<'a>(contract: &'a Contract, parent: Option<&'a str>, depth: usize) -> Vec<(usize, &'a Item)> {
    let branch =
        |item: &'a Item| [(depth, item)].into_iter().chain(outline(contract, Some(&item.id), depth + 1));
    contract.children(parent).flat_map(branch).collect()
}

pub(crate) fn terms(contract: &Contract) -> String {
    let task = &contract.task;
    let mut text = format!(
        "{}revision {}]\nOutcome: {}\n",
        mark(Control::Contract),
        contract.revision,
        whole(&task.outcome)
    );
    for (title, entries) in [
        ("Boundaries", &task.boundaries),
        ("Invariants", &task.invariants),
        ("Acceptance", &task.acceptance),
        ("Watched files", &contract.watch),
    ] {
        text.extend(entries.first().map(|_| format!("{title}:\n")));
        text.extend(entries.iter().map(|entry| format!("- {}\n", whole(entry))));
    }
    text.extend(contract.items.first().map(|_| "Items:\n"));
    for (depth, item) in outline(contract, None, 0) {
        let acceptance = item.acceptance.as_ref().map(|check| format!(", accepted by {}", whole(check)));
        text += &format!(
            "{}- {}: {}{}\n",
            "  ".repeat(depth),
            item.id,
            whole(&item.title),
            acceptance.unwrap_or_default()
        );
    }
    text + END_MARK
}

fn state_name(state: State) -> &'static str {
    match state {
        State::Open => "open",
        State::Active => "active",
        State::Done => "done",
        State::Blocked => "blocked",
        State::Recheck => "to recheck",
    }
}

/// A line to append, or nothing.
fn progress(contract: &Contract) -> String {
    let states: Vec<_> = (outline(contract, None, 0).into_iter())
        .map(|(_, item)| format!("{} {}", item.id, state_name(item.state)))
        .collect();
    if states.is_empty() { String::new() } else { format!("\n{PROGRESS}{}", states.join("; ")) }
}

pub(crate) fn contract(contract: &Contract) -> String {
    terms(contract) + &progress(contract)
}

pub(crate) fn unchanged(contract: &Contract) -> String {
    format!("{}revision {}, unchanged]", mark(Control::Contract), contract.revision)
}

pub(crate) fn checkpoint(
    settlement: Option<Settlement>,
    cited: &[Call<'_>],
    marked: Option<&Contract>,
) -> String {
    let summary = match settlement {
        None => "recorded",
        Some(Settlement::Applied) => "settled as applied",
        Some(Settlement::Partial) => "settled as partly applied",
        Some(Settlement::NotApplied) => "settled as not applied",
    };
    let cited: String = cited.iter().map(|cited| format!("\nVerified: {}", call(cited))).collect();
    format!("{}{summary}]{cited}{}", mark(Control::Checkpoint), marked.map_or_default(progress))
}

pub(crate) fn call(call: &Call<'_>) -> String {
    let subject = match call.action {
        Action::Shell(command) => Some(span(command, SUBJECT_BYTES)),
        other => other.path().map(word),
    };
    let subject = subject.map_or_default(|subject| format!(" {subject}"));
    format!("{}{subject} (turn {}, step {})", word(call.name), call.at.turn, call.at.step)
}

pub(crate) fn report(contract: &Contract) -> String {
    let terms = terms(contract);
    let body = terms.lines().skip(1).filter(|line| *line != END_MARK);
    let mut lines = vec![format!("Contract, revision {}", contract.revision)];
    lines.extend(body.map(str::to_owned));
    lines.extend(contract.items.first().map(|_| PROGRESS.trim_end().to_owned()));
    for (depth, item) in outline(contract, None, 0) {
        let mut line = format!("{}- {}: {}", "  ".repeat(depth), item.id, state_name(item.state));
        line.extend(item.note.iter().map(|note| format!(", {}", whole(note))));
        line.extend(item.calls.iter().map(|call| format!(", citing {}", whole(call))));
        lines.push(line);
    }
    lines.join("\n")
}

/// The terms that a result of `contract` gives, unless it only confirms them.
pub(crate) fn terms_in(result: &str) -> Option<&str> {
    let end =
        result.find(&format!("\n{END_MARK}")).filter(|_| result.starts_with(mark(Control::Contract)))?;
    Some(&result[..=end + END_MARK.len()])
}

/// The items' states that a result of either tool ends with.
pub(crate) fn progress_in(result: &str) -> Option<&str> {
    let is_stows = Control::ALL.into_iter().any(|control| result.starts_with(mark(control)));
    result.lines().next_back()?.strip_prefix(PROGRESS).filter(|_| is_stows)
}
