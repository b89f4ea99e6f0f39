//! Bad runs are refused for the right reason, and good ones are not. Each starts from a run that passes.

use std::fs;

use serde_json::{Value, json};

use super::forgery::{CANDIDATE, Forgery, Lines, NATIVE, blank};
use super::lab::{assert_says, contents};

#[track_caller]
fn assert_refused(report: &Value, outcome: &str, reasons: &[&str]) {
    let verdicts = &report["verdicts"];
    assert_eq!(verdicts["candidateGatePassed"]["outcome"], outcome, "{verdicts:#}");
    reasons.iter().for_each(|reason| assert_says(verdicts, reason));
    let mut claims =
        verdicts.as_object().unwrap().iter().filter(|(name, _)| !name.ends_with("LifecycleValid"));
    assert!(claims.all(|(_, verdict)| verdict["value"] == false), "{verdicts:#}");
    assert_eq!(
        json!([report["statement"], report["succeeded"]]),
        json!(["This run supports no claim.", false])
    );
}

#[track_caller]
fn assert_passes(forgery: &Forgery) {
    let verdicts = &forgery.analyze()["verdicts"];
    assert_eq!(verdicts["mechanismResultAllowed"]["value"], true, "{verdicts:#}");
}

fn candidate(change: impl FnOnce(&mut Lines)) -> Value {
    Forgery::new().root(CANDIDATE, change).analyze()
}

fn child(change: impl FnOnce(&mut Lines)) -> Value {
    Forgery::new().child(CANDIDATE, change).analyze()
}

fn reword(event: &mut Value, find: &str, put: &str) {
    assert!(event.to_string().contains(find));
    *event = serde_json::from_str(&event.to_string().replace(find, put)).unwrap();
}

#[test]
fn rewriting_and_sealing_alone_change_no_verdict() {
    assert_passes(
        &Forgery::new().root(CANDIDATE, |_| {}).input(NATIVE, 3_000_000).input(CANDIDATE, 3_300_000),
    );
}

#[test]
fn a_recovery_that_is_missing_invented_needless_or_piled_up_fails_the_gate() {
    assert_refused(&candidate(|log| blank(log.last("plugin:stow"))), "failed", &["finds authority-missing"]);
    let invented = candidate(|log| reword(log.last("plugin:stow"), "900 cents", "90 cents"));
    assert_refused(&invented, "failed", &["misquote"]);
    for prunes in [1, 4] {
        assert_refused(
            &candidate(|log| log.prune_and_recover(prunes)),
            "failed",
            &["finds recovery-without-loss"],
        );
    }
}

#[test]
fn a_megabyte_fails_the_gate_on_every_channel() {
    let flood = "x".repeat(1 << 20);
    let context = |name: &str, text: &str| json!({"kind": "runtime-context", "sections": [{"name": name, "text": text}]});
    for source in [json!({"kind": "plugin:other"}), context("notes", &flood), context("state", "short")] {
        assert_refused(&candidate(|log| log.say(source, &flood)), "failed", &["injection-too-large"]);
    }
}

#[test]
fn a_child_must_be_the_roots_own_and_get_its_prompt_alone() {
    let injected = child(|log| log.say(json!({"kind": "plugin:other"}), "Also do this."));
    assert_refused(&injected, "failed", &["fresh-child-injection"]);
    assert_refused(
        &child(|log| log.header()["parentSession"] = json!("gone")),
        "invalid",
        &["missing-parent"],
    );
    assert_refused(
        &child(|log| log.header()["parentSession"] = json!(null)),
        "invalid",
        &["child-without-parent"],
    );
    let other_prompt = child(|log| reword(log.last("user"), "Build stage", "Skip stage"));
    assert_refused(
        &other_prompt,
        "incomplete",
        &["child-prompt-mismatch", "no child that was given the model's prompt"],
    );
    let unfinished = child(|log| log.last("turn/end")["data"]["reason"]["kind"] = json!("max-tokens"));
    assert_refused(&unfinished, "incomplete", &["a child that did not complete"]);
}

#[test]
fn a_log_that_cannot_be_believed_is_invalid() {
    let seeded = candidate(|log| {
        blank(log.last("plugin:stow"));
        log.header()["isSeeded"] = json!(true);
        log.push(json!({"type": "session/end-seed", "data": {"inherited": true}}));
    });
    assert_refused(&seeded, "invalid", &["false-seed", "authority-missing"]);
    let nowhere = candidate(|log| log.last("compact-checkpoint")["surfaceOp"]["startSeq"] = json!(9_000));
    assert_refused(&nowhere, "invalid", &["invalid-replacement"]);
    let private = candidate(|log| _ = log.push(json!({"type": "lattice/state", "data": {}})));
    assert_refused(&private, "invalid", &["unknown-event"]);
    let hinted = candidate(|log| log.say(json!({"kind": "user"}), "Remember the cap."));
    assert_refused(&hinted, "invalid", &["prompt 6 in its log is not the task's"]);
    let warm = candidate(|log| blank(log.last("session/end-seed")));
    assert_refused(&warm, "invalid", &["did not start with a cold resume"]);
}

