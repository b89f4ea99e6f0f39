//! The plugin's hooks and tools in the real host, as one session grows.

use std::fs;
use std::process::Command;
use std::time::Instant;

use serde::Deserialize;
use serde_json::json;
use stow_eval::{Host, Reply};

use crate::copies::Recording;
use crate::worker::{SESSION, Worker};
use crate::{BINARY, median};

const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
const MOST_PLAYED: usize = 10_000;
const TIMED_TURNS: usize = 12;
const REPEATS: usize = 5;
const TIMES: &str = "times.jsonl";

/// What the probe recorded in one run of the host: each call's name and milliseconds.
#[derive(Deserialize)]
pub struct Times {
    pub events: usize,
    records: Vec<(String, f64)>,
}

impl Times {
    pub fn of_last_run(worker: &Worker) -> Self {
        let runs = fs::read_to_string(worker.site.root().join(TIMES)).unwrap();
        serde_json::from_str(runs.lines().next_back().unwrap()).unwrap()
    }

    pub fn of(&self, name: &str) -> Vec<f64> {
        self.records.iter().filter(|(called, _)| called == name).map(|(_, ms)| *ms).collect()
    }

    /// Everything that Stow did for each step, which ends with its `agent/pre-step`.
    pub fn steps(&self) -> Vec<f64> {
        let steps = self.records.split_inclusive(|(name, _)| name == "agent/pre-step");
        steps
            .map(|step| step.iter().filter(|(name, _)| name.find('/') > Some(0)).map(|(_, ms)| ms).sum())
            .collect()
    }
}

/// The most memory that the host's sidecar has held, in megabytes. Linux only.
fn sidecar_memory(host: &Host) -> Option<f64> {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", host.pid())).ok()?;
    let mut statuses =
        children.split_whitespace().flat_map(|pid| fs::read_to_string(format!("/proc/{pid}/status")));
    let status = statuses.find(|status| status.starts_with("Name:\tdsh-stow"))?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1e3)
}

/// With Stow installed, and mounted by the probe.
pub fn timed_worker() -> Worker {
    let mut worker = Worker::new();
    let (home, times) = (worker.site.home(), worker.site.root().join(TIMES));
    assert!(Command::new(BINARY).arg("install").env("DSH_HOME", &home).output().unwrap().status.success());
    // The probe mounts the adapter in the row's place.
    fs::remove_file(home.join("cordis.patch.yml")).unwrap();
    worker.launch.plugins.push(json!({
        "id": "probe",
        "name": concat!(env!("CARGO_MANIFEST_DIR"), "/benches/speed/probe.mjs"),
        "config": {"adapter": home.join("plugins/stow/index.mjs"), "times": times},
    }));
    worker
}

pub fn run() {
    let mut worker = timed_worker();
    let tools = [
        ("recall_turn", json!({"turn": 1})),
        ("recall_step", json!({"turn": 1, "step": 1})),
        ("expand_result", json!({"turn": 1, "step": 1, "call": 1})),
        ("recall_search", json!({"query": "where is the cache hit rate learned"})),
    ];

    println!("In the host, milliseconds\n");
    let names: Vec<_> = tools.iter().map(|(name, _)| *name).collect();
    println!(
        "| events | step, median | step, mean | the host's own resume | first step after it | {} | /stow | sidecar, MB | log, MB |",
        names.join(" | ")
    );
    println!("{}|", "|---".repeat(names.len() + 8));
    let mut events = 0;
    for size in SIZES {
        if size <= MOST_PLAYED {
            worker.grow(events, size);
        } else {
            let session = Recording::read(&worker.log());
            let lines = [session.header.clone()].into_iter().chain(session.repeated(size.div_ceil(events)));
            fs::write(worker.log(), lines.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        }
        let mut host = worker.start();
        let began = Instant::now();
        host.resume(SESSION).unwrap();
        let host_resume = began.elapsed().as_millis();
        (0..TIMED_TURNS).for_each(|_| _ = worker.work(&mut host, 1));
        let calls = tools.iter().map(|(name, arguments)| Reply::call(name, arguments.clone()));
        for _ in 0..REPEATS {
            worker.play(&mut host, calls.clone());
            host.command(SESSION, "/stow").unwrap();
        }
        let memory = sidecar_memory(&host).map_or("".to_owned(), |megabytes| format!("{megabytes:.0}"));
        host.stop().unwrap();
        assert!(!worker.site.stderr().contains("stow:"), "{}", worker.site.stderr());

        let times = Times::of_last_run(&worker);
        let mut steps = times.steps();
        let resume = steps.remove(0);
        let mean = steps.iter().sum::<f64>() / steps.len() as f64;
        let calls: Vec<_> =
            names.iter().chain(&["/stow"]).map(|name| format!("{:.1}", median(times.of(name)))).collect();
        let log = fs::metadata(worker.log()).unwrap().len() as f64 / 1e6;
        println!(
            "| {size} | {:.2} | {mean:.2} | {host_resume} | {resume:.0} | {} | {memory} | {log:.0} |",
            median(steps),
            calls.join(" | ")
        );
        events = times.events;
    }
    println!();
}
