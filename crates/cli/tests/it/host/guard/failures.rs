//! Crashes, a second writer and an engine that is down.

use std::fs;

use serde_json::json;
use stow_eval::{Host, Release};

use super::trial::{Trial, bash, checkpoint, confirm, edit, first_contract, read};
use crate::host::faults::{engine, engine_pids, eventually, is_running, replace_engine, signal};
use crate::host::rig::{ROOT, Rig};

on_hosts!(work_resumes_once_a_crash_is_settled: v4; long v0);
fn work_resumes_once_a_crash_is_settled(release: Release) {
    let mut trial = Trial::guarded(release);
    let file = trial.begin(ROOT);
    let settle = |calls: &[&str]| checkpoint(json!({"settle": "applied", "calls": calls}));
    trial.crash(edit(&file));
    trial.resume();
    assert!(trial.command("/stow guard").contains("A crash interrupted a change"));
    trial.go_on([
        settle(&[]),
        bash(&format!("head -1 {file}")),
        read(&file),
        edit(&file),
        settle(&["head -1 root.txt"]),
        edit(&file),
    ]);
    let [blind, look, _, early, settled, resumed] = trial.latest();
    blind.blocked("First inspect the workspace");
    assert!(look.ran().starts_with("count:+\n"));
    early.blocked("/stow guard settle");
    settled.ran();
    resumed.ran();

    // A session that knows nothing of the crash waits too, until the human settles it.
    trial.crash(edit(&file));
    let other = trial.begin("other");
    trial.go_on([edit(&other)]).blocked("A crash interrupted a change in this workspace");
    let record: serde_json::Value = serde_json::from_str(&trial.text(".dsh-stow/pending.json")).unwrap();
    assert_eq!((&record["version"], &record["calls"][0]["subject"]), (&json!(1), &json!(file)));
    trial.command("/stow guard settle");
    trial.go_on([edit(&other)]).ran();

    ROOT.clone_into(&mut trial.session);
    trial.resume();
    trial.go_on([read(&file), edit(&file)]).blocked("A crash interrupted edit root.txt");
    trial.command("/stow guard settle");
    trial.rig.restart();
    trial.go_on([edit(&file)]).blocked("You have not seen root.txt");
    trial.go_on([read(&file), edit(&file)]).ran();
    trial.rig.finish();
}

on_hosts!(a_workspace_has_one_writer_across_processes: v4);
fn a_workspace_has_one_writer_across_processes(release: Release) {
    let mut trial = Trial::guarded(release);
    let file = trial.begin(ROOT);
    // The second host has a model of its own, since the first one's is held up.
    let second = Trial::guarded(release);
    let mut host =
        Host::start(&trial.rig.runtime, &trial.rig.site, second.rig.model.url(), &trial.rig.launch).unwrap();
    trial.rig.site.write("b.txt", "count:\n").unwrap();
    let latest = || second.rig.requests("second").pop().unwrap().last_result().unwrap().to_owned();

    let outcome = trial.interrupted(vec![confirm(), edit(&file)], edit(&file), |_, _| {
        second.rig.queue("second", second.moves([first_contract(), read("b.txt"), edit("b.txt")]));
        host.turn("second", "Raise the other count.").unwrap();
    });
    outcome.ran();
    assert!(latest().contains("Another session is changing this workspace"), "{}", latest());
    assert_eq!(trial.text("b.txt"), "count:\n");

    // The first host is still running, but its turn is over.
    eventually(|| !host.command("second", "/stow guard").unwrap().contains("Another session"));
    second.rig.queue("second", second.moves([confirm(), edit("b.txt")]));
    host.turn("second", "Try again.").unwrap();
    assert_eq!(trial.text("b.txt"), "count:+\n", "{}", latest());
}

on_hosts!(without_the_engine_changes_are_refused_until_the_human_switches_off: v4; long v0);
fn without_the_engine_changes_are_refused_until_the_human_switches_off(release: Release) {
    let mut trial = Trial::on(Rig::new(release, json!({})));
    replace_engine(&trial.rig, "exec \"$REAL\" serve");
    trial.turn("Hello.", []);
    trial.command("/stow guard on");
    let file = trial.begin(ROOT);
    let kill_engine = |rig: &Rig| {
        let pid = engine_pids(rig).pop().unwrap();
        signal("KILL", &pid);
        eventually(|| !is_running(&pid));
    };

    // A new engine has the contract from the log, but not what was read.
    kill_engine(&trial.rig);
    trial.turn("Wait.", []);
    trial.go_on([edit(&file)]).blocked("You have not seen root.txt");
    trial.go_on([read(&file), edit(&file)]).ran();

    fs::remove_file(engine(&trial.rig)).unwrap();
    kill_engine(&trial.rig);
    trial.go_on([edit(&file)]).blocked("/stow guard off");
    trial.rig.restart();
    trial.turn("Go on.", [read(&file), bash("touch new"), edit(&file)]);
    let [look, command, change] = trial.latest();
    look.ran();
    command.blocked("dsh-stow doctor");
    change.blocked("/stow guard off");

    let answer = trial.rig.host().command(ROOT, "/stow guard off").unwrap_err().to_string();
    assert!(answer.ends_with("Guarded mode is off."), "{answer}");
    trial.turn("Go on.", [edit(&file)]).ran();
}

on_hosts!(a_record_that_cannot_be_trusted_stops_changes: v4);
fn a_record_that_cannot_be_trusted_stops_changes(release: Release) {
    let mut trial = Trial::guarded(release);
    let file = trial.begin(ROOT);
    let record = trial.file(".dsh-stow/pending.json");
    // A repository could bring such a link with it.
    trial.rig.site.write("precious", "Keep me.").unwrap();
    std::os::unix::fs::symlink(trial.file("precious"), &record).unwrap();
    trial.go_on([edit(&file)]).blocked("a link or another kind of file is in the way");
    assert_eq!(trial.text("precious"), "Keep me.");

    fs::remove_file(&record).unwrap();
    fs::write(&record, r#"{"version": 2, "calls": []}"#).unwrap();
    let settle = checkpoint(json!({"settle": "not_applied", "calls": [file]}));
    trial.go_on([edit(&file), read(&file), settle, edit(&file)]).ran();
    let [unsettled, _, _, _] = trial.latest();
    unsettled.blocked("A crash interrupted a change in this workspace");
    trial.rig.finish();
}
