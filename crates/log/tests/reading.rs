//! The reader, on logs written here.
#![allow(clippy::unwrap_used)]

use std::assert_matches;
use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use stow_log::{
    Block, Body, Cause, Format, Log, Placement, Role, Seq, Source, Usage, discover, repair_surrogates,
};

fn header(version: u64) -> Value {
    json!({"type": "session", "version": version, "id": "s", "createdAt": 1})
}

fn said(seq: u64, text: &str) -> Value {
    json!({"type": "user/message", "seq": seq, "time": 1, "surfaceOp": "append",
           "data": {"id": "m", "role": "user", "source": {"kind": "user"}, "content": [{"type": "text", "text": text}]}})
}

fn reply(seq: u64, miss: u64) -> Value {
    json!({"type": "assistant/message", "seq": seq, "time": 1, "surfaceOp": "append",
           "data": {"turn": 1, "step": 1, "message": {"id": "m", "content": []},
                    "usage": {"inputTokens": miss, "cacheWriteTokens": 1, "cacheReadTokens": 10, "outputTokens": 2}}})
}

fn replacing(seq: u64, op: Value, cites: Value) -> Value {
    let mut event = said(seq, "entry");
    event["surfaceOp"] = op;
    event["sourceEventSeqs"] = cites;
    event
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

fn read_as(name: &str, bytes: impl AsRef<[u8]>) -> Result<Log, stow_log::Damage> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), bytes).unwrap();
    Log::read(&folder.path().join(name))
}

fn read(text: impl AsRef<[u8]>) -> Log {
    read_as("session.jsonl", text).unwrap()
}

fn causes(log: &Log) -> Vec<(u64, Cause)> {
    log.damage.iter().map(|damage| (damage.line.unwrap(), damage.cause.clone())).collect()
}

#[test]
fn a_file_saved_by_an_editor_reads_like_the_original() {
    let clean = lines(&[header(4), said(0, "账本"), reply(1, 5)]);
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"));
    for variant in [saved.as_str(), saved.trim_end()] {
        let log = read(variant);
        assert_eq!((log.events, log.damage), (read(&clean).events, vec![]));
    }
}

#[test]
fn every_zstd_frame_is_read_and_a_cut_at_any_byte_keeps_the_whole_lines() {
    let rows = [header(4), said(0, "one"), said(1, "two"), said(2, "three")];
    let frames: Vec<_> =
        rows.iter().map(|row| zstd::encode_all(format!("{row}\n").as_bytes(), 0).unwrap()).collect();
    let file = frames.concat();
    let whole = read_as("session.v4.jsonl.ZSTD", &file).unwrap();
    assert_eq!((whole.events.len(), causes(&whole)), (3, vec![]));
    for cut in 1..frames[3].len() {
        let log = read_as("session.v4.jsonl.zstd", &file[..file.len() - cut]).unwrap();
        assert_eq!((&log.events[..], causes(&log)), (&whole.events[..2], vec![(4, Cause::TornTail)]));
    }
}

#[test]
fn damage_is_located_and_the_rest_is_read() {
    let text = lines(&[header(3), said(0, "a"), said(0, "again")])
        + "{oops}\n"
        + &lines(&[said(2, "b")])
        + "{\"type\":\"tu";
    let log = read(text);
    assert_eq!(log.events.len(), 3);
    assert_eq!(
        causes(&log),
        [
            (3, Cause::OutOfSequence { expected: Seq(1), found: Seq(0) }),
            (4, Cause::Malformed("key must be a string at column 2".into())),
            (6, Cause::TornTail),
        ]
    );
    assert!(
        log.damage[1]
            .to_string()
            .ends_with("session.jsonl:4: malformed event: key must be a string at column 2")
    );
}

#[test]
fn what_is_no_log_is_refused_with_its_cause() {
    let cause = |name, bytes: &[u8]| read_as(name, bytes).unwrap_err().cause;
    assert_eq!(cause("a.jsonl", b""), Cause::NoHeader("the file is empty".into()));
    assert_eq!(cause("a.jsonl", b"{\"a\":1}\n"), Cause::NoHeader("missing field `version`".into()));
    assert_eq!(cause("a.jsonl", b"{\"version\":5}\n"), Cause::UnknownFormat(5));
    assert_matches!(cause("a.jsonl.zstd", b"plain text\n"), Cause::Unreadable(_));
    assert_eq!(
        cause("a.jsonl.zstd", &zstd::encode_all(&vec![b'x'; 65 << 20][..], 1).unwrap()),
        Cause::LineTooLong
    );
}

