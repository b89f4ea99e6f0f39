//! `install`, `uninstall` and `doctor`, on patch files as people keep them.

use std::fs;
use std::process::Stdio;

use super::written::{Store, Written};
use crate::binary::command;

const PATCH: &str = "cordis.patch.yml";
const MODULE: &str = "./plugins/stow/index.mjs";

fn home_with(patch: &str) -> Store {
    let home = Store::of([]);
    home.save(PATCH, patch);
    home
}

fn patch(home: &Store) -> String {
    fs::read_to_string(home.path(PATCH)).unwrap()
}

#[test]
fn install_is_repeatable_and_uninstall_leaves_nothing() {
    let home = Store::of([]);
    assert!(home.stow(&["doctor"]).out.contains("has no row for Stow; run `dsh-stow install`"));
    home.stow(&["install"]).ok();
    let first = patch(&home);
    home.stow(&["install"]).ok();
    assert_eq!(patch(&home), first);
    home.stow(&["doctor"]).ok();
    home.stow(&["uninstall"]).ok();
    assert_eq!(fs::read_dir(home.0.path()).unwrap().count(), 0);
    assert!(home.stow(&["uninstall"]).ok().out.contains("not installed"));
}

#[test]
fn the_users_rows_and_comments_come_back_byte_for_byte() {
    for text in [
        "# 我的设置\n- id: llm-deepseek # the gateway\n  config:\n    key: !!js process.env.KEY\n\n# the end\n",
        "\u{feff}- id: a\r\n  disabled: true\r\n\r\n",
        "  - insert:\n      - id: mine\n        name: ./mine.mjs\n",
        "[{id: a, disabled: true}] # flow style\n",
        "# nothing yet\n[]\n",
        "---\n- id: a\n  config:\n    text: |\n      two\n      lines\n...\n",
    ] {
        let home = home_with(text);
        home.stow(&["install"]).ok();
        let installed = patch(&home);
        assert!(installed.contains(MODULE), "{installed}");
        assert_eq!(installed.contains("\r\n"), text.contains("\r\n"));
        home.stow(&["doctor"]).ok();
        home.stow(&["uninstall"]).ok();
        assert_eq!(patch(&home), text);
    }
}

#[test]
fn a_broken_patch_file_is_named_and_left_alone() {
    let row = format!("- insert:\n    - id: stow\n      name: {MODULE}\n");
    for (text, cause) in [
        ("- id: a\n  config: [1,\n- id: b\n".to_owned(), "not valid YAML"),
        ("# rows\nid: a\n".to_owned(), ":2: the host needs a list"),
        ("- id: a\n---\n- id: b\n".to_owned(), ":3: a second YAML document"),
        (row.repeat(2), ":5: a second row for Stow"),
        (row.replace(MODULE, "./mine.mjs"), ":2: the row `stow` loads something other"),
        (row.clone() + "      config: {tapes: true}\n", ":4: setting `tapes`"),
        ("[".repeat(100_000), "not valid YAML"),
        ("- ".repeat(100_000) + "a", "recursion limit"),
        (aliases(), "alias"),
    ] {
        let home = home_with(&text);
        let ran = home.stow(&["install"]);
        assert!(ran.err.contains(PATCH), "{}", ran.err);
        ran.refused(cause);
        assert!(patch(&home) == text && !home.path("plugins").exists());
        assert_eq!(home.stow(&["doctor"]).code, 1);
    }
}

/// A few lines that stand for a thousand million values.
fn aliases() -> String {
    let level = |at: usize| format!("- a: &n{at} [{}]\n", format!("*n{}, ", at - 1).repeat(10));
    "- a: &n0 x\n".to_owned() + &(1..10).map(level).collect::<String>()
}

