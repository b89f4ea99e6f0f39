//! Turns a copy of a good run into one that a faulty plugin, driver or endpoint would have left.
//! The evidence is sealed again, so that only what it shows can give it away.

use std::fs;
use std::path::PathBuf;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::lab::{Lab, PLAYED, contents, files, json_lines};

pub const NATIVE: &str = "001";
pub const CANDIDATE: &str = "002";

pub struct Forgery(pub Lab);

/// A log of format 4: its header, then its events.
pub struct Lines(pub Vec<Value>);

impl Lines {
    pub fn header(&mut self) -> &mut Value {
        &mut self.0[0]
    }

    pub fn all(&mut self, kind: &str) -> impl DoubleEndedIterator<Item = &mut Value> {
        self.0
            .iter_mut()
            .filter(move |event| event["type"] == kind || event["data"]["source"]["kind"] == kind)
    }

    /// By its type, or by the source of its message.
    pub fn last(&mut self, kind: &str) -> &mut Value {
        self.all(kind).next_back().unwrap()
    }

    pub fn push(&mut self, mut event: Value) -> &mut Value {
        (event["seq"], event["time"]) = (json!(self.0.len() - 1), self.0.last().unwrap()["time"].clone());
        self.0.push(event);
        self.0.last_mut().unwrap()
    }

    pub fn say(&mut self, source: Value, text: &str) {
        let data =
            json!({"id": "m", "role": "user", "source": source, "content": [{"type": "text", "text": text}]});
        self.push(json!({"type": "user/message", "data": data, "surfaceOp": "append"}));
    }

    pub fn repeat_last(&mut self, kind: &str) -> &mut Value {
        let event = self.last(kind).clone();
        self.push(event)
    }

    /// In a turn of its own, each time: the last result is pruned, and the last recovery is given again.
    pub fn prune_and_recover(&mut self, times: usize) {
        self.repeat_last("turn/start");
        for _ in 0..times {
            let seq = self.last("tool/result")["seq"].clone();
            let pruned = self.repeat_last("tool/result");
            pruned["surfaceOp"] = json!({"op": "replace", "startSeq": seq, "endSeq": seq});
            pruned["sourceEventSeqs"] = json!([seq]);
            self.repeat_last("plugin:stow");
        }
        self.repeat_last("turn/end");
    }

    /// Drops everything from the cold resume that follows this many stages.
    pub fn keep_stages(&mut self, stages: usize) {
        let seq = self.all("session/end-seed").nth(stages - 1).unwrap()["seq"].as_u64().unwrap();
        self.0.truncate(seq as usize + 1);
    }
}

/// Leaves the event's place in the log, and nothing else of it.
pub fn blank(event: &mut Value) {
    *event =
        json!({"type": "blank", "ignorable": true, "seq": event["seq"], "time": event["time"], "data": {}});
}

fn write_lines(path: &std::path::Path, lines: &[Value]) {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let is_packed = path.extension().unwrap() == "zstd";
    fs::write(
        path,
        if is_packed { zstd::encode_all(text.as_bytes(), 1).unwrap() } else { text.into_bytes() },
    )
    .unwrap();
}

impl Forgery {
    pub fn new() -> Self {
        Self(PLAYED.0.lab.copy())
    }

    pub fn path(&self, attempt: &str, name: &str) -> PathBuf {
        self.0.in_run("trial", "attempts").join(attempt).join(name)
    }

    pub fn log_path(&self, attempt: &str, is_root: bool) -> PathBuf {
        let is_wanted = |path: &PathBuf| {
            path.extension().unwrap() == "zstd" && path.parent().unwrap().ends_with("main") == is_root
        };
        files(&self.path(attempt, "logs")).into_iter().find(is_wanted).unwrap()
    }

    fn edit(self, path: PathBuf, change: impl FnOnce(&mut Lines)) -> Self {
        let mut lines = Lines(json_lines(&path));
        change(&mut lines);
        write_lines(&path, &lines.0);
        self
    }

    pub fn root(self, attempt: &str, change: impl FnOnce(&mut Lines)) -> Self {
        let path = self.log_path(attempt, true);
        self.edit(path, change)
    }

    pub fn child(self, attempt: &str, change: impl FnOnce(&mut Lines)) -> Self {
        let path = self.log_path(attempt, false);
        self.edit(path, change)
    }

    pub fn records(self, attempt: &str, change: impl FnOnce(&mut Vec<Value>)) -> Self {
        let path = self.path(attempt, "requests.jsonl");
        self.edit(path, |lines| change(&mut lines.0))
    }

    /// Raises the attempt's input to `total`, in its log and its records alike.
    pub fn input(self, attempt: &str, total: u64) -> Self {
        let count = |value: &Value| value.as_u64().unwrap();
        let records = json_lines(&self.path(attempt, "requests.jsonl"));
        let spent: u64 =
            records.iter().map(|it| count(&it["usage"]["miss"]) + count(&it["usage"]["hit"])).sum();
        let hit = json!(count(&records[0]["usage"]["hit"]) + total - spent);
        self.records(attempt, |records| records[0]["usage"]["hit"] = hit.clone()).root(attempt, |log| {
            log.all("assistant/message").next().unwrap()["data"]["usage"]["cacheReadTokens"] = hit
        })
    }

    /// Gives the attempt a perfect grader output, but for the checks whose names hold one of these words.
    pub fn failing(self, attempt: &str, words: &[&str]) -> Self {
        let perfect = PLAYED.0.lab.in_run("trial", "attempts/002/grader.json");
        let mut output: Value = serde_json::from_str(&contents(&perfect)).unwrap();
        for (name, outcomes) in output["checks"].as_object_mut().unwrap() {
            if words.iter().any(|word| name.contains(word)) {
                outcomes[0]["exit"] = json!(1);
            }
        }
        fs::write(self.path(attempt, "grader.json"), output.to_string()).unwrap();
        self
    }

    pub fn analyze(&self) -> Value {
        let (attempts, ended) = (self.0.in_run("trial", "attempts"), self.0.in_run("trial", "ended.json"));
        let entry = |path: PathBuf| {
            let digest = hex::encode(Sha256::digest(fs::read(&path).unwrap()));
            (path.strip_prefix(&attempts).unwrap().to_str().unwrap().to_owned(), json!(digest))
        };
        let mut record: Value = serde_json::from_str(&contents(&ended)).unwrap();
        record["evidence"] = files(&attempts).into_iter().map(entry).collect::<Map<_, _>>().into();
        fs::write(ended, record.to_string()).unwrap();
        self.0.analyze("trial")
    }
}
