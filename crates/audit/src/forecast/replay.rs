//! Plays a recorded session's events through the real core, as if Stow had been there.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::json;
use stow_core::{NoSpills, Plan, Reach, Session, Settings, Tokens, Tool, parse_arguments, tool_schemas};
use stow_log::{
    Block, Body, Event, Header, Message, Placement, Reply, Role, Seed, Seq, StepId, ToolCall, Usage,
};

use super::memory::{Fetch, Memory};
use super::quotes::quotes;
use crate::books::Estimate;
use crate::{Books, Charge};

/// What a real model wrote, reasoning included, for one extra request.
pub const LOOKUP_OUTPUT: Tokens = Tokens(650.0);
const LOOKUP_TRIES: usize = 3;

/// One request of the replay.
pub(super) struct Played {
    pub charge: Charge,
    /// For a look-up, the tokens of the results that it fetched.
    pub fetched: Option<f64>,
}

pub(super) struct Replay {
    session: Session,
    books: Books,
    memory: Memory,
    next_seq: Seq,
    time: i64,
    /// The replay's number for the latest step, which look-ups push up.
    at: StepId,
    /// The host's system messages, by their recorded seq.
    system_seqs: HashMap<Seq, Seq>,
    /// Tokens that folds have kept from ever being sent.
    pub folded: f64,
}

fn appended(role: Role, blocks: Vec<Block>) -> Message {
    Message { role, blocks, placement: Placement::Append, id: Some(String::new()) }
}

impl Replay {
    pub fn new(header: &Header, settings: Arc<Settings>) -> Self {
        // A fork of a session that had Stow would inherit its seals, so the seed is played like the rest.
        let header = Header { seed: Seed::NONE, ..header.clone() };
        Self {
            books: Books::new(&header, settings.prices.clone()),
            session: Session::new(header, settings),
            memory: Memory::default(),
            next_seq: Seq(0),
            time: 0,
            at: StepId::default(),
            system_seqs: HashMap::new(),
            folded: 0.0,
        }
    }

    /// `recorded` describes the request that this event ends, if any.
    pub fn play(&mut self, event: Event, recorded: Option<&Estimate>) -> Vec<Played> {
        self.time = event.time;
        match (event.body, recorded) {
            (Body::Message(reply), Some(recorded)) => return self.play_reply(reply, recorded),
            (Body::Message(message), None) => self.play_message(event.seq, message),
            (Body::StepStart(_), _) => self.start_step(),
            (Body::TurnStart(turn), _) => {
                self.at = StepId { turn, step: 0 };
                self.feed(Body::TurnStart(turn), false);
            }
            (Body::Request(mut request), _) => {
                request.tools += &json!(tool_schemas()).to_string();
                self.feed(Body::Request(request), false);
            }
            // Stow would have kept the session from the host's compaction, and from its refusals.
            (Body::CompactionStart { .. } | Body::Summary { .. } | Body::Attempt(_), _) => {}
            (Body::Chunks(_) | Body::Other, _) => {}
            (body, _) => drop(self.feed(body, false)),
        }
        Vec::new()
    }

    fn feed(&mut self, body: Body, is_recorded: bool) -> Option<Charge> {
        let event = Event { seq: self.next_seq, time: self.time, body };
        self.next_seq = event.next_seq();
        if let Body::Message(message) = &event.body {
            self.memory.show(event.seq, message, is_recorded);
        }
        let charge = self.books.apply(&event);
        // Only a damaged log has a system message that fits nowhere, and the reader reports it.
        let _ = self.session.apply(event);
        charge
    }

    fn start_step(&mut self) {
        self.write(self.session.before_step(Some(Reach::Direct)));
        let before = self.books.next_input().0;
        self.write(self.session.before_request(Some(Reach::Direct)));
        self.folded += before - self.books.next_input().0;
        self.at.step += 1;
        self.feed(Body::StepStart(self.at), false);
    }

    fn write(&mut self, plan: Plan) {
        for edit in plan.edits {
            self.feed(Body::Message(edit.message()), false);
        }
    }

