//! `report` and `forecast`.

use std::collections::BTreeMap;
use std::fs::File;
use std::process::Stdio;

use serde_json::{Value, json};
use walkdir::WalkDir;

use super::written::{HOUR_MS, Store, Written};
use crate::binary::{command, finish, shared};

const MILLION_EACH: [u64; 3] = [1_000_000; 3];

fn billed(id: &str, model: &str, hours_after_noon: i64) -> Written {
    let mut log = Written::new(id);
    log.time += hours_after_noon * HOUR_MS;
    log.route(model);
    log.prompt("Hello.");
    log.bill("Hi.", MILLION_EACH);
    log
}

fn cents(bill: &Value) -> f64 {
    (bill["usd"].as_f64().unwrap() * 1e4).round() / 100.0
}

#[test]
fn each_request_is_priced_at_its_own_time_and_days_and_projects_filter() {
    let mut elsewhere = billed("old", "deepseek-flash", -24 * 200);
    elsewhere.header["cwd"] = json!("/work/Blog");
    let store =
        Store::of([&billed("noon", "deepseek-flash", 0), &billed("peak", "deepseek-flash", 20), &elsewhere]);
    let total =
        |args: &[&str]| cents(&store.stow(&[&["report", "--json"], args].concat()).ok().json()["total"]);
    assert_eq!(total(&["--since", "2027-01-04", "--until", "2027-01-04"]), 75.3);
    assert_eq!(total(&["--since", "2027-01-05"]), 150.6);
    assert_eq!(total(&["--project", "blog"]), 42.28);
    assert_eq!(total(&[]), 268.18);
    store.stow(&["report", "--since", "2027-01-05", "--until", "2027-01-04"]).refused("--since is after");
}

#[test]
fn an_unpriced_model_shows_tokens_until_it_is_given_a_price() {
    let store = Store::of([&billed("a", "Kimi", 0)]);
    let told = store.stow(&["report"]).ok().out;
    assert!(told.contains("unpriced") && told.contains("1.0M") && told.contains("--prices FILE"), "{told}");
    let file = store.save("价格.yml", "\u{feff}kimi:\r\n\r\n  hit: 0.1\r\n  miss: 1\r\n  output: 4\r\n");
    assert_eq!(cents(&store.stow(&["report", "--json", "--prices", &file]).ok().json()["total"]), 510.0);
    let file = store.save("bad.yml", "kimi: {hit: 0.1, miss: 1}");
    store
        .stow(&["report", "--prices", &file])
        .refused("bad.yml: setting `prices.kimi`: missing field `output`");
    store.stow(&["install", "--set", "prices.gateway/kimi={hit: 1, miss: 1, output: 1}"]).ok();
    assert_eq!(cents(&store.stow(&["report", "--json"]).ok().json()["total"]), 300.0);
}

#[test]
fn children_stand_under_their_parents_and_a_break_has_its_cause_and_price() {
    let (mut root, mut child) = (Written::new("root"), Written::child("子任务", "root"));
    for (model, prompt) in [("deepseek-flash", "Hello. ".repeat(50_000)), ("deepseek-v4-pro", "Hi.".into())] {
        root.route(model);
        root.prompt(&prompt);
        root.bill("Hi.", [100_000, 0, 10]);
    }
    child.turn("Survey.");
    let store = Store::of([&child, &root]);
    let told = store.stow(&["report"]).ok().out;
    let lines: Vec<_> = told.lines().collect();
    let width = |line: &str| line.chars().map(|c| if c > '\u{3000}' { 2 } else { 1 }).sum::<usize>();
    assert!(lines[1].starts_with("root") && lines[2].starts_with("└ 子任务"), "{told}");
    assert_eq!(width(lines[1]), width(lines[2]), "{told}");
    let broken = &store.stow(&["report", "--json"]).json()["sessions"][1]["cache_breaks"][0];
    assert_eq!((&broken["cause"], cents(broken).round()), (&json!("model"), 6.0));
}

#[test]
fn log_text_stays_text_in_a_terminal_and_a_spreadsheet() {
    let mut log = billed("=cmd|'/c calc'!A0", "@SUM(1)", 0);
    log.header["cwd"] = json!("+\u{1b}]0;title\u{7}\u{1b}[2J,\"shop\"\n");
    log.turn("Paint \u{1b}[31mred\u{202e} now.");
    let store = Store::of([&log]);
    let commands: [&[&str]; 6] = [
        &["report"],
        &["report", "--csv"],
        &["forecast"],
        &["audit", "--all"],
        &["show", "last"],
        &["search", "paint"],
    ];
    for args in commands {
        let out = finish(command(store.0.path(), args).env("CLICOLOR_FORCE", "1")).ok().out;
        let obeyed = ["\u{1b}]", "\u{1b}[2J", "\u{1b}[31m", "\u{7}", "\u{202e}"];
        assert!(out.contains("=cmd") && !obeyed.iter().any(|code| out.contains(code)), "{args:?}: {out}");
    }
    let csv = store.stow(&["report", "--csv"]).out;
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][0], &rows[0][9]), (2, "'=cmd|'/c calc'!A0", "'@SUM(1)"));
    assert!(!rows.iter().flatten().any(|cell| cell.starts_with(['=', '+', '@'])));
}

