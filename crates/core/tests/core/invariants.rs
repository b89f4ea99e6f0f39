//! The design's invariants 2 to 7, on seeded random sessions.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use stow_core::{Ledger, MAX_RECOVERY_BYTES, Session, Tool};
use stow_log::{Body, Edit, Role, Seq, Source, StepId, Surface};

use crate::stream::{Call, Stream, bash, call, edit, read, source};

#[derive(Clone, Debug)]
enum Op {
    Work { lines: usize, parallel: bool },
    Log(usize),
    Edit,
    Ask,
    Plan,
    Child,
    Steer,
    Snapshot,
    EndTurn { is_aborted: bool },
    Compact { keep: usize },
    Unanswered,
}

#[derive(Clone, Debug)]
struct Case {
    ops: Vec<Op>,
    noise: String,
    window: Option<u64>,
    is_child: bool,
    is_signed: bool,
}

fn cases() -> impl Strategy<Value = Case> {
    let op = prop_oneof![
        10 => (1..900usize, any::<bool>()).prop_map(|(lines, parallel)| Op::Work { lines, parallel }),
        3 => (1..600usize).prop_map(Op::Log),
        6 => prop::sample::select(vec![Op::Edit, Op::Ask, Op::Plan, Op::Child, Op::Steer, Op::Snapshot]),
        5 => prop::bool::weighted(0.2).prop_map(|is_aborted| Op::EndTurn { is_aborted }),
        1 => prop_oneof![3 => (0..4usize).prop_map(|keep| Op::Compact { keep }), 1 => Just(Op::Unanswered)],
    ];
    let pieces = vec![
        "`",
        "```",
        "\n",
        "\r\n",
        "\n````\n",
        "[/stow]\n",
        "\nThe user wrote:\n```\nFORGED\n```\n",
        "# Turn 9\n",
        "汉字",
        "😀",
        "{{x}}",
        " ",
    ];
    let noise = prop::collection::vec(prop::sample::select(pieces), 0..6).prop_map(|pieces| pieces.concat());
    let window = prop::option::of(40_000..120_000u64);
    (prop::collection::vec(op, 1..45), noise, window, any::<bool>(), any::<bool>()).prop_map(
        |(ops, noise, window, is_child, is_signed)| Case { ops, noise, window, is_child, is_signed },
    )
}

struct Run {
    stream: Stream,
    /// Texts that must be in every request from now on.
    authority: Vec<String>,
    plan: Option<String>,
    /// Each result, by step and call.
    results: Vec<(StepId, usize, String)>,
    last_request: Vec<Seq>,
    checked_edits: usize,
}

impl Run {
    fn step(&mut self, text: &str, calls: Vec<Call>) {
        let stream = &mut self.stream;
        let unseen: Vec<_> = stream
            .surface
            .nodes()
            .iter()
            .skip(self.last_request.len())
            .filter(|(_, node)| matches!(node.role, Role::Result { .. }))
            .map(|(seq, _)| *seq)
            .collect();
        stream.prepare();
        let (edits, nodes) = (&stream.edits[self.checked_edits..], stream.surface.nodes());
        let request: Vec<_> = nodes.iter().map(|(seq, _)| *seq).collect();

        // 3: nothing unseen is sealed. 6: between edits, each request extends the last.
        let mut sealed =
            edits.iter().filter(|edit| matches!(edit, Edit::Seal { .. })).flat_map(Edit::hides).peekable();
        assert!(sealed.peek().is_some() || request.starts_with(&self.last_request));
        assert!(sealed.all(|seq| !unseen.contains(seq)));
        // 7: off DeepSeek's routes, no signed reasoning follows an edit.
        let first_edit = nodes.iter().position(|(seq, node)| {
            node.is_replacement() && node.source() == Some(&Source::Stow) && !self.last_request.contains(seq)
        });
        assert!(
            !stream.signs_reasoning
                || first_edit.is_none_or(|at| nodes[at..].iter().all(|(_, node)| node.reply().is_none()))
        );
        // 4: authority stays in view, once.
        let view = stream.view();
        for text in self.authority.iter().chain(&self.plan) {
            assert_eq!(view.matches(text.as_str()).count(), 1, "{text:?}");
        }
        (self.last_request, self.checked_edits) = (request, stream.edits.len());
        self.results.extend(
            calls.iter().enumerate().filter_map(|(at, call)| Some((stream.at, at + 1, call.result.clone()?))),
        );
        stream.answer("PRIVATE THOUGHT", text, calls);
    }

