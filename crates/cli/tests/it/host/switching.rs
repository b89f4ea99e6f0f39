//! `/stow`.

use stow_eval::Release;

use super::rig::{ROOT, Rig, SEALED, say};
use super::sealing::delegate;

on_hosts!(the_command_switches_a_session_and_explains_its_decisions: v4; long v3 v0);
fn the_command_switches_a_session_and_explains_its_decisions(release: Release) {
    let mut rig = Rig::eager(release);
    rig.turn("Hello.", []);
    assert!(rig.host().command(ROOT, "/stow sideways").is_err());
    rig.host().command(ROOT, "/stow OFF").unwrap();
    rig.restart();
    rig.work("alpha");
    rig.child("SURVEY", [say("Surveyed.")]);
    rig.turn("Delegate.", [delegate(&rig, "subagent", "SURVEY it.")]);
    rig.host().settle().unwrap();
    for request in [rig.last(), rig.child_requests("SURVEY").remove(0)] {
        assert!(!request.shows("[stow") && request.tool("recall_turn").is_none());
    }

    rig.host().command(ROOT, "/stow on").unwrap();
    rig.work("beta");
    assert!(rig.last().shows(SEALED));
    rig.restart();
    let status = rig.host().command(ROOT, "/stow").unwrap();
    assert!(
        status.starts_with("Stow is on. Context: ")
            && status.contains("Estimated net saving")
            && status.contains(": sealed "),
        "{status}"
    );
    assert!(status.contains("finished work has cost $"), "{status}");

    rig.host().command(ROOT, "/stow off").unwrap();
    rig.finish();
    assert!(rig.last().tool("recall_turn").is_some(), "the log holds locators");
}
