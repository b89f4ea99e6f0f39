//! The four recall tools.

use std::assert_matches;

use serde_json::json;
use stow_core::{Reach, RecallError, SpillStore, Tool, tool_schemas};
use stow_log::{Body, Event, Placement, Role, Seq};

use crate::stream::{Stream, bash, call, read};

fn sample() -> Stream {
    let mut stream = Stream::eager();
    stream.work(
        "把订单超时改成30秒, in the gateway.",
        [
            bash("curl api", "one\ntwo\nECONNRESET at gateway超时\nfour\nfive\nsix\nseven"),
            read("a.rs", "fn main() {}"),
        ],
    );
    stream.work("Next, the billing module.", [bash("ls", "Error: billing is locked")]);
    stream.prompt("The open turn mentions zebra.");
    stream.step(
        "",
        [
            call("recall_search", json!({"query": "giraffe"}), "[no matches]\ngiraffe"),
            bash("echo", "an ordinary okapi"),
        ],
    );
    stream
}

#[test]
fn the_schemas_fit_in_2000_bytes() {
    assert!(json!(tool_schemas()).to_string().len() <= 2_000);
}

#[test]
fn pages_read_well() {
    let stream = sample();
    let pages = [
        (Tool::RecallTurn, json!({"turn": "turn-1"})),
        (Tool::RecallStep, json!({"turn": 1, "step": "1"})),
        (Tool::RecallSearch, json!({"query": "gateway 超时"})),
        (Tool::ExpandResult, json!({"turn": 1, "step": 1, "grep": "econn"})),
        (Tool::ExpandResult, json!({"turn": 1, "step": 2, "lines": "4-4"})),
    ];
    insta::assert_snapshot!(
        pages.map(|(tool, arguments)| stream.recall(tool, arguments).unwrap()).join("\n")
    );
}

#[test]
fn bad_arguments_get_errors_to_act_on() {
    let stream = sample();
    let calls = [
        (Tool::RecallTurn, json!("1")),
        (Tool::RecallTurn, json!({})),
        (Tool::RecallTurn, json!({"turn": -1})),
        (Tool::RecallTurn, json!({"turn": 99})),
        (Tool::RecallTurn, json!({"turn": 1, "view": "all"})),
        (Tool::RecallTurn, json!({"turn": 1, "page": 2})),
        (Tool::RecallStep, json!({"turn": 1, "step": 99})),
        (Tool::RecallSearch, json!({"query": " "})),
        (Tool::RecallSearch, json!({"q": "x"})),
        (Tool::ExpandResult, json!({})),
        (Tool::ExpandResult, json!({"seq": 7})),
        (Tool::ExpandResult, json!({"seq": 1, "formatVersion": 4})),
        (Tool::ExpandResult, json!({"turn": 1, "step": 1, "call": 3})),
        (Tool::ExpandResult, json!({"turn": 1, "step": 1, "grep": "(?=x)"})),
        (Tool::ExpandResult, json!({"turn": 1, "step": 1, "lines": "b-a"})),
        (Tool::ExpandResult, json!({"turn": 1, "step": 1, "lines": "90-99"})),
    ];
    insta::assert_snapshot!(
        calls
            .map(|(tool, arguments)| format!(
                "{arguments}\n  {}",
                stream.recall(tool, arguments.clone()).unwrap_err()
            ))
            .join("\n")
    );
}

