//! Reads the public sample logs in `../shared/logs`, beside the checkout. Skipped without them.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use stow_log::{Cause, Log};
use walkdir::WalkDir;

#[test]
fn every_sample_is_read_and_only_the_damaged_ones_are_reported() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/logs");
    if !root.is_dir() {
        return eprintln!("skipped: no sample logs in ../shared/logs");
    }
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let logs: Vec<_> = paths.filter(|path| path.to_string_lossy().contains(".jsonl")).collect();
    assert!(logs.len() > 100, "only {} samples", logs.len());
    let mut wrong = Vec::new();
    for path in &logs {
        let log = Log::read(path).unwrap();
        let name = path.strip_prefix(&root).unwrap().to_string_lossy();
        let planted: Option<fn(&Cause) -> bool> = match name.split('/').rev().nth(1).unwrap() {
            "split-pair" => Some(|cause| matches!(cause, Cause::SplitPair(_))),
            "no-id" => Some(|cause| *cause == Cause::MessageWithoutId),
            "own-event" => Some(|cause| *cause == Cause::UnknownEvent("probe/note".into())),
            // The format 0 host refused this write.
            "idle-fold" if !name.contains("0.1.0") => Some(|cause| *cause == Cause::FoldOutsideTurn),
            _ if name.contains("edge_logs") => Some(|cause| *cause == Cause::LoneSurrogate),
            _ => None,
        };
        let from_a_users_plugin = Cause::UnknownEvent("session/distill-review-request".into());
        let found: Vec<_> = log.damage.iter().filter(|damage| damage.cause != from_a_users_plugin).collect();
        let as_expected = match planted {
            Some(is_planted) => !found.is_empty() && found.iter().all(|damage| is_planted(&damage.cause)),
            None => found.is_empty(),
        };
        for damage in &found {
            println!("{damage}");
            assert!(damage.to_string().starts_with(&format!(
                "{}:{}: ",
                path.display(),
                damage.line.unwrap()
            )));
        }
        if !as_expected || log.events.is_empty() {
            wrong.push(name);
        }
    }
    println!("read {} logs", logs.len());
    assert!(wrong.is_empty(), "{wrong:#?}");
}
