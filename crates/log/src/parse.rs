//! One line of any format to an [`Event`].

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::Error as _;
use serde_json::value::RawValue;
use serde_json::{Error, Result};

use crate::{
    Block, Body, Cause, Event, Goal, Message, NestedCall, Placement, Reply, Request, Role, Seq, Source,
    StepId, Todo, ToolCall, Usage,
};

/// The host's other event types, across all formats.
const UNUSED_TYPES: &[&str] = &[
    "agent-preset/selected",
    "agent/inbox/spliced",
    "approval/asked",
    "approval/decided",
    "approval/policy",
    "command/done",
    "command/run",
    "compact/end",
    "compact/prune",
    "compact/start",
    "compaction/end",
    "compaction/prune",
    "compaction/start",
    "deliverables/presented",
    "feedback/message-delete",
    "feedback/message-put",
    "feedback/record",
    "hook/invoked",
    "hook/result",
    "image/offload",
    "job/registered",
    "job/settled",
    "llm/retry",
    "llm/retry-started",
    "model/selection",
    "permission/preset",
    "plan/mode",
    "sandbox/mode",
    "schedule/change",
    "session-log-deepseek/delivery-accepted",
    "session/title",
    "session/title-llm-request",
    "step/end",
    "subagent/catalog",
    "subagent/descriptor",
    "subagent/model-selection-policy",
    "team/member",
    "team/message/delivered",
    "team/message/queued",
    "team/task",
    "tool-workflow/agent-end",
    "tool-workflow/agent-start",
    "tool-workflow/run-end",
    "tool-workflow/run-start",
    "tool/call",
    "tool/code-dispatch-start",
    "tool/ptc-dispatch-start",
    "web/deepseek-search-llm-request",
    "working-directory/change",
    "workspace/changes",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(alias = "seq0")]
    seq: Option<Seq>,
    #[serde(default, alias = "time0")]
    time: i64,
    #[serde(borrow)]
    data: &'a RawValue,
    #[serde(borrow)]
    surface_op: Option<&'a RawValue>,
    #[serde(borrow)]
    source_event_seqs: Option<&'a RawValue>,
    #[serde(default)]
    ignorable: bool,
}

impl Event {
    /// `due` is the seq for an event that states none, as in the host's own test logs.
    /// Lone surrogates must have been repaired.
    pub fn parse(json: &str, due: Seq) -> std::result::Result<Self, Cause> {
        let cause = |error: &Error| crate::damage::without_position(error);
        let envelope: Envelope = serde_json::from_str(json)
            .map_err(|error| Cause::Malformed(format!("{} at column {}", cause(&error), error.column())))?;
        let body = envelope
            .body()
            .map_err(|error| Cause::Malformed(format!("{}: {}", envelope.kind, cause(&error))))?;
        Ok(Self { seq: envelope.seq.unwrap_or(due), time: envelope.time, body })
    }
}

