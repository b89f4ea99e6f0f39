//! A session as long as is wanted, from copies of one that the real host wrote. Playing it would take hours.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

const SEQS: [&str; 9] = [
    "/seq",
    "/surfaceOp/startSeq",
    "/surfaceOp/endSeq",
    "/sourceEventSeqs",
    "/data/shadowedRange/start",
    "/data/shadowedRange/end",
    "/data/shadowedSeqs",
    "/data/messageSeqs",
    "/data/sourceEventSeq",
];
static TURNS_CITED: LazyLock<Regex> = stow_core::pattern!(r#"([Tt]urns? |"turn":)(\d+)(?:-(\d+))?"#);

pub struct Recording {
    pub header: Value,
    pub events: Vec<Value>,
    pub bytes: usize,
    turns: u64,
}

fn shift(value: &mut Value, by: u64) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shift(item, by)),
        Value::Number(number) => *value = json!(number.as_u64().unwrap() + by),
        Value::String(text) if text.starts_with("[stow v") => {
            let later = |number: &str| number.parse::<u64>().unwrap() + by;
            let cite = |found: &Captures<'_>| {
                let last = found.get(3).map_or_default(|last| format!("-{}", later(last.as_str())));
                format!("{}{}{last}", &found[1], later(&found[2]))
            };
            *text = TURNS_CITED.replace_all(text, cite).into_owned();
        }
        _ => {}
    }
}

impl Recording {
    pub fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let mut events: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let turns = events.iter().filter(|event| event["type"] == "turn/start").count() as u64;
        Self { header: events.remove(0), events, bytes: text.len(), turns }
    }

    /// The events of this many copies, numbered on from each other.
    pub fn repeated(&self, copies: usize) -> impl Iterator<Item = Value> {
        let pairs =
            (0..copies as u64).flat_map(|copy| self.events.iter().map(move |event| (copy, event.clone())));
        pairs.map(|(copy, mut event)| {
            let seqs = SEQS.map(|pointer| (pointer, self.events.len() as u64));
            let turns = ["/data/turn", "/data/content/0/text"].map(|pointer| (pointer, self.turns));
            for (pointer, stride) in seqs.into_iter().chain(turns) {
                event.pointer_mut(pointer).into_iter().for_each(|value| shift(value, copy * stride));
            }
            if let Some(Value::String(id)) = event.pointer_mut("/data/commandId") {
                *id += &format!("-{copy}");
            }
            event
        })
    }
}
