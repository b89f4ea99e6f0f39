//! Writes logs by hand, for what no real host would write or a test cannot wait for.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::binary::{Ran, stow};

/// Monday, 4 January 2027, at noon UTC, which is off-peak.
pub const NOON_MS: i64 = 1_799_064_000_000;
pub const HOUR_MS: i64 = 3_600_000;

#[derive(Clone)]
pub struct Written {
    pub header: Value,
    pub events: Vec<Value>,
    pub time: i64,
    turn: u32,
    step: u32,
}

pub fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

impl Written {
    pub fn new(id: &str) -> Self {
        let header =
            json!({"type": "session", "version": 4, "id": id, "createdAt": NOON_MS, "cwd": "/work/shop"});
        let mut log = Self { header, events: Vec::new(), time: NOON_MS, turn: 0, step: 0 };
        log.route("deepseek-flash");
        log
    }

    pub fn child(id: &str, parent: &str) -> Self {
        let mut log = Self::new(id);
        log.header["parentSession"] = json!(parent);
        log.header["origin"] = json!("subagent");
        log
    }

    /// The user's own fork.
    pub fn fork(&self, id: &str) -> Self {
        let mut log = self.clone();
        log.header["parentSession"] = std::mem::replace(&mut log.header["id"], json!(id));
        log.header["isSeeded"] = json!(true);
        log.event("session/end-seed", json!({"inherited": true}));
        log
    }

    pub fn event(&mut self, kind: &str, data: Value) -> usize {
        self.time += 1;
        self.events.push(json!({"type": kind, "seq": self.events.len(), "time": self.time, "data": data}));
        self.events.len() - 1
    }

    pub fn route(&mut self, model: &str) {
        self.event("request/header", json!({"header": {"config": {"provider": "gateway", "model": model}}}));
    }

    fn append(&mut self, kind: &str, data: Value) -> usize {
        let seq = self.event(kind, data);
        self.events[seq]["surfaceOp"] = json!("append");
        seq
    }

    pub fn message(&mut self, source: Value, words: &str) -> usize {
        self.append(
            "user/message",
            json!({"id": "m", "role": "user", "source": source, "content": [text(words)]}),
        )
    }

    pub fn plugin(&mut self, name: &str, words: &str) -> usize {
        self.message(json!({"kind": format!("plugin:{name}")}), words)
    }

    /// The host's runtime context, which joins these sections.
    pub fn context(&mut self, sections: &[(&str, &str)]) {
        let body: Vec<_> = sections.iter().map(|(_, words)| *words).collect();
        let sections: Vec<_> =
            sections.iter().map(|(name, words)| json!({"name": name, "text": words})).collect();
        self.message(json!({"kind": "runtime-context", "sections": sections}), &body.join("\n\n"));
    }

    pub fn prompt(&mut self, words: &str) -> usize {
        (self.turn, self.step) = (self.turn + 1, 0);
        self.event("turn/start", json!({"turn": self.turn}));
        self.message(json!({"kind": "user"}), words)
    }

    /// `usage` is miss, hit and output.
    pub fn reply(&mut self, block: Value, [miss, hit, output]: [u64; 3]) -> usize {
        self.step += 1;
        self.event("step/start", json!({"turn": self.turn, "step": self.step}));
        let message = json!({"id": "m", "role": "assistant", "content": [block]});
        let usage = json!({"inputTokens": miss, "cacheReadTokens": hit, "outputTokens": output});
        self.append(
            "assistant/message",
            json!({"turn": self.turn, "step": self.step, "message": message, "usage": usage}),
        )
    }

    pub fn ask(&mut self, name: &str, arguments: &Value) -> usize {
        let call = json!({"type": "tool-call", "id": "c", "name": name, "arguments": arguments.to_string()});
        self.reply(call, [100, 0, 10])
    }

    pub fn result(&mut self, words: &str) -> usize {
        let source = json!({"kind": "tool", "callId": "c"});
        let message = json!({"id": "m", "role": "tool", "source": source, "content": [text(words)]});
        self.append("tool/result", json!({"turn": self.turn, "step": self.step, "message": message}))
    }

    /// Returns the seqs of the call and of its result.
    pub fn call(&mut self, name: &str, arguments: Value, result: &str) -> [usize; 2] {
        [self.ask(name, &arguments), self.result(result)]
    }

    pub fn bill(&mut self, words: &str, usage: [u64; 3]) -> usize {
        let seq = self.reply(text(words), usage);
        self.event("turn/end", json!({"turn": self.turn, "reason": {"kind": "completed"}}));
        seq
    }

    pub fn say(&mut self, words: &str) -> usize {
        self.bill(words, [100, 0, 10])
    }

    /// Returns the seqs of the prompt and of the reply.
    pub fn turn(&mut self, prompt: &str) -> [usize; 2] {
        [self.prompt(prompt), self.say("Done.")]
    }

    /// Turns the event `seq` into a replacement.
    pub fn hiding(&mut self, seq: usize, hidden: &[usize]) -> usize {
        self.events[seq]["surfaceOp"] =
            json!({"op": "replace", "startSeq": hidden[0], "endSeq": hidden.last()});
        self.events[seq]["sourceEventSeqs"] = json!(hidden);
        seq
    }

    pub fn compact(&mut self, hidden: &[usize]) -> usize {
        let seq = self.message(json!({"kind": "compact-checkpoint"}), "A summary.");
        self.hiding(seq, hidden)
    }

    pub fn lines(&self) -> String {
        [&self.header].into_iter().chain(&self.events).map(|line| format!("{line}\n")).collect()
    }
}

/// A `DSH_HOME` with sessions in it.
pub struct Store(pub TempDir);

impl Store {
    pub fn of<'a>(logs: impl IntoIterator<Item = &'a Written>) -> Self {
        let store = Self(tempfile::Builder::new().prefix("家 home").tempdir().unwrap());
        for (number, log) in logs.into_iter().enumerate() {
            store.save(&format!("sessions/project/{number}/session.v4.jsonl"), log.lines());
        }
        store
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path.to_str().unwrap().to_owned()
    }

    pub fn stow(&self, args: &[&str]) -> Ran {
        stow(self.0.path(), args)
    }
}