#[test]
fn packed_rows_stand_for_their_chunks() {
    let packed =
        |kind, seq, key: &str| json!({"type": kind, "seq0": seq, "time0": 1, "data": {key: ["a", "b", "c"]}});
    let log = read(lines(&[
        header(0),
        packed("text-chunks", 0, "texts"),
        packed("tool-call-chunks", 3, "args"),
        said(6, "x"),
    ]));
    assert_eq!((log.events[1].body.clone(), causes(&log)), (Body::Chunks(3), vec![]));
}

#[test]
fn replacements_are_positional_and_may_cite_ranges() {
    let log = read(lines(&[
        header(4),
        said(0, "a"),
        said(1, "b"),
        said(2, "c"),
        replacing(3, json!({"op": "replace", "startSeq": 0, "endSeq": 1}), json!([[0, 1]])),
        replacing(4, json!({"op": "replace", "startSeq": 3, "endSeq": 2}), json!([3])),
        replacing(5, json!({"op": "replace", "startSeq": 0, "endSeq": 0}), json!([0])),
    ]));
    assert_eq!(
        causes(&log),
        [(6, Cause::Uncited(Seq(2))), (7, Cause::NotOnSurface { start: Seq(0), end: Seq(0) })]
    );
}

#[test]
fn format_2_has_the_old_range_keys_wrapped_results_and_marked_seeds() {
    let mut head = header(2);
    head["isSeeded"] = json!(true);
    let mut entry = replacing(5, json!({"op": "replace", "start": 4, "end": 4}), json!([4]));
    entry["data"]["source"] = json!({"kind": "plugin", "plugin": "stow"});
    let log = read(lines(&[
        head,
        json!({"type": "session/end-seed", "seq": 0, "data": {"inherited": true}}),
        json!({"type": "request/header", "seq": 1, "data": {"header": {"config": {"provider": "p", "model": "m"}, "system": "Be brief."}}}),
        json!({"type": "tool/code-dispatch", "seq": 2, "data": {"rootCallId": "c", "name": "read", "arguments": {"a": 1}, "content": [{"type": "text", "text": "t"}]}}),
        json!({"type": "tool/result", "seq": 3, "surfaceOp": "append", "data": {"turn": 1, "step": 1, "message": {"id": "m", "source": {"kind": "tool", "callId": "c"},
               "content": [{"type": "tool-result", "isError": true, "content": [{"type": "text", "text": "no"}]}]}}}),
        json!({"type": "assistant/message", "seq": 4, "surfaceOp": "append", "data": {"turn": 1, "step": 2, "interrupted": true, "message": {"id": "m", "content": []}}}),
        entry,
    ]));
    assert_eq!((log.header.format, causes(&log), log.own_usage().count()), (Format::V2, vec![], 0));
    let bodies: Vec<_> = log.events.iter().map(|event| &event.body).collect();
    let [_, Body::Request(request), Body::Nested(nested), Body::Message(result), _, Body::Message(entry)] =
        bodies[..]
    else {
        panic!("{bodies:?}")
    };
    assert_eq!(request.system.as_deref(), Some("Be brief."));
    assert_eq!((nested.arguments.as_str(), nested.text.as_str()), ("{\"a\":1}", "t"));
    assert_matches!(result.role, Role::Result { is_error: true, .. });
    assert_eq!(result.blocks, [Block::Text("no".into())]);
    assert_eq!(entry.source(), Some(&Source::Stow));
    assert_matches!(entry.placement, Placement::Replace { start: Seq(4), end: Seq(4), .. });
}

