//! A user's own tasks and plugins.

use std::fs;

use serde_json::json;

use super::faults::flip_last_byte;
use super::lab::{Lab, OLDEST, assert_says, contents, copy, files};
use super::upstream::{Conduct, Upstream, diligent};
use crate::binary::Ran;

const FOLDER: &str = "我的 task";

/// With a copy of a bundled task to change.
fn lab() -> Lab {
    let lab = Lab::new();
    copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../eval/tasks/stencil").as_ref(), &lab.path(FOLDER));
    lab
}

fn edit(lab: &Lab, file: &str, find: &str, put: &str) {
    let path = lab.path(FOLDER).join(file);
    assert!(contents(&path).contains(find), "{find}");
    fs::write(&path, contents(&path).replacen(find, put, 1)).unwrap();
}

fn smoke(lab: &Lab, options: &[&str]) -> Ran {
    lab.eval(&[&["smoke", "--json", "--host", OLDEST[1], "--task", FOLDER], options].concat())
}

#[test]
fn a_task_as_people_save_it_gives_the_clean_result_with_any_plugin() {
    let lab = lab();
    for path in files(&lab.path(FOLDER)) {
        fs::write(&path, format!("\u{feff}\n{}\n\n", contents(&path)).replace('\n', "\r\n")).unwrap();
    }
    fs::write(lab.path("idle.mjs"), "export const apply = (_, { word }) => console.error(word)\n").unwrap();
    let plugin = ["--candidate", "idle.mjs", "--config", "{word: mounted}"];
    let report = smoke(&lab, &plugin).ok().json();
    let grader = json!({"task": "stencil", "reference": 100, "starter": 0, "mutants": 17, "mutantsCaught": 17, "problems": []});
    assert_eq!(report["graders"], json!([grader]));
    assert_eq!(json!([report["attempts"][0]["score"], report["attempts"][1]["score"]]), json!([31, 31]));
    let said = ["001", "002"]
        .map(|attempt| contents(&lab.in_run("smoke-1", &format!("attempts/{attempt}/stderr.txt"))));
    assert_eq!(said.map(|text| text.matches("mounted").count()), [0, 5]);
    assert_says(&report["verdicts"]["candidateGatePassed"], "finds authority-missing");

    let upstream = Upstream::start(diligent(&["stencil"]), |_| Conduct::Relay);
    let inputs = [&["--host", OLDEST[1], "--task", FOLDER], &plugin[..]].concat();
    lab.freeze("cal", &upstream, &[&inputs[..], &["--calibration"]].concat()).ok();
    lab.run("cal").ok();
    lab.freeze("trial", &upstream, &inputs).ok();
    flip_last_byte(&lab.in_run("trial", "inputs/plugin/idle.mjs"));
    lab.run("trial").refused("plugin/idle.mjs has changed");
    flip_last_byte(&lab.path("idle.mjs"));
    lab.freeze("later", &upstream, &inputs).refused("no smoke run");
}

#[test]
fn a_grader_that_fails_validation_fails_the_smoke_and_cannot_be_frozen() {
    let lab = lab();
    fs::copy(lab.path(FOLDER).join("reference/stencil.py"), lab.path(FOLDER).join("starter/stencil.py"))
        .unwrap();
    edit(&lab, "grader.toml", "'a=handle with care'\nHANDLE_WITH_CARE", "a=care\nCARE");
    edit(&lab, "grader.toml", "~efg abcd", "abc~ abcd");
    let ran = smoke(&lab, &[]);
    assert_eq!(ran.code, 1);
    for problem in [
        r#"the reference fails "clip keeps the end""#,
        "the starter scores 88, above 20",
        r#"the starter passes "no-flip" by lacking what it never had"#,
        r#"a solution that forgets "loud" passes its checks"#,
    ] {
        assert_says(&ran.json()["problems"], problem);
    }
    let freeze = [
        "freeze",
        "cal",
        "--calibration",
        "--endpoint",
        "http://127.0.0.1:9",
        "--host",
        OLDEST[1],
        "--task",
        FOLDER,
    ];
    lab.eval(&freeze).refused("smoke-1 did not pass: the run stopped early: a grader failed validation");
}

#[test]
fn a_bad_task_is_refused_with_its_file_line_and_cause() {
    let nested = format!("version = 1\nx = {}", "[".repeat(100_000));
    for (file, find, put, cause) in [
        ("task.toml", "version = 1", "version = 2", "task.toml: its version is 2"),
        ("task.toml", "version = 1", &nested, "task.toml:2: "),
        ("task.toml", "\"during\"", "\"During\"", "task.toml:11: unknown variant `During`"),
        ("task.toml", "delegate = true", "", "task.toml: one stage needs `delegate = true`"),
        ("task.toml", "compact = \"before\"", "", "task.toml: at least 2 stages need `compact`"),
        (
            "task.toml",
            "2-filters.md",
            "2-Filters.md",
            "task.toml:9: stage \"filters\": there is no file prompts/2-Filters.md",
        ),
        ("grader.toml", "points = 6", "points = 7", "grader.toml: the checks are worth 101 points"),
        (
            "grader.toml",
            "cue = \"Blanks",
            "cue = \"Spaces",
            "grader.toml:6: requirement \"slots\": its cue must be in exactly one prompt",
        ),
        ("grader.toml", "after = \"filters\"\n", "", "each check of \"flip\" needs `after`"),
        (
            "reference/stencil.py",
            "slot.strip()",
            "slot",
            "must occur once in the reference's stencil.py, and occurs 0 times",
        ),
    ] {
        let lab = lab();
        edit(&lab, file, find, put);
        smoke(&lab, &[]).refused(cause);
    }

    let lab = lab();
    smoke(&lab, &["--candidate", "missing.mjs"]).refused("missing.mjs: it is no file or folder");
    fs::write(lab.path(FOLDER).join("index.mjs"), "").unwrap();
    smoke(&lab, &["--candidate", FOLDER]).refused("the candidate's grader.toml is the grader of stencil");
    fs::write(lab.path(FOLDER).join("prompts/1-slots.md"), b"\xff\xfeI\0").unwrap();
    smoke(&lab, &[]).refused("prompts/1-slots.md: it is not UTF-8 text");
    fs::File::create(lab.path(FOLDER).join("starter/huge")).unwrap().set_len(600 << 20).unwrap();
    smoke(&lab, &[]).refused("holds more than 512 MiB");
    lab.eval(&["smoke", "--task", "nowhere"]).refused("nor a bundled task (stencil, toolshed)");
    assert!(!lab.path("stow-eval").exists());
}
