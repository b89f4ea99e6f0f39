//! `report --html`, in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::written::{Store, Written};
use crate::binary::finish;

const HOSTILE: &str = "</script><script>document.title='taken'</script><img src=x onerror=alert(1)><!--";

/// Opens the page, with the session whose link has this number, and reports what it shows.
pub fn browse(page: &Path, link: usize) -> Value {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/page.mjs");
    let seen = finish(Command::new("node").arg(script).arg(page).arg(link.to_string())).ok().json();
    assert_eq!((&seen["errors"], &seen["requests"]), (&json!([]), &json!([])));
    seen
}

#[test]
fn the_page_draws_two_thousand_requests_and_keeps_log_text_as_text() {
    let (mut long, mut private) = (Written::new(HOSTILE), Written::new("private"));
    long.header["cwd"] = json!(HOSTILE);
    let first = long.turn(HOSTILE);
    long.compact(&first);
    (1..2_000).for_each(|turn| _ = long.turn(&format!("Prompt {turn}.")));
    let secret = private.turn("The launch code is 0000.");
    private.compact(&secret);
    let store = Store::of([&long, &private]);
    let (page, log) = (store.path("report.html"), store.path("sessions/project/0"));
    store.stow(&["report", "--html", page.to_str().unwrap(), "--text", log.to_str().unwrap()]).ok();

    assert!(!fs::read_to_string(&page).unwrap().contains("launch code"), "only named sessions have text");
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&page).unwrap()) & 0o777, 0o600);
    let seen = browse(&page, 0);
    assert_eq!((&seen["title"], &seen["images"]), (&json!("Stow report"), &json!(0)));
    assert!(seen["layers"].as_u64() > Some(0) && seen["themes"][0] != seen["themes"][1], "{seen}");
    assert!(seen["first"].as_str().unwrap().contains(HOSTILE), "{seen}");
    assert!(seen["last"].as_str().unwrap().starts_with("What the model saw at request 2000"));
    assert!(seen["hidden"].as_str().unwrap().contains(HOSTILE));
}

#[test]
fn the_page_takes_the_place_of_nothing_but_an_earlier_page() {
    let mut log = Written::new("a");
    log.turn("Hello.");
    let store = Store::of([&log]);
    let others =
        [("b/session.v4.jsonl", log.lines()), ("mine.html", "<!doctype html><title>Mine</title>".to_owned())];
    for (name, text) in others {
        let path = store.save(name, &text);
        store.stow(&["report", "--html", &path]).refused("is not Stow's page");
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
    let page = store.save("report.html", "");
    (0..2).for_each(|_| _ = store.stow(&["report", "--html", &page]).ok());
}

#[test]
fn a_page_without_text_names_no_person_and_no_place() {
    let logs =
        ["C:\\Users\\张伟", "C:\\Users\\张伟\\code\\shop", "/home/Marguerite/marguerite-blog", "/srv/shop"]
            .map(|folder| {
                let mut log = Written::new(&folder.len().to_string());
                log.header["cwd"] = json!(folder);
                log.turn("My PRIVATE words.");
                log.event("session/title", json!({"title": "PRIVATE words"}));
                log.event("compaction/end", json!({"error": "bad input: 'My PRIVATE words.'"}));
                log.event("todo/write", json!({"todos": "PRIVATE list"}));
                log.turn("More.");
                log
            });
    let store = Store::of(&logs);
    let path = store.path("report.html");
    store.stow(&["report", "--html", path.to_str().unwrap()]);
    let page = fs::read_to_string(path).unwrap();
    for private in ["PRIVATE", "张伟", "arguerite", "Users", "/srv", "家 home"] {
        assert!(!page.contains(private), "{private}");
    }
    assert!(
        ["\"~-blog\"", "\"shop\"", "\"shop (2)\"", "compaction failed"]
            .iter()
            .all(|kept| page.contains(kept))
    );
}
