//! What the first release stored, in `tests/fixtures/v1`, is recalled, audited and carried on from.
#![cfg(unix)]

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use stow_core::{Session, Tool};
use stow_eval::Release;
use stow_log::{Body, Format, Log, Role, discover};
use tempfile::TempDir;

use super::rig::{RESTORED, ROOT, Rig, call, read, say};
use super::sealing::PIXEL;
use crate::binary::stow;

const SITE: &str = "/srv/example/site";

fn unpack(name: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let archive =
        File::open(format!("{}/tests/fixtures/v1/{name}.tar.zst", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut tar = Command::new("tar")
        .args(["-xf", "-", "-C"])
        .arg(folder.path())
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    zstd::stream::copy_decode(archive, tar.stdin.take().unwrap()).unwrap();
    assert!(tar.wait().unwrap().success());
    folder
}

fn fixture(release: Release) -> TempDir {
    unpack(&format!("format-{}", release.format.number()))
}

/// Puts the fixture's sessions where this rig's host looks for them.
fn adopt(rig: &Rig, fixture: &Path) {
    let root = rig.site.root().to_str().unwrap();
    let project = rig.site.sessions().join(format!("-{}-ws--", root.replace('/', "-")));
    for log in discover(&fixture.join("sessions")).into_iter().map(Result::unwrap) {
        let folder = project.join(log.parent().unwrap().file_name().unwrap());
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            folder.join(log.file_name().unwrap()),
            fs::read_to_string(&log).unwrap().replace(SITE, root),
        )
        .unwrap();
    }
}

on_hosts!(version_1_passes_the_audit_and_each_result_and_prompt_is_recalled: v4 v3 v0);
fn version_1_passes_the_audit_and_each_result_and_prompt_is_recalled(release: Release) {
    let fixture = fixture(release);
    stow(fixture.path(), &["audit", "--expect-recovery"]).ok();
    let mut recalled = 0;
    for path in discover(&fixture.path().join("sessions")) {
        let log = Log::read(&path.unwrap()).unwrap();
        let mut session = Session::new(log.header.clone(), Arc::default());
        log.events.iter().for_each(|event| session.apply(event.clone()).unwrap());
        let mut turn = 0;
        for event in &log.events {
            match &event.body {
                Body::TurnStart(number) => turn = *number,
                Body::Message(message) if !message.is_replacement() => {
                    let page = match &message.role {
                        Role::Result { at, .. } => session.read(Tool::RecallStep, &json!(at)),
                        Role::User(stow_log::Source::User) => {
                            session.read(Tool::RecallTurn, &json!({"turn": turn}))
                        }
                        _ => continue,
                    };
                    assert!(
                        page.unwrap().contains(&*message.text()),
                        "seq {} of {}",
                        event.seq,
                        log.header.id
                    );
                    recalled += 1;
                }
                _ => {}
            }
        }
    }
    assert!(recalled > 150, "{recalled}");
}

on_hosts!(version_1_sessions_carry_on: v4 v3 v0);
fn version_1_sessions_carry_on(release: Release) {
    let mut rig = Rig::eager(release);
    adopt(&rig, fixture(release).path());
    if release.format == Format::V4 {
        // The host keeps a picture outside the log, under its digest.
        rig.host().prompt(ROOT, &json!([{"type": "image", "data": PIXEL, "mimeType": "image/png"}])).unwrap();
        rig.host().await_turn(ROOT).unwrap();
    }
    rig.source("more.rs", 900);
    rig.source("small.rs", 3);
    for (session, words) in [
        ("tape", &["金额以分为单位", "# Third plan", "The schema has 3 tables.", "Sort the imports"][..]),
        ("notes", &["Deploy."]),
        ("paste", &["Here is the dump"]),
        ("tight", &["Task 0. Background", "Task 59. Background"]),
    ] {
        rig.host().resume(session).unwrap();
        rig.queue(session, [read("more.rs"), read("small.rs"), read("small.rs"), say("Read.")]);
        rig.host().turn(session, "Read more.").unwrap();
        rig.queue(session, [call("recall_turn", json!({"turn": 1})), say(&"Fine. ".repeat(300))]);
        rig.host().turn(session, "Recall the start.").unwrap();
        let requests = rig.requests(session);
        assert!(
            requests[0].shows("[stow v1") && !requests[4].shows("compute(\"more.rs\", 450)"),
            "{session}"
        );
        assert!(requests[5].last_result().unwrap().starts_with("[turn 1, completed"));

        rig.host().compact(session).unwrap();
        rig.host().turn(session, "Go on.").unwrap();
        let last = rig.requests(session).pop().unwrap();
        assert!(
            last.shows(RESTORED) && words.iter().all(|words| requests[4].shows(words) && last.shows(words)),
            "{session}"
        );
    }
    rig.stop();
    rig.stow(&["audit", "--expect-recovery"]).ok();
    assert_eq!(rig.warnings(), [""; 0]);
}

on_hosts!(version_1_guard_state_carries_on: v4);
fn version_1_guard_state_carries_on(release: Release) {
    let (mut rig, fixture) = (Rig::new(release, json!({})), fixture(release));
    adopt(&rig, fixture.path());
    let moved = Command::new("cp")
        .arg("-R")
        .arg(fixture.path().join("workspace/."))
        .arg(rig.site.workspace())
        .status();
    assert!(moved.unwrap().success());
    // A session that knows nothing of the crash learns of it from the workspace alone.
    rig.turn("Hello.", []);
    assert!(rig.host().command("root", "/stow guard on").unwrap().contains("A crash interrupted a change"));

    rig.host().resume("guarded").unwrap();
    let state = rig.host().command("guarded", "/stow guard").unwrap();
    assert!(
        ["A crash interrupted", "Outcome: `Tidy conf.py`", "- a: done"]
            .iter()
            .all(|part| state.contains(part)),
        "{state}"
    );
    rig.host().command("guarded", "/stow guard settle").unwrap();
    let edit =
        call("edit", json!({"file_path": "conf.py", "old_string": "'value 7'", "new_string": "'seven'"}));
    rig.queue("guarded", [call("contract", json!({})), read("conf.py"), edit]);
    rig.host().turn("guarded", "Now option 7.").unwrap();
    assert!(fs::read_to_string(rig.site.workspace().join("conf.py")).unwrap().contains("'seven'"));
}

#[test]
fn a_version_1_evaluation_is_analysed_as_it_was() {
    /// Later releases may add keys.
    fn assert_within(old: &Value, new: &Value, place: &str) {
        match old {
            Value::Object(fields) => fields.iter().for_each(|(key, old)| assert_within(old, &new[key], key)),
            Value::Array(items) => {
                assert_eq!(Some(items.len()), new.as_array().map(Vec::len), "{place}");
                items.iter().enumerate().for_each(|(at, old)| assert_within(old, &new[at], place));
            }
            _ => assert_eq!(old, new, "{place}"),
        }
    }
    let fixture = unpack("evaluation");
    let study = fixture.path().join("stow-eval");
    let ran =
        stow(fixture.path(), &["eval", "--dir", study.to_str().unwrap(), "analyze", "smoke-1", "--json"]);
    // A smoke run allows no claim.
    assert_eq!(ran.code, 1, "{}", ran.err);
    let now = ran.json();
    let then: Value =
        serde_json::from_slice(&fs::read(fixture.path().join("analysis.json")).unwrap()).unwrap();
    assert_within(&then, &now, "the analysis");
}
