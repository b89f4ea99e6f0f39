//! `show` and `search`.

use serde_json::json;

use super::written::{Store, Written};

fn store() -> Store {
    let (mut first, mut second) = (Written::new("5a3b-first"), Written::new("5a77-second"));
    let prompt = first.prompt("Why does the payment fail?");
    let [call, result] = first.call("bash", json!({"command": "make"}), "ECONNRESET in payment: 连接超时");
    let reply = first.say("The gateway resets.");
    first.compact(&[prompt, call, result, reply]);
    first.turn("Mend it.");
    second.turn("Write the payment docs.");
    Store::of([&first, &second, &first.fork("fork")])
}

#[test]
fn show_gives_the_whole_transcript_or_what_one_request_held() {
    let store = store();
    let show = |args: &[&str]| store.stow(&[&["show"], args].concat()).ok().out;
    let (all, third) = (show(&["5A3B"]), show(&["5a3b", "--request", "3"]));
    assert!(all.contains("Why does the payment fail?") && all.contains("Mend it."));
    assert!(third.contains("A summary.") && third.contains("Mend it.") && !third.contains("payment"));
    assert!(show(&["5a3b", "--turn", "1", "--step", "1"]).contains("ECONNRESET in payment: 连接超时"));
    assert!(show(&[store.path("sessions/project/1").to_str().unwrap()]).contains("payment docs"));
    store.stow(&["show", "5a"]).refused("could mean any of 2 sessions");
    store.stow(&["show", "77"]).refused("there is no session \"77\"");
    store.stow(&["show", "5a3b", "--request", "9"]).refused("the session has 3 requests");
}

#[test]
fn search_finds_hidden_text_in_any_script_and_a_forks_copy_once() {
    let store = store();
    let sessions = |query: &str| -> Vec<String> {
        let found = store.stow(&["search", query, "--json"]).ok().json();
        let hits = found["hits"].as_array().unwrap().iter();
        hits.map(|hit| hit["session"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(sessions("econnreset PAYMENT"), ["5a3b-first"]);
    assert_eq!(sessions("超时"), ["5a3b-first"]);
    assert_eq!(sessions("payment").len(), 3);
    assert!(store.stow(&["search", "超时"]).out.contains("5a3b-first --turn 1 --step 1"));
    assert_eq!(store.stow(&["search", "refund"]).code, 1);
}
