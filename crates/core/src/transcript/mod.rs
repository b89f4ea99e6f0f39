//! Everything a session has said, indexed as events arrive, and what of it is on the surface.

mod call;
mod copies;
mod lookups;
mod sizes;

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;
use stow_log::{
    Block, Body, Cause, Event, Header, Message, NestedCall, Replaced, Request, Role, Seq, Source, StepId,
    Surface,
};

pub(crate) use self::call::{Call, CallId};
use self::lookups::Lookups;
use crate::account::Account;
use crate::action::{Action, parse_arguments};
use crate::authority::Ledger;
use crate::cache::Cache;
use crate::fold::Habits;
use crate::limits::{Evidence, Meter};
use crate::size::Size;
use crate::{Act, hides_text, recall, text};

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
    pub size: Size,
    /// A message between two turns belongs to the one just ended.
    pub turn: u32,
    /// The step of a reply or a result, shortened copies included.
    pub step: Option<StepIx>,
    /// How many replies came before it.
    pub born: usize,
    /// What an entry of Stow's stands for, while it is on the surface.
    pub covers: Vec<Item>,
    pub is_visible: bool,
    /// For a message that took the place of a single other, the first in that line.
    original: Option<NodeIx>,
    /// It holds signed reasoning that its provider may refuse after a changed prefix.
    pub is_bound: bool,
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
    /// The shortened copy that the model got in its place, if it did.
    shortened: Option<NodeIx>,
    /// Another plugin has changed the result, which `result` now holds as changed.
    is_rewritten: bool,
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
    pub meter: Meter,
    pub evidence: Evidence,
    pub account: Account,
    /// The time of the latest event.
    pub now_ms: i64,
    /// Some text of Stow's in the log sends the model to a recall tool.
    pub holds_locator: bool,
    /// The call that the latest event gave its result.
    pub just_finished: Option<CallId>,
    /// No request has carried the latest step's results.
    results_are_unsent: bool,
    /// Why the host began its latest compaction.
    compaction: sizes::Trigger,
    surface_size: Size,
    preamble: Size,
    /// The recall tools' share of that.
    schemas: Size,
    /// The cache of each route that has answered, by provider and model. `cache` has taken the place of the latest's.
    caches: IndexMap<(String, String), Cache>,
    cached_route: usize,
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
            meter: Meter::default(),
            evidence: Evidence::default(),
            account: Account::default(),
            now_ms: 0,
            holds_locator: false,
            just_finished: None,
            results_are_unsent: false,
            compaction: sizes::Trigger::Human,
            surface_size: Size::default(),
            preamble: Size::default(),
            schemas: Size::default(),
            caches: IndexMap::new(),
            cached_route: 0,
            step_index: HashMap::new(),
        }
    }

    pub fn apply(&mut self, event: Event) -> Result<(), Cause> {
        self.now_ms = event.time;
        self.measure(&event.body);
        let replaced = match &event.body {
            Body::Message(message) => {
                Some(self.surface.place(event.seq, &message.placement, self.nodes.len())?)
            }
            _ => None,
        };
        let hidden: Vec<_> =
            replaced.iter().flat_map(|replaced| &replaced.hidden).map(|(seq, _)| *seq).collect();
        let effect = self.ledger.apply(&event, &hidden);
        self.mask_everywhere(&effect.masks);
        self.header.seed.observe(&event);
        self.just_finished = None;
        match (event.body, replaced) {
            (Body::Message(message), Some(replaced)) => self.add_message(event.seq, message, replaced),
            (Body::TurnStart(turn), _) => drop(self.turns.entry(turn).or_default()),
            (Body::TurnEnd { turn, reason }, _) => {
                self.turns.entry(turn).or_default().end = Some(reason);
                self.results_are_unsent = false;
            }
            (Body::StepStart(_), _) => self.results_are_unsent = false,
            (Body::Nested(call), _) => self.add_nested(call),
            (Body::Request(request), _) => self.request = request,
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

    pub fn node_at(&self, seq: Seq) -> Option<&Node> {
        self.nodes.binary_search_by_key(&seq, |node| node.seq).ok().map(|ix| &self.nodes[ix])
    }

    pub fn reply_of(&self, step: StepIx) -> &Message {
        &self.nodes[self.steps[step].reply].message
    }

    pub fn visible(&self) -> impl DoubleEndedIterator<Item = &Node> + ExactSizeIterator + Clone {
        self.surface.nodes().iter().map(|(_, node)| &self.nodes[*node])
    }

    /// The recoveries in view, with their positions.
    pub fn recoveries(&self) -> impl DoubleEndedIterator<Item = (usize, &Node)> {
        self.visible().enumerate().filter(|(_, node)| Act::of(&node.message) == Some(Act::Restore))
    }

    fn on_deepseek(&self) -> bool {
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

    fn add_message(&mut self, seq: Seq, message: Message, replaced: Replaced<NodeIx>) {
        let ix = self.nodes.len();
        let step = match &message.role {
            Role::Assistant(_) if !message.is_replacement() => Some(self.steps.len()),
            Role::Result { at, .. } => self.step_at(*at),
            _ => None,
        };
        let is_stows = message.source() == Some(&Source::Stow);
        self.holds_locator |= hides_text(&message);
        let mut covers = Vec::new();
        for &(_, hidden) in &replaced.hidden {
            let node = &mut self.nodes[hidden];
            node.is_visible = false;
            self.surface_size -= node.size;
            match (&node.message.role, node.step) {
                _ if !is_stows => node.covers = Vec::new(),
                (Role::Assistant(_), Some(step)) => covers.push(Item::Step(step)),
                (Role::User(_), _) if !node.message.is_replacement() => covers.push(Item::Message(hidden)),
                _ => covers.append(&mut node.covers),
            }
        }
        let original = match replaced.hidden[..] {
            [(_, hidden)] => self.nodes[hidden].original.or(Some(hidden)),
            _ => None,
        };
        let (size, turn, born) = (Size::of(&message), self.turn(), self.steps.len());
        let is_bound = !self.on_deepseek() && message.reply().is_some_and(|reply| reply.signed);
        self.surface_size += size;
        self.nodes.push(Node {
            seq,
            message,
            size,
            turn,
            step,
            born,
            covers,
            is_visible: true,
            original,
            is_bound,
        });
        self.measure_placed(ix, &replaced);
        match replaced.hidden[..] {
            [] => return self.index_original(ix),
            [(_, hidden)] => self.index_copy(ix, hidden),
            _ => {}
        }
        self.late_tools = false;
        let message = &self.nodes[ix].message;
        if is_stows && message.texts().next().is_some_and(|start| start.starts_with(text::NOTE_MARK)) {
            self.lookups.sealed();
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
                    self.withhold_unshown(id);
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
            .map(|(block, action)| CallRecord {
                block,
                action,
                result: None,
                shortened: None,
                is_rewritten: false,
                nested: Vec::new(),
            })
            .collect();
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
            if self.lookups.finished(&call, &self.nodes, &self.steps) {
                self.account.was_lookup();
            }
        }
    }
}