/// Declares the fields wanted from an event's data, and reads them.
macro_rules! fields {
    ($envelope:expr, { $($(#[$attribute:meta])* $name:ident: $kind:ty),* }) => {{
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields { $($(#[$attribute])* $name: $kind),* }
        serde_json::from_str::<Fields>($envelope.data.get())?
    }};
}

impl Envelope<'_> {
    fn body(&self) -> Result<Body> {
        Ok(match &*self.kind {
            "assistant/chunk" => Body::Chunks(1),
            "text-chunks" | "reasoning-chunks" | "tool-call-chunks" => {
                let row = fields!(self, { #[serde(alias = "args")] texts: Vec<serde::de::IgnoredAny> });
                Body::Chunks(row.texts.len() as u64)
            }
            "turn/start" => Body::TurnStart(fields!(self, { turn: u32 }).turn),
            "turn/end" => {
                let end = fields!(self, { turn: u32, reason: Tagged });
                Body::TurnEnd { turn: end.turn, reason: end.reason.kind }
            }
            "step/start" => Body::StepStart(serde_json::from_str(self.data.get())?),
            "system/message" => {
                self.message(Role::System, fields!(self, { message: WireMessage }).message)?
            }
            "developer/message" => {
                self.message(Role::Developer, fields!(self, { message: WireMessage }).message)?
            }
            "user/message" => {
                let message = self.inline_message()?;
                self.message(Role::User(message.source.author()), message)?
            }
            "steering/message" => {
                let message =
                    self.message_or_inline(fields!(self, { message: Option<WireMessage> }).message)?;
                self.message(Role::User(message.source.author()), message)?
            }
            "assistant/message" => {
                let data = fields!(self, { turn: u32, step: u32, message: Option<WireMessage>, usage: Option<WireUsage> });
                let message = self.message_or_inline(data.message)?;
                let reply = Reply {
                    at: StepId { turn: data.turn, step: data.step },
                    usage: data.usage.map(Usage::from),
                    signed: message.source.is_signed(),
                };
                self.message(Role::Assistant(reply), message)?
            }
            "tool/result" => self.result()?,
            "tool/ptc-dispatch" | "tool/code-dispatch" => self.nested()?,
            "request/header" => Body::Request(fields!(self, { header: WireHeader }).header.into()),
            "request/context" => Body::Window(fields!(self, { context_window: Option<u64> }).context_window),
            "assistant/attempt" => Body::Attempt,
            "todo/write" => Body::Todos(fields!(self, { todos: Vec<Todo> }).todos),
            "goal/change" => Body::Goal(fields!(self, { goal: Option<Goal> }).goal),
            "session/end-seed" => {
                Body::SeedEnd { inherited: fields!(self, { #[serde(default)] inherited: bool }).inherited }
            }
            "compaction/summary" | "compact/summary" => {
                Body::Summary(fields!(self, { usage: Option<WireUsage> }).usage.map(Usage::from))
            }
            other if self.ignorable || UNUSED_TYPES.contains(&other) => Body::Other,
            other => Body::Unknown(other.to_owned()),
        })
    }

    fn inline_message(&self) -> Result<WireMessage> {
        serde_json::from_str(self.data.get())
    }

    /// Early format 0 logs have a message's fields directly in the event's data.
    fn message_or_inline(&self, message: Option<WireMessage>) -> Result<WireMessage> {
        message.map_or_else(|| self.inline_message(), Ok)
    }

    fn result(&self) -> Result<Body> {
        let data =
            fields!(self, { turn: u32, step: u32, call_id: Option<String>, message: Option<WireMessage> });
        let mut message = self.message_or_inline(data.message)?;
        // Before format 4 the content and its error flag sit inside one `tool-result` block.
        if let Some(wrapper) = message.content.pop_if(|block| block.kind == "tool-result") {
            (message.content, message.is_error) = (wrapper.content, wrapper.is_error);
        }
        let role = Role::Result {
            at: StepId { turn: data.turn, step: data.step },
            call_id: message
                .source
                .call_id
                .take()
                .or(data.call_id)
                .ok_or_else(|| Error::missing_field("source.callId"))?,
            is_error: message.is_error,
        };
        self.message(role, message)
    }

    fn nested(&self) -> Result<Body> {
        let call = fields!(self, {
            root_call_id: String,
            name: String,
            arguments: Option<Box<RawValue>>,
            #[serde(default)] is_error: bool,
            #[serde(default)] content: Vec<WireBlock>
        });
        let texts: Vec<String> = call.content.into_iter().filter_map(|block| block.text).collect();
        Ok(Body::Nested(NestedCall {
            root_call_id: call.root_call_id,
            name: call.name,
            arguments: call.arguments.map(|raw| raw.get().to_owned()).unwrap_or_default(),
            is_error: call.is_error,
            text: texts.join("\n"),
        }))
    }

    fn message(&self, role: Role, wire: WireMessage) -> Result<Body> {
        Ok(Body::Message(Message {
            role,
            blocks: wire.content.into_iter().map(Block::from).collect(),
            placement: self.placement()?,
            // Those early messages have neither role nor id, and the host supplies both.
            has_id: !wire.id.is_empty() || wire.role.is_none(),
        }))
    }

    fn placement(&self) -> Result<Placement> {
        #[derive(Deserialize)]
        struct Span {
            #[serde(alias = "startSeq")]
            start: Seq,
            #[serde(alias = "endSeq")]
            end: Seq,
        }
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Cited {
            One(Seq),
            Range(Seq, Seq),
        }
        let op = self.surface_op.ok_or_else(|| Error::missing_field("surfaceOp"))?.get();
        if op == "\"append\"" {
            return Ok(Placement::Append);
        }
        let Span { start, end } = serde_json::from_str(op)?;
        let cited: Vec<Cited> = serde_json::from_str(self.source_event_seqs.map_or("[]", RawValue::get))?;
        let cites = cited.into_iter().map(|cited| match cited {
            Cited::One(seq) => seq..=seq,
            Cited::Range(first, last) => first..=last,
        });
        Ok(Placement::Replace { start, end, cites: cites.collect() })
    }
}

#[derive(Deserialize)]
struct Tagged {
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMessage {
    #[serde(default)]
    id: String,
    role: Option<serde::de::IgnoredAny>,
    content: Vec<WireBlock>,
    #[serde(default)]
    source: WireSource,
    #[serde(default)]
    is_error: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSource {
    kind: String,
    plugin: Option<String>,
    call_id: Option<String>,
    sender_session_id: String,
    replay_state: Option<Box<RawValue>>,
}

impl WireSource {
    fn author(&self) -> Source {
        let sender = || self.sender_session_id.clone();
        // Before format 4, most of the host's own messages are `plugin` with a name.
        let plugin = self.plugin.as_deref().filter(|_| self.kind == "plugin");
        match (self.kind.as_str(), plugin) {
            ("user", _) => Source::User,
            ("user-question-reply", _) => Source::Answer,
            ("agent-message" | "subagent-report" | "coordinator", _) => Source::Agent { sender: sender() },
            ("subagent-settled", _) => Source::ChildSettled { child: sender() },
            ("goal", _) => Source::GoalRound,
            ("skill-invocation", _) => Source::Skill,
            ("runtime-context", _) | (_, Some("@deepseek-ai/dsh-system-prompt")) => Source::RuntimeContext,
            ("time-context", _) | (_, Some("time-context")) => Source::Clock,
            ("tool-jobs", _) | (_, Some("tool-jobs")) => Source::JobNotice,
            ("repeat-tool-reminder", _) | (_, Some("repeat-tool-reminder")) => Source::RepeatReminder,
            ("compact-checkpoint", _) | (_, Some("compact")) => Source::Checkpoint,
            ("plugin:stow", _) | (_, Some("stow")) => Source::Stow,
            (_, Some(name)) => Source::Other(format!("plugin:{name}")),
            (kind, None) => Source::Other(kind.to_owned()),
        }
    }

    /// The replay state is each adapter's own, and holds no conversation text; these are their keys.
    fn is_signed(&self) -> bool {
        let keys = ["\"signature\"", "\"thinkingSignature\"", "\"thoughtSignature\""];
        self.replay_state.as_ref().is_some_and(|state| keys.iter().any(|key| state.get().contains(key)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireBlock {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    id: String,
    name: String,
    arguments: String,
    content: Vec<WireBlock>,
    is_error: bool,
}

impl From<WireBlock> for Block {
    fn from(wire: WireBlock) -> Self {
        match (wire.kind.as_str(), wire.text) {
            ("text", Some(text)) => Self::Text(text),
            ("reasoning", Some(text)) => Self::Reasoning(text),
            ("tool-call", _) => {
                Self::Call(ToolCall { id: wire.id, name: wire.name, arguments: wire.arguments })
            }
            _ => Self::Opaque(wire.kind),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireUsage {
    input_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
}

impl From<WireUsage> for Usage {
    fn from(wire: WireUsage) -> Self {
        Self {
            miss: wire.input_tokens.saturating_add(wire.cache_write_tokens),
            hit: wire.cache_read_tokens,
            output: wire.output_tokens,
        }
    }
}

#[derive(Deserialize)]
struct WireHeader {
    config: WireConfig,
    system: Option<String>,
    tools: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireConfig {
    provider: String,
    model: String,
    max_tokens: Option<u64>,
}

impl From<WireHeader> for Request {
    fn from(WireHeader { config, system, tools }: WireHeader) -> Self {
        Self {
            provider: config.provider,
            model: config.model,
            max_tokens: config.max_tokens,
            system,
            tools: tools.map(|raw| raw.get().to_owned()).unwrap_or_default(),
        }
    }
}