#[test]
fn colour_yields_to_no_color_and_a_closed_pipe_is_quiet() {
    let mut log = Written::new("long");
    (0..2_000).for_each(|_| _ = log.turn("Hello, hello, hello."));
    let store = Store::of([&log]);
    let mut coloured = command(store.0.path(), &["report"]);
    assert!(finish(coloured.env("CLICOLOR_FORCE", "1")).out.contains('\u{1b}'));
    assert!(!finish(coloured.env("NO_COLOR", "1")).out.contains('\u{1b}'));
    for args in [["report", "--csv"], ["show", "last"], ["completions", "bash"]] {
        let mut run = command(store.0.path(), &args);
        let mut child = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        let ended = child.wait_with_output().unwrap();
        assert!(ended.status.success() && ended.stderr.is_empty(), "{args:?}: {ended:?}");
    }
}

#[test]
fn without_sessions_it_says_where_it_looked() {
    let store = Store::of([]);
    for name in ["report", "forecast", "audit"] {
        assert!(store.stow(&[name]).ok().err.contains("There are no sessions in"));
        store.stow(&[name, "nowhere"]).refused("nowhere: cannot be read");
    }
}

#[test]
fn forecast_advises_installing_only_where_that_pays() {
    assert!(
        Store::of([&billed("a", "deepseek-flash", 0)]).stow(&["forecast"]).ok().out.contains("too short")
    );
    let (mut log, mut context) = (Written::new("long"), 0);
    for turn in 0..60 {
        log.prompt("Read on.");
        for step in 0..5 {
            let call = json!({"file_path": format!("f{turn}x{step}")}).to_string();
            log.reply(
                json!({"type": "tool-call", "id": "c", "name": "read", "arguments": call}),
                [2_000, context, 20],
            );
            log.result(&format!("{turn:03} {step} of the file\n").repeat(390));
            context += 2_000;
        }
        log.bill("Read.", [2_000, context, 20]);
    }
    let store = Store::of([&log]);
    let session = &store.stow(&["forecast", "--json"]).ok().json()["sessions"][0];
    let [stock, stow] = ["stock_usd", "stow_usd"].map(|key| session["forecast"][key].as_f64().unwrap());
    assert!((stock - session["usd"].as_f64().unwrap()).abs() < 1e-9 && stow < 0.6 * stock, "{session}");
    assert!(store.stow(&["forecast"]).out.ends_with("dsh-stow install\n"));
}

/// Reads the public logs in `../shared/logs/users`, and sums them without Stow's reader.
#[test]
fn totals_equal_an_independent_sum_of_real_users_logs() {
    let Some(users) = shared("logs/users") else { return };
    let mut expected = BTreeMap::new();
    for entry in WalkDir::new(&users).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8(zstd::decode_all(File::open(entry.path()).unwrap()).unwrap()).unwrap();
        let mut lines = text.lines();
        let header: Value = serde_json::from_str(lines.next().unwrap()).unwrap();
        let mut sum = [0; 3];
        for line in lines.filter(|line| line.contains("\"usage\"")) {
            let event: Value = serde_json::from_str(line).unwrap();
            if event["type"] != "assistant/chunk" && event["seq"].as_u64() >= header["seedLength"].as_u64() {
                let count = |key: &str| event["data"]["usage"][key].as_u64().unwrap_or(0);
                sum[0] += count("inputTokens") + count("cacheWriteTokens");
                sum[1] += count("cacheReadTokens");
                sum[2] += count("outputTokens");
            }
        }
        expected.insert(header["id"].to_string(), json!({"miss": sum[0], "hit": sum[1], "output": sum[2]}));
    }
    for name in ["report", "audit", "forecast"] {
        let report = Store::of([]).stow(&[name, "--json", users.to_str().unwrap()]).ok().json();
        let sessions = report["sessions"].as_array().unwrap().iter();
        let found: BTreeMap<_, _> =
            sessions.map(|row| (row["id"].to_string(), row["usage"].clone())).collect();
        assert!(found.len() > 5);
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_summary_request_that_missed_the_cache_is_named_and_priced() {
    let mut log = Written::new("a");
    log.prompt(&"Hello. ".repeat(60_000));
    log.bill("Hi.", [120_000, 0, 10]);
    log.event("compaction/summary", json!({"usage": {"inputTokens": 122_000, "outputTokens": 900}}));
    let store = Store::of([&log]);
    let broken = &store.stow(&["report", "--json"]).json()["sessions"][0]["cache_breaks"][0];
    assert_eq!((&broken["tokens"], cents(broken)), (&json!(122_000), 1.79));
    let told = store.stow(&["audit"]).ok().out;
    assert!(told.contains("122000 tokens were billed again ($0.0179): the compaction's request"), "{told}");
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let mut log = Written::new("a");
    log.turn("Hello.");
    log.event("todo/write", json!({"todos": 7}));
    log.turn("Again.");
    let store = Store::of([&log]);
    for (args, code) in
        [(&["audit"][..], 1), (&["doctor"], 1), (&["report", "--csv"], 2), (&["show", "absent"], 2)]
    {
        let (reader, closed) = std::io::pipe().unwrap();
        drop(reader);
        let mut run = command(store.0.path(), args);
        assert_eq!(
            run.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap().code(),
            Some(code),
            "{args:?}"
        );
    }
}
