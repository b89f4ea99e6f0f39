//! Builds a session's events in the host's order, and writes the core's edits back as events.

use std::sync::Arc;

use serde_json::{Value, json};
use stow_core::{NoSpills, Plan, Reach, RecallError, Session, Settings, Tool};
use stow_log::{
    Block, Body, Edit, Event, Header, Message, NestedCall, Placement, Reply, Request, Role, Seq, Source,
    StepId, Surface, ToolCall,
};

pub const NOW_MS: i64 = 1_799_000_000_000;

pub struct Call {
    pub name: &'static str,
    pub arguments: Value,
    /// `None` leaves the call unanswered; a text starting with `Error: ` is an error.
    pub result: Option<String>,
}

pub fn call(name: &'static str, arguments: Value, result: impl Into<String>) -> Call {
    Call { name, arguments, result: Some(result.into()) }
}

pub fn bash(command: &str, output: impl Into<String>) -> Call {
    call("bash", json!({"command": command, "description": "Run"}), output)
}

pub fn read(path: &str, text: &str) -> Call {
    let numbered: String =
        text.lines().enumerate().map(|(at, line)| format!("{}: {line}\n", at + 1)).collect();
    let total = text.lines().count();
    call(
        "read",
        json!({"file_path": path}),
        format!(
            "<path>/ws/{path}</path>\n<type>file</type>\n<content>\n{numbered}\n(End of file - total {total} lines)\n</content>"
        ),
    )
}

pub fn edit(path: &str, old: &str, new: &str) -> Call {
    call(
        "edit",
        json!({"file_path": path, "old_string": old, "new_string": new}),
        format!("The file /ws/{path} has been updated successfully."),
    )
}

pub fn source(name: &str, lines: usize) -> String {
    (1..=lines).map(|line| format!("let {name}_{line} = compute({line});\n")).collect()
}

pub fn message(role: Role, text: &str) -> Message {
    Message {
        role,
        blocks: vec![Block::Text(text.to_owned())],
        placement: Placement::Append,
        id: Some(String::new()),
    }
}

pub struct Stream {
    pub session: Session,
    pub header: Header,
    pub settings: Arc<Settings>,
    pub events: Vec<Event>,
    pub surface: Surface<Message>,
    pub reach: Option<Reach>,
    pub at: StepId,
    pub time: i64,
    pub signs_reasoning: bool,
    pub edits: Vec<Edit>,
    pub warnings: Vec<String>,
    pending: Vec<Message>,
}

impl Stream {
    pub fn new(settings: Value) -> Self {
        Self::with(settings, json!({"version": 4, "id": "s"}), "deepseek-flash")
    }

    /// At prices that make a seal pay almost at once.
    pub fn eager() -> Self {
        Self::new(Self::eager_prices())
    }

    pub fn eager_prices() -> Value {
        let dear = json!({"hit": 0.9, "miss": 1, "output": 0});
        json!({"prices": {"deepseek-flash": dear, "claude": dear}})
    }

    pub fn with(settings: Value, header: Value, model: &str) -> Self {
        let (settings, header) =
            (Arc::new(Settings::parse(&settings).unwrap()), Header::parse(&header.to_string()).unwrap());
        let mut stream = Self {
            session: Session::new(header.clone(), Arc::clone(&settings)),
            header,
            settings,
            events: Vec::new(),
            surface: Surface::default(),
            reach: Some(Reach::Direct),
            at: StepId::default(),
            time: NOW_MS,
            signs_reasoning: false,
            edits: Vec::new(),
            warnings: Vec::new(),
            pending: Vec::new(),
        };
        stream.append(message(Role::System, "You are a coding agent."));
        stream.route(model);
        stream
    }

    pub fn route(&mut self, model: &str) {
        self.push(Body::Request(Request {
            provider: "gateway".into(),
            model: model.into(),
            ..Request::default()
        }));
    }

    pub fn push(&mut self, body: Body) -> Seq {
        let event = Event { seq: Seq(self.events.len() as u64), time: self.time, body };
        if let Body::Message(message) = &event.body {
            self.surface.place(event.seq, &message.placement, message.clone()).unwrap();
        }
        self.events.push(event.clone());
        self.session.apply(event).unwrap();
        Seq(self.events.len() as u64 - 1)
    }

    pub fn append(&mut self, message: Message) -> Seq {
        self.push(Body::Message(message))
    }

    /// A message that the next step takes in.
    pub fn hear(&mut self, source: Source, text: &str) {
        self.pending.push(message(Role::User(source), text));
    }

    pub fn prompt(&mut self, text: &str) {
        self.at = StepId { turn: self.at.turn + 1, step: 0 };
        self.push(Body::TurnStart(self.at.turn));
        self.hear(Source::User, text);
    }

    pub fn write(&mut self, plan: Plan) {
        self.warnings.extend(plan.warnings);
        for edit in plan.edits {
            self.append(edit.message());
            self.edits.push(edit);
        }
    }

    /// Everything up to the request.
    pub fn prepare(&mut self) {
        self.write(self.session.before_step(self.reach));
        self.write(self.session.before_request(self.reach));
        self.at.step += 1;
        self.push(Body::StepStart(self.at));
        for message in std::mem::take(&mut self.pending) {
            self.append(message);
        }
    }