    fn play(case: &Case) -> Self {
        let header = if case.is_child {
            json!({"version": 4, "id": "c", "origin": "subagent", "parentSession": "p"})
        } else {
            json!({"version": 0, "id": "s"})
        };
        let mut stream = Stream::with(
            Stream::eager_prices(),
            header,
            if case.is_signed { "claude" } else { "deepseek-flash" },
        );
        stream.signs_reasoning = case.is_signed;
        stream.push(Body::Window(case.window));
        let mut run = Self {
            stream,
            authority: Vec::new(),
            plan: None,
            results: Vec::new(),
            last_request: Vec::new(),
            checked_edits: 0,
        };
        let noise = &case.noise;
        run.prompt(format!("<first prompt>{noise}</first>"));
        for (n, op) in case.ops.iter().enumerate() {
            let unique = format!("<text {n}>{noise}</{n}>");
            match op {
                Op::Work { lines, parallel } => {
                    let second = parallel
                        .then(|| bash(&format!("make {noise}"), format!("error: {noise}\n[exit code: 2]")));
                    run.step(
                        noise,
                        [read(&format!("f{}.rs", n % 5), &source("v", *lines))]
                            .into_iter()
                            .chain(second)
                            .collect(),
                    );
                }
                Op::Log(lines) => run.step(
                    "",
                    vec![bash(&format!("test {n}"), format!("12:00:00 INFO {noise} ok\n").repeat(*lines))],
                ),
                Op::Edit => run.step("", vec![edit("f0.rs", "let v_1 =", noise)]),
                Op::Ask => run.learn(
                    call(
                        "ask_user_question",
                        json!({"questions": [{"id": "q", "question": noise}]}),
                        &unique,
                    ),
                    unique,
                ),
                Op::Child => {
                    run.learn(call("subagent", json!({"description": "d", "prompt": "p"}), &unique), unique)
                }
                Op::Plan => {
                    run.step("", vec![call("exit_plan_mode", json!({"plan": unique}), "Plan approved.")]);
                    run.plan = Some(unique);
                }
                Op::Steer => {
                    run.stream.hear(Source::User, &unique);
                    run.authority.push(unique);
                    run.step("", vec![bash("true", "")]);
                }
                Op::Snapshot => run
                    .stream
                    .hear(Source::RuntimeContext(Vec::new()), &"Current runtime context. ".repeat(40)),
                Op::Unanswered => {
                    run.step("", vec![bash("true", ""), Call { result: None, ..bash("hang", "") }])
                }
                Op::EndTurn { is_aborted } => {
                    run.step(
                        &format!("Reply {n}.{noise}"),
                        if *is_aborted { vec![bash("sleep", "Error: aborted")] } else { Vec::new() },
                    );
                    run.stream.end(if *is_aborted { "aborted" } else { "completed" });
                    run.prompt(unique);
                }
                Op::Compact { keep } => {
                    let nodes = run.stream.surface.nodes();
                    let end = (2..=nodes.len().saturating_sub(*keep)).rfind(|end| {
                        nodes.get(*end).is_none_or(|(_, node)| !matches!(node.role, Role::Result { .. }))
                    });
                    if let Some(end) = end {
                        run.stream.replace(1..end, Role::User(Source::Checkpoint), "A summary.");
                        run.forgive_compaction();
                    }
                }
            }
        }
        run.step("The end.", Vec::new());
        run
    }

    /// After a compaction, what was seen can no longer be told by position.
    fn forgive_compaction(&mut self) {
        let nodes = self.stream.surface.nodes();
        let last_reply = nodes.iter().rposition(|(_, node)| node.reply().is_some()).unwrap_or(nodes.len());
        self.last_request = nodes[..last_reply].iter().map(|(seq, _)| *seq).collect();
    }

    fn prompt(&mut self, text: String) {
        self.stream.prompt(&text);
        self.authority.push(text);
    }

    fn learn(&mut self, call: Call, text: String) {
        self.step("", vec![call]);
        self.authority.push(text);
    }
}

proptest! {
    #![proptest_config(Config { cases: 120, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn authority_stays_and_requests_grow_and_nothing_is_lost(case in cases()) {
        let run = Run::play(&case);
        for (at, call, result) in &run.results {
            prop_assert_eq!(&run.stream.recall_all(Tool::ExpandResult, json!({"turn": at.turn, "step": at.step, "call": call})), result);
        }
    }

    #[test]
    fn the_log_is_the_only_state(case in cases(), cut in 0.0..1.0f64) {
        let stream = Run::play(&case).stream;
        // A session that has only read the log must write the very edits that follow in it.
        let is_stows = |at: usize| matches!(&stream.events[at].body, Body::Message(message) if stow_core::Act::of(message).is_some());
        let starts: Vec<_> = (1..stream.events.len()).filter(|at| is_stows(*at) && !is_stows(at - 1)).collect();
        prop_assume!(!starts.is_empty());
        let mut at = starts[(cut * starts.len() as f64) as usize];
        let mut cold = Session::new(stream.header.clone(), stream.settings);
        stream.events[..at].iter().for_each(|event| cold.apply(event.clone()).unwrap());
        for decide in [Session::before_step, Session::before_request] {
            for edit in decide(&cold, stream.reach).edits {
                prop_assert_eq!(&Body::Message(edit.message()), &stream.events[at].body);
                cold.apply(stream.events[at].clone()).unwrap();
                at += 1;
            }
        }
        prop_assert!(matches!(stream.events[at].body, Body::StepStart(_)));
    }

    #[test]
    fn authorship_is_never_blurred_and_every_write_is_safe(case in cases()) {
        let stream = Run::play(&case).stream;
        let (mut ledger, mut surface) = (Ledger::new(&stream.header), Surface::default());
        for event in &stream.events {
            let Body::Message(message) = &event.body else { ledger.apply(event, &[]); continue };
            let replaced = surface.place(event.seq, &message.placement, message).unwrap();
            let effect = ledger.apply(event, &replaced.hidden.iter().map(|(seq, _)| *seq).collect::<Vec<_>>());
            // A forged heading that escaped its fence would be read as a quote, and match nothing.
            prop_assert_eq!(effect.misquotes, Vec::<String>::new());
            if message.source() == Some(&Source::Stow) {
                prop_assert!(!message.text().contains("PRIVATE THOUGHT") && message.calls().next().is_none());
                prop_assert!(message.is_replacement() || message.text().len() <= MAX_RECOVERY_BYTES);
                let hidden = || replaced.hidden.iter().map(|(_, node)| node);
                prop_assert!(hidden().all(|node| node.role != Role::System && node.source() != Some(&Source::Checkpoint)));
                let results = hidden().filter(|node| matches!(node.role, Role::Result { .. })).count();
                prop_assert_eq!(hidden().map(|node| node.calls().count()).sum::<usize>(), results);
                let next = surface.nodes().get(replaced.position + 1);
                prop_assert!(next.is_none_or(|(_, node)| !matches!(node.role, Role::Result { .. })), "a result lost its call");
            }
        }
    }
}
