//! How each kind of fold reads, and what is never folded.

use serde_json::json;
use stow_log::{Body, Edit, NestedCall, Role};

use crate::stream::{Call, Stream, bash, call, edit, message, read, source};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(line).collect::<Vec<_>>().join("\n")
}

fn build_log(name: &str) -> String {
    lines(400, |n| format!("10:00:{:02} INFO compiling {name}/module_{n}", n % 60))
}

fn started() -> Stream {
    let mut stream = Stream::new(json!({"tape": false}));
    stream.prompt("Go.");
    stream
}

fn fold_in(stream: &mut Stream, made: Call) -> Option<String> {
    stream.step("", [made]);
    let plan = stream.session.before_request(stream.reach);
    plan.edits.first().map(|edit| edit.text().to_owned())
}

fn fold(made: Call) -> Option<String> {
    fold_in(&mut started(), made)
}

#[test]
fn a_log_keeps_its_ends_and_its_errors() {
    let log = build_log("shop").replace(
        "INFO compiling shop/module_200\n",
        "ERROR cannot resolve ./tax\n    at load (shop/index.js:4)\n",
    );
    let folded = fold(bash("npm run build", log + "\nBuilt in 41s")).unwrap();
    assert!(folded.contains("ERROR cannot resolve ./tax\n    at load (shop/index.js:4)"));
    insta::assert_snapshot!(folded);
}

#[test]
fn failed_tests_keep_every_failure_and_the_exit_status() {
    let run = lines(500, |n| match n {
        120 => "tests/test_tax.py::test_rounding FAILED\n    assert 10.01 == 10.00\n    shop/tax.py:31"
            .to_owned(),
        _ => format!("tests/test_cart.py::test_case_{n} PASSED"),
    });
    insta::assert_snapshot!(fold(bash("pytest -v", run + "\n1 failed, 499 passed\n[exit code: 1]")).unwrap());
    let all_failing =
        lines(300, |n| format!("error: {} is undefined", char::from_u32(0x4e00 + n as u32).unwrap()));
    assert_eq!(fold(bash("make", all_failing + "\n[exit code: 2]")), None);
}

#[test]
fn search_hits_name_every_file() {
    let files = lines(6, |file| {
        format!(
            "src/area_{file}/orders.ts\n{}\n",
            lines(30, |n| format!("Line {}: const order = await loadOrder(id_{n})", n * 7))
        )
    });
    insta::assert_snapshot!(
        fold(call("grep", json!({"pattern": "loadOrder"}), format!("Found 180 matches\n\n{files}"))).unwrap()
    );
}

#[test]
fn a_search_of_many_files_names_them_all_however_it_is_printed() {
    let hit = "const order = await loadOrder(id, { withRows: true, withTax: true }) // throws an error";
    let as_host = |path: &str| format!("{path}\n{}\n", lines(8, |n| format!("Line {n}: {hit}")));
    let as_grep = |path: &str| lines(8, |n| format!("{path}:{n}:{}{hit}", " ".repeat(150)));
    let with_context =
        |path: &str| lines(4, |n| format!("{path}-{n}1-  // {hit}\n{path}:{n}2:{hit}\n{path}-{n}3-}}\n--"));
    let printers: [&dyn Fn(&str) -> String; 3] = [&as_host, &as_grep, &with_context];
    for print in printers {
        for folder in ["src/2026-06-01-shop/", "v1.0-2026-shop/", r"C:\shop\src\"] {
            let path = |file: usize| format!("{folder}orders_{file}.ts");
            let hits = lines(60, |file| print(&path(file)));
            let folded = fold(call("grep", json!({"pattern": "loadOrder"}), hits)).unwrap();
            assert!((1..=60).all(|file| folded.contains(&path(file))), "{folded}");
            assert!(folded.lines().all(|line| !line.starts_with("[… ") || line.ends_with(']')), "{folded}");
        }
    }
}

#[test]
fn a_long_listing_names_every_folder_and_a_shorter_one_stays_whole() {
    let listing = |files| {
        let paths =
            lines(8, |folder| lines(files, |n| format!("packages/part_{folder}/src/component_{n}.tsx")));
        call("glob", json!({"pattern": "**/*.tsx"}), paths)
    };
    insta::assert_snapshot!(fold(listing(80)).unwrap());
    assert_eq!(fold(listing(30)), None);
}

#[test]
fn a_compilers_warnings_fold_although_they_quote_source_and_its_error_stays_whole() {
    let error = "error[E0308]: mismatched types\n  --> src/tax.rs:31:16\n   |\n31 |     let cents: u64 = total * RATE;\n   |                ---   ^^^^^^^^^^^^ expected `u64`, found `f64`\n32 |     Ok(cents)";
    let output = lines(60, |n| match n {
        25 => format!("{error}\n"),
        _ => format!(
            "warning: unused variable: `row_{n}`\n  --> src/cart.rs:{n}0:9\n   |\n{n}0 |     let row_{n} = rows.next();\n   |         ^^^^^^ help: prefix it with an underscore\n"
        ),
    });
    let folded = fold(bash("cargo build", output + "\n[exit code: 101]")).unwrap();
    assert!(folded.contains(error));
    insta::assert_snapshot!(folded);
}

