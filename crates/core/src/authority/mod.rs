//! Authority: the texts that govern the work, which must stay in view whatever else is hidden.
//!
//! The [`Ledger`] lists them as events arrive and tracks which messages show each. It keeps no other
//! text, so the audit can stream a log through it.

mod calls;
mod contract;
mod holding;
mod quote;
mod record;
mod rewriting;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use stow_log::{Body, Event, Goal, Header, Message, Role, Seed, Seq, Source, StepId};

use self::calls::OpenCall;
pub use self::holding::Effect;
pub(crate) use self::quote::{Extent, Quote, Status};
use self::record::Standing;
pub(crate) use self::record::{Address, Place, RecordIx};
pub use self::record::{Kind, Record};
use crate::{Command, text};

/// The piece of the conversation that a record came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Message(Seq),
    Step(StepId),
}

/// The latest reply, while it may yet prove to be one that the human answers.
#[derive(Debug)]
struct Remark {
    seq: Seq,
    at: StepId,
    text: String,
    is_visible: bool,
}

#[derive(Debug)]
pub struct Ledger {
    records: Vec<Record>,
    by_origin: HashMap<Origin, Vec<RecordIx>>,
    by_turn: HashMap<(Kind, u32), Vec<RecordIx>>,
    /// What each message on the surface shows.
    held_by: HashMap<Seq, Vec<RecordIx>>,
    /// The sources whose original message has been hidden, by how their text starts.
    displaced: HashMap<Box<[u8]>, BTreeSet<RecordIx>>,
    /// The sources that no message shows any more.
    lost: BTreeSet<RecordIx>,
    /// The sources that Stow shows only in part, or only by their turn, each with the message that does.
    shortened: BTreeMap<RecordIx, Seq>,
    last_recovery: Option<Seq>,
    /// The id and text of each message of Stow's on the surface, to tell what another plugin changes in it.
    stows: HashMap<Seq, (Option<String>, String)>,

    seed: Seed,
    is_delegated: bool,
    has_own_reply: bool,
    turn: u32,
    turn_ends: BTreeMap<u32, String>,
    remark: Option<Remark>,
    open_calls: Vec<OpenCall>,
    replies: Vec<RecordIx>,
    /// The reply that the human's latest message answers.
    answered: Option<RecordIx>,
    /// In a child, its first own prompt, which its parent wrote.
    delegated_prompt: Option<RecordIx>,
    plans: Vec<RecordIx>,
    skills: HashMap<String, RecordIx>,
    /// By session id or job id, each with its task while it runs.
    children: IndexMap<String, Option<RecordIx>>,
    goal: Option<RecordIx>,
    todos: Option<RecordIx>,
    contract: Option<RecordIx>,
    progress: Option<RecordIx>,
    instructions: Vec<RecordIx>,
}

impl Ledger {
    pub fn new(header: &Header) -> Self {
        Self {
            records: Vec::new(),
            by_origin: HashMap::new(),
            by_turn: HashMap::new(),
            held_by: HashMap::new(),
            displaced: HashMap::new(),
            lost: BTreeSet::new(),
            shortened: BTreeMap::new(),
            last_recovery: None,
            stows: HashMap::new(),
            has_own_reply: false,
            seed: header.seed,
            is_delegated: header.delegated,
            turn: 0,
            turn_ends: BTreeMap::new(),
            remark: None,
            open_calls: Vec::new(),
            replies: Vec::new(),
            answered: None,
            delegated_prompt: None,
            plans: Vec::new(),
            skills: HashMap::new(),
            children: IndexMap::new(),
            goal: None,
            todos: None,
            contract: None,
            progress: None,
            instructions: Vec::new(),
        }
    }

