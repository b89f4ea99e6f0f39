//! A change passes only if its request showed what is current.

use proptest::prelude::*;
use serde_json::json;
use stow_core::{Attempt, Verdict};
use stow_log::{Body, Goal, Source};

use super::{Guarded, assert_refused};

#[test]
fn one_refusal_gives_every_reason_and_quotes_no_file_that_was_never_read() {
    let mut guarded = Guarded::new(json!({}));
    for (path, text) in
        [("a.rs", "one\n"), ("spec.md", "Use cents.\n"), ("gone.md", "Old.\n"), (".env", "KEY=secret")]
    {
        guarded.save(path, text);
    }
    guarded.contract(json!({"watch": ["spec.md", "gone.md", ".env"]})).unwrap();
    ["a.rs", "spec.md", "gone.md"].into_iter().for_each(|path| guarded.read(path));
    guarded.save("a.rs", "two\n");
    guarded.save("spec.md", "Use dollars.\n```\n");
    guarded.files.0.remove(std::path::Path::new("gone.md"));
    guarded.stream.hear(Source::User, "Round down.");
    insta::assert_snapshot!(guarded.write("a.rs").unwrap_err());

    guarded.contract(json!({"watch": ["spec.md", "gone.md"]})).unwrap();
    guarded.read("a.rs");
    guarded.write("a.rs").unwrap();
}

#[test]
fn a_replacement_between_a_reply_and_its_call_stops_the_call() {
    let mut guarded = Guarded::new(json!({}));
    let arguments = json!({"file_path": "a"});
    guarded.stream.prepare();
    guarded.reply("write", &arguments);
    guarded.stream.replace(1..2, stow_log::Role::User(Source::Checkpoint), "A summary.");
    assert_refused(guarded.run("write", &arguments, ""), "History was replaced");
    guarded.write("a").unwrap();
}

#[test]
fn a_goal_set_while_the_request_was_in_flight_is_not_confirmed_by_its_reply() {
    let mut guarded = Guarded::new(json!({}));
    guarded.stream.prepare();
    guarded.stream.push(Body::Goal(Some(Goal { objective: "Port it to Go".into(), phase: "active".into() })));
    guarded.reply("contract", &json!({}));
    guarded.run("contract", &json!({}), "").unwrap();
    assert_refused(guarded.write("a"), "Port it to Go");
}

#[test]
fn a_call_that_differs_from_the_logged_one_is_refused() {
    let mut guarded = Guarded::new(json!({}));
    guarded.stream.prepare();
    guarded.reply("write", &json!({"file_path": "a"}));
    assert_refused(guarded.run("write", &json!({"file_path": "b"}), ""), "Another plugin altered this call");
}

#[test]
fn a_probe_that_fails_stops_the_call() {
    let mut guarded = Guarded::new(json!({"probes": {"publish": "cat slot"}}));
    guarded.stream.prepare();
    guarded.reply("publish", &json!({}));
    assert_eq!(guarded.judge("publish", &json!({})), Verdict::Probe(vec!["cat slot".to_owned()]));
    let probes = [("cat slot".to_owned(), Err("1 no such file".to_owned()))].into();
    let attempt = Attempt { name: "publish".to_owned(), probes, ..Attempt::default() };
    let verdict = guarded.stream.session.gate().unwrap().judge(&attempt, &mut guarded.files);
    assert!(
        matches!(verdict, Verdict::Refuse(refusal) if refusal.contains("which failed: `1 no such file`"))
    );
}

#[derive(Clone, Debug)]
enum Happening {
    HumanSpeaks,
    FileChanges,
    Compaction,
    Confirm,
    Read,
    Write,
}

proptest! {
    #[test]
    fn a_write_passes_exactly_when_the_model_is_up_to_date(
        happenings in prop::collection::vec(
            prop::sample::select(vec![
                Happening::HumanSpeaks, Happening::FileChanges, Happening::Compaction,
                Happening::Confirm, Happening::Read, Happening::Write, Happening::Write,
            ]),
            1..40,
        )
    ) {
        let mut guarded = Guarded::new(json!({}));
        guarded.save("a", "first");
        let (mut is_confirmed, mut knows_file) = (true, false);
        for (at, happening) in happenings.into_iter().enumerate() {
            match happening {
                Happening::HumanSpeaks => {
                    guarded.stream.hear(Source::User, &format!("Rule {at}."));
                    is_confirmed = false;
                }
                Happening::FileChanges => {
                    guarded.save("a", &format!("version {at}"));
                    knows_file = false;
                }
                Happening::Compaction => {
                    guarded.stream.compact();
                    knows_file = false;
                }
                Happening::Confirm => { guarded.contract(json!({})).unwrap(); is_confirmed = true; }
                Happening::Read => {
                    guarded.read("a");
                    knows_file = true;
                }
                Happening::Write => {
                    let result = guarded.write("a");
                    prop_assert_eq!(result.is_ok(), is_confirmed && knows_file, "{:?}", result);
                    prop_assert!(guarded.stream.view().contains("Outcome: `A ledger`"));
                }
            }
        }
    }
}