#[test]
fn search_finds_han_words_output_inputs_and_the_open_turn_but_not_itself() {
    let stream = sample();
    let search = |query: &str| stream.recall(Tool::RecallSearch, json!({"query": query})).unwrap();
    assert!(
        search("超时").starts_with("[best 2 of 2 matches]")
            && search("gateway超时").lines().nth(1).unwrap().contains("tool_output")
    );
    assert!(
        search("zebra").contains("Turn 3, user")
            && search("okapi").contains(r#"{"turn":3,"step":1,"call":2}"#)
    );
    assert!(search("curl").contains(r#"tool_input of bash: recall_step({"turn":1,"step":1})"#));
    assert!(search("giraffe").starts_with("[no matches]"));
    let dialogue =
        stream.recall(Tool::RecallSearch, json!({"query": "ECONNRESET", "scope": "dialogue"})).unwrap();
    assert!(dialogue.starts_with("[no matches]"));
}

#[test]
fn two_megabytes_on_one_line_come_in_pages_and_no_pattern_hangs() {
    let mut stream = Stream::new(json!({}));
    let line = "汉a😀".repeat(270_000);
    stream.work("Dump it.", [bash("dump", &line), bash("dump more", "a".repeat(200_000))]);
    assert_eq!(stream.recall_all(Tool::ExpandResult, json!({"turn": 1, "step": 1})), line);
    assert!(
        stream
            .recall(Tool::ExpandResult, json!({"turn": 1, "step": 2, "grep": "(a+)+b"}))
            .unwrap()
            .contains("grep matches 0")
    );
    assert_matches!(
        stream.recall(Tool::ExpandResult, json!({"turn": 1, "step": 2, "grep": "(\\w{999}){999}"})),
        Err(RecallError::BadPattern(_))
    );
}

#[test]
fn one_missing_spill_is_called_a_preview_and_spares_the_others() {
    struct OneFile;
    impl SpillStore for OneFile {
        fn load(&self, path: &str, _: bool) -> Result<String, &'static str> {
            if path == "/t/v1.2/a.txt" {
                Ok("start\nTHE MIDDLE\nend".into())
            } else {
                Err("its file is gone")
            }
        }
    }
    let spilled = |path: &str| {
        bash(
            path,
            format!(
                "start\nend\n\n(Omitted 9 bytes and 2 images. Full formatted result stored at: {path}. Use read with offset/limit, or grep.)"
            ),
        )
    };
    let mut stream = Stream::new(json!({}));
    stream.prompt("Run both.");
    stream.step("", [spilled("/t/gone.txt"), spilled("/t/v1.2/a.txt")]);
    let page = stream
        .session
        .recall(Tool::RecallStep, &json!({"turn": 1, "step": 1}), Reach::Direct, &OneFile)
        .unwrap()
        .text;
    assert!(
        page.contains("only a preview, as the full output is unavailable (its file is gone)")
            && page.contains("THE MIDDLE")
    );
}

#[test]
fn after_a_migration_old_text_stays_and_only_turn_step_and_call_resolve() {
    let mut old = Stream::with(Stream::eager_prices(), json!({"version": 3, "id": "s"}), "deepseek-flash");
    old.work("Start.", [bash("echo", "THE RESULT")]);
    old.next_request();
    let seq = old.events.iter().find(|event| matches!(&event.body, Body::Message(message) if matches!(message.role, Role::Result { .. }))).unwrap().seq;
    assert!(
        old.recall(Tool::ExpandResult, json!({"seq": seq, "formatVersion": 3}))
            .unwrap()
            .ends_with("THE RESULT")
    );

    let mut new = Stream::eager();
    let shift = |seq: Seq| Seq(if seq.0 < 2 { seq.0 } else { seq.0 + 3 });
    for _ in 0..3 {
        new.push(Body::Other);
    }
    for Event { mut body, .. } in old.events.iter().skip(2).cloned() {
        if let Body::Message(stow_log::Message { placement: Placement::Replace { start, end, .. }, .. }) =
            &mut body
        {
            (*start, *end) = (shift(*start), shift(*end));
        }
        new.push(body);
    }
    new.at = old.at;
    assert!(new.next_request().starts_with(&old.view()));
    assert!(
        new.recall(Tool::ExpandResult, json!({"turn": 1, "step": 1, "call": 1}))
            .unwrap()
            .ends_with("THE RESULT")
    );
    assert_eq!(
        new.recall(Tool::ExpandResult, json!({"seq": seq, "formatVersion": 3})),
        Err(RecallError::StaleSeq(4))
    );
}

#[test]
fn filler_arguments_count_as_absent() {
    let mut stream = Stream::eager();
    stream.work("Look.", [bash("ls", "a.txt")]);
    for (tool, plain) in [
        (Tool::ExpandResult, json!({"turn": 1, "step": 1})),
        (Tool::RecallTurn, json!({"turn": 1})),
        (Tool::RecallStep, json!({"turn": 1, "step": 1})),
        (Tool::RecallSearch, json!({"query": "a.txt"})),
    ] {
        let schemas = stow_core::tool_schemas();
        let schema = schemas.iter().find(|schema| schema["name"] == tool.name()).unwrap();
        let mut filled = plain.clone();
        for (name, parameter) in schema["parameters"]["properties"].as_object().unwrap() {
            let filler = match parameter["type"].as_str().unwrap() {
                "integer" => json!(0),
                "array" => json!([]),
                _ => json!(""),
            };
            filled.as_object_mut().unwrap().entry(name).or_insert(filler);
        }
        assert_eq!(stream.recall(tool, filled).unwrap(), stream.recall(tool, plain).unwrap());
    }
}

#[test]
fn grep_shows_its_match_inside_one_huge_line_on_the_first_page() {
    let mut stream = Stream::eager();
    let records = "{\"msg\":\"订单已处理\"},".repeat(40_000);
    stream.prompt("Fetch.");
    stream.step("", [bash("fetch", format!("{records}订单TimeoutError发生{records}"))]);
    let found = stream
        .recall(Tool::ExpandResult, json!({"turn": 1, "step": 1, "grep": r"\btimeouterror\b"}))
        .unwrap();
    assert!(
        found.len() < 1_000 && found.contains("订单TimeoutError发生") && found.contains(" bytes]"),
        "{found}"
    );
}
