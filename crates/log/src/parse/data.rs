//! An event's `data`, by the event's type.

use serde::de::{DeserializeSeed, Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::failure::Streamed;
use super::message::{Carrier, WireBlock};
use super::usage::WireUsage;
use crate::{Block, Body, Failure, Goal, NestedCall, Request, Role, StepId, Todo};

/// The host's other event types, across all formats.
const UNUSED_TYPES: &[&str] = &[
    "agent-preset/selected",
    "agent/inbox/spliced",
    "approval/asked",
    "approval/decided",
    "approval/policy",
    "command/done",
    "compact/prune",
    "compaction/prune",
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

/// Reads the data of an event of this type. A message's placement is not in its data, and is left as an append.
pub(super) struct Data<'a>(pub &'a str);

/// Declares the fields wanted from the data, and reads them.
macro_rules! fields {
    ($data:expr, { $($(#[$attribute:meta])* $name:ident: $kind:ty),* }) => {{
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields { $($(#[$attribute])* $name: $kind),* }
        Fields::deserialize($data)?
    }};
}

impl<'de> DeserializeSeed<'de> for Data<'_> {
    type Value = Body;

    fn deserialize<D: Deserializer<'de>>(self, data: D) -> Result<Body, D::Error> {
        let skip = |data: D, body| IgnoredAny::deserialize(data).map(|_| body);
        let message =
            |built: Result<_, &'static str>| built.map(Body::Message).map_err(D::Error::missing_field);
        Ok(match self.0 {
            // In format 0 a failed attempt leaves nothing but its chunks.
            "assistant/chunk" => {
                Streamed::deserialize(data)?.failure().map_or(Body::Chunks(1), Body::Attempt)
            }
            "text-chunks" | "reasoning-chunks" | "tool-call-chunks" => Body::Chunks(
                fields!(data, { #[serde(alias = "args")] texts: Vec<IgnoredAny> }).texts.len() as u64,
            ),
            "turn/start" => Body::TurnStart(fields!(data, { turn: u32 }).turn),
            "turn/end" => {
                let end = fields!(data, { turn: u32, reason: Tagged });
                Body::TurnEnd { turn: end.turn, reason: end.reason.kind }
            }
            "step/start" => Body::StepStart(StepId::deserialize(data)?),
            "system/message" => message(Carrier::deserialize(data)?.plain(Role::System))?,
            "developer/message" => message(Carrier::deserialize(data)?.plain(Role::Developer))?,
            "user/message" | "steering/message" => message(Carrier::deserialize(data)?.user())?,
            "assistant/message" => message(Carrier::deserialize(data)?.reply())?,
            "tool/result" => message(Carrier::deserialize(data)?.result())?,
            "tool/ptc-dispatch" | "tool/code-dispatch" => Body::Nested(WireNested::deserialize(data)?.into()),
            "request/header" => Body::Request(fields!(data, { header: WireHeader }).header.into()),
            "request/context" => Body::Window(fields!(data, { context_window: Option<u64> }).context_window),
            "assistant/attempt" => {
                let stream = fields!(data, { #[serde(default)] stream: Vec<Streamed> }).stream;
                Body::Attempt(stream.last().and_then(Streamed::failure).unwrap_or(Failure::Other))
            }
            "todo/write" => Body::Todos(fields!(data, { todos: Vec<Todo> }).todos),
            "goal/change" => Body::Goal(fields!(data, { goal: Option<Goal> }).goal),
            "command/run" => {
                let run = fields!(data, { name: String, #[serde(default)] args: String });
                Body::Command { name: run.name, arguments: run.args }
            }
            "subagent/descriptor" => {
                Body::Descriptor { label: fields!(data, { label: Option<String> }).label }
            }
            "session/end-seed" => {
                Body::SeedEnd { inherited: fields!(data, { #[serde(default)] inherited: bool }).inherited }
            }
            "compaction/start" | "compact/start" => {
                Body::CompactionStart { is_manual: fields!(data, { turn: Option<u32> }).turn.is_none() }
            }
            "compaction/summary" | "compact/summary" => {
                let summary = fields!(data, { usage: Option<WireUsage>, provider: Option<String>, model: Option<String> });
                Body::Summary {
                    usage: summary.usage.and_then(WireUsage::billed),
                    route: summary.provider.zip(summary.model),
                }
            }
            "compaction/end" | "compact/end" => {
                fields!(data, { error: Option<String> }).error.map_or(Body::Other, Body::CompactionFailed)
            }
            other if UNUSED_TYPES.contains(&other) => skip(data, Body::Other)?,
            other => skip(data, Body::Unknown(other.to_owned()))?,
        })
    }
}

#[derive(Deserialize)]
struct Tagged {
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireNested {
    root_call_id: String,
    name: String,
    arguments: Option<Box<RawValue>>,
    #[serde(default)]
    is_error: bool,
    #[serde(default)]
    content: Vec<WireBlock>,
}

impl From<WireNested> for NestedCall {
    fn from(wire: WireNested) -> Self {
        let texts = wire.content.into_iter().filter_map(|block| match block.into() {
            Block::Text(text) => Some(text),
            _ => None,
        });
        Self {
            root_call_id: wire.root_call_id,
            name: wire.name,
            arguments: wire.arguments.map_or_default(|raw| raw.get().to_owned()),
            is_error: wire.is_error,
            text: texts.reduce(|joined, text| joined + "\n" + &text).unwrap_or_default(),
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
    reasoning_effort: Option<String>,
}

impl From<WireHeader> for Request {
    fn from(WireHeader { config, system, tools }: WireHeader) -> Self {
        Self {
            provider: config.provider,
            model: config.model,
            max_tokens: config.max_tokens,
            effort: config.reasoning_effort,
            system,
            tools: tools.map_or_default(|raw| Box::<str>::from(raw).into()),
        }
    }
}
