//! Refusals. Each says what changed, supplies it where Stow can, and names the way on.

use similar::TextDiff;

use crate::action::Action;
use crate::guard::{Fault, GUARD_FOLDER, Objection, Obstacle};
use crate::text::quoting::{clip, fenced, span, word};

const MARK: &str = "[stow v1 refused: nothing was changed]";
const SETTLE: &str = "Inspect the workspace, then call checkpoint with settle, citing a call that did. The user can \
    instead run /stow guard settle.";
const LINE_BYTES: usize = 300;
const OUTPUT_BYTES: usize = 4_000;
/// A diff's time grows with the square of this.
const MAX_DIFFED_LINES: usize = 4_000;

pub(crate) fn refusal(objections: &[Objection]) -> String {
    objections.iter().fold(MARK.to_owned(), |text, reason| text + "\n" + &objection(reason))
}

pub(crate) fn is_refusal(result: &str) -> bool {
    result.trim_start_matches("Error: ").starts_with(MARK)
}

pub(crate) fn objection(objection: &Objection) -> String {
    match objection {
        Objection::Orphaned => {
            "Your parent agent is no longer live, so no contract covers you. Change nothing, and \
            report what remains to be done."
                .to_owned()
        }
        Objection::NoContract => {
            "There is no contract yet. Call contract with the outcome and its acceptance, then retry."
                .to_owned()
        }
        Objection::ParentUnconfirmed => {
            "Your parent agent has no contract that answers the user's latest words. \
            Report that it must call contract before you can change anything."
                .to_owned()
        }
        Objection::Swapped => "Another plugin altered this call after you made it. Tell the user.".to_owned(),
        Objection::ScriptTooLong(bytes) => {
            format!("A command may be at most {bytes} bytes. Write long text with the file tools.")
        }
        Objection::Protected(path) => {
            format!("{} belongs to guarded mode. Only the user may change it.", word(path))
        }
        Objection::Replaced => "History was replaced after this request began. Check the change against the \
            instructions and the contract now in view, then retry."
            .to_owned(),
        Objection::Unconfirmed(said) if said.is_empty() => {
            "The contract is not in view. Call contract with no arguments, then retry.".to_owned()
        }
        Objection::Unconfirmed(said) => {
            let lines: String = said
                .iter()
                .rev()
                .map(|(turn, start)| format!("\n- turn {turn}: {}", span(start, LINE_BYTES)))
                .collect();
            format!(
                "The user has spoken since your last contract call:{lines}\nCall contract with what that changes, \
                 or with no arguments if it changes nothing, then retry."
            )
        }
        Objection::Waiting { needs_turn_end: true } => {
            "A new message is queued for your next turn. End this turn now to receive it.".to_owned()
        }
        Objection::Waiting { needs_turn_end: false } => {
            "A new message arrived after this request began. It follows: read it, call contract, then retry."
                .to_owned()
        }
        Objection::ContractUnseen(contract) => format!(
            "Your parent agent's contract was not in view. Retry if the change keeps to it:\n{}",
            super::contract(contract)
        ),
        Objection::ExportAltered => format!(
            "The copy of the contract in {GUARD_FOLDER} was altered. It has been rewritten from the log, and \
             the contract stands as you last set it. Tell the user, then retry."
        ),
        Objection::Interrupted(calls) => {
            format!("A crash interrupted {}, with unknown effect. {SETTLE}", calls.join(" and "))
        }
        Objection::ParentUnsettled => {
            "A crash interrupted a change of your parent agent's. Report that it must settle that first."
                .to_owned()
        }
        Objection::Obstacle(Obstacle::Unsettled) => format!(
            "A crash interrupted a change in this workspace; {GUARD_FOLDER}/pending.json names it. {SETTLE}"
        ),
        Objection::Obstacle(Obstacle::Busy) => {
            "Another session is changing this workspace. Retry once its turn has ended, or tell the user."
                .to_owned()
        }
        Objection::Obstacle(Obstacle::Broken(cause)) => format!(
            "Guarded mode cannot keep its lock in the workspace: {}. The user can mend that, or run /stow guard off.",
            span(cause, LINE_BYTES)
        ),
        Objection::Unread(path) => format!(
            "You have not seen {} as it is now. Use the read tool (in a program, return the text), and retry in a later reply.",
            word(path)
        ),
        Objection::Compacted(path) => {
            format!("History was compacted since you saw {}. Read it again, then retry.", word(path))
        }
        Objection::Unreadable { path, cause } => {
            format!("{} cannot be checked: {}.", word(path), span(cause, LINE_BYTES))
        }
        Objection::Changed { path, diff, needs_read } => format!(
            "{} has changed since you saw it{}\n{}",
            word(path),
            diff.as_ref().map_or(".".to_owned(), |diff| format!(":\n{}", fenced(diff))),
            if *needs_read { "Read it again, then retry." } else { "Retry if your change still fits." }
        ),
        Objection::Deleted(path) => {
            format!("{} was deleted after you saw it. Retry if your change still fits.", word(path))
        }
        Objection::Probed { command, output, is_first } => format!(
            "This call depends on what {} prints, which {}:\n{}\nRetry if the call still fits.",
            span(command, LINE_BYTES),
            if *is_first { "you have not seen" } else { "has changed since you saw it" },
            fenced(clip(output, OUTPUT_BYTES))
                + if output.len() > OUTPUT_BYTES { "\n(cut short)" } else { "" },
        ),
        Objection::ProbeFailed { command, cause } => format!(
            "This call depends on what {} prints, which failed: {}. Tell the user.",
            span(command, LINE_BYTES),
            span(cause, LINE_BYTES)
        ),
    }
}

