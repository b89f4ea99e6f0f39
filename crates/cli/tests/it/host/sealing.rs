//! The tape and the recall tools.

use std::fs;

use serde_json::json;
use stow_eval::{Part, Release, Reply, Request};
use stow_log::Format;

use super::rig::{Move, ROOT, Rig, SEALED, bash, call, fixed, read, say};

pub const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn entries(request: &Request) -> Vec<String> {
    request
        .history()
        .map(|part| part.text().into_owned())
        .filter(|text| text.starts_with("[stow v1"))
        .collect()
}

/// Follows the pages of a recall, and returns their bodies joined.
pub fn recall_all(rig: &mut Rig, tool: &str, mut arguments: serde_json::Value) -> String {
    let mut whole = String::new();
    for page in 1.. {
        arguments["page"] = json!(page);
        let result = rig.result_of(call(tool, arguments.clone()));
        let (heading, body) = result.split_once('\n').unwrap();
        whole += body;
        if !heading.contains("; next: ") {
            break;
        }
    }
    whole
}

on_hosts!(a_session_is_sealed_recalled_exactly_and_outlives_stow: v4 v3 v0);
fn a_session_is_sealed_recalled_exactly_and_outlives_stow(release: Release) {
    let mut rig = Rig::eager(release);
    rig.launch.plain_logs = false;
    rig.site.write("AGENTS.md", "Always use tabs, without exception.").unwrap();
    rig.work("alpha");
    let original = rig.requests(ROOT)[1].last_result().unwrap().to_owned();
    rig.work("beta");
    rig.turn("And now?", []);

    let sealed = rig.last();
    assert!(sealed.shows(SEALED) && !sealed.shows("value_450"));
    for kept in [
        "Please study alpha.",
        "Please study beta.",
        "I studied beta.",
        "Always use tabs, without exception.",
    ] {
        assert_eq!(sealed.count(kept), 1, "{kept}");
    }
    rig.restart();
    rig.turn("Still there?", []);
    assert_eq!(entries(&rig.last()), entries(&sealed));
    assert!(rig.last().parts.starts_with(&sealed.parts));

    assert_eq!(recall_all(&mut rig, "expand_result", json!({"turn": "1", "step": 1, "call": 1})), original);
    let hits = rig.result_of(call("recall_search", json!({"query": "value_450 beta.rs"})));
    assert!(
        hits.lines().nth(1).unwrap().ends_with(r#"expand_result({"turn":2,"step":1,"call":1})"#),
        "{hits}"
    );
    assert!(
        rig.result_of(call("expand_result", json!({"seq": 9, "formatVersion": 2}))).contains("formatVersion")
    );

    rig.stop();
    let before = entries(&rig.last());
    rig.uninstall();
    rig.finish();
    assert_eq!(entries(&rig.last()), before);
    assert!(rig.last().tool("recall_turn").is_none());
}

on_hosts!(until_the_first_edit_only_the_schemas_differ_from_stock);
fn until_the_first_edit_only_the_schemas_differ_from_stock(release: Release) {
    let mut rig = Rig::stock(release);
    rig.source("a.rs", 20);
    let play = |rig: &mut Rig, session: &str| {
        rig.queue(session, [read("a.rs"), say("Read.")]);
        rig.host().turn(session, "Read a.rs.").unwrap();
        rig.stop();
        rig.requests(session).pop().unwrap()
    };
    let stock = play(&mut rig, "stock");
    rig.install(json!({}));
    let stow = play(&mut rig, ROOT);
    let texts = |request: &Request| -> Vec<String> {
        request
            .parts
            .iter()
            .filter(|part| !matches!(part, Part::Tools(_)))
            .map(|part| part.text().into_owned())
            .collect()
    };
    assert_eq!(texts(&stow), texts(&stock));
    let added: Vec<_> = stow.tools().filter(|tool| !stock.tools().any(|other| other == *tool)).collect();
    assert_eq!((added.len(), stow.tools().count()), (4, stock.tools().count() + 4));
    assert!(json!(added).to_string().len() <= 2_000);

    rig.install(json!({"tape": false, "fold": false}));
    let recovering = play(&mut rig, "quiet");
    assert_eq!((texts(&recovering), recovering.bytes), (texts(&stock), stock.bytes));
    assert!(recovering.tools().eq(stock.tools()));
    rig.finish();
}

on_hosts!(a_long_turn_is_sealed_inside_and_keeps_the_file_under_edit: v4 v0);
fn a_long_turn_is_sealed_inside_and_keeps_the_file_under_edit(release: Release) {
    let mut rig = Rig::eager(release);
    rig.source("main.rs", 60);
    let edit = |old: &str, new: &str| {
        call("edit", json!({"file_path": "main.rs", "old_string": old, "new_string": new}))
    };
    let mut moves = vec![read("main.rs"), edit("let value_30 =", "let thirty =")];
    for part in 0..6 {
        rig.source(&format!("part{part}.rs"), 700);
        moves.push(read(&format!("part{part}.rs")));
    }
    moves.extend([edit("let value_31 =", "let thirty_one ="), say("Done.")]);
    rig.turn("Rename two values.", moves);

    let requests = rig.requests(ROOT);
    let before_second_edit = &requests[8];
    assert!(before_second_edit.shows(SEALED) && !before_second_edit.shows("compute(\"part0.rs\""));
    assert!(before_second_edit.shows("let thirty = compute(\"main.rs\", 30);\nlet value_31 ="));
    assert!(before_second_edit.shows("compute(\"part5.rs\", 700)"), "the unseen result stays");
    assert!(fs::read_to_string(rig.site.workspace().join("main.rs")).unwrap().contains("thirty_one"));
    rig.finish();
}

on_hosts!(in_code_mode_nested_calls_are_listed_and_recall_is_spelled_for_run_code);
fn in_code_mode_nested_calls_are_listed_and_recall_is_spelled_for_run_code(release: Release) {
    let mut rig = Rig::eager(release);
    rig.launch.code_mode = true;
    // The sandbox hides the host's own executable if the cache is in a temporary folder.
    rig.launch.env.push(("DSH_PERMISSION_MODE".into(), "danger-full-access".into()));
    rig.source("big.rs", 600);
    let run = |code: &str| call("run_code", json!({"code": code, "description": "Run"}));
    let program = "return JSON.stringify(await tools.read({file_path: 'big.rs'}))";
    rig.turn("Study big.rs.", [run(program), run("return 1"), run("return 2"), say("Studied.")]);
    let recalled = rig.result_of(run(
        "return await tools.expand_result({turn: 1, step: 1, call: 1, nested: 1, grep: 'value_77 '})",
    ));
    assert!(recalled.contains("let value_77 = compute("), "{recalled}");
    let tape = entries(&rig.last()).concat();
    assert!(
        tape.contains("Read: big.rs") && tape.contains("in run_code, await tools.expand_result("),
        "{tape}"
    );
    rig.finish();
}

on_hosts!(spilled_output_is_recalled_whole_and_called_a_preview_once_gone: v4; long v3);
fn spilled_output_is_recalled_whole_and_called_a_preview_once_gone(release: Release) {
    let mut rig = Rig::new(release, json!({"fold": false}));
    assert!(rig.result_of(bash("seq 1 12000 | tr -d '\\n'; seq 1 1000")).contains("(Omitted "));
    let expected: String =
        (1..=12_000).map(|n| n.to_string()).chain((1..=1_000).map(|n| format!("{n}\n"))).collect();
    rig.restart();
    assert_eq!(
        recall_all(&mut rig, "expand_result", json!({"turn": 1, "step": 1})).trim_end(),
        expected.trim_end()
    );
    assert!(
        rig.requests(ROOT).iter().skip(2).all(|request| request.count("(Omitted ") <= 1),
        "a page was spilled"
    );

    for root in fs::read_dir(rig.site.temp())
        .unwrap()
        .flatten()
        .filter(|root| root.file_name().to_string_lossy().starts_with("dsh-spill-"))
    {
        fs::remove_dir_all(root.path()).unwrap();
    }
    assert!(
        rig.result_of(call("expand_result", json!({"turn": 1, "step": 1, "lines": "1-2"})))
            .contains("only a preview")
    );
    rig.finish();
}

on_hosts!(an_old_image_is_sealed_and_comes_back_on_recall: v4);
fn an_old_image_is_sealed_and_comes_back_on_recall(release: Release) {
    let mut rig = Rig::eager(release);
    rig.turn(
        "Make a picture.",
        [
            bash(&format!("echo {PIXEL} | base64 -d > shot.png")),
            call("read_image", json!({"file_path": "shot.png"})),
        ],
    );
    assert_eq!(rig.last().images, 1);
    rig.work("alpha");
    rig.turn("And now?", []);
    assert_eq!(rig.last().images, 0);
    rig.result_of(call("expand_result", json!({"turn": 1, "step": 2})));
    assert_eq!(rig.last().images, 1);

    rig.host().prompt(ROOT, &json!([{"type": "text", "text": "Match this design."}, {"type": "image", "data": PIXEL, "mimeType": "image/png"}])).unwrap();
    rig.host().await_turn(ROOT).unwrap();
    rig.turn("Carry on.", [say(&"Filler. ".repeat(300))]);
    rig.host().compact(ROOT).unwrap();
    rig.turn("After the compaction.", []);
    assert!(rig.last().shows("It came with the images") && rig.last().images == 1);
    rig.finish();
}

on_hosts!(a_child_is_sealed_by_its_own_log_and_keeps_its_prompt: v4; long v3);
fn a_child_is_sealed_by_its_own_log_and_keeps_its_prompt(release: Release) {
    let mut rig = Rig::eager(release);
    rig.work("secret");
    let reads = (0..5).map(|part| {
        rig.source(&format!("part{part}.rs"), 700);
        read(&format!("part{part}.rs"))
    });
    rig.child(
        "SURVEY",
        reads
            .chain([call("recall_search", json!({"query": "secret"})), say("Surveyed.")])
            .collect::<Vec<_>>(),
    );
    rig.turn("Delegate.", [delegate(&rig, "subagent", "SURVEY the parts.")]);
    rig.host().settle().unwrap();
    let requests = rig.child_requests("SURVEY");
    assert!(!requests[0].shows("[stow") && requests.last().unwrap().shows(SEALED));
    assert!(requests.iter().all(|request| request.count("SURVEY the parts.") == 1));
    assert!(
        requests.last().unwrap().last_result().unwrap().starts_with("[no matches]"),
        "recall read another session"
    );
    rig.finish();
}

/// In the foreground where the host has one.
pub fn delegate(rig: &Rig, tool: &str, prompt: &str) -> Move {
    let mut arguments = json!({"description": format!("Task for {tool}"), "prompt": prompt});
    if rig.format() < Format::V4 {
        arguments["run_in_background"] = json!(false);
    }
    fixed(Reply::call(tool, arguments))
}

on_hosts!(nothing_is_hidden_from_an_agent_that_cannot_recall: v4; long v3);
fn nothing_is_hidden_from_an_agent_that_cannot_recall(release: Release) {
    let mut rig = Rig::eager(release);
    rig.plugin(
        "restrict",
        "ctx.on('agent/created', ({ agent }) => void agent.ctx.tools.restrict({ allow: ['read'] }))",
    );
    rig.work("alpha");
    rig.work("beta");
    assert!(!rig.last().shows("[stow") && rig.last().tools().count() == 1);
    rig.finish();
}

on_hosts!(beside_a_plugin_that_owns_a_tool_name_stow_only_recovers: v4; long v3);
fn beside_a_plugin_that_owns_a_tool_name_stow_only_recovers(release: Release) {
    let mut rig = Rig::eager(release);
    rig.plugin("rival", "ctx.tools.register({ name: 'expand_result', description: 'Theirs', parameters: { type: 'object', properties: {} },
        output: { schema: { type: 'string' }, render: () => [] }, execute: async () => '' })");
    rig.work("alpha");
    rig.work("beta");
    assert!(!rig.last().shows("[stow") && rig.last().tool("recall_turn").is_none());
    rig.host().compact(ROOT).unwrap();
    rig.turn("And now?", []);
    assert_eq!(rig.last().count("Please study alpha."), 1);
    rig.expected_warnings = 2;
    rig.finish();
    assert!(rig.warnings()[0].contains("another plugin owns the tool expand_result"));
}

on_hosts!(chinese_history_leaves_the_hosts_meter_by_the_hosts_own_count: v4 v0);
fn chinese_history_leaves_the_hosts_meter_by_the_hosts_own_count(release: Release) {
    let (mut rig, text) = (Rig::eager(release), format!("{}\n", "缓存命中率很高".repeat(10)).repeat(200));
    rig.site.write("说明.md", &text).unwrap();
    rig.source("small.rs", 3);
    rig.turn("请阅读说明。", [read("说明.md"), read("small.rs"), read("small.rs"), say("读完了。")]);
    rig.turn("然后呢？", []);
    assert!(rig.last().shows(SEALED) && !rig.last().shows("缓存命中率"));
    rig.finish();

    let log = fs::read_to_string(stow_log::discover(&rig.site.sessions()).remove(0).unwrap()).unwrap();
    let events = log.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let taken: u64 = events.filter_map(|event| event["data"]["shadowedTokenCount"].as_u64()).sum();
    // The host counts four characters to a token. Stow's own estimate, by bytes, is three times that.
    let characters = text.chars().count() as u64;
    assert!((characters / 4..characters / 3).contains(&taken), "{taken}");
}
