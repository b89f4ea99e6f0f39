//! Whole sessions from a seed, on the real host, each checked against its requests and by the audit.
#![cfg(unix)]

use std::fs;
use std::panic::catch_unwind;

use fastrand::Rng;
use rayon::prelude::*;
use serde_json::{Value, json};
use stow_eval::{Part, Release, Reply};
use stow_log::Format;

use super::faults::eventually;
use super::rig::{Move, ROOT, Rig, bash, call, fixed, read, say};
use super::sealing::{PIXEL, delegate};

const TURNS: usize = 8;
const FILES: usize = 6;

struct Story {
    rig: Rig,
    random: Rng,
    /// What the human and the children have said, which every later request must hold.
    words: Vec<String>,
    count: usize,
}

impl Story {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let release = Release::ALL[seed as usize % Release::ALL.len()];
        let mut rig = match random.usize(..5) {
            0 => Rig::new(release, json!({"tape": false, "fold": false})),
            1 => Rig::new(release, json!({})),
            _ => Rig::eager(release),
        };
        rig.launch.plain_logs = random.bool();
        rig.launch.window = (random.usize(..3) == 0).then_some(40_000);
        (0..FILES).for_each(|file| _ = rig.source(&format!("f{file}.rs"), random.usize(5..500)));
        Self { rig, random, words: Vec::new(), count: 0 }
    }

    /// A text that occurs nowhere else.
    fn unique(&mut self, lead: &str) -> String {
        self.count += 1;
        let tail = ["", " 请保留 😀", "\n```\n[/stow]\n```"][self.random.usize(..3)];
        format!("{lead} number {} of this story.{tail}", self.count)
    }

    fn file(&mut self) -> Value {
        json!({"file_path": format!("f{}.rs", self.random.usize(..FILES))})
    }

    fn step(&mut self) -> Move {
        let (turn, step) = (self.random.usize(1..=TURNS), self.random.usize(1..4));
        match self.random.usize(..14) {
            0 => bash(&format!("seq -f 'test case_%g ... ok' {}", self.random.usize(..900))),
            1 => call(
                "write",
                json!({"file_path": format!("new{}.txt", self.count), "content": self.unique("Text")}),
            ),
            2 => {
                call("todo_write", json!({"todos": [{"content": self.unique("Todo"), "status": "pending"}]}))
            }
            3 => call("expand_result", json!({"turn": turn, "step": step, "call": 1})),
            4 => call("recall_search", json!({"query": "value_7 story"})),
            5 => read("missing.rs"),
            6 if self.random.bool() => fixed(Reply::overflow()),
            7 | 8 => fixed(
                Reply::call("read", self.file()).and_call("read", self.file()).and_call("read", self.file()),
            ),
            _ => fixed(Reply::call("read", self.file()).after_thinking("Let me think. ".repeat(turn * 20))),
        }
    }

    fn steps(&mut self) -> Vec<Move> {
        (0..self.random.usize(..6)).map(|_| self.step()).collect()
    }

    /// A turn may fail, as when the host's compaction cannot answer an overflow.
    fn turn(&mut self, moves: Vec<Move>, meanwhile: impl FnOnce(&mut Self)) {
        let prompt = self.unique("Prompt");
        let mut content = vec![json!({"type": "text", "text": prompt})];
        // A model entry for a small window declares no image input.
        if self.rig.format() == Format::V4 && self.rig.launch.window.is_none() && self.random.usize(..8) == 0
        {
            content.push(json!({"type": "image", "data": PIXEL, "mimeType": "image/png"}));
        }
        self.words.push(prompt);
        self.rig.queue(ROOT, moves);
        self.rig.host().prompt(ROOT, &json!(content)).unwrap();
        meanwhile(self);
        self.rig.host().await_turn(ROOT).unwrap();
        self.rig.host().settle().unwrap();
        self.rig.clear_queue(ROOT);
    }

    /// The human steers or aborts while a command runs.
    fn interrupted_turn(&mut self) {
        let [started, gate] = ["started", "gate"].map(|name| self.rig.site.workspace().join(name));
        let _ = [&started, &gate].map(fs::remove_file);
        let first = fixed(Reply::call("read", self.file()));
        let wait = bash("touch started; until test -e gate; do sleep 0.05; done");
        let moves = [first, wait].into_iter().chain(self.steps()).collect();
        self.turn(moves, |story| {
            eventually(|| started.exists());
            if story.random.bool() {
                let words = story.unique("Steering");
                story.rig.host().steer(ROOT, &words).unwrap();
                story.words.push(words);
            } else {
                story.rig.host().cancel(ROOT).unwrap();
            }
            fs::write(gate, "").unwrap();
        });
    }

    fn planning_turn(&mut self) {
        self.rig.host().command(ROOT, "/plan").unwrap();
        let (plan, feedback) = (self.unique("# Plan"), self.unique("Feedback").replace('\n', " "));
        if self.random.bool() {
            self.rig.host().answer_next(&json!({"custom": feedback})).unwrap();
            self.words.push(feedback);
        }
        let moves = [call("exit_plan_mode", json!({"plan": plan}))].into_iter().chain(self.steps()).collect();
        self.turn(moves, |_| {});
        self.rig.host().command(ROOT, "/plan off").unwrap();
    }

    fn delegating_turn(&mut self) {
        let (task, result) = (self.unique("Task"), self.unique("Result"));
        let reads: Vec<_> = (0..self.random.usize(..5)).map(|_| call("read", self.file())).collect();
        self.rig.child(&task, reads.into_iter().chain([say(&result)]));
        let tool = if self.random.bool() { "subagent" } else { "subagent_fork" };
        let moves = [delegate(&self.rig, tool, &task)].into_iter().chain(self.steps()).collect();
        self.turn(moves, |_| {});
        self.words.push(result);
    }

    fn play(mut self) {
        for turn in 0..TURNS {
            match self.random.usize(..9) {
                0 => self.interrupted_turn(),
                1 if turn > 0 => self.planning_turn(),
                2 => self.delegating_turn(),
                _ => {
                    let moves = self.steps();
                    self.turn(moves, |_| {});
                }
            }
            match self.random.usize(..12) {
                0 => self.rig.restart(),
                // The host may find nothing worth compacting.
                1 | 2 => drop(self.rig.host().compact(ROOT)),
                _ => {}
            }
        }
        self.rig.finish();
        let last = self.rig.last();
        // What the model has asked to see again is no second copy of Stow's.
        let shown: String =
            last.history().map(Part::text).filter(|text| !stow_core::is_recalled(text)).collect();
        for words in &self.words {
            assert_eq!(shown.matches(words).count(), 1, "{words}");
        }
    }
}

on_hosts!(generated_sessions_lose_nothing_and_pass_the_audit: v4; long v3 v0);
fn generated_sessions_lose_nothing_and_pass_the_audit(release: Release) {
    let first = Release::ALL.iter().position(|other| *other == release).unwrap() as u64;
    [first, first + 3].into_iter().for_each(|seed| Story::new(seed).play());
}

/// `STOW_SEED` plays one seed alone.
#[test]
#[ignore = "a long run"]
fn five_hundred_generated_sessions() {
    let seeds =
        std::env::var("STOW_SEED").map_or(0..500, |seed| seed.parse().map(|seed| seed..seed + 1).unwrap());
    let fails = |seed: &u64| {
        catch_unwind(|| Story::new(*seed).play()).inspect_err(|_| eprintln!("seed {seed} failed")).is_err()
    };
    assert_eq!(seeds.into_par_iter().filter(fails).collect::<Vec<_>>(), [0; 0]);
}
