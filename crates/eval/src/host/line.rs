//! JSON-RPC to one host: its SDK server on stdio, and the helper plugin on loopback.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Frame {
    id: Option<u64>,
    method: Option<String>,
    #[serde(default)]
    params: Params,
    #[serde(default)]
    result: Value,
    #[serde(default)]
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    session: String,
    status: String,
    reason: Value,
}

/// What the host has said so far.
pub(super) struct Line {
    /// `None` when one of the host's streams has ended.
    frames: Receiver<Option<Frame>>,
    sender: Sender<Option<Frame>>,
    last_id: u64,
    pub replies: HashMap<u64, Result<Value, String>>,
    pub running: HashSet<String>,
    /// Why each session's first turn since its last prompt ended.
    pub turn_ends: HashMap<String, Value>,
    pub latest_turn_ends: HashMap<String, Value>,
}

impl Line {
    pub fn new() -> Self {
        let (sender, frames) = channel();
        Self {
            frames,
            sender,
            last_id: 0,
            replies: HashMap::new(),
            running: HashSet::new(),
            turn_ends: HashMap::new(),
            latest_turn_ends: HashMap::new(),
        }
    }

    pub fn listen(&self, stream: impl Read + Send + 'static) {
        let sender = self.sender.clone();
        thread::spawn(move || {
            for mut line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
                stow_log::repair_surrogates(&mut line);
                // The web profile prints its address here.
                if let Ok(frame) = serde_json::from_slice(&line) {
                    let _ = sender.send(Some(frame));
                }
            }
            // The receiver is gone only if nobody cares any more.
            let _ = sender.send(None);
        });
    }

    pub fn request(&mut self, stream: &mut dyn Write, method: &str, params: &Value) -> Result<u64> {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        stream.write_all(format!("{request}\n").as_bytes())?;
        Ok(self.last_id)
    }

    /// Takes in one frame. False if none came in time.
    pub fn receive(&mut self, patience: Duration) -> Result<bool> {
        let Frame { id, method, params, result, error } = match self.frames.recv_timeout(patience) {
            Ok(Some(frame)) => frame,
            Err(RecvTimeoutError::Timeout) => return Ok(false),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => bail!("the host has exited"),
        };
        match (method.as_deref(), id) {
            (None, Some(id)) => {
                self.replies
                    .insert(id, error["message"].as_str().map_or(Ok(result), |text| Err(text.to_owned())));
            }
            (Some("status"), _) if params.status == "idle" => drop(self.running.remove(&params.session)),
            (Some("status"), _) => drop(self.running.insert(params.session)),
            (Some("turn-end"), _) => {
                self.latest_turn_ends.insert(params.session.clone(), params.reason.clone());
                self.turn_ends.entry(params.session).or_insert(params.reason);
            }
            _ => {}
        }
        Ok(true)
    }
}
