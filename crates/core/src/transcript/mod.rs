//! Everything a session has said, indexed as events arrive, and what of it is on the surface.

mod call;
mod lookups;

use std::collections::{BTreeMap, HashMap};

use stow_log::{
    Block, Body, Cause, Event, Header, Message, NestedCall, Replaced, Request, Role, Seq, Source, StepId,
    Surface,
};

pub(crate) use self::call::{Call, CallId};
use self::lookups::Lookups;
use crate::action::{Action, parse_arguments};
use crate::authority::Ledger;
use crate::cache::Cache;
use crate::fold::Habits;
use crate::{Tokens, recall, text};

/// Role markers and separators around each block.
pub(crate) const BLOCK_FRAMING: Tokens = Tokens(3.0);
/// The size of an image is not in the log's text; this is a typical screenshot.
pub(crate) const IMAGE: Tokens = Tokens(1000.0);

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
    pub is_visible: bool,
}

/// One reply, with the results of its calls.
#[derive(Debug)]
pub(crate) struct Step {
    pub id: StepId,
    pub reply: NodeIx,
    pub calls: Vec<CallRecord>,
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
    pub ledger: Ledger,
    pub habits: Habits,
    pub lookups: Lookups,
    pub request: Request,
    pub window: Option<u64>,
    pub cache: Cache,
    /// Tools were added in mid-history. The next replacement moves them to the head of the request.
    pub late_tools: bool,
    /// The provider's count over our estimate, for the last request.
    pub token_scale: f64,
    /// The time of the latest event.
    pub now_ms: i64,
    /// The size of a request that this route refused as too large.
    pub refused_size: Option<Tokens>,
    /// Some text of Stow's in the log sends the model to a recall tool.
    pub holds_locator: bool,
    /// The call that the latest event gave its result.
    pub just_finished: Option<CallId>,
    /// No request has carried the latest step's results.
    results_are_unsent: bool,
    surface_tokens: Tokens,
    step_index: HashMap<StepId, StepIx>,
}

impl Transcript {
    pub fn new(header: Header) -> Self {
        Self {
            ledger: Ledger::new(&header),
            header,
            nodes: Vec::new(),
            surface: Surface::default(),
            steps: Vec::new(),
            turns: BTreeMap::new(),
            habits: Habits::default(),
            lookups: Lookups::default(),
            request: Request::default(),
            window: None,
            cache: Cache::default(),
            late_tools: false,
            token_scale: 1.0,
            now_ms: 0,
            refused_size: None,
            holds_locator: false,
            just_finished: None,
            results_are_unsent: false,
            surface_tokens: Tokens(0.0),
            step_index: HashMap::new(),
        }
    }

    pub fn apply(&mut self, event: Event) -> Result<(), Cause> {
        let replaced = match &event.body {
            Body::Message(message) => {
                Some(self.surface.place(event.seq, &message.placement, self.nodes.len())?)
            }
            _ => None,
        };
        let hidden: Vec<_> =
            replaced.iter().flat_map(|replaced| &replaced.hidden).map(|(seq, _)| *seq).collect();
        self.ledger.apply(&event, &hidden);
        self.header.seed.observe(&event);
        self.now_ms = event.time;
        self.just_finished = None;
        match (event.body, replaced) {
            (Body::Message(message), Some(replaced)) => self.add_message(event.seq, message, replaced),
            (Body::TurnStart(turn), _) => drop(self.turns.entry(turn).or_default()),
            (Body::TurnEnd { turn, reason }, _) => {
                self.turns.entry(turn).or_default().end = Some(reason);
                self.results_are_unsent = false;
            }
            (Body::StepStart(_), _) => self.results_are_unsent = false,
            (Body::Attempt { status: Some(413) }, _) => self.refused_size = Some(self.context()),
            (Body::Nested(call), _) => self.add_nested(call),
            (Body::Request(request), _) => self.set_request(request),
            (Body::Window(window), _) => self.window = window,
            _ => {}
        }
        Ok(())
    }

    /// The latest step, while no request has carried its results.
    pub fn unsent_step(&self) -> Option<StepIx> {
        self.steps.len().checked_sub(1).filter(|_| self.results_are_unsent)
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
        self.preamble() + self.surface_tokens
    }

    pub fn on_deepseek(&self) -> bool {
        self.request.provider.starts_with("deepseek")
            || self.request.model.to_lowercase().contains("deepseek")
    }

    /// After any replacement the host moves later system prompts and tools to the head of the request.
    pub fn edit_rewrites_head(&self) -> bool {
        let mut prompts = self
            .visible()
            .filter(|node| node.message.role == Role::System && !node.message.blocks.is_empty());
        let head = prompts.next().map(|node| &node.message.blocks);
        self.late_tools || prompts.next_back().is_some_and(|latest| Some(&latest.message.blocks) != head)
    }

    fn set_request(&mut self, request: Request) {
        let old = &self.request;
        if (&old.provider, &old.model) != (&request.provider, &request.model) {
            self.cache = Cache::default();
            self.refused_size = None;
        } else if (&old.system, &old.tools, &old.effort) != (&request.system, &request.tools, &request.effort)
        {
            self.cache.broken_at(0);
        }
        self.request = request;
    }