#[test]
fn each_of_a_compilers_errors_stays_although_a_pipe_hid_the_exit_status() {
    let printers: [fn(usize) -> String; 3] = [
        |n| format!("error[E0308]: mismatched types\n  --> src/tax.rs:{n}:16"),
        |n| format!("src/tax.c:{n}:16: error: expected ';' before 'return'"),
        |n| format!("src/tax.ts:{n}:16 - error TS2322: Type 'string' is not assignable to type 'number'."),
    ];
    for error in printers {
        let output =
            lines(900, |n| if n % 20 == 0 { error(n) } else { format!("INFO compiling module_{n}") });
        let folded = fold(bash("make 2>&1 | tee build.txt", output)).unwrap();
        assert!((20..=900).step_by(20).all(|n| folded.contains(&error(n))), "{folded}");
    }
}

#[test]
fn json_keeps_its_outline_and_a_long_line_its_ends() {
    let rows: Vec<_> = (1..=200)
        .map(|id| json!({"id": id, "status": if id == 77 { "error: card declined" } else { "paid" }}))
        .collect();
    let data = json!({"orders": rows, "page": 1, "customers": (1..90).collect::<Vec<_>>(), "next": null});
    insta::assert_snapshot!(fold(bash("curl orders | jq", format!("{data:#}"))).unwrap());
    let blob = fold(bash("curl orders", json!([data, data, data]).to_string())).unwrap();
    assert!(
        blob.len() < 5_000 && blob.contains("card declined") && blob.ends_with("\"next\":null}]"),
        "{blob}"
    );
}

#[test]
fn a_reread_points_to_the_copy_in_view_but_not_twice() {
    let (mut stream, text) = (started(), source("a", 200));
    assert_eq!(fold_in(&mut stream, read("a.rs", &text)), None);
    insta::assert_snapshot!(fold_in(&mut stream, read("a.rs", &text)).unwrap());
    assert_eq!(fold_in(&mut stream, read("a.rs", &text)), None);
}

#[test]
fn source_diffs_reads_errors_recalls_authority_and_most_prose_stay_whole() {
    let (log, prose) = (
        build_log("a"),
        "Every invoice must be approved by two people before it is sent. Ask first.\n".repeat(200),
    );
    let whole = [
        read("a.log", &log),
        bash("cat a.log", &log),
        bash("cd x && sed -n 1,400p a.log", &log),
        bash("for f in *.log; do tail -n 400 $f; done", &log),
        bash("git -C repo show HEAD:a.log", &log),
        bash("grep -rn -A20 x .", &log),
        bash("./generate", source("a", 900)),
        bash("./compare", format!("--- a\n+++ b\n@@ -1,9 +1,9 @@\n{log}")),
        bash("./rules", prose),
        bash("make", format!("Error: {log}")),
        call("expand_result", json!({"turn": 1, "step": 1}), &log),
        call("mcp_read_file", json!({"path": "a.log"}), &log),
        call("subagent", json!({"prompt": "p"}), &log),
        call("skill", json!({"name": "s"}), &log),
    ];
    for made in whole {
        let arguments = made.arguments.clone();
        assert_eq!(fold(made), None, "{arguments}");
    }
    assert!(fold(bash("make | tail -n 400", log)).is_some());
}

#[test]
fn a_result_that_was_sent_is_never_folded() {
    let mut stream = started();
    stream.step("", [bash("make", build_log("a"))]);
    stream.push(Body::StepStart(stream.at));
    stream.push(Body::Attempt(stow_log::Failure::Other));
    assert_eq!(stream.session.before_request(stream.reach).edits, []);
}

#[test]
fn a_fold_that_would_rewrite_the_system_prompt_waits() {
    let mut stream = started();
    stream.append(message(Role::System, "You are in plan mode."));
    assert_eq!(fold_in(&mut stream, bash("make", build_log("a"))), None);
}

#[test]
fn polling_a_job_or_a_command_with_news_is_not_going_back_to_a_fold() {
    let mut stream = started();
    for (poll, name) in ["cart", "tax", "stock", "mail"].into_iter().enumerate() {
        let printed = lines(400, |n| format!("10:0{poll}:{:02} INFO served request {n}", n % 60));
        assert!(fold_in(&mut stream, call("job_output", json!({"job_id": "bash-1"}), printed)).is_some());
        assert!(fold_in(&mut stream, bash("docker logs --since 1m shop", build_log(name))).is_some());
    }
}