    pub fn answer(&mut self, reasoning: &str, text: &str, calls: Vec<Call>) {
        // Ids recur from step to step, as some providers' do.
        let id = |at: usize| format!("call_{at}");
        let words = [Block::Reasoning(reasoning.to_owned()), Block::Text(text.to_owned())]
            .into_iter()
            .zip([reasoning, text]);
        let made = calls.iter().enumerate().map(|(at, call)| {
            Block::Call(ToolCall {
                id: id(at),
                name: call.name.into(),
                arguments: call.arguments.to_string(),
            })
        });
        let role = Role::Assistant(Reply { at: self.at, usage: None, signed: self.signs_reasoning });
        self.append(Message {
            blocks: words.filter(|(_, text)| !text.is_empty()).map(|(block, _)| block).chain(made).collect(),
            ..message(role, "")
        });
        for (at, result) in calls.into_iter().enumerate().filter_map(|(at, call)| Some((at, call.result?))) {
            self.append(message(
                Role::Result { at: self.at, call_id: id(at), is_error: result.starts_with("Error: ") },
                &result,
            ));
        }
    }

    /// A program that makes these calls and returns `result`.
    pub fn program(&mut self, code: &str, calls: impl IntoIterator<Item = Call>, result: &str) {
        self.step(
            "",
            [Call { result: None, ..call("run_code", json!({"code": code, "description": "Work"}), "") }],
        );
        for inner in calls {
            let (name, arguments, text) =
                (inner.name.into(), inner.arguments.to_string(), inner.result.unwrap());
            self.push(Body::Nested(NestedCall {
                root_call_id: "call_0".into(),
                name,
                arguments,
                is_error: false,
                text,
            }));
        }
        let is_error = result.starts_with("Error: ");
        self.append(message(Role::Result { at: self.at, call_id: "call_0".into(), is_error }, result));
    }

    pub fn step(&mut self, text: &str, calls: impl IntoIterator<Item = Call>) {
        self.prepare();
        self.answer("", text, calls.into_iter().collect());
    }

    pub fn end(&mut self, reason: &str) {
        self.push(Body::TurnEnd { turn: self.at.turn, reason: reason.into() });
    }

    pub fn say(&mut self, text: &str) {
        self.step(text, []);
        self.end("completed");
    }

    /// A turn that makes these calls, one a step, and reads enough for the next turn to seal it.
    pub fn work(&mut self, prompt: &str, calls: impl IntoIterator<Item = Call>) {
        self.prompt(prompt);
        calls.into_iter().for_each(|call| self.step("", [call]));
        self.bulk();
        self.say(&format!("Finished turn {}.", self.at.turn));
    }

    pub fn bulk(&mut self) {
        self.step("", [read("bulk.rs", &source(&format!("bulk{}x{}", self.at.turn, self.at.step), 900))]);
        self.step("", [bash("true", "")]);
    }

    /// The first request of a new turn.
    pub fn next_request(&mut self) -> String {
        self.prompt("Next.");
        self.prepare();
        let seen = self.view();
        self.answer("", "Yes.", Vec::new());
        self.end("completed");
        seen
    }

    /// Another author replaces the nodes at these positions.
    pub fn replace(&mut self, positions: std::ops::Range<usize>, role: Role, text: &str) {
        let hidden: Vec<_> = self.surface.nodes()[positions].iter().map(|(seq, _)| *seq).collect();
        let placement = Placement::Replace {
            start: hidden[0],
            end: hidden[hidden.len() - 1],
            cites: hidden.iter().map(|seq| *seq..=*seq).collect(),
        };
        self.append(Message { placement, ..message(role, text) });
    }

    pub fn compact(&mut self) {
        self.replace(1..self.surface.nodes().len(), Role::User(Source::Checkpoint), "A summary.");
    }

    pub fn view(&self) -> String {
        let text = |block: &Block| match block {
            Block::Text(text) | Block::Reasoning(text) => format!("{text}\n"),
            Block::Call(call) => format!("{}\n", stow_core::input_text(&call.arguments)),
            _ => String::new(),
        };
        self.surface.nodes().iter().flat_map(|(_, message)| &message.blocks).map(text).collect()
    }

    /// Stow's messages on the surface.
    pub fn tape(&self) -> String {
        let stows =
            self.surface.nodes().iter().filter(|(_, message)| message.source() == Some(&Source::Stow));
        stows.map(|(_, message)| format!("{}\n\n", message.text())).collect()
    }

    pub fn recall(&self, tool: Tool, arguments: Value) -> Result<String, RecallError> {
        self.session.recall(tool, &arguments, Reach::Direct, &NoSpills).map(|page| page.text)
    }

    pub fn recall_all(&self, tool: Tool, mut arguments: Value) -> String {
        let mut whole = String::new();
        for page in 1.. {
            arguments["page"] = json!(page);
            let text = self.recall(tool, arguments.clone()).unwrap();
            assert!(text.len() < 45_000, "the host would spill this page");
            let (heading, body) = text.split_once('\n').unwrap();
            whole += body;
            if !heading.contains("; next: ") {
                break;
            }
        }
        whole
    }
}
