//! Any JSON as a recall tool's arguments. The answer must be too small for the host to spill.
#![no_main]

use std::path::Path;
use std::sync::{Arc, LazyLock};

use stow_core::{NoSpills, Reach, Session, Tool};
use stow_log::Log;

const SPILL_BYTES: usize = 50_000;

static SESSION: LazyLock<Session> = LazyLock::new(|| {
    let log = Log::read(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds/log/session.jsonl"))).unwrap();
    let mut session = Session::new(log.header, Arc::default());
    log.events.into_iter().for_each(|event| session.apply(event).unwrap());
    session
});

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(arguments) = serde_json::from_slice(json) else { return };
    for tool in Tool::ALL {
        let answer = SESSION.recall(tool, &arguments, Reach::Code, &NoSpills);
        assert!(answer.map_or_else(|error| error.to_string(), |page| page.text).len() < SPILL_BYTES);
    }
});
