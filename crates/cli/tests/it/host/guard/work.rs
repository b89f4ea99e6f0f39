//! What ordinary work costs in guarded mode, and that its state lasts.

use std::fs;

use serde_json::json;
use stow_core::Control;
use stow_eval::{Part, Release};

use super::trial::{Trial, bash, call, checkpoint, confirm, contract, edit, first_contract, read};
use crate::host::rig::{RESTORED, ROOT, Rig, SEALED};

fn control_calls(trial: &Trial) -> usize {
    let is_control = |part: &&Part| matches!(part, Part::Call { name, .. } if Control::named(name).is_some());
    trial.last().history().filter(is_control).count()
}

on_hosts!(twenty_edits_need_no_control_call_and_continue_needs_one: v4; long v3 v0);
fn twenty_edits_need_no_control_call_and_continue_needs_one(release: Release) {
    let mut trial = Trial::guarded(release);
    trial.rig.site.write("a.txt", "count:\n").unwrap();
    trial.rig.site.write("test.sh", "grep -c + a.txt > report && echo passed\n").unwrap();
    assert!(
        std::process::Command::new("git")
            .args(["init", "-q"])
            .arg(trial.file(""))
            .status()
            .unwrap()
            .success()
    );

    let edits = (0..20).map(|_| edit("a.txt"));
    let checks = [bash("sh test.sh 2>&1 | tail -1"), bash("git status --short")];
    let steps =
        [bash("git status"), first_contract().and(read("a.txt"))].into_iter().chain(edits).chain(checks);
    let status = trial.turn("Raise the count twenty times.", steps).ran();
    let results = trial.outcomes(&trial.last()).into_iter().map(|outcome| outcome.ran()).collect::<Vec<_>>();
    assert!(results[0].contains("No commits yet") && results[23].starts_with("passed"), "{results:?}");
    assert_eq!(status.trim(), "?? a.txt\n?? report\n?? test.sh", "Stow's folder hides itself from git");
    assert_eq!((trial.text("a.txt").matches('+').count(), control_calls(&trial)), (20, 1));

    let requests = trial.rig.requests(ROOT).len();
    trial.turn("continue", [confirm().and(edit("a.txt")).and(edit("a.txt"))]).ran();
    assert_eq!((trial.text("a.txt").matches('+').count(), control_calls(&trial)), (22, 2));
    assert_eq!(trial.rig.requests(ROOT).len() - requests, 2, "one for the edits and one to close the turn");
    trial.rig.finish();
}

on_hosts!(an_informed_retry_passes: v4);
fn an_informed_retry_passes(release: Release) {
    let mut trial = Trial::guarded(release);
    let file = trial.begin(ROOT);
    trial.rig.site.write("spec.md", "Count by one.\n").unwrap();
    let publish = || call("publish", json!({}));
    let steps = [
        contract(json!({"watch": ["spec.md"]})),
        publish(),
        read("spec.md"),
        publish().and(publish()).after_writing(trial.file("spec.md"), "Count by two.\n"),
        publish(),
    ];
    trial.turn("Follow spec.md.", steps);
    let [unread, _, stale, as_stale, informed] = trial.latest();
    unread.blocked("You have not seen spec.md");
    stale.blocked("+Count by two.");
    as_stale.blocked("+Count by two.");
    informed.ran();

    // A message that waits for the next turn stops this one's changes.
    trial.interrupted(vec![confirm()], edit(&file), |host, session| {
        host.prompt(session, &json!([{"type": "text", "text": "Stop at ten."}])).unwrap();
    });
    trial.rig.host().settle().unwrap();
    let [queued] = trial.latest();
    queued.blocked("End this turn now");

    let question =
        call("ask_user_question", json!({"questions": [{"id": "by", "question": "By how much?"}]}));
    trial.go_on([question, edit(&file), confirm().and(edit(&file))]).ran();
    let [unanswered, _, _] = trial.latest();
    unanswered.blocked("The user has spoken");
    trial.rig.finish();
}

on_hosts!(the_human_can_approve_one_unlisted_command: v4; long v3);
fn the_human_can_approve_one_unlisted_command(release: Release) {
    let mut trial = Trial::guarded(release);
    trial.begin(ROOT);
    let answered = |trial: &Trial, answer| bash("touch made").after_writing(trial.signal("answer"), answer);
    trial.go_on([answered(&trial, "rejected")]).blocked("`sh test.sh`");
    assert!(
        fs::read_to_string(trial.signal("asked")).unwrap().contains("`touch made`")
            && !trial.file("made").exists()
    );
    trial.go_on([answered(&trial, "allowed-once")]).ran();
    assert!(trial.file("made").exists());
    trial.go_on([bash("touch made")]).blocked("the user has not approved it");
    trial.rig.finish();
}

on_hosts!(the_contract_outlasts_seals_compaction_and_resume_and_is_displayed: v4; long v0);
fn the_contract_outlasts_seals_compaction_and_resume_and_is_displayed(release: Release) {
    let mut trial = Trial::on(Rig::eager(release));
    trial.turn("Hello.", []);
    assert!(trial.command("/stow guard on").contains("Changes wait for the agent's first contract."));
    let file = trial.begin(ROOT);
    let done = checkpoint(json!({"item": "count", "state": "done", "calls": [file], "note": "Raised once"}));
    trial.go_on([edit(&file), done]).ran();
    let shows_state = |trial: &Trial| {
        trial.last().count("Outcome: `The count goes up`") == 1 && trial.last().shows("count done")
    };

    trial.rig.work("alpha");
    trial.rig.work("beta");
    trial.go_on([edit(&file)]).ran();
    assert!(trial.last().shows(SEALED) && trial.last().shows("The contract in force") && shows_state(&trial));

    trial.turn("Thank you.", []);
    trial.rig.host().compact(ROOT).unwrap();
    trial.rig.restart();
    trial.go_on([read(&file), edit(&file)]).ran();
    assert!(trial.last().shows(RESTORED) && shows_state(&trial));

    let state = "- count: done, `Raised once`, citing `root.txt`";
    let status = trial.command("/stow guard");
    assert!(status.contains("Contract, revision 1") && status.ends_with(state), "{status}");
    trial.rig.finish();
    assert!(trial.rig.stow(&["show", ROOT]).ok().out.contains(state));
    let shown = trial.rig.stow(&["show", ROOT, "--json"]).json();
    assert_eq!(shown["guard"]["contract"]["items"][0]["state"], "done");
    assert_eq!(shown["guard"]["is_confirmed"], false);
}

on_hosts!(a_file_is_known_by_what_it_is_and_not_by_its_spelling: v4);
fn a_file_is_known_by_what_it_is_and_not_by_its_spelling(release: Release) {
    let mut trial = Trial::guarded(release);
    let file = trial.begin(ROOT);
    trial.rig.site.write(&format!("sub/{file}"), "count:\n").unwrap();
    std::os::unix::fs::symlink(trial.file(&file), trial.file("sub/link")).unwrap();
    let enter = call("working_directory", json!({"cd": "sub"}));
    trial.go_on([enter, edit(&file), edit("link"), edit(&format!("../{file}")), edit("../.dsh-stow/lock")]);
    let [entered, namesake, linked, above, lock] = trial.latest();
    entered.ran();
    namesake.blocked("You have not seen root.txt");
    linked.ran();
    above.ran();
    lock.blocked("Only the user may change it");
    assert!(trial.text(&file).starts_with("count:++\n"));
    trial.rig.finish();
}
