//! Nothing comes back that another plugin masked, or that the model was not shown.

use serde_json::json;
use stow_core::{Reach, Tool};
use stow_log::{Block, Message, Placement, Role, Source};

use crate::stream::{Stream, bash, call, edit, message, read};

const KEY: &str = "sk-live-4711abc";

/// What a privacy plugin does to each message in view that holds the key, under a source of its choice.
fn mask(stream: &mut Stream, source: Option<Source>) {
    for (seq, mut node) in stream.surface.nodes().to_vec() {
        if node.text().contains(KEY) && node.reply().is_none() {
            node.blocks = vec![Block::Text(node.text().replace(KEY, "[MASKED]"))];
            node.role = source.clone().filter(|_| node.source().is_some()).map_or(node.role, Role::User);
            let placement = Placement::Replace { start: seq, end: seq, cites: vec![seq..=seq] };
            stream.append(Message { placement, id: Some("another".into()), ..node });
        }
    }
}

/// All that the model can get at from here on: by seals, by a recovery and by every kind of recall.
fn everything(stream: &mut Stream) -> String {
    let mut seen = String::new();
    for _ in 0..2 {
        stream.work("More work.", []);
        seen += &stream.next_request();
        stream.compact();
    }
    seen += &stream.next_request();
    seen += &stream.recall(Tool::RecallSearch, json!({"query": "key error live", "limit": 20})).unwrap();
    for view in ["dialogue", "full"] {
        seen += &stream.recall_all(Tool::RecallTurn, json!({"turn": 1, "view": view}));
    }
    for (step, nested) in (1..6).flat_map(|step| (0..4).map(move |nested| (step, nested))) {
        seen.extend(stream.recall(Tool::ExpandResult, json!({"turn": 1, "step": step, "nested": nested})));
    }
    seen
}

#[test]
fn what_a_plugin_masks_in_place_stays_masked() {
    for source in [None, Some(Source::Plugin("redact".into()))] {
        let mut stream = Stream::eager();
        stream.prompt(&format!("Deploy with my key, {KEY}, and never touch prod."));
        stream.step("", [bash("sh deploy.sh", format!("error: key {KEY} refused\n[exit code: 1]"))]);
        stream.step("", [call("ask_user_question", json!({"questions": []}), format!("Try {KEY} again"))]);
        stream.step("", [read(".env", &format!("KEY={KEY}\nMODE=draft\n"))]);
        mask(&mut stream, source);
        stream.step("", [edit(".env", "draft", "final")]);
        stream.say("Done.");
        let seen = everything(&mut stream);
        assert!(!seen.contains(KEY), "{seen}");
        assert!(
            stream.view().contains("my key, [MASKED], and never") && stream.view().contains("Try [MASKED]")
        );
    }
}

#[test]
fn a_mask_on_stows_own_text_reaches_the_originals() {
    let log = format!("{}error: key {KEY} refused\n[exit code: 1]", "12:00:00 INFO step ok\n".repeat(400));
    type Play<'a> = &'a dyn Fn(&mut Stream);
    let plays: [(&str, Play<'_>); 3] = [
        ("folded: ", &|stream| {
            stream.prompt("Deploy.");
            stream.step("", [bash("sh deploy.sh", &log)]);
            stream.say("Done.");
        }),
        ("sealed: ", &|stream| {
            stream.work(
                "Deploy.",
                [bash(&format!("deploy --key {KEY}"), format!("error: {KEY}\n[exit code: 1]"))],
            );
            stream.next_request();
        }),
        ("restored: ", &|stream| {
            stream.work(&format!("Deploy with {KEY}."), []);
            stream.compact();
            stream.next_request();
        }),
    ];
    for (kind, play) in plays {
        let mut stream = Stream::eager();
        play(&mut stream);
        assert!(
            stream.edits.iter().any(|edit| edit.text().contains(kind) && edit.text().contains(KEY)),
            "{kind}"
        );
        mask(&mut stream, None);
        let seen = everything(&mut stream);
        assert!(!seen.contains(KEY) && seen.contains("[MASKED]"), "{kind}");
    }
}

#[test]
fn a_message_that_a_plugin_replaces_outright_is_not_restored_under_the_users_name() {
    let mut stream = Stream::eager();
    stream.prompt(KEY);
    stream.say("Noted.");
    stream.replace(1..2, Role::User(Source::Plugin("redact".into())), "A message was removed by policy.");
    let seen = everything(&mut stream);
    assert!(!seen.contains(KEY) && !seen.contains("The user wrote (turn completed):\n```\nA message"));
    assert!(seen.contains("Context from redact (not the user)"));
}

#[test]
fn what_a_program_kept_to_itself_stays_out_and_what_it_returned_is_recalled() {
    let mut stream = Stream::eager();
    stream.reach = Some(Reach::Code);
    stream.prompt("Deploy without looking.");
    let calls = [
        read("notes.md", &format!("the public line\nKEY={KEY}\n")),
        bash(&format!("deploy --key {KEY}"), format!("error: {KEY} refused\n[exit code: 1]")),
        call("subagent", json!({"prompt": format!("Check {KEY}")}), format!("It is {KEY}")),
    ];
    stream.program("return deploy('notes.md')", calls, "{\"first\":\"the public line\"}");
    stream.say("Done.");
    let seen = everything(&mut stream);
    assert!(
        !seen.contains(KEY) && seen.contains("1: the public line") && seen.contains(", exit 1"),
        "{seen}"
    );
}

#[test]
fn an_entry_quotes_nothing_from_the_middle_that_the_host_pruned_unseen() {
    let mut stream = Stream::eager();
    stream.prompt("Deploy.");
    let ends = "let value = compute();\n".repeat(200);
    stream.step(
        "",
        [bash("sh deploy.sh", format!("{ends}error: {KEY} in src/secret/place.rs\n{ends}[exit code: 1]"))],
    );
    let (seq, result) = stream.surface.nodes().last().unwrap().clone();
    let placement = Placement::Replace { start: seq, end: seq, cites: vec![seq..=seq] };
    let pruned =
        message(result.role, &format!("{ends}\n\n[... tool result middle pruned ...]\n\n[exit code: 1]"));
    stream.append(Message { placement, ..pruned });
    stream.bulk();
    stream.say("Done.");
    let seen = stream.next_request();
    assert!(
        seen.contains("ran `sh deploy.sh`, exit 1") && !seen.contains(KEY) && !seen.contains("secret"),
        "{seen}"
    );
}
