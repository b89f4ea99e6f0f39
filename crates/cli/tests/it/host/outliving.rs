//! Recall outlives odd text, odd events, bad settings, being switched off and a slow search.

use std::fs;
use std::time::Instant;

use serde_json::json;
use stow_eval::Release;

use super::rig::{ROOT, Rig, SEALED, bash, call, read, say};

fn sealed(rig: &mut Rig) {
    rig.work("alpha");
    rig.turn("And now?", []);
    assert!(rig.last().shows(SEALED) && !rig.last().shows("value_450"));
}

#[track_caller]
fn assert_recalls(rig: &mut Rig) {
    let recalled = rig.result_of(call("expand_result", json!({"turn": 1, "step": 1, "grep": "value_450 "})));
    assert!(recalled.contains("let value_450 ="), "{recalled}");
}

on_hosts!(any_legal_json_is_text: v4);
fn any_legal_json_is_text(release: Release) {
    let mut rig = Rig::new(release, json!({}));
    let odd = "one\u{2028}two\u{2029}three\u{85}four\u{feff}\u{10ffff}";
    rig.site.write("odd.txt", odd).unwrap();
    rig.turn(&format!("Keep {odd}\0."), [read("odd.txt"), say(&"Fine. ".repeat(300))]);
    assert!(rig.result_of(call("expand_result", json!({"turn": 1, "step": 1}))).contains(odd));
    rig.host().compact(ROOT).unwrap();
    rig.finish();
    assert!(rig.last().shows(&format!("Keep {odd}\0.")));
}

on_hosts!(an_unreadable_event_stops_one_sessions_edits_and_nobodys_recall: v4);
fn an_unreadable_event_stops_one_sessions_edits_and_nobodys_recall(release: Release) {
    let mut rig = Rig::eager(release);
    rig.plugin("odd", "ctx.on('agent/pre-step', ({ agent: { session }, turn, step }, next) => {
        if (session.id === 'root' && turn === 3 && step === 1) session.append('todo/write', { todos: [{ content: 'PRIVATE' }] })
        return next()
      })");
    rig.install(json!({"diagnostics": true}));
    sealed(&mut rig);
    assert_recalls(&mut rig);
    rig.work("beta");
    assert_recalls(&mut rig);
    assert!(rig.last().shows("compute(\"beta.rs\", 450)"), "nothing more is sealed");
    let status = rig.host().command(ROOT, "/stow").unwrap_err().to_string();
    assert!(status.contains("has stopped editing") && status.contains("todo/write"), "{status}");
    rig.host().turn("other", "Hello.").unwrap();
    assert!(rig.host().command("other", "/stow").unwrap().contains("too few to seal"));
    rig.stop();
    assert_eq!(rig.warnings().len(), 1);

    let log = fs::read_to_string(rig.site.home().join("stow-diagnostics.log")).unwrap();
    assert!(log.contains("\"kind\":\"seal\"") && log.contains("stopped editing"), "{log}");
    assert!(["alpha", "value_", "PRIVATE", "Hello"].iter().all(|word| !log.contains(word)), "{log}");
}

on_hosts!(sealed_text_outlives_a_bad_setting_and_being_switched_off_and_uninstall_names_it: v4; long v3);
fn sealed_text_outlives_a_bad_setting_and_being_switched_off_and_uninstall_names_it(release: Release) {
    let mut rig = Rig::eager(release);
    sealed(&mut rig);
    let patch = rig.site.home().join("cordis.patch.yml");
    let sound = fs::read_to_string(&patch).unwrap();
    for (number, setting) in ["\"folds\":false", "\"activationMode\":\"off\""].into_iter().enumerate() {
        fs::write(&patch, sound.replace("\"prices\"", &format!("{setting},\"prices\""))).unwrap();
        rig.restart();
        assert_recalls(&mut rig);
        let fresh = format!("fresh-{number}");
        rig.host().turn(&fresh, "Hello.").unwrap();
        assert!(rig.requests(&fresh)[0].tool("recall_turn").is_none());
    }
    rig.stop();
    assert_eq!(rig.warnings().len(), 1);
    let notice = rig.stow(&["uninstall"]).ok().out;
    assert!(
        notice.contains("of 1 session:\n  root\n") && notice.contains("dsh-stow show ID --full"),
        "{notice}"
    );
    assert!(rig.stow(&["show", ROOT, "--full"]).ok().out.contains("let value_450 ="));
}

on_hosts!(a_slow_search_stalls_no_other_session: v4);
fn a_slow_search_stalls_no_other_session(release: Release) {
    let mut rig = Rig::new(release, json!({}));
    rig.plugin("big", "ctx.tools.register({ name: 'fetch', description: 'Fetch', parameters: { type: 'object', properties: {} },
        output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] }, execute: async () => '订单 done '.repeat(400_000) })");
    rig.turn("Fetch.", [call("fetch", json!({}))]);
    // Unicode's word boundaries make this one take minutes.
    rig.queue(ROOT, [call("expand_result", json!({"turn": 1, "step": 1, "grep": r".{900}\b(单|\w{9})\b!"}))]);
    rig.host().prompt(ROOT, &json!([{"type": "text", "text": "Search."}])).unwrap();
    let began = Instant::now();
    // Longer than the engine may be silent for.
    while began.elapsed().as_secs() < 7 {
        rig.host().turn("other", "A quick one.").unwrap();
        assert!(rig.host().command("other", "/stow").unwrap().starts_with("Stow is on."));
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    assert!(!rig.host().has_ended_turn(ROOT).unwrap(), "the search was not slow");
    rig.host().cancel(ROOT).unwrap();
    rig.host().await_turn(ROOT).unwrap();
    rig.finish();
}

on_hosts!(a_fold_of_spilled_output_numbers_lines_as_its_recall_does: v4; long v3);
fn a_fold_of_spilled_output_numbers_lines_as_its_recall_does(release: Release) {
    let mut rig = Rig::new(release, json!({}));
    let level = |row: usize| {
        if row.is_multiple_of(650) {
            format!("ERROR {}", ["", "early", "late"][row / 650])
        } else {
            "INFO".to_owned()
        }
    };
    let log: String =
        (1..=1_500).map(|row| format!("12:00:00 {} imported record row{row} ok\n", level(row))).collect();
    rig.site.write("import.log", &log).unwrap();
    let fold = rig.result_of(bash("sort -s -k1,1 import.log"));
    assert!(fold.contains("(Omitted ") && fold.contains("ERROR late"), "{fold}");
    let gaps = regex::Regex::new(r"lines? (?:\d+-)?(\d+)\]\n.*row(\d+)").unwrap();
    let gaps: Vec<_> =
        gaps.captures_iter(&fold).map(|gap| [1, 2].map(|at| gap[at].parse::<usize>().unwrap())).collect();
    assert!(!gaps.is_empty() && gaps.iter().all(|[last, next]| last + 1 == *next), "{fold}");
    let recalled = rig.result_of(call("expand_result", json!({"turn": 1, "step": 1, "lines": "1300-1300"})));
    assert!(recalled.contains("ERROR late"), "{recalled}");
    rig.finish();
}