    /// `hidden` lists the messages that this event took the place of.
    pub fn apply(&mut self, event: &Event, hidden: &[Seq]) -> Effect {
        if self.seed.observe(event) {
            (self.delegated_prompt, self.has_own_reply) = (None, false);
        }
        match &event.body {
            Body::TurnStart(turn) => self.turn = *turn,
            Body::TurnEnd { turn, reason } => {
                self.turn_ends.insert(*turn, reason.clone());
                self.close_remark();
            }
            Body::Goal(goal) => self.set_goal(event.seq, goal.as_ref()),
            Body::Todos(todos) => self.set_todos(event.seq, text::todo_list(todos)),
            Body::Nested(call) => self.finish_nested(event.seq, call),
            Body::Message(message) if message.is_replacement() => {
                return self.replace(event.seq, message, hidden);
            }
            Body::Message(message) => return self.append(event.seq, message),
            body if Command::of(body) == Some(Command::Guard(false)) => self.retire_contract(),
            _ => {}
        }
        Effect::default()
    }

    pub fn record(&self, ix: usize) -> &Record {
        &self.records[ix]
    }

    /// The sources that were in view and are not now, oldest first.
    pub fn lost(&self) -> impl Iterator<Item = (usize, &Record)> {
        self.lost.iter().map(|ix| (*ix, &self.records[*ix]))
    }

    pub fn is_lost(&self, ix: usize) -> bool {
        self.lost.contains(&ix)
    }

    /// Whether a replacement has hidden a source since the last recovery.
    /// A child gets nothing of what its parent lost before its own first reply.
    pub fn needs_recovery(&self) -> bool {
        let is_due = |seq| self.seed.is_own(seq) || !self.is_delegated || self.has_own_reply;
        self.lost()
            .any(|(_, record)| record.lost_by > self.last_recovery && record.lost_by.is_some_and(is_due))
    }

    /// The sources that Stow has shortened, oldest first, each with the message that stands for it.
    pub(crate) fn shortened(&self) -> impl Iterator<Item = (&Record, Seq)> {
        self.shortened.iter().map(|(ix, holder)| (&self.records[*ix], *holder))
    }

