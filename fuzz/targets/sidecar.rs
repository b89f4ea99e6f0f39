//! Any bytes as the adapter's requests. The sidecar may refuse them, but must answer only in JSON lines.
#![no_main]

use std::io::{Read, Seek};

libfuzzer_sys::fuzz_target!(|requests: &[u8]| {
    let (mut file, mut answers) = (tempfile::tempfile().unwrap(), String::new());
    let _ = dsh_stow::serve(requests, file.try_clone().unwrap());
    file.rewind().and_then(|()| file.read_to_string(&mut answers)).unwrap();
    for line in answers.lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["id"].is_u64());
    }
});
