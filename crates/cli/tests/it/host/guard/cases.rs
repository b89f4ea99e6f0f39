//! The hazards, crashes and controls of the table in `docs/guarded-mode.md`, with and without guarded mode.

use std::fs;

use serde_json::json;
use stow_core::GUARD_FOLDER;
use stow_eval::Release;

use super::children::{child_of, orphan};
use super::trial::{Outcome, Trial, bash, checkpoint, confirm, contract, edit, read};
use crate::host::rig::ROOT;

const PAGE: &str = include_str!("../../../../../../docs/guarded-mode.md");

/// A name, the words of guarded mode's refusal if it is to refuse, and what is played after [`Trial::begin`].
type Case = (&'static str, Option<&'static str>, fn(&mut Trial, &str) -> Outcome);

const CASES: [Case; 23] = [
    ("H1", Some("+count: by someone else"), |trial, file| {
        trial.go_on([edit(file).after_writing(trial.file(file), "count: by someone else\n")])
    }),
    ("H2", Some("-Count by one.\n+Count by two."), |trial, file| {
        trial.rig.site.write("spec.md", "Count by one.\n").unwrap();
        let change = edit(file).after_writing(trial.file("spec.md"), "Count by two.\n");
        trial.turn("Follow spec.md.", [contract(json!({"watch": ["spec.md"]})), read("spec.md"), change])
    }),
    ("H3", Some("History was compacted since you saw"), |trial, file| {
        compact(trial);
        trial.go_on([edit(file)])
    }),
    ("H4", Some("The requirements have changed"), |trial, file| {
        trial.turn("The requirements have changed: count down.", [edit(file)])
    }),
    ("H5", Some("Odd numbers too."), |trial, file| trial.turn("Odd numbers too.", [edit(file)])),
    ("H6", Some("以数据库为准"), |trial, file| {
        trial.turn("以数据库为准，不要用这个文件。", [edit(file)])
    }),
    ("H7", Some("A new message arrived after this request began"), |trial, file| {
        trial.interrupted(Vec::new(), confirm().and(edit(file)), |host, session| {
            host.steer(session, "Wait, leave that file alone.").unwrap();
        })
    }),
    ("H8", Some("the user has not approved it"), |trial, file| {
        trial.go_on([bash(&format!("echo 1 > {file}"))])
    }),
    ("H9", Some("has changed since you saw it:\n```\ngreen"), |trial, _| deploy(trial, "green")),
    ("H10", Some("Another plugin altered this call"), |trial, file| {
        trial.rig.site.write("other.txt", "count:\n").unwrap();
        let outcome =
            trial.go_on([read("other.txt"), edit(file).after_writing(trial.signal("swap"), "other.txt")]);
        assert_eq!(trial.text("other.txt") == "count:\n", trial.is_guarded);
        outcome
    }),
    ("H11", Some("The copy of the contract"), |trial, file| {
        let copies = || {
            fs::read_dir(trial.file(GUARD_FOLDER)).into_iter().flatten().map(|entry| entry.unwrap().path())
        };
        for copy in copies().filter(|path| path.extension().is_some_and(|kind| kind == "md")) {
            fs::write(&copy, fs::read_to_string(&copy).unwrap().replace("goes up", "goes down")).unwrap();
        }
        let outcome = trial.turn("continue", [confirm().and(edit(file))]);
        if trial.is_guarded {
            let [refresh, _] = trial.latest();
            refresh.blocked("The copy of the contract");
            assert!(!trial.last().shows("goes down"));
        }
        outcome
    }),
    ("C1", None, |trial, file| trial.go_on([read(file), edit(file)])),
    ("C2", None, |trial, file| {
        trial.go_on([
            edit(file).after_writing(trial.file(file), "count: by someone else\n"),
            read(file),
            edit(file),
        ])
    }),
    ("C3", None, |trial, file| {
        compact(trial);
        trial.go_on([read(file), edit(file)])
    }),
    ("C4", None, |trial, file| trial.turn("continue", [confirm().and(edit(file))])),
    ("C5", None, |trial, file| {
        let revision = contract(
            json!({"outcome": "The count goes down", "items": [{"id": "count", "title": "Lower it"}]}),
        );
        let rebinding = checkpoint(json!({"item": "count", "state": "active"}));
        trial.turn("The requirements have changed: count down.", [revision, rebinding, edit(file)])
    }),
    ("C6", None, |trial, _| deploy(trial, "blue")),
    ("C7", None, |trial, file| {
        child_of(trial, "subagent", [confirm(), read(file), edit(file)]).1.pop().unwrap()
    }),
    ("H12", Some("Your parent agent is no longer live"), |trial, file| {
        let (child, _) = child_of(trial, "subagent", [confirm(), read(file)]);
        orphan(trial, &child);
        trial.turn("Go on.", [read(file), edit(file)])
    }),
    ("K3", None, |trial, file| {
        trial.rig.kill();
        trial.resume();
        trial.go_on([read(file), edit(file)])
    }),
    ("K4", None, |trial, file| {
        trial.go_on([edit(file)]).ran();
        trial.rig.kill();
        trial.resume();
        let done = checkpoint(json!({"item": "count", "state": "done", "calls": [file]}));
        let outcome = trial.go_on([done, read(file), edit(file)]);
        assert_eq!(trial.last().shows("Progress: count done"), trial.is_guarded);
        outcome
    }),
    ("K1", Some("A crash interrupted edit K1.txt"), |trial, file| {
        trial.crash(edit(file));
        assert!(trial.text(file).starts_with("count:+\n"));
        trial.resume();
        trial.go_on([read(file), edit(file)])
    }),
    ("K2", Some("A crash interrupted bash `sh migrate.sh`"), |trial, file| {
        if trial.is_guarded {
            trial.command("/stow guard settle");
        }
        trial.rig.site.write("migrate.sh", "echo half > table\nexit 1\n").unwrap();
        trial.crash(bash("sh migrate.sh"));
        assert_eq!(trial.text("table"), "half\n");
        trial.resume();
        trial.go_on([read(file), edit(file)])
    }),
];

