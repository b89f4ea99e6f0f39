//! Bulky output is shortened before its first request.

use serde_json::json;
use stow_eval::Release;

use super::faults::eventually;
use super::rig::{FOLDED, ROOT, Rig, bash, call, read};
use super::sealing::recall_all;

fn tests(suite: &str) -> String {
    format!(
        "for n in $(seq 300); do echo \"test {suite}::case_$n ... ok\"; test $n = 150 && printf 'test {suite}::sum ... FAILED\\n  left: 3\\n  right: 4\\n'; done; exit 3"
    )
}

on_hosts!(a_log_folds_keeps_its_failure_and_backs_off: v4; long v3 v0);
fn a_log_folds_keeps_its_failure_and_backs_off(release: Release) {
    let mut rig = Rig::new(release, json!({}));
    let folded = rig.result_of(bash(&tests("a")));
    assert!(
        folded.starts_with(FOLDED) && !folded.contains("case_100 ") && folded.ends_with("[exit code: 3]"),
        "{folded}"
    );
    assert!(folded.contains("test a::sum ... FAILED\n  left: 3\n  right: 4\n"));
    assert!(rig.requests(ROOT).iter().all(|request| !request.shows("a::case_100 ")));

    let again = rig.result_of(bash(&tests("a")));
    assert!(again.contains("case_100 ") && !again.contains(FOLDED), "a repeated call comes back whole");
    assert_eq!(recall_all(&mut rig, "expand_result", json!({"turn": 1, "step": 1, "call": 1})), again);
    rig.restart();
    assert!(!rig.result_of(bash(&tests("b"))).contains(FOLDED), "folding backs off, also after a resume");
    rig.finish();
}

on_hosts!(a_polled_job_goes_on_folding: v4; long v3 v0);
fn a_polled_job_goes_on_folding(release: Release) {
    let mut rig = Rig::new(release, json!({"tape": false}));
    let parts = "for part in 1 2 3; do until [ -e go$part ]; do sleep 0.02; done; \
        seq -f \"test part_$part::case_%g ... ok\" 300; touch done$part; done";
    let command = format!("{parts}; sleep 600");
    let started = rig.result_of(call(
        "bash",
        json!({"command": command, "description": "Test", "run_in_background": true}),
    ));
    let job = started.trim().rsplit(' ').next().unwrap();
    let poll = || call("job_output", json!({"job_id": job, "wait": true, "timeout_ms": 1_000}));
    for part in 1..=3 {
        rig.site.write(&format!("go{part}"), "").unwrap();
        eventually(|| rig.site.workspace().join(format!("done{part}")).exists());
        let polled = rig.result_of(poll());
        assert!(
            polled.starts_with(FOLDED) && polled.contains(&format!("part_{part}::case_300 ")),
            "{polled}"
        );
    }
    rig.turn("Stop it.", [call("job_kill", json!({"job_id": job}))]);
    rig.finish();
}

on_hosts!(the_hosts_searches_fold_and_reads_only_repeat: v4);
fn the_hosts_searches_fold_and_reads_only_repeat(release: Release) {
    let mut rig = Rig::new(release, json!({"tape": false}));
    for file in 0..8 {
        rig.source(&format!("src/file{file}.rs"), 25);
    }
    let hits = rig.result_of(call("grep", json!({"pattern": "compute"})));
    assert!(
        hits.starts_with(FOLDED) && (0..8).all(|file| hits.contains(&format!("src/file{file}.rs\nLine 1: "))),
        "{hits}"
    );

    rig.site.write("big.log", &"12:00:00 INFO all is well\n".repeat(600)).unwrap();
    for reading in [read("big.log"), bash("cat big.log"), bash("cd . && sed -n 1,500p big.log")] {
        assert!(!rig.result_of(reading).contains(FOLDED));
    }
    assert!(
        rig.result_of(read("big.log"))
            .contains("big.log is unchanged: the same text is above, in full, from turn 2, step 1")
    );
    rig.finish();
}

on_hosts!(a_rejected_step_is_not_folded: v4);
fn a_rejected_step_is_not_folded(release: Release) {
    let mut rig = Rig::new(release, json!({}));
    rig.plugin("reject", "ctx.on('agent/pre-step', async ({ turn, step }, next) => turn === 1 && step === 2 ? { kind: 'reject' } : next())");
    rig.queue(ROOT, [bash(&tests("a"))]);
    assert!(rig.host().turn(ROOT, "Run the tests.").is_err());
    rig.finish();
    assert!(rig.last().shows("case_100 ") && !rig.last().shows(FOLDED));
}

on_hosts!(where_recalls_outweigh_folds_the_report_shows_a_loss: v4);
fn where_recalls_outweigh_folds_the_report_shows_a_loss(release: Release) {
    let mut rig = Rig::new(release, json!({"tape": false}));
    for (turn, name) in [(1, "a"), (2, "b")] {
        rig.turn("Test it.", [bash(&tests(name)), call("expand_result", json!({"turn": turn, "step": 1}))]);
        let recalled = rig.last().last_result().unwrap().to_owned();
        assert!(recalled.contains("case_100 ") && !recalled.contains(FOLDED));
    }
    assert!(rig.host().command(ROOT, "/stow").unwrap().contains("Estimated net loss"));
    rig.finish();
    let saving = &rig.stow(&["report", "--json"]).ok().json()["estimated_saving"];
    assert!(saving["net_usd"].as_f64() < Some(0.0) && saving["lookups"] == 2, "{saving}");
}
