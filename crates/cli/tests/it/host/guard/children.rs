//! Subagents take the switch and the contract from their live parent.

use serde_json::json;
use stow_eval::Release;
use stow_log::Format;

use super::trial::{Outcome, Step, Trial, call, checkpoint, confirm, contract, edit, first_contract, read};
use crate::host::faults::eventually;
use crate::host::rig::{ROOT, Rig};
use crate::host::sealing::delegate;

/// Has the session delegate, after `before`. Returns the child's id and what became of its calls.
fn delegated(trial: &mut Trial, before: Vec<Step>, tool: &str, steps: Vec<Step>) -> (String, Vec<Outcome>) {
    let marker = format!("HELP {} at {}.", trial.session, trial.rig.requests(&trial.session).len());
    trial.rig.child(&marker, trial.moves(steps));
    let moves = trial.moves(before).into_iter().chain([delegate(&trial.rig, tool, &marker)]);
    trial.rig.queue(&trial.session, moves);
    trial.turn("Have a subagent do it.", []);
    // A background child's end wakes its parent, which must not take replies meant for a later turn.
    if trial.rig.format() >= Format::V4 {
        eventually(|| {
            let parents = trial.last();
            parents.count("Its closing message") == parents.count("started subagent")
        });
    }
    trial.rig.host().settle().unwrap();
    let last = trial.rig.child_requests(&marker).pop().unwrap();
    (last.session.clone(), trial.outcomes(&last))
}

pub fn child_of(
    trial: &mut Trial,
    tool: &str,
    steps: impl IntoIterator<Item = Step>,
) -> (String, Vec<Outcome>) {
    delegated(trial, vec![confirm()], tool, steps.into_iter().collect())
}

/// Resumes the child alone, in a new host.
pub fn orphan(trial: &mut Trial, child: &str) {
    trial.rig.stop();
    child.clone_into(&mut trial.session);
    trial.resume();
}

on_hosts!(a_child_works_under_its_parents_switch_and_contract: v4; long v0);
fn a_child_works_under_its_parents_switch_and_contract(release: Release) {
    let mut trial = Trial::on(Rig::new(release, json!({})));
    trial.rig.site.write("a.txt", "count:\n").unwrap();
    trial.turn("Hello.", []);
    trial.command("/stow guard on");

    let (_, mut early) = delegated(&mut trial, Vec::new(), "subagent", vec![read("a.txt"), edit("a.txt")]);
    early.pop().unwrap().blocked("Your parent agent has no contract");

    let steps = vec![
        read("a.txt"),
        edit("a.txt"),
        edit("a.txt"),
        contract(json!({"outcome": "Anything goes"})),
        checkpoint(json!({"item": "count", "state": "done", "calls": ["a.txt"]})),
    ];
    let (child, outcomes) = delegated(&mut trial, vec![first_contract()], "subagent", steps);
    let [_, uninformed, informed, revision, progress] = outcomes.try_into().unwrap();
    uninformed.blocked("Outcome: `The count goes up`");
    informed.ran();
    revision.blocked("are your parent agent's");
    progress.blocked("are your parent agent's");

    let (_, mut stale) =
        delegated(&mut trial, Vec::new(), "subagent", vec![confirm(), read("a.txt"), edit("a.txt")]);
    stale.pop().unwrap().blocked("answers the user's latest words");

    // A fork has its parent's history, and so the contract, but has read nothing in its own right.
    let (_, mut forked) =
        child_of(&mut trial, "subagent_fork", [edit("a.txt"), read("a.txt"), edit("a.txt")]);
    let [unread, _, reread] = forked.split_off(forked.len() - 3).try_into().unwrap();
    assert!(!unread.blocked("You have not seen a.txt").contains("contract"));
    reread.ran();

    // Only the parent's log has the switch.
    orphan(&mut trial, &child);
    trial.turn("Go on.", [call("publish", json!({}))]).blocked("no longer live");
    assert_eq!(trial.text("a.txt"), "count:++\n");
    ROOT.clone_into(&mut trial.session);
    trial.rig.finish();
}