    /// What this message shows, in whole or in part.
    pub(crate) fn held_by(&self, seq: Seq) -> &[RecordIx] {
        self.held_by.get(&seq).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn is_delegated_prompt(&self, seq: Seq) -> bool {
        self.delegated_prompt.is_some_and(|ix| self.records[ix].seq == seq)
    }

    pub(crate) fn shows_authority(&self, seq: Seq) -> bool {
        self.held_by.contains_key(&seq)
    }

    pub(crate) fn records_of(&self, origin: Origin) -> impl Iterator<Item = RecordIx> {
        self.by_origin.get(&origin).into_iter().flatten().copied()
    }

    /// The step's text, if it closed a turn or the human spoke next.
    pub(crate) fn reply_at(&self, step: StepId) -> Option<RecordIx> {
        self.records_of(Origin::Step(step)).find(|ix| self.records[*ix].kind == Kind::Reply)
    }

    /// "Do option 2" needs the list: the last three replies, and the one being answered, are kept whole.
    pub(crate) fn is_recent_reply(&self, ix: RecordIx) -> bool {
        self.answered == Some(ix) || self.replies.iter().rev().take(3).any(|reply| *reply == ix)
    }

    pub(crate) fn latest_reply(&self) -> Option<RecordIx> {
        self.replies.last().copied()
    }

    pub(crate) fn plans(&self) -> &[RecordIx] {
        &self.plans
    }

    /// The goal, the contract, the todo list and the tasks of the children still running.
    pub(crate) fn state(&self) -> impl Iterator<Item = RecordIx> {
        [self.goal, self.contract, self.progress, self.todos]
            .into_iter()
            .flatten()
            .chain(self.children.values().flatten().copied())
    }

    fn add(&mut self, record: Record, origin: Option<Origin>) -> RecordIx {
        let ix = self.records.len();
        if let Some(origin) = origin {
            self.by_origin.entry(origin).or_default().push(ix);
        }
        self.by_turn.entry(record.kind.key(record.turn)).or_default().push(ix);
        if matches!(record.kind, Kind::Prompt | Kind::Answer | Kind::Plan | Kind::PlanFeedback | Kind::Goal) {
            self.instructions.push(ix);
        }
        self.records.push(record);
        ix
    }

    fn demote(&mut self, ix: Option<RecordIx>, standing: Standing) {
        if let Some(ix) = ix {
            self.records[ix].standing = standing;
            self.lost.remove(&ix);
            self.shortened.remove(&ix);
        }
    }

    fn append(&mut self, seq: Seq, message: &Message) -> Effect {
        match &message.role {
            Role::System | Role::Developer => {}
            Role::User(source) => return self.append_user(seq, source, message),
            Role::Assistant(reply) => {
                self.has_own_reply |= self.seed.is_own(seq);
                self.remark =
                    Some(Remark { seq, at: reply.at, text: message.text().into_owned(), is_visible: true });
                self.open_calls(seq, reply.at, message);
                if message.calls().next().is_none() {
                    self.close_remark();
                }
            }
            Role::Result { call_id, is_error, .. } => self.finish_direct(seq, call_id, *is_error, message),
        }
        Effect::default()
    }

    fn append_user(&mut self, seq: Seq, source: &Source, message: &Message) -> Effect {
        let (kind, subject) = match source {
            Source::User => (Kind::Prompt, ""),
            Source::Answer => (Kind::Answer, ""),
            Source::Skill => (Kind::Skill, ""),
            Source::Agent { sender } if self.children.contains_key(sender) => {
                (Kind::ChildResult, sender.as_str())
            }
            Source::Agent { .. } => (Kind::AgentMessage, ""),
            Source::ChildSettled { child } => {
                self.child_finished(child);
                (Kind::ChildResult, child.as_str())
            }
            Source::Stow | Source::Plugin(_) | Source::RuntimeContext(_) => return self.inject(seq, message),
            Source::JobNotice => {
                let text = message.text();
                self.child_finished(
                    text.trim_start_matches("background job ").split(' ').next().unwrap_or_default(),
                );
                return Effect::default();
            }
            Source::GoalRound => {
                self.goal.into_iter().for_each(|goal| self.hold(goal, seq));
                return Effect::default();
            }
            _ => return Effect::default(),
        };
        let mut record =
            Record::new(kind, seq, self.turn, Place::Turn(self.turn), message.text()).about(subject);
        if kind == Kind::Prompt {
            self.close_remark();
            self.answered = self.latest_reply();
            record.answers = self.answered;
            record.images = message.images().cloned().collect();
            record.has_other_attachment = message.has_opaque();
        }
        let ix = self.add(record, Some(Origin::Message(seq)));
        self.hold(ix, seq);
        if kind == Kind::Prompt && self.is_delegated && self.seed.is_own(seq) {
            self.delegated_prompt.get_or_insert(ix);
        }
        Effect::default()
    }

    fn close_remark(&mut self) {
        let Some(Remark { seq, at, text, is_visible }) = self.remark.take() else { return };
        if !text.trim().is_empty() {
            let ix = self
                .add(Record::new(Kind::Reply, seq, at.turn, Place::Reply(at), text), Some(Origin::Step(at)));
            self.replies.push(ix);
            if is_visible {
                self.hold(ix, seq);
            }
        }
    }

    fn set_goal(&mut self, seq: Seq, goal: Option<&Goal>) {
        let goal = goal.filter(|goal| goal.phase != "complete");
        if let (Some(goal), Some(ix)) = (goal, self.goal)
            && self.records[ix].text == goal.objective
        {
            return self.records[ix].subject.clone_from(&goal.phase);
        }
        self.demote(self.goal, Standing::Retired);
        self.goal = goal.map(|goal| {
            let record =
                Record::new(Kind::Goal, seq, self.turn, Place::State, &goal.objective).about(&goal.phase);
            self.add(record, None)
        });
        self.hold_by_open_call(self.goal);
    }

    fn set_todos(&mut self, seq: Seq, list: String) {
        self.demote(self.todos, Standing::Retired);
        self.todos = (!list.is_empty())
            .then(|| self.add(Record::new(Kind::Todos, seq, self.turn, Place::State, list), None));
        self.hold_by_open_call(self.todos);
    }
}
