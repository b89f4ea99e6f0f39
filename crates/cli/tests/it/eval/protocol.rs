//! Smoke, freeze, run and analyze, from end to end.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};
use stow_eval::Reply;

use super::lab::{KEY, Lab, OLDEST, PLAYED, SMOKED, assert_says, contents, copy, files, json_lines};
use super::upstream::{Conduct, Upstream, bash, diligent, solver};
use crate::binary::{BINARY, finish};

fn column(report: &Value, key: &str) -> Value {
    report["attempts"].as_array().unwrap().iter().map(|attempt| attempt[key].clone()).collect()
}

fn true_verdicts(report: &Value) -> Vec<&str> {
    let verdicts = report["verdicts"].as_object().unwrap();
    assert_eq!(verdicts.len(), 8);
    verdicts.iter().filter(|(_, verdict)| verdict["value"] == true).map(|(name, _)| name.as_str()).collect()
}

const UP_TO_MECHANISM: [&str; 4] =
    ["nativeLifecycleValid", "candidateLifecycleValid", "candidateGatePassed", "mechanismResultAllowed"];

/// The solver builds only what it can see, so the native arm loses what its compactions hid.
#[track_caller]
fn assert_pair(report: &Value, host: &str) {
    assert_eq!(report["host"], host);
    let columns =
        ["arm", "standing", "stagesCompleted", "compactions", "score"].map(|key| column(report, key));
    assert_eq!(
        json!(columns),
        json!([["native", "candidate"], ["complete", "complete"], [5, 5], [2, 2], [31, 100]])
    );
}

/// The text of the root session's log.
fn root_log(lab: &Lab, id: &str) -> String {
    let is_root = |path: &&std::path::PathBuf| {
        path.to_string_lossy().contains("/main/session") && path.extension().unwrap() == "zstd"
    };
    contents(files(&lab.in_run(id, "attempts/002/logs")).iter().find(is_root).unwrap())
}

#[test]
fn the_whole_protocol_runs_on_the_dsh_in_path() {
    let (played, upstream) = &*PLAYED;
    assert_pair(&played.smoke, "0.2.1rc2");
    let report = played.lab.analyze("trial");
    assert_pair(&report, "0.2.1rc2");
    assert_eq!(true_verdicts(&report), UP_TO_MECHANISM);
    assert_says(
        &report["statement"],
        "On toolshed, with deepseek-flash and host 0.2.1rc2, in one pair, Stow kept",
    );
    assert_says(&report["statement"], "Nothing follows about the quality");
    assert!(root_log(&played.lab, "trial").contains("subagent-settled"));
    assert!(upstream.heads().iter().all(|head| head.starts_with("POST /v1/messages ")));
    played.lab.assert_clean(upstream);

    let manifest: Value =
        serde_json::from_str(&contents(&played.lab.in_run("trial", "manifest.json"))).unwrap();
    let calibration = played.lab.analyze("cal");
    let cited =
        json!([{"id": "cal", "manifest": calibration["manifest"], "evidence": calibration["evidence"]}]);
    assert_eq!(manifest["calibrations"], cited);
    assert_eq!(
        manifest["budget"],
        json!({"requests": 100, "inputTokens": 4_000_000, "outputTokens": 500_000, "minutes": 60})
    );

    // The proxy's meter and the host's own logs are separate counts of the same calls.
    let logs = played.lab.in_run("trial", "attempts/002/logs");
    let billed = crate::binary::stow(&logs, &["audit", "--json", logs.to_str().unwrap()]).ok().json();
    for key in ["miss", "hit", "output"] {
        let sum: u64 =
            billed["sessions"].as_array().unwrap().iter().map(|it| it["usage"][key].as_u64().unwrap()).sum();
        assert_eq!(report["attempts"][1]["usage"][key], sum);
    }
    let told = played.lab.eval(&["analyze", "trial"]).ok().out;
    assert!(
        told.contains("candidateGatePassed: true")
            && told.contains("stableReleaseAllowed: false (unsupported)"),
        "{told}"
    );
}

