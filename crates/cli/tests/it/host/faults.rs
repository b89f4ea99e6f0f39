//! Whatever goes wrong with Stow, the turn completes, no prompt is lost and the log resumes.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use serde_json::json;
use stow_eval::{Release, Reply};

use super::rig::{Move, RESTORED, ROOT, Rig, SEALED, call, fixed, read, say};
use super::sealing::delegate;
use crate::binary::BINARY;

pub fn engine(rig: &Rig) -> PathBuf {
    rig.site.home().join("plugins/stow/dsh-stow")
}

/// Puts a shell script in the engine's place. It records each process id that it runs under.
pub fn replace_engine(rig: &Rig, script: &str) {
    let _ = fs::remove_file(engine(rig));
    let root = rig.site.root().display();
    fs::write(engine(rig), format!("#!/bin/sh\ncd '{root}'\necho $$ >> pids\nREAL='{BINARY}'\n{script}\n"))
        .unwrap();
    fs::set_permissions(engine(rig), fs::Permissions::from_mode(0o755)).unwrap();
}

pub fn engine_pids(rig: &Rig) -> Vec<String> {
    fs::read_to_string(rig.site.root().join("pids")).unwrap().lines().map(str::to_owned).collect()
}

pub fn signal(name: &str, pid: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).status().unwrap().success());
}

pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(30), "it never came about");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn assert_no_engine_is_left(rig: &Rig) {
    eventually(|| !engine_pids(rig).iter().any(|pid| is_running(pid)));
}

/// Passes through every hook: tools, seal, recall, a refusal, recovery and the command.
fn exercise(rig: &mut Rig) {
    rig.work("alpha");
    rig.turn(
        "Second prompt.",
        [call("recall_turn", json!({"turn": 1})), fixed(Reply::overflow()), say("Survived.")],
    );
    let _ = rig.host().command(ROOT, "/stow");
    assert!(rig.requests(ROOT).iter().any(|request| request.shows("Second prompt.")));
}

const HOOKS: [&str; 8] = [
    "\"start\"",
    "\"offer\"",
    "\"event\"",
    "\"moment\":\"step\"",
    "\"moment\":\"request\"",
    "\"moment\":\"refused\"",
    "{\"tool\":",
    "{\"command\":",
];
/// Killed, two kinds of nonsense, and frozen.
const FAULTS: [&str; 4] =
    ["kill -9 $$", "echo garbage >&3", "echo '{\"id\":0,\"ok\":7}' >&3", "cat >/dev/null"];

/// The engine's first run does `fault` at the first request that holds `hook`.
fn survives(release: Release, hook: &str, fault: &str) {
    let mut rig = Rig::eager(release);
    replace_engine(
        &rig,
        &format!(
            "test -e failed && exec \"$REAL\" serve\nexec 3>&1\nwhile IFS= read -r line; do\n\
             case $line in *'{hook}'*) : > failed; {fault}; exit;; esac; printf '%s\\n' \"$line\"; done | \"$REAL\" serve"
        ),
    );
    exercise(&mut rig);
    rig.work("beta");
    rig.work("gamma");
    assert!(
        rig.site.root().join("failed").exists() && rig.last().shows(SEALED) && rig.last().shows(RESTORED),
        "{hook} {fault}"
    );
    rig.expected_warnings = rig.warnings().len().min(1);
    rig.finish();
    assert_no_engine_is_left(&rig);
}

on_hosts!(an_engine_that_fails_once_at_any_hook_comes_back: v4);
fn an_engine_that_fails_once_at_any_hook_comes_back(release: Release) {
    HOOKS.iter().zip(FAULTS.iter().cycle()).for_each(|(hook, fault)| survives(release, hook, fault));
}

#[test]
#[ignore = "a long run"]
fn every_fault_at_every_hook() {
    HOOKS.par_iter().for_each(|hook| FAULTS.iter().for_each(|fault| survives(Release::CURRENT, hook, fault)));
}

