//! Input of extreme shapes: read in bounded memory below Stow's limits, and refused in bounded memory beyond them.
#![cfg(unix)]

use std::fs::{self, File};
use std::io::Write;

use regex::Regex;
use serde_json::{Value, json};
use wait4::Wait4;

use super::written::{Store, Written};
use crate::binary::{Ran, command};

/// Fails if the command ever holds more than this many megabytes.
#[track_caller]
fn within(megabytes: u64, store: &Store, args: &[&str]) -> Ran {
    let [out, err] = ["out", "err"].map(|name| store.path(name));
    let mut run = command(store.0.path(), args);
    run.env("RAYON_NUM_THREADS", "2").stdout(File::create(&out).unwrap()).stderr(File::create(&err).unwrap());
    let used = run.spawn().unwrap().wait4().unwrap();
    assert!(used.rusage.maxrss < megabytes << 20, "{args:?} held {} MB", used.rusage.maxrss >> 20);
    let [out, err] = [out, err].map(|path| fs::read_to_string(path).unwrap());
    Ran { code: used.status.code().unwrap(), out, err }
}

fn frame(text: &str) -> Vec<u8> {
    zstd::bulk::compress(text.as_bytes(), 1).unwrap()
}

/// A child's peak starts from that of the process which spawned it, so each test runs again in one of its own.
fn is_alone(test: &str) -> bool {
    const MARK: &str = "STOW_ALONE";
    let is_alone = std::env::var_os(MARK).is_some();
    if !is_alone {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let ran = crate::binary::finish(again.arg(test).env(MARK, "1")).ok();
        assert!(ran.out.contains("1 passed"), "{}", ran.out);
    }
    is_alone
}

#[test]
fn a_log_of_120_000_frames_is_streamed() {
    if !is_alone("a_log_of_120_000_frames_is_streamed") {
        return;
    }
    let (store, mut log) = (Store::of([]), Written::new("long"));
    log.turn("Hello.");
    let mut file = File::create(store.save("sessions/p/long/session.v4.jsonl.zstd", "")).unwrap();
    file.write_all(&frame(&log.lines())).unwrap();
    let (mut compressor, filler) = (zstd::bulk::Compressor::new(1).unwrap(), "word ".repeat(200));
    for seq in (log.events.len()..).take(120_000) {
        let line =
            format!("{{\"type\":\"session/title\",\"seq\":{seq},\"data\":{{\"title\":\"{filler}\"}}}}\n");
        file.write_all(&compressor.compress(line.as_bytes()).unwrap()).unwrap();
    }
    let audit = within(100, &store, &["audit", "--json"]).ok().json();
    assert_eq!(audit["sessions"][0]["findings"], Value::Array(Vec::new()));
    assert_eq!(audit["sessions"][0]["usage"]["miss"], 100);
}

#[test]
fn input_beyond_a_limit_is_refused_with_its_place() {
    if !is_alone("input_beyond_a_limit_is_refused_with_its_place") {
        return;
    }
    let (store, start) = (Store::of([]), Written::new("a").lines());
    let gigabytes_of = |name: &str, megabyte: &str| {
        store.save(name, [frame(&start), frame(megabyte).repeat(4_000)].concat())
    };
    let endless = gigabytes_of("line.jsonl.zstd", &"x".repeat(1 << 20));
    within(250, &store, &["audit", &endless]).refused("line.jsonl.zstd:3: the line is longer than the limit");
    let bomb = gigabytes_of("bomb.jsonl.zstd", &format!("{}\n", " ".repeat(1 << 20)));
    within(60, &store, &["report", &bomb]).refused("unpacks to more than the limit");

    let nested = format!("{start}{{\"type\":\"user/message\",\"data\":{}\n", "{\"message\":".repeat(100_000));
    within(100, &store, &["report", &store.save("deep.jsonl", nested)])
        .refused("deep.jsonl:3: malformed event");

    let doubling = |level: usize| format!("- &a{} {{x: *a{level}, y: *a{level}}}\n", level + 1);
    let aliases = "- &a0 {x: 1}\n".to_owned() + &(0..60).map(doubling).collect::<String>();
    for yaml in [aliases, "[".repeat(1 << 20), "- ".repeat(1 << 20), "# a comment\n".repeat(1 << 20)] {
        let patch = store.save("cordis.patch.yml", &yaml);
        within(150, &store, &["install"]).refused("cordis.patch.yml:");
        assert!(fs::read_to_string(&patch).unwrap() == yaml);
        fs::rename(patch, store.path("prices.yml")).unwrap();
        within(150, &store, &["report", "--prices", store.path("prices.yml").to_str().unwrap()])
            .refused("prices.yml");
    }
}

#[test]
fn no_number_in_a_log_overflows_a_sum() {
    let (store, mut log) = (Store::of([]), Written::new("a"));
    log.event("request/context", json!({"contextWindow": 900}));
    log.prompt("Edit it.");
    log.call("write", json!({"file_path": "a.rs", "content": "fn a() {}\n".repeat(500)}), "Written.");
    for _ in 0..3 {
        log.call("read", json!({"file_path": "b.rs"}), &"fn b() {}\n".repeat(500));
    }
    let extremes = ["0", "4294967295", "9223372036854775807", "18446744073709551615", "-9223372036854775808"];
    for key in ["turn", "step", "seq", "time", "createdAt", "Tokens", "contextWindow"] {
        let numbers = Regex::new(&format!(r#"({key}":)\d+"#)).unwrap();
        for value in extremes {
            let text = numbers.replace_all(&log.lines(), format!("${{1}}{value}")).into_owned();
            store.save(&format!("sessions/p/{key}{value}/session.v4.jsonl"), text);
        }
    }
    let page = store.path("report.html");
    for args in
        [&["audit"][..], &["forecast"], &["search", "fn"], &["report", "--html", page.to_str().unwrap()]]
    {
        store.stow(args).refused("expected i64");
    }
}