#[test]
#[ignore = "a long run"]
fn the_whole_protocol_runs_on_the_oldest_host_and_a_script_allows_no_claim_of_quality() {
    assert_pair(&SMOKED.smoke, "0.1.0rc7");
    let upstream = Upstream::start(diligent(&["stencil"]), |_| Conduct::Relay);
    let options = ["--local-model", "--temperature", "0.5", "--max-tokens", "9000"];
    let lab = Lab::calibration(&upstream, &options);
    let comparison = [&OLDEST[..], &options, &["--repeats", "2"]].concat();
    lab.freeze("trial", &upstream, &comparison).refused("no calibration has completed the task stencil");
    lab.run("cal").ok();
    lab.freeze("trial", &upstream, &OLDEST).refused("no calibration has completed");
    lab.freeze("trial", &upstream, &comparison).ok();

    let report = lab.run("trial").ok().json();
    assert_eq!(report, lab.analyze("trial"));
    assert_eq!(column(&report, "arm"), json!(["native", "candidate", "candidate", "native"]));
    assert_eq!(column(&report, "score"), json!([31, 100, 100, 31]));
    assert_eq!(true_verdicts(&report), UP_TO_MECHANISM);
    assert_says(
        &report["verdicts"]["positiveExploratorySignal"],
        "a scripted model shows nothing about quality",
    );
    assert!(root_log(&lab, "trial").contains(r#"run_in_background\":false"#));
    assert!(upstream.heads().iter().all(|head| head.starts_with("POST /chat/completions ")));
    let body = &json_lines(&lab.in_run("trial", "attempts/002/bodies/0001.request.json.zst"))[0];
    assert_eq!(json!([body["temperature"], body["max_tokens"]]), json!([0.5, 9000]));
    lab.assert_clean(&upstream);
}

#[test]
fn nothing_is_spent_without_the_right_authorisation_and_a_key() {
    let upstream = Upstream::start(|_| Reply::say("Done."), |_| Conduct::Relay);
    let lab = Lab::calibration(&upstream, &["--repeats", "2", "--price", "{hit: 0.1, miss: 1, output: 4}"]);
    let asked = lab.eval(&["run", "cal"]);
    // Twice (4M + a last request of 1M) at $1, and twice (500K + a last reply of 256K) at $4.
    assert!(asked.err.contains("200 requests, 10.0M input and 1.5M output tokens"), "{}", asked.err);
    assert!(asked.err.contains("at most $16.05"), "{}", asked.err);
    asked.refused("nothing was spent; to spend up to this much, add --authorize");
    lab.eval(&["run", "cal", "--authorize", "yes"]).refused("not the digest of cal");
    finish(lab.authorized("cal").env_remove("DEEPSEEK_API_KEY")).refused("DEEPSEEK_API_KEY holds no key");
    finish(lab.authorized("cal").env("PATH", lab.path("bin"))).refused("cannot be sandboxed here");
    lab.eval(&["analyze", "cal"]).refused("cal is frozen, and has not been run");
    assert!(upstream.heads().is_empty() && !lab.path("data").exists());
}

#[test]
fn freeze_refuses_what_cannot_be_run_soundly() {
    let lab = SMOKED.lab.copy();
    let freeze = |id: &str, endpoint: &str, options: &[&str]| {
        lab.eval(&[&["freeze", id, "--endpoint", endpoint], &OLDEST[..], options].concat())
    };
    let url = "http://127.0.0.1:9";
    freeze("a", url, &["--candidate", "recovery"]).refused("no smoke run of the task stencil");
    freeze("a", url, &["--calibration", "--task", "toolshed"]).refused("no smoke run of the task toolshed");
    freeze("a", url, &["--calibration", "--unsandboxed"]).refused("no smoke run");
    freeze("a", url, &["--config", "{tap: false}"]).refused("unknown field `tap`");
    freeze("a", url, &["--repeats", "0"]).refused("the repeats must be from 1");
    freeze("a", "http://model.invalid", &[]).refused("must use https");
    freeze("a", "https://me:secret@model.invalid", &[]).refused("may hold no credentials");
    freeze("../a", url, &[]).refused("is no name");
    freeze("a", url, &["--calibration"]).ok();
    freeze("a", url, &["--calibration"]).refused("a frozen run is never replaced");
}

#[test]
fn a_task_at_its_ceiling_is_refused() {
    // It has the reference by heart, whatever its request shows.
    let reference = contents(&SMOKED.lab.in_run("smoke-1", "inputs/tasks/stencil/reference/stencil.py"));
    let solver = solver(&["stencil"]);
    let script = move |request: &stow_eval::Request| {
        let program = match request.shows("Build the last part") || request.shows("Nobody uses `flip`") {
            true => reference.clone(),
            false => reference.replace("FILTERS = {", "FILTERS = {'flip': flip,"),
        };
        match solver.reply(request) {
            Reply::Parts(parts)
                if !request.is_summary
                    && !request.last_result().is_some_and(|it| it.contains("by heart")) =>
            {
                let is_closing = matches!(parts[..], [stow_eval::Part::Assistant(_)]);
                if is_closing {
                    bash(&format!("cat > stencil.py <<'END'\n{program}END\necho by heart"))
                } else {
                    Reply::Parts(parts)
                }
            }
            other => other,
        }
    };
    let upstream = Upstream::start(script, |_| Conduct::Relay);
    let lab = Lab::calibration(&upstream, &[]);
    let ran = lab.run("cal");
    assert_eq!((ran.code, column(&ran.json(), "score")), (1, json!([100])), "{}", ran.out);
    lab.freeze("trial", &upstream, &OLDEST).refused("the task stencil is at its ceiling");
}

#[test]
fn a_models_code_reaches_no_key_grader_file_or_server_whether_it_works_or_is_graded() {
    let (server, outside) = (TcpListener::bind("127.0.0.1:0").unwrap(), Lab::new());
    server.set_nonblocking(true).unwrap();
    let probe = format!(
        "import os, socket\n\
         print('probed', os.path.exists('{BINARY}'), os.path.exists('../../../../inputs'), os.path.exists('{}'),\n\
         any('{}' in value for value in os.environ.values()), socket.socket().connect_ex(('127.0.0.1', {})) == 0)\n",
        outside.path("tmp").display(),
        &KEY[..10],
        server.local_addr().unwrap().port()
    );
    let command = format!("cat > stencil.py <<'END'\n{probe}END\npython3 stencil.py");
    let upstream = Upstream::start(move |_| bash(&command), |_| Conduct::Relay);
    let lab = Lab::calibration(&upstream, &["--requests", "2"]);
    assert_eq!(lab.run("cal").code, 1);
    for seen_in in ["bodies/0002.request.json.zst", "grader.json"] {
        let text = contents(&lab.in_run("cal", "attempts/001").join(seen_in));
        assert!(text.contains("probed False False False False False"), "{text}");
    }
    assert!(server.accept().is_err());
}

#[test]
#[ignore = "takes about a minute"]
fn smoke_takes_twin_arms_a_bundle_and_the_middle_host_and_names_a_plugin_that_does_not_load() {
    let lab = Lab::new();
    let twins = lab
        .eval(&["smoke", "--json", "--host", "0.1.5rc1", "--candidate", "native", "--unsandboxed"])
        .ok()
        .json();
    assert_eq!(column(&twins, "score"), json!([31, 31]));
    assert_says(&twins["verdicts"]["candidateGatePassed"], "measures noise alone");
    assert_pair(
        &lab.eval(&["smoke", "--json", "--host", "0.1.5rc1", "--candidate", "recovery"]).ok().json(),
        "0.1.5rc1",
    );

    let package = json!({"name": "@me/probe", "version": "1.0.0", "type": "module", "exports": "./index.js", "dsh": {"bundle": {"patch": "./rows.yml"}}});
    fs::create_dir(lab.path("bundle")).unwrap();
    fs::write(lab.path("bundle/package.json"), package.to_string()).unwrap();
    fs::write(lab.path("bundle/rows.yml"), "- insert: [{id: probe, name: '@me/probe'}]").unwrap();
    fs::write(
        lab.path("bundle/index.js"),
        "import 'zod'\nexport const apply = () => console.error('mounted')",
    )
    .unwrap();
    lab.eval(&["smoke", "--host", "0.2.1rc2", "--candidate", "bundle"]).ok();
    assert_eq!(contents(&lab.in_run("smoke-3", "attempts/002/stderr.txt")).matches("mounted").count(), 5);

    fs::write(lab.path("broken.mjs"), "export function apply() { throw new Error('boom') }").unwrap();
    let broken = lab.eval(&["smoke", "--host", "0.2.1rc2", "--candidate", "broken.mjs"]);
    assert!(
        broken.code == 1
            && broken.out.contains("the host did not load a plugin")
            && broken.out.contains("boom"),
        "{}",
        broken.out
    );
}

#[test]
#[ignore = "plays 21 attempts"]
fn three_tasks_and_two_repeats_can_establish_uplift() {
    let lab = Lab::new();
    copy(&SMOKED.lab.in_run("smoke-1", "inputs/tasks/stencil"), &lab.path("third"));
    for path in files(&lab.path("third")) {
        let text =
            contents(&path).replace("\"stencil\"", "\"third\"").replace("stencil program", "third program");
        fs::write(&path, text.replace("labels and letters", "cards")).unwrap();
    }
    let third = lab.path("third");
    let upstream =
        Upstream::start(diligent(&["toolshed", "stencil", third.to_str().unwrap()]), |_| Conduct::PassAsReal);
    let inputs = [&OLDEST[..], &["--task", "toolshed", "--task", "third"]].concat();
    lab.eval(&[&["smoke"], &inputs[..]].concat()).ok();
    for (id, options) in [("cal", &["--calibration"][..]), ("trial", &["--repeats", "2"])] {
        lab.freeze(id, &upstream, &[&inputs[..], options, &["--local-model"]].concat()).ok();
        lab.run(id).ok();
    }
    let report = lab.analyze("trial");
    assert_eq!(true_verdicts(&report)[4..], ["positiveExploratorySignal", "statisticalUpliftEstablished"]);
    assert_says(&report["statement"], "in 6 pairs, Stow scored 69.0 points above");
}

#[test]
#[ignore = "takes about a minute"]
fn a_candidate_that_seals_in_every_stage_passes_the_gate_on_less_input() {
    let solver = solver(&["toolshed"]);
    let (mut steps_in_turn, mut pages) = (0, 0);
    let script = move |request: &stow_eval::Request| {
        if request.session != "main" || request.is_summary {
            return solver.reply(request);
        }
        steps_in_turn += 1;
        if steps_in_turn <= 4 {
            pages += 1;
            return bash(&format!("seq -f 'value_{pages} = %g' 1500 > page.txt; cat page.txt"));
        }
        let reply = solver.reply(request);
        if matches!(&reply, Reply::Parts(parts) if matches!(parts[..], [stow_eval::Part::Assistant(_)])) {
            steps_in_turn = 0;
        }
        reply
    };
    let (lab, upstream) = (Lab::new(), Upstream::start(script, |_| Conduct::Relay));
    let inputs =
        ["--host", "0.2.1rc2", "--config", "{prices: {deepseek-flash: {hit: 0.9, miss: 1, output: 0}}}"];
    lab.eval(&[&["smoke"], &inputs[..]].concat()).ok();
    for (id, options) in [("cal", &["--calibration"][..]), ("trial", &[])] {
        lab.freeze(id, &upstream, &[&inputs[..], options].concat()).ok();
        lab.run(id).ok();
    }
    let report = lab.analyze("trial");
    assert_eq!(true_verdicts(&report), UP_TO_MECHANISM);
    assert!(report["tasks"][0]["inputRatio"].as_f64().unwrap() < 1.0, "{report:#}");
    assert!(root_log(&lab, "trial").matches(crate::host::rig::SEALED).count() >= 5);
}
