//! Authority: the texts that govern the work, which must stay in view whatever else is hidden.

use std::borrow::Cow;

use serde_json::Value;
use stow_log::{Source, StepId};

use crate::transcript::{Action, Call, CallId, Children, NodeIx, StepIx, Transcript};

/// Above the 50 KB at which the host spills a tool result.
const OVERSIZED_BYTES: usize = 64 << 10;

/// One exact text, with its author and where to recall it.
#[derive(Clone, Debug)]
pub(crate) struct Quote<'a> {
    pub kind: Kind,
    pub place: Place,
    pub text: Cow<'a, str>,
    /// Show only an opening, and how to recall the rest.
    pub reduced: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    ChildResult,
    /// A message from an agent that is not a child of this one, which is to say its parent.
    AgentMessage,
    Skill,
    /// The model's own words to the human.
    Reply,
    RunningChild {
        id: String,
    },
    Todos,
    Plan(PlanStatus),
    Question,
    Goal {
        phase: String,
    },
    PlanFeedback,
    Answer,
    /// `outcome` is how the prompt's turn ended, if it has.
    Prompt {
        outcome: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum PlanStatus {
    Approved,
    /// Approved, but so was a later one.
    Superseded,
    NotApproved,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Place {
    /// Among a turn's messages.
    Turn(u32),
    /// In a step's reply.
    Reply(StepId),
    /// In the arguments of one of a step's calls.
    Arguments(StepId),
    Result(StepId, CallId),
    /// The host's current state, kept in no one message.
    State,
}

impl<'a> Quote<'a> {
    fn new(kind: Kind, place: Place, text: impl Into<Cow<'a, str>>) -> Self {
        let text = text.into();
        Self { kind, place, reduced: text.len() > OVERSIZED_BYTES && place != Place::State, text }
    }

    fn reduced_if(mut self, condition: bool) -> Self {
        self.reduced |= condition;
        self
    }
}

impl Kind {
    /// Under pressure the lowest gives way first: children's results first, the human's words last.
    pub fn rank(&self) -> u8 {
        match self {
            Self::ChildResult => 0,
            Self::Reply => 1,
            Self::Skill => 2,
            Self::RunningChild { .. } | Self::Todos | Self::Question => 3,
            Self::Plan(_) => 4,
            Self::AgentMessage
            | Self::Goal { .. }
            | Self::PlanFeedback
            | Self::Answer
            | Self::Prompt { .. } => 5,
        }
    }
}

/// Whether a message from this author is authority.
pub(crate) fn is_message(source: &Source) -> bool {
    use Source::{Agent, Answer, ChildSettled, Skill, User};
    matches!(source, User | Answer | ChildSettled { .. } | Agent { .. } | Skill)
}

pub(crate) fn of_message(transcript: &Transcript, node: NodeIx) -> Option<Quote<'_>> {
    let node = &transcript.nodes[node];
    let kind = match node.message.source()? {
        Source::User => {
            Kind::Prompt { outcome: transcript.turns.get(&node.turn).and_then(|turn| turn.end.clone()) }
        }
        Source::Answer => Kind::Answer,
        Source::ChildSettled { .. } => Kind::ChildResult,
        Source::Agent { sender } if transcript.children.contains(sender) => Kind::ChildResult,
        Source::Agent { .. } => Kind::AgentMessage,
        Source::Skill => Kind::Skill,
        _ => return None,
    };
    Some(Quote::new(kind, Place::Turn(node.turn), node.message.text()))
}

/// The step's text, if it closed a turn or the human spoke next.
pub(crate) fn reply(transcript: &Transcript, step: StepIx) -> Option<Quote<'_>> {
    let text = transcript.reply_of(step).text();
    (transcript.steps[step].closing && !text.trim().is_empty()).then(|| {
        Quote::new(Kind::Reply, Place::Reply(transcript.steps[step].id), text)
            .reduced_if(!is_recent_reply(transcript, step))
    })
}

/// "Do option 2" needs the list: the last three replies, and the one being answered, are kept whole.
pub(crate) fn is_recent_reply(transcript: &Transcript, step: StepIx) -> bool {
    transcript.answered == Some(step) || transcript.replies.iter().rev().take(3).any(|reply| *reply == step)
}

pub(crate) fn of_call<'a>(transcript: &'a Transcript, call: &Call<'a>) -> Vec<Quote<'a>> {
    let result = |kind| Quote::new(kind, Place::Result(call.at, call.id), call.text());
    match call.action {
        Action::Plan if call.is_finished() => plan(transcript, call),
        _ if !call.succeeded() => Vec::new(),
        Action::Ask => {
            vec![Quote::new(Kind::Question, Place::Arguments(call.at), questions(call)), result(Kind::Answer)]
        }
        Action::Skill(name) if transcript.skills.get(name) == Some(&call.id) => vec![result(Kind::Skill)],
        Action::Delegate if Children::started(&call.text()).is_none() => vec![result(Kind::ChildResult)],
        Action::JobOutput { job } if transcript.children.contains(job) => vec![result(Kind::ChildResult)],
        Action::Workflow => vec![result(Kind::ChildResult)],
        _ => Vec::new(),
    }
}

/// The goal, the todo list and the children still running, as they are now.
pub(crate) fn of_state(transcript: &Transcript) -> Vec<Quote<'_>> {
    let goal = (transcript.goal.iter())
        .map(|goal| Quote::new(Kind::Goal { phase: goal.phase.clone() }, Place::State, &goal.objective));
    let todos = (!transcript.todos.is_empty())
        .then(|| Quote::new(Kind::Todos, Place::State, crate::text::todo_list(&transcript.todos)));
    let children = transcript.children.running().map(|(id, started_by)| {
        let call = transcript.call(started_by);
        let task = call.argument("prompt").unwrap_or_default();
        Quote::new(Kind::RunningChild { id: id.to_owned() }, Place::Arguments(call.at), task)
    });
    goal.chain(todos).chain(children).collect()
}

fn plan<'a>(transcript: &'a Transcript, call: &Call<'a>) -> Vec<Quote<'a>> {
    // A dismissed review is no error either, so approval is read from the host's words.
    let is_approved = |call: &Call<'_>| call.succeeded() && call.text().starts_with("Plan approved");
    let mut later = transcript.plans.iter().filter(|id| **id > call.id).map(|id| transcript.call(*id));
    let (status, outdated) = if !is_approved(call) {
        (PlanStatus::NotApproved, later.next().is_some())
    } else if later.any(|later| is_approved(&later)) {
        (PlanStatus::Superseded, true)
    } else {
        (PlanStatus::Approved, false)
    };
    let text = call.argument("plan").unwrap_or_default();
    let mut quotes =
        vec![Quote::new(Kind::Plan(status), Place::Arguments(call.at), text).reduced_if(outdated)];
    if call
        .text()
        .trim_start_matches("Error: ")
        .starts_with("The user chose to keep planning; their feedback")
    {
        quotes.push(Quote::new(Kind::PlanFeedback, Place::Result(call.at, call.id), call.text()));
    }
    quotes
}

/// Each question with its id and options, since the answers name only those.
fn questions(call: &Call<'_>) -> String {
    fn field<'v>(value: &'v Value, key: &str) -> &'v str {
        value[key].as_str().unwrap_or_default()
    }
    let arguments = call.parsed_arguments();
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