    fn play_message(&mut self, recorded_seq: Seq, mut message: Message) {
        match (&mut message.role, &mut message.placement) {
            (Role::System, placement) => {
                self.system_seqs.insert(recorded_seq, self.next_seq);
                if let Placement::Replace { start, end, .. } = placement {
                    let Some((first, last)) = self.system_seqs.get(start).zip(self.system_seqs.get(end))
                    else {
                        return;
                    };
                    (*start, *end) = (*first, *last);
                }
            }
            (_, Placement::Replace { .. }) => return,
            (Role::Result { at, .. }, _) => *at = self.at,
            _ => {}
        }
        self.feed(Body::Message(message), true);
    }

    fn play_reply(&mut self, reply: Message, recorded: &Estimate) -> Vec<Played> {
        let (quotes, mut played, mut fetches) = (quotes(&reply), Vec::new(), Vec::new());
        for _ in 0..LOOKUP_TRIES {
            let missing: Vec<_> =
                quotes.iter().filter(|quote| self.memory.has_lost(quote)).cloned().collect();
            if missing.is_empty() {
                break;
            }
            let expansions = self.expansions(&fetches, &missing);
            fetches = if expansions.is_empty() { self.memory.fetches(&missing) } else { expansions };
            played.extend(self.look_up(&fetches, recorded));
        }
        played.extend(self.reply(reply, recorded, true).map(|charge| Played { charge, fetched: None }));
        played
    }

    /// Gives the reply the usage that the provider would have reported, since the core learns from it.
    fn reply(&mut self, mut message: Message, recorded: &Estimate, is_recorded: bool) -> Option<Charge> {
        if let Role::Assistant(reply) = &mut message.role {
            let own = self.books.estimate(None);
            let hit = own.intact * (1.0 - recorded.missed);
            let output = reply.usage.map_or(LOOKUP_OUTPUT.0 as u64, |usage| usage.output);
            let scaled = |tokens: f64| (tokens * recorded.scale) as u64;
            reply.usage = Some(Usage { hit: scaled(hit), miss: scaled(own.input - hit), output });
            reply.at = self.at;
        }
        self.feed(Body::Message(message), is_recorded)
    }

    fn look_up(&mut self, fetches: &[Fetch], recorded: &Estimate) -> Option<Played> {
        let calls = fetches
            .iter()
            .enumerate()
            .map(|(id, fetch)| Block::Call(ToolCall { id: id.to_string(), ..fetch.call.clone() }));
        let blocks = [Block::Reasoning(" ".repeat(LOOKUP_OUTPUT.bytes()))].into_iter().chain(calls).collect();
        let charge = self.reply(appended(Role::Assistant(Reply::default()), blocks), recorded, false)?;
        for (id, fetch) in fetches.iter().enumerate() {
            let role = Role::Result { at: self.at, call_id: id.to_string(), is_error: false };
            self.feed(Body::Message(appended(role, vec![Block::Text(fetch.result.to_string())])), false);
        }
        self.start_step();
        let fetched = fetches.iter().map(|fetch| Tokens::of_bytes(fetch.result.len()).0).sum();
        Some(Played { charge, fetched: Some(fetched) })
    }

    /// Asks for the lines that the last look-up returned and the request does not show, as it was folded.
    fn expansions(&self, fetches: &[Fetch], missing: &[String]) -> Vec<Fetch> {
        let expand = |(call, fetch): (usize, &Fetch)| {
            let wanted: Vec<_> = missing
                .iter()
                .filter(|quote| fetch.result.contains(*quote))
                .map(|quote| regex::escape(quote))
                .collect();
            let arguments = json!({"turn": self.at.turn, "step": self.at.step.saturating_sub(1), "call": call + 1, "grep": wanted.join("|")});
            let call = ToolCall {
                id: String::new(),
                name: Tool::ExpandResult.name().to_owned(),
                arguments: arguments.to_string(),
            };
            let page = self
                .session
                .recall(Tool::ExpandResult, &parse_arguments(&call.arguments), Reach::Direct, &NoSpills)
                .ok()?;
            Some(Fetch { call, result: page.text.into() })
        };
        fetches.iter().enumerate().filter_map(expand).collect()
    }
}