/// `None` if it would take more than `bytes`.
pub(crate) fn diff(old: &str, new: &str, bytes: usize) -> Option<String> {
    let is_small = [old, new].iter().all(|text| text.lines().count() <= MAX_DIFFED_LINES);
    let diff =
        is_small.then(|| TextDiff::from_lines(old, new).unified_diff().context_radius(2).to_string())?;
    Some(diff.trim_end_matches('\n').to_owned()).filter(|diff| diff.len() <= bytes)
}

/// The question for the human, and the refusal for the model if the answer is not yes.
pub(crate) fn unlisted<'a>(
    tool: &str,
    action: &Action,
    allowed: impl Iterator<Item = &'a str>,
) -> (String, String) {
    if *action == Action::Program {
        return (
            "Guarded mode: this program may use Node's own files, processes or network, which it cannot check.".to_owned(),
            format!(
                "{MARK}\nThis program may reach past the tools, and the user has not approved it. Use only \
                 `tools`: no import, require, process, global, globalThis, eval, Function, fetch or WebSocket."
            ),
        );
    }
    let what = if let Action::Shell(script) = action { span(script, OUTPUT_BYTES) } else { word(tool) };
    let allowed: Vec<_> = allowed.map(|command| span(command, LINE_BYTES)).collect();
    let allowed = if allowed.is_empty() { "none".to_owned() } else { allowed.join(", ") };
    (
        format!("Guarded mode: {what} may change things and is not on your list of commands."),
        format!(
            "{MARK}\nThis command may change things, and the user has not approved it. Plain reading commands run, \
             and so do those that the user has listed ({allowed}), without redirects into files, substitutions or \
             loops. Use the file tools, or ask the user to add it to Stow's guard.commands setting."
        ),
    )
}

pub(crate) fn fault(fault: &Fault) -> String {
    let named = |name: &str| span(name, LINE_BYTES);
    let cause = match fault {
        Fault::Refused(reason) => objection(reason),
        Fault::SwitchedOff => "The user has switched guarded mode off. Go on without this tool.".to_owned(),
        Fault::Malformed(cause) => format!("Bad arguments: {}.", named(cause)),
        Fault::TooMany(what, limit) => format!("There may be at most {limit} {what}."),
        Fault::Incomplete => "A contract needs an outcome and at least one entry in acceptance.".to_owned(),
        Fault::BadId(id, bytes) => format!("The id {} must be 1 to {bytes} bytes of letters, digits, `.`, `_` and `-`.", named(id)),
        Fault::Untitled(id) => format!("Item {id} needs a title."),
        Fault::TooDeep(id, levels) => format!("Item {id} is its own ancestor, or more than {levels} levels deep."),
        Fault::NoSuchItem(id) => format!("The contract has no item {}.", named(id)),
        Fault::NotALeaf(id) => format!("Item {id} takes its state from its children. Checkpoint those."),
        Fault::NotTheChilds => "The contract and its items are your parent agent's. Call contract with no arguments \
            to read it, and report your progress or a needed revision."
            .to_owned(),
        Fault::NothingAsked => "Give both item and state, or settle.".to_owned(),
        Fault::NothingToSettle => "No interrupted change is waiting to be settled here.".to_owned(),
        Fault::NoEvidence => "done needs calls: cite at least one that proves it.".to_owned(),
        Fault::NotInspected => "First inspect the workspace as the crash left it. Then, in a later reply, cite that call in calls.".to_owned(),
        Fault::NoSuchCall(name) => format!("No finished call of this session has the id, command, path or tool name {}.", named(name)),
        Fault::CallFailed(name) => format!("The latest call for {} failed or is still running, so it proves nothing.", named(name)),
        Fault::CallTooEarly(name) => format!("The latest call for {} came before the revision that reopened this item. Check it again.", named(name)),
    };
    format!("{MARK}\n{cause}")
}