#[test]
fn a_fork_is_billed_only_for_what_follows_its_last_seed() {
    let marker =
        |seq| json!({"type": "session/end-seed", "seq": seq, "time": 1, "data": {"inherited": true}});
    let (mut marked, mut counted) = (header(4), header(0));
    marked["isSeeded"] = json!(true);
    counted["seedLength"] = json!(2);
    for rows in [
        vec![marked, reply(0, 100), marker(1), reply(2, 200), marker(3), reply(4, 7)],
        vec![counted, reply(0, 100), reply(1, 200), reply(2, 7)],
    ] {
        assert_eq!(
            read(lines(&rows)).own_usage().collect::<Vec<_>>(),
            [Usage { miss: 8, hit: 10, output: 2 }]
        );
    }
}

#[test]
fn only_the_newest_generation_of_a_session_is_found() {
    let root = tempfile::tempdir().unwrap();
    let names = [
        "a/session.jsonl.zstd",
        "a/session.v3.jsonl",
        "a/session.v10.jsonl",
        "a/notes.txt",
        "会话/SESSION.V4.JSONL",
        "会话/session.v4.jsonl.zstd",
        "会话/session.1.jsonl",
    ];
    for name in names {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    let found: Vec<_> = discover(root.path()).into_iter().map(Result::unwrap).collect();
    assert_eq!(found, [names[2], names[5], names[6]].map(|name| root.path().join(name)));
    assert!(discover(Path::new("no/such/folder"))[0].is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn repair_agrees_with_lossy_utf16(units in prop::collection::vec(prop::sample::select(vec![0xD83Du16, 0xDE00, 0x5C, 0x75, 0x64, 0x38, 0x4E2D]), 0..16)) {
        let escape = |unit: &u16| match *unit {
            0x5C => "\\\\".to_owned(),
            0..0x80 => char::from(*unit as u8).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        let mut json = format!("\"{}\"", units.iter().map(escape).collect::<String>()).into_bytes();
        prop_assert_eq!(repair_surrogates(&mut json), String::from_utf16(&units).is_err());
        prop_assert_eq!(serde_json::from_slice::<String>(&json).unwrap(), String::from_utf16_lossy(&units));
    }
}

#[test]
fn odd_usage_is_read_for_what_it_is_worth() {
    for (usage, billed) in [
        (json!({"inputTokens": -5_988, "cacheReadTokens": 6_000, "outputTokens": 7}), Some((12, 6_000, 7))),
        (json!({"inputTokens": "40", "cacheReadTokens": null, "outputTokens": 7.0}), Some((40, 0, 7))),
        (json!({"inputTokens": -1, "outputTokens": 7}), None),
        (json!(null), None),
    ] {
        let data = json!({"turn": 1, "step": 1, "usage": usage, "message": {"content": []}});
        let line = json!({"type": "assistant/message", "data": data, "surfaceOp": "append"});
        let usage = stow_log::Event::parse(&line.to_string(), stow_log::Seq(0)).unwrap().usage();
        assert_eq!(usage.map(|usage| (usage.miss, usage.hit, usage.output)), billed);
    }
}

#[test]
fn a_failure_is_told_apart_in_either_kind_of_event_with_or_without_a_status() {
    use stow_log::Failure;
    for (failure, expected) in [
        (json!({"code": "CONTEXT_WINDOW_EXCEEDED", "status": 400}), Failure::Overflow),
        (json!({"code": "INVALID_REQUEST", "status": 413}), Failure::TooLarge),
        (
            json!({"code": "INVALID_REQUEST", "message": "413 <h1>Request Entity Too Large</h1>"}),
            Failure::TooLarge,
        ),
        (json!({"code": "INVALID_REQUEST", "message": "400 Too many messages"}), Failure::TooManyMessages),
        (json!({"code": "INVALID_REQUEST", "message": "400 unknown field at byte 413"}), Failure::Invalid),
        (json!({"code": "QUOTA", "status": 402}), Failure::Other),
    ] {
        let last = json!({"chunk": {"type": "finish", "reason": {"kind": "error", "failure": failure}}});
        for line in [
            json!({"type": "assistant/attempt", "data": {"stream": [last]}}),
            json!({"type": "assistant/chunk", "data": last}),
        ] {
            let event = stow_log::Event::parse(&line.to_string(), stow_log::Seq(0)).unwrap();
            assert_eq!(event.body, stow_log::Body::Attempt(expected));
        }
    }
}
