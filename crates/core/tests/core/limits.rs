//! What teaches a limit and what does not, and what gives way to one.

use std::assert_matches;

use serde_json::json;
use stow_core::{Basis, Measure, Reason, compaction_threshold};
use stow_log::{Block, Body, Edit, Failure, Format, Image, Role, Source};

use crate::stream::{Stream, message, read, source};

/// Hits are free, so only a limit can cause a seal.
fn never_for_money(limits: serde_json::Value) -> Stream {
    let free = json!({"hit": 0, "miss": 1, "output": 1});
    Stream::new(json!({"prices": {"deepseek-flash": free, "small": free}, "limits": limits}))
}

fn spec(number: usize, clauses: usize) -> String {
    format!(
        "Spec {number}.\n{}RULE-{number}.",
        "The ledger shall balance in this case too.\n".repeat(clauses)
    )
}

fn rules_in_view(stream: &Stream) -> usize {
    stream.view().matches("RULE-").count()
}

fn bytes(stream: &Stream) -> usize {
    let pictures = stream.surface.nodes().iter().flat_map(|(_, node)| node.images());
    stream.view().len() + pictures.map(|image| image.bytes() as usize).sum::<usize>()
}

/// Tries the request until it has at most `limit` bytes or Stow gives up. Returns how often it was refused.
fn send(stream: &mut Stream, limit: usize, failure: Failure) -> usize {
    stream.prepare();
    let mut refusals = 0;
    while bytes(stream) > limit {
        refusals += 1;
        stream.push(Body::Attempt(failure));
        let plans = [stream.session.after_refusal(stream.reach), stream.session.as_last_resort(stream.reach)];
        let Some(plan) = plans.into_iter().find(|plan| !plan.edits.is_empty()) else { break };
        stream.write(plan);
        assert!(refusals < 8, "the adapter would have given up");
    }
    refusals
}

fn chat(stream: &mut Stream, prompt: &str, limit: usize, failure: Failure) -> usize {
    stream.prompt(prompt);
    let refusals = send(stream, limit, failure);
    assert!(bytes(stream) <= limit, "the turn failed");
    stream.answer("", "Noted.", Vec::new());
    stream.end("completed");
    refusals
}

/// Steps that each read 8 KB. Returns the refusals and the largest request that was answered.
fn read_on(stream: &mut Stream, steps: usize, limit: usize, failure: Failure) -> (usize, usize) {
    let (mut refusals, mut largest) = (0, 0);
    for _ in 0..steps {
        refusals += send(stream, limit, failure);
        largest = largest.max(bytes(stream));
        stream.answer("", "", vec![read("a.rs", &source(&format!("v{}", stream.events.len()), 220))]);
    }
    assert!(largest <= limit, "a step failed");
    (refusals, largest)
}

fn paste_picture(stream: &mut Stream, words: &str) {
    stream.prompt("Look.");
    stream.prepare();
    let mut pasted = message(Role::User(Source::User), words);
    pasted.blocks.push(Block::Image(Image(Box::new(json!({"bytes": 600_000})))));
    stream.append(pasted);
}

#[test]
fn each_host_has_its_own_default_threshold() {
    assert_eq!(compaction_threshold(Format::V4, 1_000_000, Some(256_000)), Some(678_464.0));
    assert_eq!(compaction_threshold(Format::V4, 128_000, Some(32_768)), Some(29_696.0));
    assert_eq!(compaction_threshold(Format::V4, 64_000, Some(1_000)), None);
    assert_eq!(compaction_threshold(Format::V3, 128_000, Some(32_768)), Some(102_400.0));
}

#[test]
fn two_refusals_teach_a_limit_which_is_later_put_to_the_test() {
    for failure in [Failure::Overflow, Failure::TooLarge] {
        let mut stream = never_for_money(json!({}));
        stream.prompt("Read on.");
        assert_eq!(read_on(&mut stream, 100, 100_000, failure).0, 2);
        let (_, largest) = read_on(&mut stream, 160, usize::MAX, failure);
        assert!(largest > 200_000, "the limit was lifted, and Stow never found out");
    }
}

#[test]
fn a_stray_error_and_another_routes_limit_teach_nothing() {
    for failure in [Failure::Overflow, Failure::TooLarge, Failure::Invalid, Failure::Other] {
        let mut stream = never_for_money(json!({}));
        stream.prompt("Read on.");
        read_on(&mut stream, 3, usize::MAX, failure);
        stream.prepare();
        stream.push(Body::Attempt(failure));
        stream.end("error");
        stream.prompt("Again.");
        read_on(&mut stream, 30, usize::MAX, failure);
        assert_eq!(stream.edits, []);
    }
    let mut stream = never_for_money(json!({}));
    stream.route("small");
    stream.prompt("Read on.");
    read_on(&mut stream, 40, 100_000, Failure::Overflow);
    stream.route("deepseek-flash");
    assert!(read_on(&mut stream, 30, usize::MAX, Failure::Overflow).1 > 200_000);
    stream.route("small");
    assert_eq!(read_on(&mut stream, 30, 100_000, Failure::Overflow).0, 0, "that route's limit is remembered");
}

