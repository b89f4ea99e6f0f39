//! Any bytes as the adapter's requests. The sidecar may refuse them, but must answer only in JSON lines.
#![no_main]

libfuzzer_sys::fuzz_target!(|requests: &[u8]| {
    let mut answers = Vec::new();
    let _ = dsh_stow::serve(requests, &mut answers);
    for line in str::from_utf8(&answers).unwrap().lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["id"].is_u64());
    }
});
