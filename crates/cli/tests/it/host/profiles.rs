//! The profiles other than `sdk`.

use stow_eval::{Host, Profile, Release};

use super::rig::{ROOT, Rig, SEALED, read, say};

on_hosts!(headless_seals_and_exits: v4; long v3);
fn headless_seals_and_exits(release: Release) {
    let mut rig = Rig::eager(release);
    rig.launch.profile = Profile::Headless("STUDY the parts.".into());
    let reads = (0..5).map(|part| {
        rig.source(&format!("part{part}.rs"), 700);
        read(&format!("part{part}.rs"))
    });
    rig.child("STUDY", reads.chain([say("Studied.")]).collect::<Vec<_>>());
    let run = Host::run_headless(&rig.runtime, &rig.site, rig.model.url(), &rig.launch).unwrap();
    assert_eq!((run.status.code(), String::from_utf8(run.stdout).unwrap().trim()), (Some(0), "Studied."));
    let last = rig.child_requests("STUDY").pop().unwrap();
    assert!(last.shows(SEALED));

    rig.launch.profile = Profile::Sdk;
    rig.host().resume(&last.session).unwrap();
    rig.host().turn(&last.session, "Again.").unwrap();
    rig.stop();
    rig.stow(&["audit", "--expect-recovery"]).ok();
}

on_hosts!(web_seals_recovers_and_has_the_command: v4);
fn web_seals_recovers_and_has_the_command(release: Release) {
    let mut rig = Rig::eager(release);
    rig.launch.profile = Profile::Web;
    rig.work("alpha");
    rig.work("beta");
    assert!(rig.last().shows(SEALED));
    assert!(rig.host().command(ROOT, "/stow").unwrap().starts_with("Stow is on."));
    rig.turn("Overflow now.", [super::rig::fixed(stow_eval::Reply::overflow())]);
    assert_eq!((rig.summaries(), rig.last().count("Please study alpha.")), (1, 1));
    rig.finish();
}

on_hosts!(sdk_minimal_seals: v4);
fn sdk_minimal_seals(release: Release) {
    let mut rig = Rig::eager(release);
    rig.launch.profile = Profile::SdkMinimal;
    let print = |command: &str| super::rig::call("bash", serde_json::json!({"command": command}));
    for name in ["a", "b", "c"] {
        rig.source(name, 380);
    }
    rig.turn("Read them.", [print("cat a"), print("cat b"), print("cat c"), print("true"), say("Read.")]);
    rig.turn("And now?", []);
    assert!(rig.last().shows(SEALED));
    rig.finish();
}

on_hosts!(web_recovers_a_fork_and_survives_a_live_reload: v4);
fn web_recovers_a_fork_and_survives_a_live_reload(release: Release) {
    let mut rig = Rig::new(release, serde_json::json!({}));
    rig.launch.profile = Profile::Web;
    rig.turn("Never touch table 7731.", [say(&"Fine. ".repeat(400))]);
    rig.host().command(ROOT, "/stow off").unwrap();
    let recall = || super::rig::call("recall_turn", serde_json::json!({"turn": 1}));
    assert!(!rig.result_of(recall()).contains("table 7731"));
    rig.install(serde_json::json!({"tape": false}));
    // The command is gone for a moment.
    let mut say_to_stow = |words: &str| rig.host().command(ROOT, words).unwrap_or_default();
    super::faults::eventually(|| {
        say_to_stow("/stow on").contains("is on") && say_to_stow("/stow").contains("`tape` is false")
    });
    let recalled = rig.result_of(recall());
    assert!(recalled.contains("Never touch table 7731."), "{recalled}");

    rig.turn("More.", [say(&"Fine. ".repeat(400))]);
    rig.host().command(ROOT, "/compact").unwrap();
    let fork = rig.host().fork(ROOT).unwrap();
    rig.host().turn(&fork, "Go on.").unwrap();
    assert_eq!(rig.requests(&fork)[0].count("Never touch table 7731."), 1);
    rig.finish();
}