on_hosts!(starting_the_engine_sends_it_no_stored_session: v4);
fn starting_the_engine_sends_it_no_stored_session(release: Release) {
    let mut rig = Rig::eager(release);
    rig.work("alpha");
    rig.stop();
    replace_engine(&rig, "tee -a heard | \"$REAL\" serve");
    rig.host().turn("other", "Hello.").unwrap();
    let heard = fs::read_to_string(rig.site.root().join("heard")).unwrap();
    assert!(heard.contains("\"session\":\"other\"") && !heard.contains("alpha"));
    rig.finish();
}

on_hosts!(a_frozen_engine_is_replaced: v4);
fn a_frozen_engine_is_replaced(release: Release) {
    let mut rig = Rig::eager(release);
    replace_engine(&rig, "exec \"$REAL\" serve");
    rig.work("alpha");
    signal("STOP", &engine_pids(&rig)[0]);
    rig.work("beta");
    rig.work("gamma");
    assert!(rig.last().shows(SEALED) && rig.warnings()[0].contains("did not answer in time"));
    rig.kill();
    assert_no_engine_is_left(&rig);
    rig.expected_warnings = 1;
    rig.finish();
}

on_hosts!(without_a_usable_engine_the_host_is_stock_and_says_so_once: v4; long v0);
fn without_a_usable_engine_the_host_is_stock_and_says_so_once(release: Release) {
    let other_version = "sed -u 's/\"protocol\":1/\"protocol\":0/' | \"$REAL\" serve";
    let unknown_format =
        "sed -u 's/{\"open\":{\\(.*\\)\"version\":[0-9]/{\"open\":{\\1\"version\":9/' | \"$REAL\" serve";
    let wrong_shapes = "n=0; while read -r line; do case $line in *'\"id\":'[0-9]*) n=$((n+1)); echo \"{\\\"id\\\":$n,\\\"ok\\\":null}\";; esac; done";
    for (script, cause) in [
        (None, "ENOENT"),
        (Some(other_version), "another version"),
        (Some(unknown_format), "log format 9"),
        (Some(wrong_shapes), "as stock"),
    ] {
        let mut rig = Rig::eager(release);
        match script {
            Some(script) => replace_engine(&rig, script),
            None => fs::remove_file(engine(&rig)).unwrap(),
        }
        exercise(&mut rig);
        assert!(rig.requests(ROOT).iter().all(|request| !request.shows("[stow")));
        assert!(matches!(&rig.warnings()[..], [warning] if warning.contains(cause)), "{:?}", rig.warnings());
        rig.stop();
        rig.uninstall();
        rig.expected_warnings = 1;
        rig.finish();
    }
}

on_hosts!(bad_settings_give_one_warning_and_no_edits: v3);
fn bad_settings_give_one_warning_and_no_edits(release: Release) {
    let mut rig = Rig::new(release, json!({"tape": true}));
    let patch = rig.site.home().join("cordis.patch.yml");
    fs::write(&patch, fs::read_to_string(&patch).unwrap().replace("tape", "tpae")).unwrap();
    rig.work("alpha");
    assert!(rig.last().tool("recall_turn").is_none() && rig.warnings()[0].contains("unknown field `tpae`"));
    rig.expected_warnings = 2;
    rig.finish();
}

