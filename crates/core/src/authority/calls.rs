//! Authority that arrives through tool calls: answers, plans, skills, and children's tasks and results.

use serde_json::Value;
use stow_log::{Message, NestedCall, Seq, StepId};

use super::record::Standing;
use super::{Address, Kind, Ledger, Origin, Place, Record, RecordIx};
use crate::Control;
use crate::action::{Action, input_text, parse_arguments, started_child};
use crate::privacy::Shown;

/// A call of the latest step that has no result yet.
#[derive(Debug)]
pub(super) struct OpenCall {
    id: String,
    name: String,
    address: Address,
    reply: Seq,
    /// With its arguments, if it can bear on authority.
    action: Option<(Action, Value)>,
    nested_calls: usize,
    /// What its program learnt, which only its result can show.
    nested_records: Vec<RecordIx>,
}

struct Finished<'a> {
    seq: Seq,
    name: &'a str,
    address: Address,
    arguments: &'a Value,
    is_error: bool,
    result: &'a str,
}

fn governing(name: &str, arguments: &str) -> Option<(Action, Value)> {
    Action::may_govern(name).then(|| {
        let arguments = parse_arguments(arguments);
        (Action::of(name, &arguments), arguments)
    })
}

impl Ledger {
    pub(super) fn open_calls(&mut self, reply: Seq, at: StepId, message: &Message) {
        let calls = message.calls().enumerate().map(|(call, made)| OpenCall {
            id: made.id.clone(),
            name: made.name.clone(),
            address: Address { at, call, nested: None },
            reply,
            action: governing(&made.name, &made.arguments),
            nested_calls: 0,
            nested_records: Vec::new(),
        });
        self.open_calls = calls.collect();
    }

    /// State that changes while a call is open was set by that call, whose arguments show it.
    pub(super) fn hold_by_open_call(&mut self, record: Option<RecordIx>) {
        if let Some((ix, reply)) = record.zip(self.open_calls.first().map(|call| call.reply)) {
            self.hold(ix, reply);
        }
    }

    pub(super) fn finish_direct(&mut self, seq: Seq, call_id: &str, is_error: bool, message: &Message) {
        let Some(at) = self.open_calls.iter().position(|call| call.id == call_id) else { return };
        let OpenCall { name, address, reply, action, nested_records, .. } = self.open_calls.remove(at);
        if !nested_records.is_empty() {
            let (source, result) =
                (action.as_ref().map_or_default(|(_, code)| input_text(&code.to_string())), message.text());
            let shown = Shown::in_texts([&source, &result]);
            for ix in nested_records {
                let record = &self.records[ix];
                if matches!(record.kind, Kind::Contract | Kind::Progress) || shown.covers(&record.text) {
                    self.hold(ix, seq);
                } else {
                    self.demote(Some(ix), Standing::Retired);
                }
            }
        }
        let Some((action, arguments)) = action else { return };
        let first = self.records.len();
        self.note_call(
            &action,
            &Finished { seq, name: &name, address, arguments: &arguments, is_error, result: &message.text() },
        );
        for ix in first..self.records.len() {
            self.hold(ix, if matches!(self.records[ix].place, Place::Arguments(_)) { reply } else { seq });
        }
    }

    pub(super) fn finish_nested(&mut self, seq: Seq, call: &NestedCall) {
        let Some(at) = self.open_calls.iter().position(|open| open.id == call.root_call_id) else { return };
        let outer = &mut self.open_calls[at];
        let address = Address { nested: Some(outer.nested_calls), ..outer.address };
        outer.nested_calls += 1;
        let Some((action, arguments)) = governing(&call.name, &call.arguments) else { return };
        let first = self.records.len();
        self.note_call(
            &action,
            &Finished {
                seq,
                name: &call.name,
                address,
                arguments: &arguments,
                is_error: call.is_error,
                result: &call.text,
            },
        );
        self.open_calls[at].nested_records.extend(first..self.records.len());
    }

    pub(super) fn child_finished(&mut self, id: &str) {
        let task = self.children.get_mut(id).and_then(Option::take);
        self.demote(task, Standing::Retired);
    }

    fn note_call(&mut self, action: &Action, call: &Finished<'_>) {
        let at = call.address.at;
        let origin = Some(Origin::Step(at));
        let result = |kind| Record::new(kind, call.seq, at.turn, Place::Result(call.address), call.result);
        let given = |kind, text: &str| Record::new(kind, call.seq, at.turn, Place::Arguments(at), text);
        let argument = |key: &str| call.arguments[key].as_str().unwrap_or_default();
        match action {
            Action::Plan => {
                // A dismissed review is no error either, so approval is read from the host's words.
                let is_approved = !call.is_error && call.result.starts_with("Plan approved");
                for earlier in self.plans.clone() {
                    if is_approved || self.records[earlier].kind == Kind::Proposal {
                        self.demote(Some(earlier), Standing::Superseded);
                    }
                }
                let plan = self.add(
                    given(if is_approved { Kind::Plan } else { Kind::Proposal }, argument("plan")),
                    origin,
                );
                self.plans.push(plan);
                if call
                    .result
                    .trim_start_matches("Error: ")
                    .starts_with("The user chose to keep planning; their feedback")
                {
                    self.add(result(Kind::PlanFeedback), origin);
                }
            }
            _ if call.is_error => {}
            _ if Control::named(call.name).is_some() => {
                self.note_control(call.seq, call.address, call.result)
            }
            Action::Ask => {
                let question = self.add(given(Kind::Question, &questions(call.arguments)), origin);
                self.add(Record { answers: Some(question), ..result(Kind::Answer) }, origin);
            }
            Action::Skill(name) => {
                let skill = self.add(result(Kind::Skill), origin);
                let earlier = self.skills.insert(name.clone(), skill);
                self.demote(earlier, Standing::Retired);
            }
            Action::Delegate => match started_child(call.result) {
                Some(id) => self.child_started(id, given(Kind::Task, argument("prompt"))),
                None => drop(self.add(result(Kind::ChildResult), origin)),
            },
            Action::Send { agent } if self.children.get(agent) == Some(&None) => {
                self.child_started(agent, given(Kind::Task, argument("message")));
            }
            Action::JobOutput { job }
                if self.children.contains_key(job) && !call.result.contains("[status: running") =>
            {
                self.child_finished(job);
                self.add(result(Kind::ChildResult).about(job), origin);
            }
            Action::Workflow => drop(self.add(result(Kind::ChildResult), origin)),
            _ => {}
        }
    }

    fn child_started(&mut self, id: &str, task: Record) {
        self.child_finished(id);
        let task = self.add(task.about(id), None);
        self.children.insert(id.to_owned(), Some(task));
    }
}

/// Each question with its id and options, since the answers name only those.
fn questions(arguments: &Value) -> String {
    fn field<'v>(value: &'v Value, key: &str) -> &'v str {
        value[key].as_str().unwrap_or_default()
    }
    let mut lines = Vec::new();
    for question in arguments["questions"].as_array().into_iter().flatten() {
        lines.push(format!("{}: {}", field(question, "id"), field(question, "question")));
        for option in question["options"].as_array().into_iter().flatten() {
            lines.push(match field(option, "description") {
                "" => format!("- {}", field(option, "label")),
                description => format!("- {}: {description}", field(option, "label")),
            });
        }
    }
    lines.join("\n")
}
