//! Who can switch guarded mode, and that it adds nothing while off.

use serde_json::json;
use stow_core::GUARD_FOLDER;
use stow_eval::{Release, Request};

use super::trial::{Trial, bash, call, edit, first_contract, read};
use crate::host::rig::{ROOT, Rig};

fn schema_bytes(request: &Request) -> usize {
    ["contract", "checkpoint"]
        .iter()
        .filter_map(|name| request.tool(name))
        .map(|tool| tool.to_string().len())
        .sum()
}

on_hosts!(only_the_human_switches_it_and_only_for_that_session: v4; long v3 v0);
fn only_the_human_switches_it_and_only_for_that_session(release: Release) {
    let mut trial = Trial::on(Rig::new(release, json!({})));
    trial.rig.site.write("a.txt", "count:\n").unwrap();
    trial.turn("/stow guard on", [read("a.txt"), edit("a.txt")]).ran();
    let unguarded = trial.last();
    assert!(schema_bytes(&unguarded) == 0 && !unguarded.shows("[stow"));
    assert!(
        trial.command("/stow guard").starts_with("Guarded mode is off.")
            && !trial.file(GUARD_FOLDER).exists()
    );

    // It takes effect at once, even on a request in flight.
    let switch_on =
        |host: &mut stow_eval::Host, session: &str| drop(host.command(session, "/stow guard on").unwrap());
    trial.interrupted(Vec::new(), edit("a.txt"), switch_on).blocked("There is no contract yet");
    trial.rig.restart();
    let added = || call("write", json!({"file_path": "new.txt", "content": ""}));
    trial.turn("/stow guard off", [added(), bash("touch new.txt"), call("publish", json!({}))]);
    trial.latest::<3>().into_iter().for_each(|outcome| drop(outcome.blocked("There is no contract yet")));

    let settings = trial.rig.site.home().join("cordis.patch.yml");
    trial
        .turn("Go on.", [first_contract(), call("write", json!({"file_path": settings, "content": "[]"}))])
        .blocked("Only the user may change it");

    "other".clone_into(&mut trial.session);
    trial.turn("Add a file.", [added()]).ran();
    assert!(trial.last().tools().eq(unguarded.tools()));

    ROOT.clone_into(&mut trial.session);
    trial.command("/stow off");
    trial.turn("Go on.", [bash("touch new.txt")]).blocked("The user has spoken");
    trial.command("/stow guard off");
    trial.turn("Go on.", [bash("touch new.txt")]).ran();
    trial.rig.finish();
    assert_eq!(schema_bytes(&trial.last()), 0);
}

on_hosts!(installing_with_mode_always_guards_the_web_profile: v4);
fn installing_with_mode_always_guards_the_web_profile(release: Release) {
    let mut trial = Trial::on(Rig::new(release, json!({})));
    trial.rig.stow(&["install", "--mode", "always", "--set", "guard.commands=[touch]"]).ok();
    trial.rig.stow(&["install", "--set", "guard.commands=[a > b]"]).refused("guard.commands[0]");
    trial.rig.launch.profile = stow_eval::Profile::Web;
    trial.turn("Add a file.", [bash("touch new.txt"), first_contract(), bash("touch new.txt")]);
    let bytes = schema_bytes(&trial.last());
    eprintln!("the two schemas are {bytes} bytes on the wire");
    assert!(trial.last().tool("contract").and(trial.last().tool("checkpoint")).is_some() && bytes <= 3000);
    let [early, _, later] = trial.latest();
    early.blocked("There is no contract yet");
    later.ran();
    assert!(trial.file("new.txt").exists());
    trial.rig.finish();
}

on_hosts!(the_settings_are_guarded_under_every_name_that_they_have: v4);
fn the_settings_are_guarded_under_every_name_that_they_have(release: Release) {
    let mut trial = Trial::guarded(release);
    let (patch, [kept, hard]) = (
        trial.rig.site.home().join("cordis.patch.yml"),
        ["kept.yml", "hard.yml"].map(|name| trial.file(name)),
    );
    std::fs::rename(&patch, &kept).and_then(|()| std::fs::hard_link(&kept, &hard)).unwrap();
    std::os::unix::fs::symlink(&kept, &patch).unwrap();
    trial.turn("Tidy.", [first_contract()]);
    for path in [patch, kept, hard] {
        let write = call("write", json!({"file_path": path, "content": "[]"}));
        trial.go_on([write]).blocked("Only the user may change it");
    }
    trial.rig.finish();
}