on_hosts!(a_host_killed_between_any_two_writes_loses_nothing: v4);
fn a_host_killed_between_any_two_writes_loses_nothing(release: Release) {
    let mut rig = Rig::eager(release);
    rig.turn(
        "Keep a list.",
        [call("todo_write", json!({"todos": [{"content": "Write the schema", "status": "pending"}]}))],
    );
    rig.work("alpha");
    rig.work("beta");
    rig.turn("Seal now.", []);
    rig.stop();
    // The log is appended in order, so a kill leaves some prefix of it.
    let path = stow_log::discover(&rig.site.sessions()).remove(0).unwrap();
    let whole = fs::read_to_string(&path).unwrap();
    let last_turn = whole.rfind("{\"type\":\"turn/start\"").unwrap();
    let writes = whole.match_indices('\n').map(|(at, _)| at + 1).filter(|at| {
        *at > last_turn
            && whole[..*at]
                .lines()
                .next_back()
                .is_some_and(|line| line.contains("compaction/prune") || line.contains("plugin:stow"))
    });
    let cuts: Vec<_> = writes.collect();
    assert!(cuts.len() >= 4);
    for cut in cuts {
        fs::write(&path, &whole[..cut]).unwrap();
        rig.restart();
        rig.turn("After the crash.", []);
        assert!(
            ["Please study alpha.", "Please study beta.", "I studied beta."]
                .iter()
                .all(|text| rig.last().count(text) == 1)
        );
        rig.stop();
        rig.stow(&["audit", "--expect-recovery"]).ok();
    }
    rig.finish();
}

on_hosts!(sixteen_sessions_with_children_share_one_engine: v4);
fn sixteen_sessions_with_children_share_one_engine(release: Release) {
    let mut rig = Rig::eager(release);
    replace_engine(&rig, "exec \"$REAL\" serve");
    let sessions: Vec<_> = (1..16).map(|n| format!("s{n}")).chain([ROOT.to_owned()]).collect();
    let work = |rig: &Rig, owner: &str| -> Vec<Move> {
        let step = |part| {
            rig.source(&format!("{owner}-{part}.rs"), 600);
            read(&format!("{owner}-{part}.rs"))
        };
        (0..5).map(step).chain([call("recall_search", json!({"query": "value_599", "limit": 20}))]).collect()
    };
    for session in &sessions {
        rig.child(&format!("HELP {session}."), work(&rig, &format!("child-of-{session}")));
        rig.queue(
            session,
            [delegate(&rig, "subagent", &format!("HELP {session}."))].into_iter().chain(work(&rig, session)),
        );
        rig.host()
            .prompt(session, &json!([{"type": "text", "text": format!("Work as {session}.")}]))
            .unwrap();
    }
    for session in &sessions {
        assert_eq!(rig.host().await_turn(session).unwrap()["kind"], "completed");
    }
    rig.host().settle().unwrap();
    for session in &sessions {
        for last in [
            rig.requests(session).pop().unwrap(),
            rig.child_requests(&format!("HELP {session}.")).pop().unwrap(),
        ] {
            assert!(last.shows(SEALED));
            assert!(sessions.iter().all(|other| other == session || !last.shows(&format!("{other}-0.rs"))));
        }
    }
    assert_eq!(engine_pids(&rig).len(), 1);
    rig.finish();
    assert_no_engine_is_left(&rig);
}

on_hosts!(another_plugins_replacements_are_left_alone_and_answered: v4);
fn another_plugins_replacements_are_left_alone_and_answered(release: Release) {
    let mut rig = Rig::eager(release);
    rig.plugin("rival", "ctx.on('agent/pre-step', async ({ agent: { session }, turn, step }, next) => {
        const seqs = session.surface.nodes.slice(1)
        if (step === 1 && turn === 3) session.append('user/message',
          { id: 'rival', role: 'user', content: [{ type: 'text', text: 'RIVAL SUMMARY' }], source: { kind: 'plugin:rival' } },
          { surfaceOp: { op: 'replace', startSeq: seqs[0], endSeq: seqs.at(-1) }, sourceEventSeqs: seqs })
        return next()
      })");
    for name in ["alpha", "beta", "gamma", "delta"] {
        rig.work(name);
    }
    let last = rig.last();
    assert!(
        last.shows(SEALED)
            && ["RIVAL SUMMARY", "Please study alpha.", "Please study beta.", RESTORED]
                .iter()
                .all(|text| last.count(text) == 1)
    );
    rig.finish();
}
