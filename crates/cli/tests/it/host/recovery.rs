//! Hidden authority is back in the very next request.

use serde_json::{Value, json};
use stow_eval::{Release, Reply, Request};
use stow_log::Format;

use super::rig::{Move, RESTORED, ROOT, Rig, call, fixed, read, say};
use super::sealing::delegate;

const TASK: &str = "Build a ledger. Never touch ${{ secrets.TOKEN }} or the v1 API. 金额以分为单位。";
const ANSWER: &str = "Use SQLite in WAL mode";
const FEEDBACK: &str = "Split the schema into two tables";
const PLAN: &str = "# Second plan\n1. Two tables.\n2. A command line.";
const SURVEY: &str = "Survey result: the schema has 3 tables.";
const REVIEW: &str = "Review result: no blockers.";
const REVISION: &str = "Change of plan: drop the export command.";

fn filler() -> Move {
    fixed(Reply::say("Noted.").after_thinking("Thinking it over. ".repeat(100)))
}

/// Returns each source with the number of root requests made before it existed.
fn lifecycle(rig: &mut Rig) -> Vec<(&'static str, usize)> {
    let mut sources = Vec::new();
    let mut born = |rig: &Rig, text| sources.push((text, rig.requests(ROOT).len()));
    rig.source("a.rs", 150);
    born(rig, TASK);
    rig.host().answer_next(&json!({"custom": ANSWER})).unwrap();
    rig.turn(
        TASK,
        [
            read("a.rs"),
            call("ask_user_question", json!({"questions": [{"id": "db", "question": "Which database?"}]})),
            say("Understood."),
        ],
    );
    born(rig, ANSWER);

    rig.host().command(ROOT, "/plan").unwrap();
    rig.host().answer_next(&json!({"custom": FEEDBACK})).unwrap();
    let propose = |plan: &str| call("exit_plan_mode", json!({"plan": plan}));
    rig.turn("Plan it first.", [propose("# First plan\n1. One table."), propose(PLAN), say("Planned.")]);
    born(rig, FEEDBACK);
    born(rig, PLAN);

    rig.child("SURVEY", [say(SURVEY)]);
    rig.turn("Have it surveyed.", [delegate(rig, "subagent", "SURVEY the schema.")]);
    rig.host().settle().unwrap();
    born(rig, SURVEY);
    rig.turn("Think it over.", [filler()]);
    rig.host().compact(ROOT).unwrap();
    rig.restart();

    born(rig, REVISION);
    rig.turn(REVISION, [read("a.rs"), say("Dropped.")]);
    rig.child("REVIEW", [say(REVIEW)]);
    rig.turn("Have it reviewed.", [delegate(rig, "subagent_fork", "REVIEW the work.")]);
    rig.host().settle().unwrap();
    born(rig, REVIEW);
    rig.turn("Finish the ledger.", [read("a.rs"), fixed(Reply::overflow()), read("a.rs"), say("Finished.")]);
    assert_eq!(rig.summaries(), 2);
    rig.finish();
    sources
}

fn input_tokens(rig: &Rig) -> u64 {
    rig.site.logs().unwrap().iter().flat_map(|log| log.own_usage()).map(|usage| usage.input()).sum()
}

fn keeps_every_source(release: Release, settings: Value) -> Rig {
    let mut rig = Rig::new(release, settings);
    let sources = lifecycle(&mut rig);
    let requests = rig.requests(ROOT);
    for (text, from) in sources {
        assert!(from < requests.len());
        for (number, request) in requests.iter().enumerate().skip(from) {
            assert_eq!(request.count(text), 1, "{text:?} in request {number}");
        }
    }
    let last = requests.last().unwrap();
    assert!(last.count(RESTORED) == 1 && last.shows("Which database?") && !last.shows("# First plan"));
    let (child, fork) = (rig.child_requests("SURVEY"), rig.child_requests("REVIEW"));
    assert!(
        !child[0].shows("[stow") && fork[0].count(RESTORED) == 1,
        "a fork inherits one recovery and gets none"
    );
    rig
}

on_hosts!(a_lifecycle_keeps_every_source: v4 v3 v0);
fn a_lifecycle_keeps_every_source(release: Release) {
    keeps_every_source(release, json!({}));
}

on_hosts!(recovery_alone_keeps_what_stock_loses_for_little: v4; long v3 v0);
fn recovery_alone_keeps_what_stock_loses_for_little(release: Release) {
    let recovering = keeps_every_source(release, json!({"tape": false, "fold": false}));
    assert!(recovering.last().tool("recall_turn").is_none());
    let mut stock = Rig::stock(release);
    lifecycle(&mut stock);
    assert!(!stock.last().shows(TASK));
    let audit = stock.stow(&["audit"]).ok().out;
    for lost in
        ["prompt of turn 1", "answer of turn 1", "feedback on a plan", "approved plan", "child's result"]
    {
        assert!(audit.contains(lost), "{lost} is not in:\n{audit}");
    }
    assert_eq!(stock.stow(&["audit", "--expect-recovery", "--json"]).rules("error"), ["authority-missing"]);
    let ratio = input_tokens(&recovering) as f64 / input_tokens(&stock) as f64;
    println!("recovery alone on {}: {ratio:.3} × stock's input tokens", release.version);
    assert!(ratio <= 1.10);
}

/// A window a few thousand tokens above the host's own prompt and tools.
pub fn small_window(rig: &mut Rig) {
    rig.launch.window = Some(if rig.format() == Format::V0 { 11_000 } else { 15_000 });
}

