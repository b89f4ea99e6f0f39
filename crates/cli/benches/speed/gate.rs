//! What guarded mode's gate adds to a call, in the real host.

use serde_json::json;
use stow_eval::Reply;

use crate::median;
use crate::session::{Times, timed_worker};
use crate::worker::{SESSION, Worker};

const SIZES: [usize; 2] = [1_000, 10_000];
const ROUNDS: usize = 100;
const FILE: &str = "counted.rs";

fn round() -> [Reply; 3] {
    [
        Reply::call("read", json!({"file_path": FILE, "limit": 20})),
        Reply::call("edit", json!({"file_path": FILE, "old_string": "count:", "new_string": "count:+"})),
        Reply::call(
            "bash",
            json!({"command": "grep -c let counted.rs 2>&1 | head -1", "description": "Count"}),
        ),
    ]
}

/// Plays the rounds in a new run of the host, after a first call that is not compared.
fn measure(worker: &Worker, is_guarded: bool) -> Times {
    worker
        .site
        .write(FILE, &format!("// count:\n{}", "let value = compute(1, 2, 3);\n".repeat(500)))
        .unwrap();
    let mut host = worker.start();
    host.resume(SESSION).unwrap();
    let first = if is_guarded {
        host.command(SESSION, "/stow guard on").unwrap();
        Reply::call("contract", json!({"outcome": "The count goes up", "acceptance": ["The file says so"]}))
    } else {
        Reply::call("glob", json!({"pattern": FILE}))
    };
    worker.play(&mut host, [first].into_iter().chain((0..ROUNDS).flat_map(|_| round())));
    host.command(SESSION, "/stow guard off").unwrap();
    host.stop().unwrap();
    let edited = std::fs::read_to_string(worker.site.workspace().join(FILE)).unwrap();
    assert_eq!(edited.matches('+').count(), ROUNDS, "every edit was admitted");
    Times::of_last_run(worker)
}

pub fn run() {
    println!("Guarded mode, median milliseconds\n");
    println!("| events | gate: read | gate: edit | gate: shell | all hooks of a step, guarded | unguarded |");
    println!("{}|", "|---".repeat(6));
    let mut worker = timed_worker();
    let mut events = 0;
    for size in SIZES {
        worker.grow(events, size);
        let [guarded, unguarded] = [true, false].map(|is_guarded| measure(&worker, is_guarded));
        let hooks = guarded.of("tools/pre-execute").into_iter().zip(guarded.of("tools/execute"));
        let gate: Vec<_> = hooks.skip(1).map(|(pinning, judging)| pinning + judging).collect();
        let [read, edit, shell] =
            [0, 1, 2].map(|kind| median(gate.iter().copied().skip(kind).step_by(3).collect()));
        let [with, without] = [&guarded, &unguarded].map(|times| median(times.steps()));
        println!("| {size} | {read:.2} | {edit:.2} | {shell:.2} | {with:.2} | {without:.2} |");
        events = unguarded.events;
    }
    println!();
}
