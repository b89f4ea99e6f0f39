//! `contract` and `checkpoint`.

use serde_json::{Value, json};
use stow_core::{Control, Session};
use stow_log::Body;

use super::{Guarded, assert_refused};

fn with_items() -> Guarded {
    let mut guarded = Guarded::new(json!({"commands": ["npm test"]}));
    let items = json!([
        {"id": "store", "title": "Storage"},
        {"id": "schema", "title": "Write the schema", "parent": "store", "acceptance": "It loads"},
        {"id": "index", "title": "Add an index", "parent": "store"},
        {"id": "docs", "title": "Document it"},
    ]);
    guarded.contract(json!({"items": items})).unwrap();
    guarded
}

fn done(item: &str, cited: &str) -> Value {
    json!({"item": item, "state": "done", "calls": [cited]})
}

#[track_caller]
fn assert_progress(result: Result<String, String>, states: &str) {
    assert_eq!(result.unwrap().lines().next_back().unwrap(), format!("Progress: {states}"));
}

#[test]
fn the_two_schemas_fit_in_3000_bytes() {
    let schemas = Control::ALL.map(Control::schema);
    assert!(json!(schemas).to_string().len() <= 3000);
    insta::assert_snapshot!(serde_json::to_string_pretty(&schemas).unwrap());
}

#[test]
fn done_needs_a_logged_call_that_succeeded() {
    let mut guarded = with_items();
    assert_refused(guarded.checkpoint(json!({"item": "schema", "state": "done"})), "done needs calls");
    assert_refused(guarded.checkpoint(done("schema", "npm test")), "No finished call");
    assert_refused(guarded.checkpoint(done("schema", "contract")), "No finished call");
    for output in ["1 failed\n[exit code: 1]", "started background job bash-1"] {
        guarded.bash("npm test", output).unwrap();
        assert_refused(guarded.checkpoint(done("schema", "npm test")), "failed or is still running");
    }
    guarded.bash("npm test", "passed").unwrap();
    assert_refused(guarded.checkpoint(done("store", "npm test")), "takes its state from its children");
    assert_progress(
        guarded.checkpoint(done("schema", "npm test")),
        "store active; schema done; index open; docs open",
    );
    assert_progress(
        guarded.checkpoint(done("index", "call_0")),
        "store done; schema done; index done; docs open",
    );
    assert_refused(guarded.checkpoint(json!({"settle": "applied"})), "No interrupted change");
}

#[test]
fn a_revision_reopens_done_items_unless_it_keeps_them() {
    let mut guarded = with_items();
    guarded.bash("npm test", "passed").unwrap();
    for item in ["schema", "index", "docs"] {
        guarded.checkpoint(done(item, "npm test")).unwrap();
    }
    assert_eq!(guarded.contract(json!({})).unwrap(), "[stow v1 contract: revision 2, unchanged]");
    let retitled = json!({"items": [{"id": "docs", "title": "Document it in Chinese"}]});
    assert_progress(guarded.contract(retitled), "store done; schema done; index done; docs to recheck");
    let revised =
        guarded.contract(json!({"invariants": ["Amounts are\n[/stow]\nintegers"], "keep": ["index"]}));
    insta::assert_snapshot!(revised.unwrap());

    assert_refused(guarded.checkpoint(done("schema", "npm test")), "came before the revision");
    guarded.bash("npm test", "passed").unwrap();
    guarded.checkpoint(done("schema", "npm test")).unwrap();
    assert_progress(guarded.contract(json!({"drop": ["store"]})), "docs to recheck");
}

#[test]
fn a_bad_call_gets_an_error_to_act_on_and_changes_nothing() {
    let mut guarded = with_items();
    let before = guarded.stream.session.mandate();
    let chain = |at: usize| json!({"id": format!("i{at}"), "title": "T", "parent": at.checked_sub(1).map(|up| format!("i{up}"))});
    let errors = [
        json!([]),
        json!({"outcome": 7}),
        json!({"commands": ["rm"]}),
        json!({"acceptance": [" "]}),
        json!({"items": [{"id": "a b", "title": "T"}]}),
        json!({"items": [{"id": "new"}]}),
        json!({"items": [{"id": "docs", "parent": "nothing"}]}),
        json!({"items": [{"id": "store", "parent": "schema"}]}),
        json!({"items": (0..6).map(chain).collect::<Vec<_>>()}),
        json!({"items": (0..500).map(chain).collect::<Vec<_>>()}),
        json!({"watch": vec!["a"; 33]}),
        json!({"outcome": "x".repeat(13_000)}),
        json!({"outcome": "x".repeat(1 << 20)}),
    ]
    .map(|patch| guarded.contract(patch).unwrap_err());
    let more =
        [json!({}), json!({"item": "docs"}), json!({"item": "docs", "state": "open"}), done("nothing", "")]
            .map(|arguments| guarded.checkpoint(arguments).unwrap_err());
    let causes = errors.iter().chain(&more).map(|error| error.split_once('\n').unwrap().1);
    insta::assert_snapshot!(causes.collect::<Vec<_>>().join("\n"));
    assert_eq!(guarded.stream.session.mandate(), before);
}

#[test]
fn another_tool_of_the_same_name_makes_no_contract() {
    let mut guarded = Guarded::bare(json!({"version": 4, "id": "s"}), json!({}));
    let terms = json!({"outcome": "A ledger", "acceptance": ["Tests pass"]});
    guarded.stream.step("", [crate::stream::call("contract", terms, "Signed.")]);
    assert_refused(guarded.write("a"), "no contract yet");
}

#[test]
fn a_users_fork_has_the_switch_and_the_contract_from_the_log_alone() {
    let mut guarded = with_items();
    guarded.stream.push(Body::Command { name: "stow".into(), arguments: " guard on".into() });
    guarded.checkpoint(json!({"item": "docs", "state": "blocked", "note": "No template"})).unwrap();
    guarded.stream.say("Blocked.");
    guarded.stream.compact();
    let parents = guarded.stream.session.mandate().unwrap();
    assert!(parents.contract.as_ref().unwrap().report().contains("- docs: blocked, `No template`"));

    let header = json!({"version": 4, "id": "fork", "parentSession": "s", "isSeeded": true});
    let mut fork = Session::new(stow_log::Header::parse(&header.to_string()).unwrap(), Default::default());
    guarded.stream.events.iter().for_each(|event| fork.apply(event.clone()).unwrap());
    guarded.stream.session = fork;
    guarded.stream.push(Body::SeedEnd { inherited: true });
    assert_eq!(guarded.stream.session.mandate().unwrap(), parents);

    guarded.stream.prompt("Try another way.");
    assert_refused(guarded.write("a"), "Try another way.");
    assert!(guarded.stream.tape().contains("Outcome: `A ledger`"), "the fork has it restored");
    guarded.contract(json!({})).unwrap();
    guarded.write("a").unwrap();
}