on_hosts!(pressure_compactions_hit_roots_and_children_and_each_is_answered_once: v4 v3 v0);
fn pressure_compactions_hit_roots_and_children_and_each_is_answered_once(release: Release) {
    let mut rig = Rig::new(release, json!({"tape": false, "fold": false}));
    small_window(&mut rig);
    rig.source("a.rs", 100);
    let reads = || (0..10).map(|_| read("a.rs"));
    rig.turn(TASK, reads());
    let compactions = rig.summaries();
    assert!(compactions >= 2);
    assert!(rig.requests(ROOT).iter().all(|request| request.count(TASK) == 1));
    let is_recovering = |pair: &[Request]| !pair[1].parts.starts_with(&pair[0].parts);
    assert!(
        rig.requests(ROOT)
            .windows(3)
            .all(|three| !(is_recovering(&three[..2]) && is_recovering(&three[1..]))),
        "a recovery caused a compaction"
    );

    rig.child("SURVEY", reads().chain([fixed(Reply::overflow()), say(SURVEY)]));
    rig.turn("Delegate.", [delegate(&rig, "subagent", "SURVEY the schema, read only.")]);
    rig.host().settle().unwrap();
    let child = rig.child_requests("SURVEY");
    assert!(
        child
            .iter()
            .all(|request| request.count("SURVEY the schema, read only.") == 1 && !request.shows(TASK))
    );
    assert!(child.last().unwrap().shows("Your parent agent wrote"));
    rig.finish();
}

on_hosts!(installed_after_the_loss_it_restores_and_a_huge_paste_gives_way);
fn installed_after_the_loss_it_restores_and_a_huge_paste_gives_way(release: Release) {
    let mut rig = Rig::stock(release);
    let paste = format!("Here is the dump:\n{}", "行 0123456789 abcdefghij\n".repeat(10_000));
    rig.turn(TASK, [say("Shall I use option 2, the ledger table?")]);
    rig.turn("yes", []);
    rig.turn(&paste, []);
    rig.turn("Think it over.", [filler()]);
    rig.host().compact(ROOT).unwrap();
    rig.stop();
    rig.install(json!({"tape": false, "fold": false}));
    rig.restart();
    let page = rig.result_of(call("recall_turn", json!({"turn": 3})));
    assert!(page.contains("Here is the dump") && page.contains("page 1 of"));

    let first = rig.requests(ROOT).into_iter().find(|request| request.shows(RESTORED)).unwrap();
    assert!(
        first.count(TASK) == 1
            && first.shows("Shall I use option 2")
            && first.shows("The rest: recall_turn({\"turn\":3})")
    );
    assert!(first.bytes < 65_536);
    rig.finish();
}

on_hosts!(a_running_child_and_the_todo_list_survive_a_compaction_of_stows_entries: v4);
fn a_running_child_and_the_todo_list_survive_a_compaction_of_stows_entries(release: Release) {
    let mut rig = Rig::eager(release);
    let gate = rig.site.workspace().join("gate");
    rig.child("WATCH", [super::rig::bash("until test -e gate; do sleep 0.05; done"), say("Watched.")]);
    rig.turn(
        TASK,
        [
            call("todo_write", json!({"todos": [{"content": "Write the schema", "status": "in_progress"}]})),
            delegate(&rig, "subagent", "WATCH the build."),
        ],
    );
    rig.work("alpha");
    rig.turn("And now?", [filler()]);
    rig.turn("Overflow.", [fixed(Reply::overflow())]);
    rig.turn("Once more.", []);
    for request in rig.requests(ROOT).iter().skip(2) {
        assert_eq!(["WATCH the build.", TASK, "Write the schema"].map(|text| request.count(text)), [1; 3]);
    }
    assert!(rig.last().shows(RESTORED) && rig.last().shows("still running"));
    std::fs::write(gate, "").unwrap();
    rig.host().settle().unwrap();
    rig.finish();
}

on_hosts!(what_another_plugin_masks_is_masked_in_entries_recoveries_and_recall: v4);
fn what_another_plugin_masks_is_masked_in_entries_recoveries_and_recall(release: Release) {
    let mut rig = Rig::eager(release);
    rig.plugin("redact", "ctx.on('agent/pre-step', ({ agent: { session } }, next) => {
        for (const seq of [...session.surface.nodes]) {
          const { type, data } = session.eventAt(seq)
          const masked = JSON.parse(JSON.stringify(data).replaceAll('sk-live-4711', '[MASKED]'))
          if (JSON.stringify(masked.content ?? masked.message.content) === JSON.stringify(data.content ?? data.message.content)) continue
          session.append(type, type === 'user/message' ? { ...masked, id: `masked-${seq}` } : { ...data, message: masked.message },
            { surfaceOp: { op: 'replace', startSeq: seq, endSeq: seq }, sourceEventSeqs: [seq] })
        }
        return next()
      })");
    rig.site.write(".env", "KEY=sk-live-4711\nMODE=draft\n").unwrap();
    let edit = call("edit", json!({"file_path": ".env", "old_string": "draft", "new_string": "final"}));
    rig.turn(
        "Deploy with sk-live-4711.",
        [super::rig::bash("sed 's/^/error: /' .env; exit 1"), read(".env"), edit],
    );
    rig.work("alpha");
    rig.turn("Recall.", [call("recall_turn", json!({"turn": 1, "view": "full"})), filler()]);
    assert!(rig.last().shows("exit 1: `error: KEY=[MASKED]`"));
    rig.host().compact(ROOT).unwrap();
    rig.finish();
    assert!(rig.last().shows("Deploy with [MASKED]."));
    assert!(rig.requests(ROOT)[1..].iter().all(|request| !request.shows("sk-live")));
}