#[test]
fn a_failed_job_keeps_every_failure_and_is_sealed_as_one() {
    let failure =
        |n: usize| format!("test_{} FAILED: the total of this basket is a cent too high", "x".repeat(n / 20));
    let run = lines(1_500, |n| if n % 20 == 0 { failure(n) } else { format!("test_case_{n} PASSED") });
    let job =
        |status: &str| call("job_output", json!({"job_id": "bash-1"}), format!("{run}\n[status: {status}]"));
    for (status, has_failed) in [
        ("completed, exit code: 1", true),
        ("failed", true),
        ("completed, exit code: 0; the sandbox denied a write", false),
        ("running", false),
    ] {
        let folded = fold(job(status)).unwrap();
        assert_eq!((20..=1_500).step_by(20).all(|n| folded.contains(&failure(n))), has_failed, "{status}");
        let mut stream = Stream::eager();
        stream.work("Wait for it.", [job(status)]);
        assert_eq!(
            stream.next_request().contains("called job_output `bash-1`, failed"),
            has_failed,
            "{status}"
        );
    }
}

#[test]
fn a_rerun_that_differs_only_in_times_and_ids_comes_back_whole() {
    let run =
        |id: &str| bash("npm test", lines(200, |n| format!("test case_{n} ok in {id}, {}ms", id.len())));
    let mut stream = started();
    assert!(fold_in(&mut stream, run("3fa9")).is_some());
    assert_eq!(fold_in(&mut stream, run("b71ce")), None);
}

#[test]
fn asking_again_after_a_seal_comes_back_whole_but_is_not_held_against_folding() {
    let log = |name| lines(150, |n| format!("10:00:00 INFO compiling {name}/module_{n}"));
    let mut stream = Stream::eager();
    stream.work("Build it.", [bash("make", log("a"))]);
    stream.prompt("Build it again.");
    assert_eq!(fold_in(&mut stream, bash("make", log("a"))), None);
    assert!(stream.tape().contains("ran `make`"));
    assert!(fold_in(&mut stream, bash("make docs", log("b"))).is_some());
}

#[test]
fn a_rerun_after_an_edit_folds_again_and_expansions_from_a_program_back_off_across_files() {
    let mut stream = started();
    assert!(fold_in(&mut stream, bash("make", build_log("a"))).is_some());
    stream.step("", [edit("a.rs", "a", "b")]);
    assert!(fold_in(&mut stream, bash("make", build_log("b"))).is_some());
    for step in [1, 3] {
        stream.step("", [Call { result: None, ..call("run_code", json!({"code": "x"}), "") }]);
        let (name, arguments) = ("expand_result".into(), json!({"turn": 1, "step": step}).to_string());
        stream.push(Body::Nested(NestedCall {
            root_call_id: "call_0".into(),
            name,
            arguments,
            is_error: false,
            text: String::new(),
        }));
        stream.append(message(
            Role::Result { at: stream.at, call_id: "call_0".into(), is_error: false },
            &build_log("a"),
        ));
    }
    assert_eq!(fold_in(&mut stream, bash("make other", build_log("c").repeat(2))), None);
    assert_eq!(stream.edits.iter().filter(|edit| matches!(edit, Edit::Fold { .. })).count(), 2);
    assert!(
        fold_in(
            &mut stream,
            call("glob", json!({"pattern": "*"}), lines(900, |n| format!("src/file_{n}.rs")))
        )
        .is_some()
    );
}

#[test]
fn a_fold_of_any_mix_of_lines_holds_only_the_originals_text_in_order() {
    const PIECES: [&str; 16] = [
        "src/订单.rs",
        "C:\\shop\\a.c",
        "v1.0-2-a",
        ":12:",
        "-13-",
        "Line 4: ",
        ": error: ",
        "错误",
        "FAILED",
        " ",
        "7 | ",
        "   ^^^",
        "--",
        "é",
        "INFO",
        "\t",
    ];
    let mut folds = 0;
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut line = || {
            let repeats = if random.u8(..20) == 0 { 40 } else { 1 };
            let pieces: String =
                (0..random.usize(..5)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            pieces.repeat(repeats) + "\n"
        };
        let kinds: Vec<_> = (0..40).map(|_| line()).collect();
        let output: String = (0..900).map(|_| kinds[random.usize(..kinds.len())].as_str()).collect();
        let (name, key) = [("grep", "pattern"), ("glob", "pattern"), ("bash", "command")][seed as usize % 3];
        let Some(folded) = fold(call(name, json!({key: "x"}), &output)) else { continue };
        let mut rest = output.as_str();
        for part in stow_core::kept_parts(&folded) {
            rest = rest.split_once(part).unwrap_or_else(|| panic!("seed {seed}: {part:?}")).1;
        }
        folds += 1;
    }
    assert!(folds > 100, "{folds}");
}
