//! However a run ends, it leaves a clear record, no process and no key.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use stow_eval::{Release, Request, Runtime};

use super::lab::{Lab, OLDEST, SMOKED, assert_says, contents, copy, eventually, files, json_lines};
use super::upstream::{Conduct, Upstream, bash, solver};
use crate::binary::{BINARY, finish};

fn upstream(conduct: fn(usize) -> Conduct) -> Upstream {
    let solver = solver(&["stencil"]);
    Upstream::start(move |request: &Request| solver.reply(request), conduct)
}

#[track_caller]
fn assert_attempt(report: &Value, standing: &str, reason: &str) {
    assert_eq!(report["attempts"][0]["standing"], standing, "{report:#}");
    assert_eq!(report["verdicts"]["nativeLifecycleValid"]["outcome"], standing);
    assert_says(&report["attempts"][0]["reasons"], reason);
}

/// A second call undoes it.
pub fn flip_last_byte(path: &Path) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (at, mut byte) = (file.metadata().unwrap().len() - 1, [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1], at).unwrap();
}

#[test]
fn a_changed_byte_in_any_frozen_input_is_refused_on_record() {
    let (upstream, lab) = (upstream(|_| Conduct::Relay), SMOKED.lab.copy());
    let installed = Runtime::provision(Release::named(OLDEST[1]).unwrap()).unwrap().executable;
    let host = lab.path("host").join(installed.file_name().unwrap());
    copy(installed.parent().unwrap(), &lab.path("host"));
    fs::create_dir_all(lab.path("cache/host-0.1.0rc7")).unwrap();
    fs::write(lab.path("cache/host-0.1.0rc7/executable"), host.to_str().unwrap()).unwrap();
    let freeze = [&["freeze", "cal", "--calibration", "--endpoint", &upstream.url], &OLDEST[..]].concat();
    finish(lab.command(&freeze).env("DSH_STOW_CACHE", lab.path("cache"))).ok();

    let inputs = [files(&lab.in_run("cal", "")), files(&lab.path("host"))].concat();
    assert_eq!(
        inputs.len(),
        14,
        "manifest, checksum, nine files of the task, its trials and two of the host"
    );
    for path in &inputs {
        flip_last_byte(path);
        let name = path.file_name().unwrap().to_str().unwrap();
        lab.run("cal").refused(name);
        assert_says(json_lines(&lab.in_run("cal", "refusals.jsonl")).last().unwrap(), name);
        flip_last_byte(path);
    }
    fs::write(lab.in_run("cal", "inputs/tasks/stencil/starter/hint.txt"), "").unwrap();
    lab.run("cal").refused("hint.txt is new");
    fs::remove_file(lab.in_run("cal", "inputs/tasks/stencil/starter/hint.txt")).unwrap();

    // Another process writes the copy, since a file that this one has open could not be run.
    let mut changed = Command::new("sh");
    changed.args(["-c", r#"cp "$0" driver && printf x >> driver && exec ./driver eval run cal"#, BINARY]);
    finish(changed.current_dir(lab.path("")).env("DSH_STOW_DATA", lab.path("data")))
        .refused("not the dsh-stow binary that was frozen");

    lab.eval(&["run", "cal"]).refused("add --authorize");
    assert!(upstream.heads().is_empty() && !lab.path("data").exists());
    fs::remove_dir_all(lab.path("host")).unwrap();
    lab.assert_clean(&upstream);
}

#[test]
fn no_id_runs_twice_even_from_a_copy_made_beforehand() {
    let upstream = upstream(|_| Conduct::Relay);
    let lab = Lab::calibration(&upstream, &["--requests", "1"]);
    let untouched = lab.copy();
    assert_eq!(lab.run("cal").code, 1);
    lab.run("cal").refused("the id cal was spent at");
    assert_says(&json_lines(&lab.in_run("cal", "refusals.jsonl"))[0], "no id runs twice");
    finish(untouched.authorized("cal").env("DSH_STOW_DATA", lab.path("data")))
        .refused("the id cal was spent at");
    fs::remove_dir_all(lab.in_run("cal", "")).unwrap();
    lab.freeze("cal", &upstream, &[&["--calibration"], &OLDEST[..]].concat())
        .refused("the id cal was spent at");
    assert_eq!(upstream.heads().len(), 1);
    lab.assert_clean(&upstream);
}

#[test]
fn an_exhausted_budget_ends_the_attempt_as_incomplete_and_its_work_is_graded() {
    for (budget, limit, sent) in
        [("--requests", "9", 9), ("--input-tokens", "1", 1), ("--output-tokens", "500", 2)]
    {
        let upstream = upstream(|_| Conduct::Relay);
        let lab = Lab::calibration(&upstream, &[budget, limit]);
        let ran = lab.run("cal");
        let unit = budget.trim_start_matches('-').replace('-', " ");
        assert_attempt(&ran.json(), "incomplete", &format!("of {limit} {unit}"));
        assert_eq!((ran.code, upstream.heads().len()), (1, sent));
        assert_eq!(lab.endings("cal").last().unwrap(), "over-budget");
        let records = json_lines(&lab.in_run("cal", "attempts/001/requests.jsonl"));
        let was_billed =
            |test: fn(&Value) -> bool| records.iter().any(|it| it["ending"] == "answered" && test(it));
        let others = [was_billed(|it| it["isSummary"] == true), was_billed(|it| it["session"] != "main")];
        assert_eq!(others, [sent == 9; 2], "the compaction and the child draw on the same budget");
        assert_eq!(ran.json()["attempts"][0]["score"], if sent == 1 { 0 } else { 21 });
        lab.assert_clean(&upstream);
    }
}

#[test]
#[ignore = "waits for a minute"]
fn an_attempt_that_uses_up_its_time_is_incomplete() {
    let upstream = upstream(|_| Conduct::Hang);
    let lab = Lab::calibration(&upstream, &["--minutes", "1"]);
    assert_attempt(&lab.run("cal").json(), "incomplete", "it ran out of time after 1 min");
    lab.assert_clean(&upstream);
}

#[test]
fn faults_that_a_retry_gets_past_are_recorded_and_void_nothing() {
    let upstream = upstream(|number| match number {
        1 => Conduct::Refuse(429),
        3 => Conduct::Refuse(500),
        5 => Conduct::Break,
        6 => Conduct::EndEarly,
        _ => Conduct::Relay,
    });
    let lab = Lab::calibration(&upstream, &[]);
    let report = lab.run("cal").ok().json();
    assert_eq!(
        lab.endings("cal")[..7],
        ["rejected", "answered", "rejected", "answered", "cut", "cut", "answered"]
    );
    let attempt = &report["attempts"][0];
    assert_eq!(json!([attempt["standing"], attempt["faults"], attempt["score"]]), json!(["complete", 4, 31]));
    assert_eq!(
        json_lines(&lab.in_run("cal", "attempts/001/epochs.jsonl")).len(),
        6,
        "the host does not retry an early end"
    );
    lab.assert_clean(&upstream);
}

fn assert_stops_the_run(conduct: fn(usize) -> Conduct, cause: &str) {
    let upstream = upstream(conduct);
    let lab = Lab::calibration(&upstream, &["--repeats", "2"]);
    let ran = lab.run("cal");
    assert_attempt(&ran.json(), "invalid", cause);
    assert_eq!(ran.json()["attempts"][1]["standing"], "unplayed");
    assert!(contents(&lab.in_run("cal", "ended.json")).contains(cause));
    ran.refused("cal stopped early, and stays spent");
    lab.assert_clean(&upstream);
}

#[test]
fn lasting_429s_stop_the_run_as_invalid() {
    assert_stops_the_run(|_| Conduct::Refuse(429), "HTTP 429");
}

#[test]
fn lasting_500s_stop_the_run_and_a_key_that_they_quote_is_blanked() {
    assert_stops_the_run(
        |number| if number == 1 { Conduct::Relay } else { Conduct::Refuse(500) },
        "Bearer ******",
    );
}

#[test]
fn streams_that_are_always_cut_stop_the_run_as_invalid() {
    assert_stops_the_run(|_| Conduct::EndEarly, "was cut off");
}

/// Signals the run's process group, as a terminal does, while a request hangs and a command runs.
fn signalled(signal: &str) -> (Lab, Upstream, Option<i32>) {
    let script = |_: &Request| bash("setsid sleep 600 >/dev/null 2>&1 & echo started");
    let upstream = Upstream::start(script, |number| if number == 1 { Conduct::Relay } else { Conduct::Hang });
    let lab = Lab::calibration(&upstream, &[]);
    let mut run =
        lab.authorized("cal").process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    eventually("a request hangs", || upstream.heads().len() == 2);
    assert!(lab.processes() > 2);
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{signal} -{}", run.id())]).status().unwrap().success()
    );
    let code = run.wait().unwrap().code();
    lab.run("cal").refused("the id cal was spent at");
    (lab, upstream, code)
}

#[test]
fn ctrl_c_closes_the_record() {
    let (lab, upstream, code) = signalled("INT");
    let report = lab.analyze("cal");
    assert_attempt(&report, "invalid", "it was interrupted");
    assert_eq!((code, &report["stopped"]), (Some(2), &json!("attempt 1: interrupted")));
    assert_eq!(lab.endings("cal"), ["answered", "cut"]);
    lab.assert_clean(&upstream);
}

#[test]
fn a_killed_driver_takes_its_hosts_with_it_and_leaves_the_id_spent() {
    let (lab, upstream, code) = signalled("KILL");
    let report = lab.analyze("cal");
    assert_attempt(&report, "invalid", "it was never graded");
    assert_says(&report["integrityProblems"], "its driver was killed");
    assert_eq!((code, &report["attempts"][0]["requests"]), (None, &json!(1)));
    lab.assert_clean(&upstream);
}
