//! The demo's scripted model. It cannot edit a line that its request does not show, and reads the file again first.

use std::collections::VecDeque;

use serde_json::json;
use stow_eval::{Reply, Request};

use super::project::{CHANGELOG, CHANGELOG_HEADING, MODULES, Task};

pub const QUESTION: &str = "Which random seed did the very first CI log use?";

enum Move {
    Read(Vec<String>),
    Search(String),
    Edit { path: String, old: String, new: String },
    Say(String),
    AnswerQuestion,
}

pub struct Coder {
    moves: VecDeque<Move>,
    /// The first CI log, as the host first showed it.
    pub first_result: Option<String>,
    /// The recall call that the model made, and what came back.
    pub recall: Option<(String, Option<String>)>,
    pub reads_again: usize,
}

pub fn prompts() -> impl Iterator<Item = String> {
    let request = |task: Task| {
        format!(
            "CI fails for the {} module; see {}. Fix it, add a test and note it in the changelog.",
            task.module(),
            task.log_path()
        )
    };
    (0..MODULES.len()).map(Task).map(request).chain([QUESTION.to_owned()])
}

fn moves(task: Task) -> [Move; 8] {
    let (function, field, module) = (task.function(), task.field(), task.module());
    let edit = |path, old: String, new: String| Move::Edit { path, old, new };
    let test = format!(
        "def test_{function}_refuses_negatives():\n    assert_refused({module}.{function}, {field}=-1)\n\n\n{}",
        task.test_line()
    );
    [
        Move::Read(vec![task.log_path()]),
        Move::Search(function.clone()),
        Move::Read(vec![task.source_path(), task.test_path()]),
        Move::Read(vec![Task(task.0 + 5).source_path()]),
        edit(task.source_path(), task.faulty_line(), task.faulty_line().replace("is not None", ">= 0")),
        edit(task.test_path(), task.test_line(), test),
        edit(
            CHANGELOG.to_owned(),
            CHANGELOG_HEADING.to_owned(),
            format!("{CHANGELOG_HEADING}\n- {function} refuses a negative {field}."),
        ),
        Move::Say(format!(
            "{function} let a negative {field} through. It now refuses one, with a test and a changelog line."
        )),
    ]
}

fn read(paths: &[String]) -> Reply {
    paths
        .iter()
        .fold(Reply::Parts(Vec::new()), |reply, path| reply.and_call("read", json!({"file_path": path})))
}

impl Coder {
    pub fn new() -> Self {
        let moves = (0..MODULES.len()).map(Task).flat_map(moves).chain([Move::AnswerQuestion]).collect();
        Self { moves, first_result: None, recall: None, reads_again: 0 }
    }

    pub fn reply(&mut self, request: &Request) -> Reply {
        if self.first_result.is_none() {
            self.first_result = request.last_result().map(str::to_owned);
        }
        let reply = match self.moves.pop_front() {
            Some(Move::Read(paths)) => read(&paths),
            Some(Move::Search(pattern)) => Reply::call("grep", json!({"pattern": pattern})),
            Some(Move::Edit { path, old, new }) if request.shows(old.trim()) => {
                Reply::call("edit", json!({"file_path": path, "old_string": old, "new_string": new}))
            }
            Some(Move::Edit { path, old, new }) => {
                // The changelog's first reading is no repeat.
                self.reads_again += usize::from(request.shows(&path));
                let reply = read(std::slice::from_ref(&path));
                self.moves.push_front(Move::Edit { path, old, new });
                reply
            }
            Some(Move::Say(text)) => Reply::say(text),
            Some(Move::AnswerQuestion) | None => self.answer_question(request),
        };
        reply.after_thinking("Let me weigh what I have seen so far before the next step. ".repeat(12))
    }

    fn answer_question(&mut self, request: &Request) -> Reply {
        let seed = Task(0).seed().to_string();
        match &mut self.recall {
            Some((_, result)) => *result = request.last_result().map(str::to_owned),
            None if request.shows(&seed) => {}
            None => {
                let arguments = json!({"turn": 1, "step": 1, "call": 1});
                self.recall = Some((format!("expand_result({arguments})"), None));
                return Reply::call("expand_result", arguments);
            }
        }
        Reply::say(if request.shows(&seed) {
            format!("It used seed {seed}.")
        } else {
            "I cannot tell.".to_owned()
        })
    }
}