#[test]
fn a_refused_picture_gives_way_before_any_word_and_limits_no_text() {
    for failure in [Failure::Overflow, Failure::TooLarge] {
        let mut stream = never_for_money(json!({}));
        chat(&mut stream, &spec(0, 200), usize::MAX, failure);
        paste_picture(&mut stream, "First picture.");
        stream.answer("", "Seen.", Vec::new());
        stream.end("completed");
        paste_picture(&mut stream, "Second picture.");
        assert!(send(&mut stream, 1_000_000, failure) > 0 && bytes(&stream) < 1_000_000);
        assert!(stream.view().contains("It came with images, no longer shown: recall_turn({\"turn\":2})"));
        let page = stream.session.fetch(
            stow_core::Tool::RecallTurn,
            &json!({"turn": 2}),
            stow_core::Reach::Direct,
            &stow_core::NoSpills,
        );
        assert_eq!(page.unwrap().page().unwrap().images.len(), 1);
        stream.answer("", "Seen.", Vec::new());
        stream.end("completed");
        (1..20).for_each(|number| _ = chat(&mut stream, &spec(number, 200), 1_000_000, failure));
        assert_eq!(rules_in_view(&stream), 20);
    }
}

#[test]
fn no_unproven_limit_cuts_a_prompt() {
    let mut stream = never_for_money(json!({"messages": 20, "requestBytes": 50_000}));
    stream.push(Body::Window(Some(16_000)));
    chat(&mut stream, &spec(0, 2_000), usize::MAX, Failure::Other);
    (1..40).for_each(|number| _ = chat(&mut stream, &spec(number, 40), usize::MAX, Failure::Other));
    assert_eq!(rules_in_view(&stream), 40);
}

#[test]
fn words_go_last_and_oldest_first_and_come_back_on_a_route_with_room() {
    let mut stream = never_for_money(json!({}));
    stream.route("small");
    (0..30).for_each(|number| _ = chat(&mut stream, &spec(number, 100), 60_000, Failure::TooLarge));
    let view = stream.view();
    assert!(!view.contains("RULE-0.") && view.contains("Spec 0.") && view.contains("RULE-25."), "{view}");

    stream.route("deepseek-flash");
    chat(&mut stream, "Go on.", usize::MAX, Failure::Other);
    assert!(rules_in_view(&stream) < 30, "the route had yet to answer");
    chat(&mut stream, "And on.", usize::MAX, Failure::Other);
    assert_eq!(rules_in_view(&stream), 30);
}

#[test]
fn thousands_of_short_prompts_still_pass_a_gateway() {
    let mut stream = never_for_money(json!({}));
    (0..600).for_each(|number| _ = chat(&mut stream, &spec(number, 1), 20_000, Failure::TooLarge));
    assert!(stream.view().contains("No room for some items of turns 1-"));
}

#[test]
fn a_compaction_teaches_the_threshold_and_stow_says_why_it_stepped_aside() {
    let mut stream = never_for_money(json!({}));
    stream.push(Body::Window(Some(1_000_000)));
    stream.prompt("Read on.");
    read_on(&mut stream, 20, usize::MAX, Failure::Other);
    stream.push(Body::CompactionStart { is_manual: false });
    stream.compact();
    assert_eq!(stream.session.decisions()[0].reason, Reason::Unforeseen);
    let (_, largest) = read_on(&mut stream, 60, usize::MAX, Failure::Other);
    assert!((120_000..165_000).contains(&largest), "{largest}");
    stream.say("Done.");

    stream.prompt(&spec(0, 6_000));
    stream.step("", [read("a.rs", "short")]);
    let Reason::SteppedAside(limit, _) = stream.session.outlook(stream.reach) else { panic!() };
    assert_eq!((limit.measure, limit.basis), (Measure::Meter, Basis::Compaction));
}

#[test]
fn a_recovery_that_is_refused_is_taken_back_and_fills_out_when_there_is_room() {
    for failure in [Failure::Overflow, Failure::TooLarge, Failure::Invalid] {
        let mut stream = Stream::new(json!({"tape": false, "fold": false}));
        (0..8).for_each(|number| _ = chat(&mut stream, &spec(number, 100), usize::MAX, failure));
        stream.compact();
        stream.route("small");
        assert!(chat(&mut stream, "Go on.", 12_000, failure) > 0);
        assert_matches!(stream.edits.last(), Some(Edit::Restore { replaces: Some(_), .. }));
        chat(&mut stream, "And on.", 12_000, failure);
        assert!(rules_in_view(&stream) < 3);

        stream.route("deepseek-flash");
        chat(&mut stream, "Back again.", usize::MAX, failure);
        assert_eq!((rules_in_view(&stream), stream.tape().matches("restored: ").count()), (8, 1));
    }
}
