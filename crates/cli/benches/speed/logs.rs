//! The commands that read logs, beside a Node script that only parses them.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

use crate::copies::Recording;
use crate::worker::Worker;
use crate::{BINARY, median};

const SIZES: [usize; 2] = [100_000_000, 1_000_000_000];
const RUNS: usize = 3;

/// A stock session of about 400 requests, with compactions, as the real host wrote it.
fn record() -> Recording {
    let mut worker = Worker::new();
    (worker.launch.window, worker.launch.max_tokens) = (Some(256_000), Some(8_000));
    let mut host = worker.start();
    (0..30).for_each(|turn| _ = worker.work(&mut host, 1 + turn % 2));
    host.stop().unwrap();
    Recording::read(&worker.log())
}

/// Writes about `bytes` of copies of the session into the folders `plain` and `zstd`.
fn write_corpus(root: &Path, session: &Recording, bytes: usize, is_one_file: bool) {
    let copies = bytes.div_ceil(session.bytes);
    let (files, copies_in_file) = if is_one_file { (1, copies) } else { (copies, 1) };
    let mut compressor = zstd::bulk::Compressor::new(3).unwrap();
    for file in 0..files {
        let [mut plain, mut packed] = [("plain", ""), ("zstd", ".zstd")].map(|(folder, end)| {
            fs::create_dir_all(root.join(folder)).unwrap();
            BufWriter::new(File::create(root.join(folder).join(format!("{file}.jsonl{end}"))).unwrap())
        });
        let mut frame =
            session.header.to_string().replacen("\"bench\"", &format!("\"bench-{file}\""), 1) + "\n";
        for event in session.repeated(copies_in_file) {
            frame += &format!("{event}\n");
            // The host flushes about once a step, and each flush is a frame.
            if event["type"] == "step/end" || event["type"] == "turn/end" {
                plain.write_all(frame.as_bytes()).unwrap();
                packed.write_all(&compressor.compress(frame.as_bytes()).unwrap()).unwrap();
                frame.clear();
            }
        }
    }
}

/// Runs a command, and prints its seconds and its most megabytes resident.
/// A child's peak starts from that of its parent, so this is done by a small process of its own.
pub fn time(command: &[String]) {
    let began = Instant::now();
    let used =
        Command::new(&command[0]).args(&command[1..]).stdout(Stdio::null()).spawn().unwrap().wait4().unwrap();
    assert!(used.status.success(), "{command:?}");
    println!("[{}, {}]", began.elapsed().as_secs_f64(), used.rusage.maxrss as f64 / 1e6);
}

/// The median seconds, and the most megabytes resident.
fn measure(home: &Path, command: &[&str]) -> (f64, f64) {
    let run = |_| {
        let mut timer = Command::new(std::env::current_exe().unwrap());
        timer.arg("time").args(command).env("DSH_HOME", home).current_dir(home).stderr(Stdio::inherit());
        serde_json::from_slice::<(f64, f64)>(&timer.output().unwrap().stdout).unwrap()
    };
    let (seconds, memory): (Vec<_>, Vec<_>) = (0..RUNS).map(run).unzip();
    (median(seconds), memory.into_iter().fold(0.0, f64::max))
}

pub fn run() {
    let session = record();
    let commands: [&[&str]; 3] = [&["audit"], &["report"], &["search", "cache rounding"]];
    println!("Reading logs: seconds, speed against Node, and memory\n");
    println!("| logs | Node | audit | report | search |\n|---|---|---|---|---|");
    for (bytes, is_one_file) in SIZES.into_iter().flat_map(|bytes| [(bytes, false), (bytes, true)]) {
        let folder = crate::scratch();
        write_corpus(folder.path(), &session, bytes, is_one_file);
        for kind in ["plain", "zstd"] {
            let baseline = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/parse.mjs");
            let (node, _) = measure(folder.path(), &["node", baseline, kind]);
            let cells = commands.map(|args| {
                let (seconds, memory) = measure(folder.path(), &[&[BINARY], args, &[kind]].concat());
                format!("{seconds:.2} s, {:.1}×, {memory:.0} MB", node / seconds)
            });
            let files = if is_one_file { "one file" } else { "many files" };
            println!("| {} MB, {files}, {kind} | {node:.2} s | {} |", bytes / 1_000_000, cells.join(" | "));
        }
    }
    other_commands(&session);
}

fn other_commands(session: &Recording) {
    let commands: [&[&str]; 8] = [
        &["forecast", "zstd"],
        &["report", "zstd", "--csv"],
        &["report", "zstd", "--html", "report.html"],
        &["show", "last", "zstd"],
        &["show", "last", "zstd", "--request", "300"],
        &["show", "last", "zstd", "--turn", "3"],
        &["install"],
        &["doctor"],
    ];
    let stores = [10_000_000, 100_000_000].map(|bytes| {
        let folder = tempfile::tempdir().unwrap();
        write_corpus(folder.path(), session, bytes, true);
        folder
    });
    println!("\n| command, on one compressed session | 10 MB | 100 MB |\n|---|---|---|");
    for args in commands {
        let cells = stores.each_ref().map(|store| {
            let (seconds, memory) = measure(store.path(), &[&[BINARY], args].concat());
            format!("{:.0} ms, {memory:.0} MB", seconds * 1e3)
        });
        println!("| `{}` | {} |", args.join(" ").replace(" zstd", ""), cells.join(" | "));
    }
}