    fn add_message(&mut self, seq: Seq, message: Message, replaced: Replaced<NodeIx>) {
        let ix = self.nodes.len();
        let step = match &message.role {
            Role::Assistant(_) if !message.is_replacement() => Some(self.steps.len()),
            Role::Result { at, .. } => self.step_at(*at),
            _ => None,
        };
        let is_stows = message.source() == Some(&Source::Stow);
        self.holds_locator |= is_stows && text::holds_locator(&message.text());
        let mut covers = Vec::new();
        for &(_, hidden) in &replaced.hidden {
            let node = &mut self.nodes[hidden];
            node.is_visible = false;
            self.surface_tokens = self.surface_tokens - node.tokens;
            match (&node.message.role, node.step) {
                _ if !is_stows => node.covers = Vec::new(),
                (Role::Assistant(_), Some(step)) => covers.push(Item::Step(step)),
                (Role::User(_), _) if !node.message.is_replacement() => covers.push(Item::Message(hidden)),
                _ => covers.append(&mut node.covers),
            }
        }
        let tokens = message.blocks.iter().map(|block| estimate(&message.role, block)).sum();
        let (turn, born) = (self.turn(), self.steps.len());
        self.surface_tokens += tokens;
        self.nodes.push(Node { seq, message, tokens, turn, step, born, covers, is_visible: true });
        let Some(&(_, first_hidden)) = replaced.hidden.first() else { return self.index_original(ix) };
        self.cache.broken_at(replaced.position);
        self.late_tools = false;
        self.index_replacement(ix, first_hidden);
    }

    fn index_replacement(&mut self, ix: NodeIx, original: NodeIx) {
        let node = &self.nodes[ix];
        let start = node.message.texts().next().unwrap_or_default();
        if node.message.source() == Some(&Source::Stow) && start.starts_with(text::NOTE_MARK) {
            self.lookups.sealed();
        } else if let Some((step, shape)) = node.step.zip(text::shape_of_fold(start))
            && let Some(call) = self.steps[step].calls.iter().position(|call| call.result == Some(original))
        {
            self.habits
                .folded(&Call::at(&self.nodes, &self.steps, CallId { step, call, nested: None }), shape);
            self.holds_locator = true;
        }
    }

    fn index_original(&mut self, ix: NodeIx) {
        let node = &self.nodes[ix];
        match &node.message.role {
            Role::System => {}
            Role::Developer => self.late_tools = true,
            Role::User(_) => self.turns.entry(node.turn).or_default().items.push(Item::Message(ix)),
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
                Block::Call(call) => Some((block, Action::of(&call.name, &parse_arguments(&call.arguments)))),
                _ => None,
            })
            .map(|(block, action)| CallRecord { block, action, result: None, nested: Vec::new() })
            .collect();
        let request = self.context() - node.tokens;
        if let Some(usage) = reply.usage {
            self.token_scale = usage.input() as f64 / request.0.max(1.0);
        }
        self.refused_size = self.refused_size.filter(|refused| *refused > request);
        self.cache.replied(self.surface.nodes().len(), reply.usage, self.now_ms);
        self.results_are_unsent = true;

        let step = self.steps.len();
        let turn = self.turns.entry(reply.at.turn).or_default();
        turn.items.push(Item::Step(step));
        turn.used_tools |= !calls.is_empty();
        self.step_index.insert(reply.at, step);
        self.steps.push(Step { id: reply.at, reply: ix, calls });
    }

    fn add_nested(&mut self, nested: NestedCall) {
        let last = self.steps.len().checked_sub(1);
        let Some(id) = last.and_then(|step| self.open_call(step, &nested.root_call_id)) else { return };
        let action = Action::of(&nested.name, &parse_arguments(&nested.arguments));
        let siblings = &mut self.steps[id.step].calls[id.call].nested;
        siblings.push((nested, action));
        let nested = Some(siblings.len() - 1);
        self.index_finished(CallId { nested, ..id });
    }

    /// The first call of `step` with this id that has no result yet. Ids recur across steps.
    fn open_call(&self, step: StepIx, call_id: &str) -> Option<CallId> {
        self.calls_with_id(step, call_id).find(|call| !call.is_finished()).map(|call| call.id)
    }

    fn index_finished(&mut self, id: CallId) {
        self.just_finished = Some(id);
        let call = Call::at(&self.nodes, &self.steps, id);
        if call.succeeded() {
            let recalled = recall::results_asked_for(self, &call);
            self.habits.finished(&call, recalled.into_iter(), |id| Call::at(&self.nodes, &self.steps, id));
            self.lookups.finished(&call, &self.nodes, &self.steps);
        }
    }
}

/// About how many tokens one block of a message adds to a request.
pub fn estimate(role: &Role, block: &Block) -> Tokens {
    let content = match block {
        Block::Text(text) | Block::Reasoning(text) => Tokens::of_bytes(text.len()),
        Block::Call(call) => Tokens::of_bytes(call.name.len() + call.arguments.len()),
        Block::Opaque(_) if *role == Role::Developer => Tokens(0.0),
        Block::Image(_) | Block::Opaque(_) => IMAGE,
    };
    content + BLOCK_FRAMING
}
