//! Everything a session has said, indexed as events arrive, and what of it is on the surface.

mod action;
mod call;
mod children;

use std::collections::{BTreeMap, HashMap};

use stow_log::{
    Block, Body, Cause, Event, Goal, Header, Message, NestedCall, Placement, Request, Role, Seq, Source,
    StepId, Surface, Todo,
};

pub(crate) use action::{Action, Exit};
pub(crate) use call::{Call, CallId};
pub(crate) use children::Children;

use crate::Tokens;
use crate::cache::Cache;

/// Role markers and separators around each block.
pub(crate) const BLOCK_FRAMING: Tokens = Tokens(3.0);
/// The size of an image is not in the log's text; this is a typical screenshot.
const OPAQUE_BLOCK: Tokens = Tokens(1000.0);

/// A position in [`Transcript::nodes`].
pub(crate) type NodeIx = usize;
/// A position in [`Transcript::steps`].
pub(crate) type StepIx = usize;

/// A piece of the conversation as it first happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Item {
    Step(StepIx),
    /// A user-role message.
    Message(NodeIx),
}

/// A message that is or was on the surface.
#[derive(Debug)]
pub(crate) struct Node {
    pub seq: Seq,
    pub message: Message,
    pub tokens: Tokens,
    /// A message between two turns belongs to the one just ended.
    pub turn: u32,
    /// The step of a reply or a result, shortened copies included.
    pub step: Option<StepIx>,
    /// How many replies came before it.
    pub born: usize,
    /// What an entry of Stow's stands for, while it is on the surface.
    pub covers: Vec<Item>,
}

/// One reply, with the results of its calls.
#[derive(Debug)]
pub(crate) struct Step {
    pub id: StepId,
    pub reply: NodeIx,
    pub calls: Vec<CallRecord>,
    /// The model stopped here, or the human spoke next.
    pub closing: bool,
}

#[derive(Debug)]
pub(crate) struct CallRecord {
    block: usize,
    action: Action,
    /// The original, never a shortened copy.
    result: Option<NodeIx>,
    nested: Vec<(NestedCall, Action)>,
}

#[derive(Debug, Default)]
pub(crate) struct Turn {
    pub items: Vec<Item>,
    pub end: Option<String>,
    pub used_tools: bool,
}

#[derive(Debug)]
pub(crate) struct Transcript {
    pub header: Header,
    pub nodes: Vec<Node>,
    pub surface: Surface<NodeIx>,
    pub steps: Vec<Step>,
    pub turns: BTreeMap<u32, Turn>,
    /// The closing steps that have text, oldest first.
    pub replies: Vec<StepIx>,
    /// The reply that the human's latest message answers.
    pub answered: Option<StepIx>,
    /// In a child, its first own prompt, which its parent wrote.
    pub delegated_prompt: Option<NodeIx>,
    /// Every plan put to the human, oldest first.
    pub plans: Vec<CallId>,
    /// The latest load of each skill, by its arguments.
    pub skills: HashMap<String, CallId>,
    pub children: Children,
    pub todos: Vec<Todo>,
    pub goal: Option<Goal>,
    pub request: Request,
    pub window: Option<u64>,
    pub cache: Cache,
    /// Tools were added in mid-history. The next replacement moves them to the head of the request.
    pub late_tools: bool,
    /// The provider's count over our estimate, for the last request.
    pub token_scale: f64,
    /// The time of the latest event.
    pub now_ms: i64,
    step_index: HashMap<StepId, StepIx>,
}

