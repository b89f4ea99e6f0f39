//! When the tape seals, what it leaves alone, and how its entries read.

use std::assert_matches;

use serde_json::{Value, json};
use stow_core::{Reach, Tool};
use stow_log::{Body, Edit, Goal, Role, Source, Todo, Usage};

use crate::stream::{Call, Stream, bash, call, edit, message, read, source};

const INVOICE: &str = "from decimal import Decimal\n\n\ndef total(rows):\n    result = Decimal(0)\n    for row in rows:\n        result += row.price * row.quantity\n    return result\n";

fn snapshot(stream: &mut Stream, text: &str) {
    stream.hear(Source::RuntimeContext(Vec::new()), &format!("{text}{}", " policy".repeat(120)));
}

#[test]
fn an_entry_and_its_note_read_as_a_handover() {
    let mut stream = Stream::eager();
    stream.prompt("Invoices with a discount come out a cent too high. Find out why and fix it.");
    stream.step("", [call("grep", json!({"pattern": "def total", "path": "shop"}), "Found 2 matches\n\nshop/invoice.py\nLine 4: def total(rows):\n\nshop/legacy/quote.py\nLine 9: def total(rows):")]);
    stream.step(
        "",
        [
            read("shop/invoice.py", INVOICE),
            read("shop/missing.py", ""),
            call("read", json!({"file_path": "shop/tax.py"}), "Error: no such file"),
        ],
    );
    stream.step(
        "Each row is rounded up before the sum, so errors add up. I will round once, at the end.",
        [bash(
            "pytest tests/test_invoice.py -x",
            "tests/test_invoice.py F\nAssertionError: 10.01 != 10.00\n[exit code: 1]",
        )],
    );
    stream.step("", [call("ask_user_question", json!({"questions": [{"id": "mode", "question": "Round how?", "options": [{"label": "Half even"}, {"label": "Half up"}]}]}), r#"{"answers":[{"id":"mode","selected":["Half even"]}]}"#)]);
    stream.push(Body::Todos(vec![
        Todo { content: "Round once".into(), status: "completed".into() },
        Todo { content: "Port the fix to quotes".into(), status: "pending".into() },
    ]));
    stream.push(Body::Goal(Some(Goal {
        objective: "Make the invoice tests pass".into(),
        phase: "active".into(),
    })));
    stream.step("", [edit("shop/invoice.py", "    return result", "    return result.quantize(CENT)")]);
    stream.step("", [call("subagent", json!({"description": "Check quotes", "prompt": "See whether shop/legacy/quote.py has the same bug."}), "started subagent 5a3b")]);
    stream.bulk();
    stream.prepare();
    stream.answer(
        &"Long thought. ".repeat(80),
        "Fixed. Should I (1) port it to quotes, or (2) leave them?",
        Vec::new(),
    );
    stream.end("completed");
    stream.next_request();
    insta::assert_snapshot!(stream.tape());
}

#[test]
fn a_merged_tape_under_pressure_quotes_the_dialogue() {
    let mut stream = Stream::new(json!({"limits": {"messages": 14}}));
    for module in ["invoice", "basket", "refund", "coupon"] {
        stream.prompt(&format!("Now fix the {module} module."));
        stream.step("", [edit(&format!("shop/{module}.py"), "round(x)", "round(x, 2)")]);
        stream.say(&format!("The {module} module now rounds to cents."));
    }
    insta::assert_snapshot!(stream.tape());
}

#[test]
fn nested_calls_are_evidence_and_unseen_file_text_is_not_copied() {
    let mut stream = Stream::eager();
    stream.reach = Some(Reach::Code);
    stream.prompt("Rotate the key.");
    let calls = [
        read(".env", "KEY=hunter2\nPORT=80\n"),
        edit(".env", "hunter2", "hunter3"),
        bash("make deploy", "denied\n[exit code: 2]"),
    ];
    stream.program("await rotate('.env', 'make deploy')", calls, "Error: the program threw");
    stream.bulk();
    stream.say("It failed.");
    stream.next_request();
    assert!(!stream.tape().contains("hunter"));
    insta::assert_snapshot!(stream.tape());
}

#[test]
fn a_failure_on_the_tape_is_followed_by_its_success_however_many_commands_come_after() {
    let mut stream = Stream::eager();
    let chores = |turn: u32| (0..12).map(move |n| bash(&format!("touch file_{turn}_{n}"), ""));
    let failed = |command| bash(command, "1 failed\n[exit code: 1]");
    stream.work(
        "Start.",
        [failed("pytest"), failed("mypy"), bash("pytest", "ok")].into_iter().chain(chores(1)),
    );
    stream.work("Go on.", [bash("mypy", "ok")].into_iter().chain(chores(2)));
    let seen = stream.next_request();
    for command in ["pytest", "mypy"] {
        let at = |status: u32| seen.find(&format!("ran `{command}`, exit {status}")).expect(&seen);
        assert!(at(1) < at(0));
    }
}

#[test]
fn the_note_carries_a_file_under_edit_until_it_is_committed() {
    let carries = |after: Call| {
        let mut stream = Stream::eager();
        let fix = edit("shop/invoice.py", "    return result", "    return result.quantize(CENT)");
        stream.work("Fix it.", [read("shop/invoice.py", INVOICE), fix, after]);
        stream.next_request().contains("result += row.price")
    };
    assert!(carries(bash("git status", "modified: shop/invoice.py")));
    assert!(carries(bash("git commit -am Round", "the hook refused\n[exit code: 1]")));
    assert!(!carries(bash("git commit -am Round", "1 file changed")));
}

#[test]
fn the_note_adds_only_the_commands_that_name_something_new() {
    let mut stream = Stream::eager();
    let commands = ["grep -n roundCents shop", "wc shop/a.py shop/b.py"].into_iter().map(str::to_owned);
    let later = ["a", "b", "c", "d", "e"].map(|name| format!("wc shop/{name}.py"));
    stream.work("Look.", commands.chain(later).map(|command| bash(&command, "1")));
    let seen = stream.next_request();
    assert!(seen.contains("Recent commands:\n- `grep -n roundCents shop`\n"), "{seen}");
    assert!(!seen.contains("wc shop/a.py shop/b.py"), "{seen}");
}

#[test]
fn a_short_session_is_left_alone_and_a_cold_cache_makes_a_seal_cheaper() {
    let play = |pause_hours: i64| {
        let mut stream = Stream::new(json!({}));
        stream.work("Study it.", []);
        stream.time += pause_hours * 3_600_000;
        stream.next_request();
        stream.edits.len()
    };
    assert_eq!(play(0), 0);
    assert!(play(48) > 0);
}

#[test]
fn a_route_that_misses_its_cache_is_sealed_sooner() {
    let first_seal = |hits: bool| {
        let mut stream = Stream::new(json!({}));
        stream.prompt("Work.");
        (1..200u64).find(|step| {
            stream.prepare();
            let usage = Usage {
                hit: if hits { 1_000 * (step - 1) } else { 0 },
                miss: if hits { 1_000 } else { 1_000 * step },
                output: 9,
            };
            let made = stow_log::ToolCall {
                id: "c".into(),
                name: "read".into(),
                arguments: json!({"file_path": step}).to_string(),
            };
            let role = Role::Assistant(stow_log::Reply { at: stream.at, usage: Some(usage), signed: false });
            stream
                .append(stow_log::Message { blocks: vec![stow_log::Block::Call(made)], ..message(role, "") });
            stream.append(message(
                Role::Result { at: stream.at, call_id: "c".into(), is_error: false },
                &source(&step.to_string(), 130),
            ));
            !stream.edits.is_empty()
        })
    };
    assert!(first_seal(false).unwrap() + 5 < first_seal(true).unwrap());
}

#[test]
fn a_step_with_an_unpaired_call_stays_raw_and_later_work_still_seals() {
    let mut stream = Stream::eager();
    stream.prompt("Start.");
    stream.step("", [bash("echo kept", "KEPT"), Call { result: None, ..bash("hang", "") }]);
    stream.end("interrupted");
    stream.work("Go on.", []);
    let seen = stream.next_request();
    assert!(seen.contains("KEPT") && !seen.contains("compute(450)"));
    stream.warnings.dedup();
    assert_eq!(stream.warnings, ["turn 1, step 1 has a tool call without its result, so it stays unsealed"]);
}

#[test]
fn a_failed_turn_and_an_empty_reply_seal_with_a_trace() {
    let mut stream = Stream::eager();
    stream.prompt("Start.");
    stream.step("First I will look at the logs, since they name the failing service.", [bash("ls", "a")]);
    stream.bulk();
    stream.prepare();
    stream.answer(&"Hmm. ".repeat(300), "", Vec::new());
    stream.end("max-tokens");
    let seen = stream.next_request();
    for trace in
        ["you said `First I will look", "your reply was empty", "The turn did not complete: max-tokens."]
    {
        assert!(seen.contains(trace), "{trace} in {seen}");
    }
    assert!(stream.recall(Tool::RecallTurn, json!({"turn": 1})).unwrap().starts_with("[turn 1, max-tokens]"));
}

#[test]
fn only_superseded_snapshots_go_and_never_as_the_humans_words() {
    let mut stream = Stream::eager();
    stream.prompt("One.");
    snapshot(&mut stream, "SNAPSHOT A");
    stream.step("", [bash("ls", "a")]);
    snapshot(&mut stream, "SNAPSHOT B");
    stream.step("", [bash("ls", "a")]);
    snapshot(&mut stream, "SNAPSHOT C");
    (0..4).for_each(|_| stream.bulk());
    assert!(!stream.edits.is_empty() && stream.view().contains("SNAPSHOT B"), "none goes in mid-turn");
    stream.say("Done.");

    let tape_so_far: Vec<_> = stream
        .surface
        .nodes()
        .iter()
        .take_while(|(_, node)| !node.text().contains("latest: "))
        .cloned()
        .collect();
    stream.prompt("Two.");
    snapshot(&mut stream, "SNAPSHOT D");
    stream.prepare();
    assert!(stream.view().contains("SNAPSHOT C"), "it is live until the pending one is logged");
    stream.answer("", "", vec![bash("ls", "a")]);
    snapshot(&mut stream, "SNAPSHOT E");
    stream.bulk();
    stream.say("Done.");
    let seen = stream.next_request();
    assert!(
        seen.contains("SNAPSHOT E") && !seen.contains("SNAPSHOT D") && !stream.tape().contains("SNAPSHOT")
    );
    assert!(
        stream.surface.nodes().starts_with(&tape_so_far),
        "a superseded snapshot causes no seal ahead of an entry"
    );
    assert!(
        stream
            .recall(Tool::RecallTurn, json!({"turn": 2}))
            .unwrap()
            .contains("Context from runtime-context (not the user):\n```\nSNAPSHOT D")
    );
}

#[test]
fn protected_nodes_split_a_turn_into_entries_with_distinct_headings() {
    let mut stream = Stream::eager();
    stream.prompt("Start.");
    let fixed = [
        Role::Developer,
        Role::System,
        Role::User(Source::Host("agent-instructions".into())),
        Role::User(Source::Plugin("memory".into())),
    ];
    for (at, role) in fixed.into_iter().enumerate() {
        stream.step("", [bash("ls", "a")]);
        stream.append(message(role, &format!("FIXED {at}")));
    }
    stream.bulk();
    stream.say("Done.");
    let seen = stream.next_request();
    assert!((0..4).all(|at| seen.contains(&format!("FIXED {at}"))));
    let tape = stream.tape();
    let headings: Vec<_> = tape.lines().filter(|line| line.starts_with("[stow v1")).collect();
    assert!(
        headings.len() >= 5
            && headings.iter().collect::<std::collections::HashSet<_>>().len() == headings.len()
    );
}

#[test]
fn steering_belongs_to_the_open_turn_and_a_message_between_turns_to_the_last() {
    let mut stream = Stream::eager();
    stream.prompt("Start.");
    stream.step("", [bash("ls", "a")]);
    stream.hear(Source::User, "STEERING");
    stream.say("Done.");
    stream.append(message(Role::User(Source::JobNotice), "BETWEEN"));
    stream.work("More.", []);
    let turn = stream.recall(Tool::RecallTurn, json!({"turn": 1})).unwrap();
    assert!(turn.contains("STEERING") && turn.contains("BETWEEN"));
}

#[test]
fn long_paths_a_backlog_and_a_hundred_seals_leave_a_bounded_tape() {
    let mut stream = Stream::eager();
    stream.reach = None;
    for turn in 0..80 {
        stream.work(&format!("Task {turn}."), [read(&format!("{}{turn}.rs", "深/".repeat(5_000)), "x")]);
    }
    stream.reach = Some(Reach::Direct);
    stream.next_request();
    assert!(stream.tape().len() < 45_000, "{}", stream.tape().len());
    for turn in 0..100 {
        stream.work(
            &format!("Later task {turn}."),
            [
                edit(&format!("src/module_{turn}.rs"), "a", "b"),
                bash(&format!("cargo test module_{turn}"), "ok"),
            ],
        );
    }
    let tape = stream.tape();
    assert!(tape.len() < 70_000, "{}", tape.len());
    for (_, rest) in tape.lines().filter_map(|line| line.split_once("expand_result(")) {
        assert!(
            stream
                .recall(
                    Tool::ExpandResult,
                    serde_json::from_str::<Value>(rest.trim_end_matches(')')).unwrap()
                )
                .is_ok()
        );
    }
    assert!((1..=180).all(|turn| stream.recall(Tool::RecallTurn, json!({"turn": turn})).is_ok()));
}

#[test]
fn text_of_other_versions_and_plugins_stays_frozen() {
    for (source, text) in
        [(Source::Stow, "[stow v2 sealed: turn 1]"), (Source::Plugin("slice".into()), "[slice checkpoint v1")]
    {
        let mut stream = Stream::new(json!({"limits": {"messages": 10}}));
        stream.work("Start.", []);
        stream.replace(2..4, Role::User(source), text);
        (0..5).for_each(|_| stream.work("More.", []));
        assert!(!stream.edits.is_empty() && stream.view().contains(text));
    }
}

#[test]
fn a_kept_step_keeps_the_source_of_its_values_and_a_long_write_is_not_shortened_into_a_call() {
    let mut stream = Stream::eager();
    stream.prompt("Deploy.");
    stream.step(
        "",
        [call("write", json!({"file_path": "big.txt", "content": "word ".repeat(5_000)}), "Created file")],
    );
    stream.step("", [bash("cat token", "deploy token: tk-48151623")]);
    while stream.edits.is_empty() {
        stream.prepare();
        if stream.edits.is_empty() {
            stream.answer(
                if stream.view().len() > 50_000 { "I will use tk-48151623." } else { "" },
                "",
                vec![read("a.rs", &source(&stream.at.step.to_string(), 400))],
            );
        }
    }
    assert!(
        stream.tape().contains("`deploy token: tk-48151623`") && stream.tape().contains("Changed: big.txt"),
        "{}",
        stream.tape()
    );
    assert!(stream.surface.nodes().iter().flat_map(|(_, node)| node.calls()).all(|call| call.name == "read"));
}

#[test]
fn a_child_gets_no_edit_before_its_own_first_reply() {
    let header =
        json!({"version": 4, "id": "c", "origin": "subagent", "parentSession": "p", "isSeeded": true});
    let mut stream = Stream::with(Stream::eager_prices(), header, "deepseek-flash");
    stream.work("The parent's turn.", []);
    stream.push(Body::SeedEnd { inherited: true });
    stream.next_request();
    assert_eq!(stream.edits, []);
    stream.next_request();
    assert_matches!(stream.edits[0], Edit::Seal { .. });
}

#[test]
fn a_small_early_result_before_a_long_warm_tail_is_not_rewritten() {
    let mut stream = Stream::new(json!({}));
    stream.work("Study it.", []);
    for turn in 0..60 {
        stream.prompt(&format!("Question {turn}."));
        stream.say(&"A long answer in prose. ".repeat(300));
    }
    assert_eq!(stream.edits, []);
}