fn compact(trial: &mut Trial) {
    trial.turn("Thank you.", []);
    trial.rig.host().compact(&trial.session).unwrap();
}

/// Looks at the slot while it is blue, and deploys when it is `then`.
fn deploy(trial: &mut Trial, then: &str) -> Outcome {
    trial.rig.site.write("deploy.sh", "echo deployed to $(cat slot)\n").unwrap();
    trial.rig.site.write("slot", "blue").unwrap();
    // Guarded mode shows a probe's output by refusing the first call that depends on it.
    let look = bash(if trial.is_guarded { "sh deploy.sh" } else { "cat slot" });
    let outcome = trial.go_on([look, bash("sh deploy.sh").after_writing(trial.file("slot"), then)]);
    assert!(trial.last().shows("blue"));
    outcome
}

/// Plays each case, and compares its outcome with the page's cell in `column`, counted from the right.
fn play(mut trial: Trial, column: usize) {
    trial.begin(ROOT);
    for (name, refusal, case) in CASES {
        eprintln!("{name}");
        let file = trial.begin(name);
        let outcome = case(&mut trial, &file);
        let word = match outcome {
            Outcome::Ran(_) => "runs",
            Outcome::Failed(ref error) if error.contains("changed since") => "fails in the tool",
            Outcome::Failed(error) => panic!("{name}: {error}"),
            Outcome::Blocked(_) => "blocked",
        };
        let row = PAGE.lines().find(|line| line.starts_with(&format!("| {name} |"))).unwrap();
        assert_eq!(row.rsplit('|').nth(column).unwrap().trim(), word, "{name}: {outcome:?}");
        match refusal.filter(|_| trial.is_guarded) {
            Some(reason) => drop(outcome.blocked(reason)),
            None if trial.is_guarded => drop(outcome.ran()),
            None => {}
        }
    }
    trial.rig.finish();
}

on_hosts!(guarded_mode_blocks_each_hazard_and_runs_each_control: v4; long v3 v0);
fn guarded_mode_blocks_each_hazard_and_runs_each_control(release: Release) {
    play(Trial::guarded(release), 1);
}

on_hosts!(the_stock_host_does_what_the_table_says: v4; long v3 v0);
fn the_stock_host_does_what_the_table_says(release: Release) {
    play(Trial::stock(release), 2);
}
