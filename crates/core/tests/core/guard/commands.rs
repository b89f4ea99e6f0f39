//! Which commands and programs run unasked.

use serde_json::json;
use stow_core::{Settings, Verdict};

use super::{Guarded, assert_refused};

/// `tool` takes each source as its argument `key`.
#[track_caller]
fn assert_judged(tool: &'static str, key: &str, sources: &[&str], expected: fn(&Verdict) -> bool) {
    let mut guarded = Guarded::new(json!({"commands": ["npm test", "cargo check", "CI=1 make lint"]}));
    for source in sources {
        let arguments = json!({key: source});
        guarded.stream.prepare();
        guarded.reply(tool, &arguments);
        let verdict = guarded.judge(tool, &arguments);
        assert!(expected(&verdict), "{source}: {verdict:?}");
    }
}

fn is_open(verdict: &Verdict) -> bool {
    *verdict == Verdict::Pass
}

fn needs_approval(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Approve { .. })
}

#[test]
fn reading_commands_are_open() {
    let commands = [
        "git status",
        "git -C sub --no-pager log --oneline -5 | head -3",
        "cd src && ls -la; pwd",
        "grep -rn 'a > b; rm x' . 2>/dev/null || true",
        "cat \"$HOME/a b\" ${FILE} < input",
        "sed -n '10,20p' a.rs",
        "find . -name '*.rs' | sort | uniq -c # count them",
        "(cd a \\\n  && wc -l *.rs) 2>&1",
    ];
    assert_judged("bash", "command", &commands, is_open);
    assert_judged("pwsh", "command", &["git status", "Get-Content a.txt"], is_open);
}

#[test]
fn listed_commands_are_changes_that_need_no_approval() {
    let commands = [
        "npm test",
        "'npm' \"test\" -- -u",
        "cd web && npm test 2>&1 | tail -5",
        "CI=1 make lint",
        "cargo check; npm test",
    ];
    assert_judged("bash", "command", &commands, |verdict| *verdict == Verdict::Change);
}

#[test]
fn any_other_command_needs_approval() {
    let commands = [
        "echo 1 > a",
        "echo 1 >> a",
        "ls &> a",
        "ls >& a",
        "> a",
        "ls > /dev/null a > b",
        "cat <<END > a\ntext\nEND",
        "npm test > report",
        "npm testing",
        "npm install",
        "make lint",
        "npm test && rm a",
        "ls\nrm a",
        "ls # note\rrm a",
        "ls & rm a",
        "ls | tee a",
        "ls | xargs rm",
        "echo $(rm a)",
        "echo \"`rm a`\"",
        "echo ${A:-$(rm a)}",
        "cat <(rm a)",
        "$TOOL a",
        "./ls",
        "PATH=. ls",
        "ls() { rm a; }; ls",
        "for f in *; do rm $f; done",
        "find . -delete",
        "find . '-del'ete",
        "find . -{delete,print}",
        "find . $ACTION",
        "sed -i s/a/b/ a",
        "sed -n 'w b' a",
        "sort -ro a a",
        "uniq a b",
        "rg --pre ./x a",
        "git checkout .",
        "git branch -D main",
        "git diff --output=a",
        "git -c core.pager=x log",
        "echo 'unclosed",
    ];
    assert_judged("bash", "command", &commands, needs_approval);
    assert_judged("pwsh", "command", &["Get-Content a > b", "ls; rm a", "echo (rm a)"], needs_approval);
    assert_judged("terminal_send", "text", &["ls"], needs_approval);
}

#[test]
fn a_command_past_the_limit_is_refused_and_deep_nesting_does_no_harm() {
    let mut guarded = Guarded::new(json!({}));
    assert_refused(guarded.bash(&"ls;".repeat(6000), ""), "at most 16384 bytes");
    let nested = |open: &str, close: &str| format!("{}rm a{}", open.repeat(3000), close.repeat(3000));
    let scripts = [
        nested("( ", " )"),
        nested("$(", ")"),
        nested("\"$(", ")\""),
        nested("${a:-", ""),
        nested("", ")'("),
    ];
    assert_judged("bash", "command", &scripts.each_ref().map(String::as_str), needs_approval);
}

#[test]
fn a_program_is_open_while_it_keeps_to_the_tools() {
    let open = [
        "const page: { text: string } = await tools.read({file_path: 'a'}); return page",
        "await tools.write({file_path: 'a.js', content: `import x from 'y'\nprocess.exit(${1})`}) // no require",
        "const path = await import('node:path'); return /process/.test(job.process)",
    ];
    assert_judged("run_code", "code", &open, is_open);
    let reaching = [
        "const fs = await import('node:fs')",
        "require('child_process').execSync('rm a')",
        "return `${process.getBuiltinModule('fs').rmSync('a')}`",
        "globalThis['process']",
        "const broken = 'import",
    ];
    assert_judged("run_code", "code", &reaching, needs_approval);
}

#[test]
fn an_unknown_tool_is_a_change_unless_the_user_says_that_it_only_reads() {
    let mut guarded =
        Guarded::bare(json!({"version": 4, "id": "s"}), json!({"readOnlyTools": ["lookup", "bash"]}));
    guarded.call("lookup", json!({}), "").unwrap();
    assert_refused(guarded.call("publish", json!({}), ""), "no contract yet");
    assert_refused(guarded.bash("rm a", ""), "no contract yet");
}

#[test]
fn a_bad_guard_setting_is_named() {
    for (guard, place) in [
        (json!({"commands": ["npm test", "a && b"]}), "`guard.commands[1]`"),
        (json!({"commands": [""]}), "`guard.commands[0]`"),
        (json!({"commands": ["$TOOL"]}), "`guard.commands[0]`"),
        (json!({"probes": {"deploy": " "}}), "`guard.probes`"),
        (json!({"command": []}), "unknown field `command`"),
    ] {
        let error = Settings::parse(&json!({"guard": guard})).unwrap_err();
        assert!(error.contains(place), "{error}");
    }
}