impl Transcript {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            nodes: Vec::new(),
            surface: Surface::default(),
            steps: Vec::new(),
            turns: BTreeMap::new(),
            replies: Vec::new(),
            answered: None,
            delegated_prompt: None,
            plans: Vec::new(),
            skills: HashMap::new(),
            children: Children::default(),
            todos: Vec::new(),
            goal: None,
            request: Request::default(),
            window: None,
            cache: Cache::default(),
            late_tools: false,
            token_scale: 1.0,
            now_ms: 0,
            step_index: HashMap::new(),
        }
    }

    pub fn apply(&mut self, event: Event) -> Result<(), Cause> {
        if self.header.seed.observe(&event) {
            self.delegated_prompt = None;
        }
        self.now_ms = event.time;
        match event.body {
            Body::TurnStart(turn) => drop(self.turns.entry(turn).or_default()),
            Body::TurnEnd { turn, reason } => {
                self.turns.entry(turn).or_default().end = Some(reason);
                self.close_last_step();
            }
            Body::Message(message) => self.add_message(event.seq, message)?,
            Body::Nested(call) => self.add_nested(call),
            Body::Request(request) => self.set_request(request),
            Body::Window(window) => self.window = window,
            Body::Todos(todos) => self.todos = todos,
            Body::Goal(goal) => self.goal = goal,
            _ => {}
        }
        Ok(())
    }

    pub fn turn(&self) -> u32 {
        self.turns.last_key_value().map_or(0, |(number, _)| *number)
    }

    pub fn step_at(&self, id: StepId) -> Option<StepIx> {
        self.step_index.get(&id).copied()
    }

    pub fn reply_of(&self, step: StepIx) -> &Message {
        &self.nodes[self.steps[step].reply].message
    }

    pub fn visible(&self) -> impl DoubleEndedIterator<Item = &Node> + ExactSizeIterator {
        self.surface.nodes().iter().map(|(_, node)| &self.nodes[*node])
    }

    /// What a request carries outside the surface.
    pub fn preamble(&self) -> Tokens {
        Tokens::of_bytes(self.request.tools.len() + self.request.system.as_ref().map_or(0, String::len))
    }

    pub fn context(&self) -> Tokens {
        self.preamble() + self.visible().map(|node| node.tokens).sum()
    }

    pub fn on_deepseek(&self) -> bool {
        self.request.provider.starts_with("deepseek")
            || self.request.model.to_lowercase().contains("deepseek")
    }

    fn set_request(&mut self, request: Request) {
        let old = &self.request;
        if (&old.provider, &old.model, &old.system, &old.tools)
            != (&request.provider, &request.model, &request.system, &request.tools)
        {
            self.cache.broken_at(0);
        }
        self.request = request;
    }

    fn add_message(&mut self, seq: Seq, message: Message) -> Result<(), Cause> {
        let ix = self.nodes.len();
        let replaced = self.surface.place(seq, &message.placement, ix)?;
        let is_original = message.placement == Placement::Append;
        let step = match &message.role {
            Role::Assistant(_) if is_original => Some(self.steps.len()),
            Role::Result { at, .. } => self.step_at(*at),
            _ => None,
        };
        let mut covers = Vec::new();
        if message.source() == Some(&Source::Stow) {
            for (_, hidden) in replaced.hidden {
                let node = &mut self.nodes[hidden];
                match (&node.message.role, node.step) {
                    (Role::Assistant(_), Some(step)) => covers.push(Item::Step(step)),
                    (Role::User(_), _) if node.message.placement == Placement::Append => {
                        covers.push(Item::Message(hidden));
                    }
                    _ => covers.append(&mut node.covers),
                }
            }
        }
        let (tokens, turn, born) = (estimate(&message), self.turn(), self.steps.len());
        self.nodes.push(Node { seq, message, tokens, turn, step, born, covers });
        if is_original {
            self.index_original(ix);
        } else {
            self.cache.broken_at(replaced.position);
            self.late_tools = false;
        }
        Ok(())
    }

    fn index_original(&mut self, ix: NodeIx) {
        let node = &self.nodes[ix];
        match &node.message.role {
            Role::System => {}
            Role::Developer => self.late_tools = true,
            Role::User(source) => {
                self.children.observe_message(source, &node.message);
                self.turns.entry(node.turn).or_default().items.push(Item::Message(ix));
                if *source == Source::User {
                    if self.header.delegated && self.header.seed.is_own(node.seq) {
                        self.delegated_prompt.get_or_insert(ix);
                    }
                    self.close_last_step();
                    self.answered = self.replies.last().copied();
                }
            }
            Role::Assistant(_) => self.add_step(ix),
            Role::Result { call_id, .. } => {
                if let Some(id) = node.step.and_then(|step| self.open_call(step, call_id)) {
                    self.steps[id.step].calls[id.call].result = Some(ix);
                    self.index_finished(id);
                }
            }
        }
    }

    fn add_step(&mut self, ix: NodeIx) {
        let node = &self.nodes[ix];
        let Some(reply) = node.message.reply() else { return };
        let calls: Vec<_> = (node.message.blocks.iter().enumerate())
            .filter_map(|(block, content)| match content {
                Block::Call(call) => Some((block, Action::of(&call.name, &call.arguments))),
                _ => None,
            })
            .map(|(block, action)| CallRecord { block, action, result: None, nested: Vec::new() })
            .collect();
        if let Some(usage) = reply.usage {
            self.token_scale = usage.input() as f64 / (self.context() - node.tokens).0.max(1.0);
        }
        self.cache.replied(self.surface.nodes().len(), reply.usage, self.now_ms);

        let (step, closing) = (self.steps.len(), calls.is_empty());
        let turn = self.turns.entry(reply.at.turn).or_default();
        turn.items.push(Item::Step(step));
        turn.used_tools |= !closing;
        self.step_index.insert(reply.at, step);
        self.steps.push(Step { id: reply.at, reply: ix, calls, closing: false });
        if closing {
            self.close_last_step();
        }
    }

    fn close_last_step(&mut self) {
        let Some(last) = self.steps.len().checked_sub(1) else { return };
        let was_closing = std::mem::replace(&mut self.steps[last].closing, true);
        if !was_closing && !self.reply_of(last).text().trim().is_empty() {
            self.replies.push(last);
        }
    }

    fn add_nested(&mut self, nested: NestedCall) {
        let last = self.steps.len().checked_sub(1);
        let Some(id) = last.and_then(|step| self.open_call(step, &nested.root_call_id)) else { return };
        let action = Action::of(&nested.name, &nested.arguments);
        let siblings = &mut self.steps[id.step].calls[id.call].nested;
        siblings.push((nested, action));
        let nested = Some(siblings.len() - 1);
        self.index_finished(CallId { nested, ..id });
    }

    /// The first call of `step` with this id that has no result yet. Ids recur across steps.
    fn open_call(&self, step: StepIx, call_id: &str) -> Option<CallId> {
        let mut calls = self.reply_of(step).calls().zip(&self.steps[step].calls);
        let call = calls.position(|(call, record)| call.id == call_id && record.result.is_none())?;
        Some(CallId { step, call, nested: None })
    }

    fn index_finished(&mut self, id: CallId) {
        let call = Call::at(&self.nodes, &self.steps, id);
        self.children.observe_call(&call);
        match call.action {
            Action::Plan => self.plans.push(id),
            Action::Skill(name) if call.succeeded() => drop(self.skills.insert(name.clone(), id)),
            _ => {}
        }
    }
}

fn estimate(message: &Message) -> Tokens {
    let block = |block: &Block| match block {
        Block::Text(text) | Block::Reasoning(text) => Tokens::of_bytes(text.len()),
        Block::Call(call) => Tokens::of_bytes(call.name.len() + call.arguments.len()),
        Block::Opaque(_) if message.role == Role::Developer => Tokens(0.0),
        Block::Opaque(_) => OPAQUE_BLOCK,
    };
    message.blocks.iter().map(|content| block(content) + BLOCK_FRAMING).sum()
}
