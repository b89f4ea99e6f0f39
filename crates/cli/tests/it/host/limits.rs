//! Limits other than money.

use serde_json::json;
use stow_eval::{Release, Reply};

use super::picture::picture;
use super::rig::{Move, ROOT, Rig, SEALED, call, fixed, read, say};

/// Hits are free, so only a limit can cause a seal.
fn never_for_money(release: Release, limits: serde_json::Value) -> Rig {
    Rig::new(
        release,
        json!({"prices": {release.flash(): {"hit": 0, "miss": 1, "output": 1}}, "limits": limits}),
    )
}

fn reads(rig: &Rig, steps: std::ops::Range<usize>, lines: usize) -> Vec<Move> {
    let step = |step| {
        rig.source(&format!("f{step}.rs"), lines);
        read(&format!("f{step}.rs"))
    };
    steps.map(step).collect()
}

fn seals(rig: &Rig) -> usize {
    rig.requests(ROOT).array_windows().filter(|[last, next]| !next.parts.starts_with(&last.parts)).count()
}

on_hosts!(a_32k_window_needs_neither_compactions_nor_a_seal_at_every_step: v4 v0);
fn a_32k_window_needs_neither_compactions_nor_a_seal_at_every_step(release: Release) {
    let mut rig = never_for_money(release, json!({}));
    rig.launch.window = Some(32_000);
    rig.turn("Read them all.", reads(&rig, 0..60, 100));
    // Format 4's defaults never compact in so small a window, so only a compaction proves that this host does.
    assert!(rig.summaries() <= usize::from(release == Release::CURRENT));
    assert!((2..=12).contains(&seals(&rig)), "{} seals", seals(&rig));
    rig.finish();
}

on_hosts!(a_switch_to_a_smaller_window_seals_instead_of_compacting: v4);
fn a_switch_to_a_smaller_window_seals_instead_of_compacting(release: Release) {
    let mut rig = never_for_money(release, json!({}));
    rig.turn("Read them all.", reads(&rig, 0..6, 700));
    assert_eq!(seals(&rig), 0);
    rig.launch.window = Some(32_000);
    rig.restart();
    let refuse_if_large = || -> Move {
        Box::new(|request| if request.bytes > 112_000 { Reply::overflow() } else { Reply::say("It fits.") })
    };
    rig.turn("Go on.", [refuse_if_large(), refuse_if_large()]);
    assert!(rig.last().shows(SEALED) && rig.summaries() == 0);
    rig.finish();
}

on_hosts!(after_http_413_it_seals_and_retries_once);
fn after_http_413_it_seals_and_retries_once(release: Release) {
    let mut rig = never_for_money(release, json!({}));
    let too_large = || fixed(Reply::Refusal { status: 413, message: "Payload Too Large".into() });
    rig.turn("Read them all.", reads(&rig, 0..4, 700).into_iter().chain([too_large(), say("It fits.")]));
    let requests = rig.requests(ROOT);
    assert!(requests[5].bytes < requests[4].bytes * 2 / 3 && rig.summaries() == 0);

    rig.queue(ROOT, reads(&rig, 4..6, 700).into_iter().chain([too_large(), too_large()]));
    assert!(rig.host().turn(ROOT, "More.").unwrap_err().to_string().contains("413"));
    rig.finish();
}

on_hosts!(requests_stay_under_a_gateways_byte_and_message_limits: v3);
fn requests_stay_under_a_gateways_byte_and_message_limits(release: Release) {
    let mut rig = never_for_money(release, json!({"requestBytes": 120_000, "messages": 40}));
    rig.turn("Large steps.", reads(&rig, 0..20, 200));
    for turn in 0..25 {
        rig.turn(&format!("Small talk {turn}."), reads(&rig, turn..turn + 2, 1));
    }
    assert!(
        rig.requests(ROOT).iter().all(|request| request.bytes <= 120_000 && request.history().count() <= 40)
    );
    assert!((0..25).all(|turn| rig.last().count(&format!("Small talk {turn}.")) == 1));
    rig.finish();
}

on_hosts!(a_window_smaller_than_the_configured_one_is_learned: v4 v0);
fn a_window_smaller_than_the_configured_one_is_learned(release: Release) {
    let mut rig = never_for_money(release, json!({}));
    rig.refuse_if(|request| request.tokens() > 30_000, Reply::overflow());
    rig.turn("Read them all.", reads(&rig, 0..30, 300));
    assert_eq!((rig.refusals(), rig.summaries()), (2, 0));
    assert!(rig.host().command(ROOT, "/stow").unwrap().contains("under what the provider has refused"));
    rig.finish();
}

on_hosts!(a_restored_picture_is_taken_back_when_the_gateway_refuses_it: v4);
fn a_restored_picture_is_taken_back_when_the_gateway_refuses_it(release: Release) {
    let mut rig = Rig::new(release, json!({}));
    rig.refuse_if(
        |request| request.bytes > 1_000_000,
        Reply::Refusal { status: 413, message: "Too large".into() },
    );
    for seed in [1, 2] {
        let words = json!({"type": "text", "text": format!("Match design {seed}.")});
        rig.host().prompt(ROOT, &json!([words, picture(400, seed)])).unwrap();
        assert_eq!(rig.host().await_turn(ROOT).unwrap()["kind"], "completed");
        assert!(rig.last().images == 1 && rig.last().shows("Match design 1."));
        rig.turn("More.", [say(&"Filler. ".repeat(300))]);
        rig.host().compact(ROOT).unwrap();
    }
    assert_eq!(rig.refusals(), 1);
    rig.finish();
}

fn a_thousand(release: Release, play: impl FnOnce(&mut Rig)) {
    let mut rig = Rig::new(release, json!({}));
    (rig.launch.window, rig.launch.max_tokens, rig.launch.keeps_compaction_defaults) =
        (Some(128_000), Some(8_000), true);
    rig.host().patience = std::time::Duration::from_secs(1_800);
    play(&mut rig);
    let requests = rig.requests(ROOT);
    let recalled = rig.result_of(call("expand_result", json!({"turn": 1, "step": 1, "call": 1})));
    assert_eq!(recalled.split_once('\n').unwrap().1, requests[1].last_result().unwrap());
    println!(
        "{} requests, {} seals, largest {} bytes",
        requests.len(),
        seals(&rig),
        requests.iter().map(|request| request.bytes).max().unwrap()
    );
    assert_eq!(rig.summaries(), 0);
    rig.finish();
}

#[test]
#[ignore = "a long run"]
fn a_thousand_turns_fit_a_128k_window() {
    a_thousand(Release::CURRENT, |rig| {
        for turn in 0..1_000 {
            let reply = say(&format!("File {turn} defines forty values and looks fine."));
            rig.turn(
                &format!("Please check file number {turn} next."),
                reads(rig, turn..turn + 1, 40).into_iter().chain([reply]),
            );
        }
        assert!((0..1_000).all(|turn| rig.last().shows(&format!("Please check file number {turn} next."))));
    });
}

#[test]
#[ignore = "a long run"]
fn a_turn_of_a_thousand_steps_fits_a_128k_window() {
    a_thousand(Release::CURRENT, |rig| rig.turn("Check every file.", reads(rig, 0..1_000, 60)));
}