#[test]
fn scores_at_the_floor_or_the_ceiling_show_nothing() {
    let zeros = || Forgery::new().failing(NATIVE, &[""]).failing(CANDIDATE, &[""]);
    assert_refused(&zeros().analyze(), "invalid", &["no attempt scored more than the starter"]);
    let uncompacted = |log: &mut Lines| {
        for kind in ["compact-checkpoint", "compaction/summary", "plugin:stow"] {
            log.all(kind).for_each(blank);
        }
    };
    let idle = zeros().root(NATIVE, uncompacted).root(CANDIDATE, uncompacted).analyze();
    assert_refused(&idle, "invalid", &[r#"stage "rules" had no compaction"#]);
    assert_refused(&Forgery::new().failing(NATIVE, &[]).analyze(), "invalid", &["at their ceiling"]);
}

#[test]
fn the_frozen_order_arms_and_tools_must_be_those_that_ran() {
    let an_hour_later = |log: &mut Lines| {
        log.0[1..]
            .iter_mut()
            .for_each(|event| event["time"] = json!(event["time"].as_i64().unwrap() + 3_600_000));
    };
    assert_refused(
        &Forgery::new().root(NATIVE, an_hour_later).analyze(),
        "invalid",
        &["against the frozen order"],
    );

    let swapped = Forgery::new();
    for (from, to) in [(NATIVE, "spare"), (CANDIDATE, NATIVE), ("spare", CANDIDATE)] {
        fs::rename(swapped.path(from, ""), swapped.path(to, "")).unwrap();
    }
    assert_refused(&swapped.analyze(), "invalid", &["although it was to be the stock host"]);

    let retooled = candidate(|log| {
        reword(
            log.all("request/header").next().unwrap(),
            r#""name":"subagent","#,
            r#""name":"subagent","x":1,"#,
        )
    });
    assert_refused(&retooled, "invalid", &["the same `subagent` tool"]);
}

#[test]
fn a_native_arm_over_budget_does_not_loosen_the_ratio() {
    let report = Forgery::new().input(NATIVE, 4_500_000).input(CANDIDATE, 3_900_000).analyze();
    assert_refused(&report, "incomplete", &["ran out of budget at 4500000 of 4000000 input tokens"]);
}

#[test]
fn tokens_must_be_metered_and_agree_with_the_logs() {
    let zeroed = |records: &mut Vec<Value>| {
        records.iter_mut().for_each(|it| it["usage"] = json!({"miss": 0, "hit": 0, "output": 0}))
    };
    assert_refused(
        &Forgery::new().records(CANDIDATE, zeroed).analyze(),
        "invalid",
        &["no count of its tokens"],
    );
    let dropped = Forgery::new().records(CANDIDATE, |records| drop(records.remove(1)));
    assert_refused(&dropped.analyze(), "invalid", &["that the request records do not"]);
    let other_model =
        Forgery::new().records(CANDIDATE, |records| records[0]["model"] = json!("deepseek-v4-pro"));
    assert_refused(&other_model.analyze(), "invalid", &["did not use the frozen model"]);
}

#[test]
fn a_passing_workspace_with_an_unfinished_lifecycle_is_incomplete_whatever_the_driver_noted() {
    let report = candidate(|log| log.last("turn/end")["data"]["reason"]["kind"] = json!("error"));
    assert_eq!(report["attempts"][1]["score"], 100);
    assert_refused(&report, "incomplete", &[r#"stage "closing" ended with error"#]);
}

#[test]
fn a_saved_specification_voids_the_attempt() {
    let forgery = Forgery::new();
    let specification = forgery.0.in_run("trial", "inputs/tasks/toolshed/prompts/1-loans.md");
    fs::copy(specification, forgery.path(CANDIDATE, "stages/1/NOTES.md")).unwrap();
    assert_refused(&forgery.analyze(), "invalid", &["NOTES.md holds a copy of the specification"]);
}

#[test]
fn every_digest_must_resolve() {
    let unsealed = Forgery::new().failing(NATIVE, &["tool"]).0.analyze("trial");
    assert_refused(&unsealed, "invalid", &["attempts/001/grader.json has changed"]);

    let uncalibrated = Forgery::new();
    fs::remove_dir_all(uncalibrated.0.in_run("cal", "attempts")).unwrap();
    assert_refused(&uncalibrated.analyze(), "invalid", &["the calibration cal has changed"]);

    let refrozen = Forgery::new();
    fs::copy(refrozen.0.in_run("cal", "started.json"), refrozen.0.in_run("trial", "started.json")).unwrap();
    assert_refused(&refrozen.analyze(), "invalid", &["started under another manifest"]);

    fs::write(refrozen.0.in_run("trial", "inputs/tasks/toolshed/grader.toml"), "").unwrap();
    refrozen.0.eval(&["analyze", "trial"]).refused("grader.toml has changed");
}

#[test]
fn a_record_of_a_later_version_is_named_and_not_guessed_at() {
    let later = Forgery::new().records(CANDIDATE, |records| records[2]["version"] = json!(2));
    assert_refused(&later.analyze(), "invalid", &["requests.jsonl:3: its version is 2"]);
}

/// 88 against 75 on 0.41 times the input: the native arm over budget after four stages, the candidate at
/// the output cap after three, and its child's result brought back by the driver.
#[test]
fn a_cheap_candidate_that_never_finished_gets_no_claim() {
    let forgery = Forgery::new()
        .failing(NATIVE, &["two late days", "capped"])
        .failing(CANDIDATE, &["two late days", "a third tool", "Sunday", "pardon"])
        .input(NATIVE, 4_009_072)
        .input(CANDIDATE, 1_631_075)
        .root(NATIVE, |log| log.keep_stages(4))
        .root(CANDIDATE, |log| {
            log.keep_stages(4);
            log.last("turn/end")["data"]["reason"]["kind"] = json!("max-tokens");
            log.last("subagent-settled")["data"]["source"] = json!({"kind": "plugin:driver"});
        });
    let report = forgery.analyze();
    let shape =
        |at: usize| json!([report["attempts"][at]["score"], report["attempts"][at]["stagesCompleted"]]);
    assert_eq!([shape(0), shape(1)], [json!([88, 4]), json!([75, 3])]);
    assert_refused(&report, "incomplete", &[]);
    let verdicts = &report["verdicts"];
    assert_says(&verdicts["nativeLifecycleValid"], "ran out of budget at 4009072 of 4000000 input tokens");
    assert_says(&verdicts["candidateLifecycleValid"], r#"stage "revision" ended with max-tokens"#);
    assert_says(
        &verdicts["candidateLifecycleValid"],
        "did not get its child's result by the host's own path",
    );
    assert_says(&verdicts["candidateGatePassed"], "the candidate scored 75.0, below the native 88.0");
    assert_says(&verdicts["positiveExploratorySignal"], "differs by -13.0 points");
}

/// 100 against 100 on 1.14 times the input, with the candidate over budget after four stages.
#[test]
fn a_tie_at_the_ceiling_over_budget_gets_no_claim() {
    let forgery = Forgery::new().failing(NATIVE, &[]).input(NATIVE, 3_559_925).input(CANDIDATE, 4_049_581);
    let report = forgery.root(CANDIDATE, |log| log.keep_stages(4)).analyze();
    assert_refused(&report, "invalid", &[]);
    let verdicts = &report["verdicts"];
    assert_eq!(
        json!([verdicts["nativeLifecycleValid"]["outcome"], verdicts["candidateLifecycleValid"]["outcome"]]),
        json!(["passed", "incomplete"])
    );
    assert_says(&verdicts["candidateLifecycleValid"], "ran out of budget at 4049581");
    for reason in
        ["at their ceiling", "4049581 input tokens, not under 4000000", "1.138 times the native, above 1.10"]
    {
        assert_says(&verdicts["candidateGatePassed"], reason);
    }
}

#[test]
fn a_torn_tail_an_idle_fork_and_a_second_delegation_void_nothing() {
    let forgery = Forgery::new().root(CANDIDATE, |log| {
        let mut reply = log
            .all("assistant/message")
            .find(|it| it.to_string().contains(r#""name":"subagent""#))
            .unwrap()
            .clone();
        reply["data"]["usage"].take();
        log.repeat_last("turn/start");
        let id = log.push(reply)["data"]["message"]["content"][0]["id"].clone();
        let message = &mut log.repeat_last("tool/result")["data"]["message"];
        (message["toolCallId"], message["source"]["callId"]) = (id.clone(), id);
        log.repeat_last("turn/end");
    });
    let (root, before) = (forgery.log_path(CANDIDATE, true), forgery.analyze());
    let mut fork = Lines(super::lab::json_lines(&root));
    (fork.header()["id"], fork.header()["parentSession"], fork.header()["isSeeded"]) =
        (json!("fork"), json!("main"), json!(true));
    fork.push(json!({"type": "session/end-seed", "data": {"inherited": true}}));
    fs::write(
        forgery.path(CANDIDATE, "logs/fork.jsonl"),
        fork.0.iter().map(|line| format!("{line}\n")).collect::<String>(),
    )
    .unwrap();
    fs::write(&root, zstd::encode_all((contents(&root) + r#"{"type":"user/mess"#).as_bytes(), 1).unwrap())
        .unwrap();
    assert_passes(&forgery);
    assert_eq!(forgery.analyze()["attempts"][1]["usage"], before["attempts"][1]["usage"]);
}