#[test]
fn settings_are_checked_and_changed_one_at_a_time() {
    let home = Store::of([]);
    home.stow(&["install", "--set", "fold=false", "--set", "prices.glm-4.6={hit: 0.1, miss: 1, output: 4}"])
        .ok();
    home.stow(&["install", "--set", "fold=null", "--set", "limits.messages=500"]).ok();
    let set = patch(&home);
    assert!(
        set.contains(r#"{"prices":{"glm-4.6":{"hit":0.1,"miss":1,"output":4}},"limits":{"messages":500}}"#)
    );
    for (change, cause) in [
        ("tapes=true", "unknown field `tapes`"),
        ("tape=maybe", "setting `tape`"),
        ("limits.messages=0", "setting `limits.messages`"),
        ("prices.x={hit: 2, miss: 1, output: 1}", "`prices.x`"),
        ("tape", "KEY=VALUE"),
    ] {
        home.stow(&["install", "--set", change]).refused(cause);
    }
    home.stow(&["install", "--mode", "sometimes"]).refused("setting `activationMode`");
    assert_eq!(patch(&home), set);
}

#[test]
fn settings_edited_by_hand_survive_an_upgrade_and_are_never_overwritten() {
    let text = format!(
        "- insert:\n    - id: stow\n      name: {MODULE}\n      config:\n        fold: false # slow\n"
    );
    let home = home_with(&text);
    home.stow(&["install"]).ok();
    home.stow(&["install", "--set", "tape=false"]).refused("edited by hand");
    assert_eq!(patch(&home), text);
}

#[test]
fn an_install_that_stops_half_way_adds_no_row_and_the_next_one_mends_it() {
    let home = Store::of([]);
    let engine = format!("plugins/stow/dsh-stow{}", std::env::consts::EXE_SUFFIX);
    let obstacle = home.save(&format!("{engine}/obstacle"), "");
    let leftover = home.save("plugins/stow/.stow-unfinished-1", "half a binary");
    home.stow(&["install"]).refused("cannot write");
    assert!(!home.path(PATCH).exists());
    fs::remove_file(obstacle).and_then(|()| fs::remove_dir(home.path(&engine))).unwrap();
    home.stow(&["install"]).ok();
    home.stow(&["doctor"]).ok();
    assert!(!fs::exists(leftover).unwrap());
}

#[cfg(unix)]
#[test]
fn a_linked_private_patch_file_keeps_its_links_its_mode_and_its_owner() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
    for is_symbolic in [true, false] {
        let home = Store::of([]);
        let target = home.save("dotfiles/patch.yml", "[]\n");
        fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
        // Only root can give a file away, and only root's install could take it.
        let _ = chown(&target, Some(4711), Some(4712));
        if is_symbolic {
            symlink(&target, home.path(PATCH))
        } else {
            fs::hard_link(&target, home.path(PATCH))
        }
        .unwrap();
        let identity = || {
            fs::metadata(home.path(PATCH))
                .map(|file| (file.ino(), file.mode(), file.uid(), file.gid()))
                .unwrap()
        };
        let before = identity();
        for (command, has_row) in [("install", true), ("uninstall", false)] {
            home.stow(&[command]).ok();
            assert_eq!(
                (identity(), fs::read_to_string(&target).unwrap().contains(MODULE)),
                (before, has_row)
            );
        }
    }
}

#[test]
fn installs_at_once_lose_no_setting() {
    let home = Store::of([]);
    let install = |model: usize| {
        let change = format!("prices.m{model}={{hit: 1, miss: 1, output: 1}}");
        command(home.0.path(), &["install", "--set", &change]).stdout(Stdio::null()).spawn().unwrap()
    };
    let running: Vec<_> = (0..6).map(install).collect();
    assert!(running.into_iter().all(|mut install| install.wait().unwrap().success()));
    assert_eq!(patch(&home).matches("\"hit\"").count(), 6);
}

#[test]
fn the_plugin_has_a_manifest_and_takes_no_file_of_someone_elses() {
    let home = Store::of([]);
    home.stow(&["install"]).ok();
    let manifest: serde_json::Value =
        serde_json::from_slice(&fs::read(home.path("plugins/stow/package.json")).unwrap()).unwrap();
    assert!(manifest["name"] == "dsh-stow" && manifest["version"] == env!("CARGO_PKG_VERSION"));
    for name in ["plugins/stow/package.json", "plugins/stow/index.mjs"] {
        let home = Store::of([]);
        let theirs = home.save(name, "{}");
        home.stow(&["install"]).refused("is not Stow's");
        home.stow(&["uninstall"]).refused("is not Stow's");
        assert_eq!(fs::read_to_string(theirs).unwrap(), "{}");
    }
}

#[test]
fn doctor_says_why_the_latest_session_was_not_sealed_or_was_given_up() {
    let mut log = Written::new("a");
    log.turn("Hello.");
    let home = Store::of([&log]);
    home.stow(&["install"]).ok();
    assert!(home.stow(&["doctor"]).ok().out.contains("Now: nothing is sealed without them"));
    log.event("todo/write", serde_json::json!({"todos": 7}));
    home.save("sessions/project/0/session.v4.jsonl", log.lines());
    let ran = home.stow(&["doctor"]);
    assert!(
        ran.code == 1 && ran.out.contains("Stow stops editing at") && ran.out.contains("todo/write"),
        "{}",
        ran.out
    );
}

#[test]
fn doctor_finds_a_stale_adapter_a_missing_engine_and_a_rival_for_the_tool_names() {
    let home = home_with("- insert:\n    - id: slice\n      name: ./slice.mjs\n");
    home.stow(&["install"]).ok();
    home.save("slice.mjs", "ctx.tools.register({ name: 'recall_turn' })");
    home.save("plugins/stow/index.mjs", "// older");
    fs::remove_file(home.path(&format!("plugins/stow/dsh-stow{}", std::env::consts::EXE_SUFFIX))).unwrap();
    let ran = home.stow(&["doctor"]);
    for problem in ["not this version's adapter", "does not run", "the plugin slice"] {
        assert!(ran.code == 1 && ran.out.contains(problem), "{}", ran.out);
    }
    assert_eq!(home.stow(&["doctor", "--json"]).json()["checks"][1]["ok"], false);
}
