//! Messages, as each format spells them.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::usage::WireUsage;
use crate::{Block, Image, Message, Placement, Reply, Role, Section, Source, StepId, ToolCall};

/// The host's other authors of user-role messages, across all formats.
const HOST_AUTHORS: &[&str] = &[
    "agent-instructions",
    "compact-basic",
    "cordis-host-runner",
    "dsh-compaction-basic",
    "dsh-tool-skill",
    "hooks-claude-code",
    "hooks-codex",
    "model-selection",
    "plan-mode",
    "ptc-mode",
    "schedule",
    "session-reference",
    "skill-catalog",
    "team-message",
    "tmux-context",
    "tool-cordis",
    "tool-goal",
    "tools-code-mode",
    "tools-ptc",
    "user-approval",
    "webhook",
    "working-directory",
];

/// A message, or the data around one. A `user/message`, and any message of early format 0, is both at once.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Carrier {
    turn: Option<u32>,
    step: Option<u32>,
    usage: Option<WireUsage>,
    call_id: Option<String>,
    message: Option<Box<Carrier>>,

    id: Option<String>,
    role: Option<IgnoredAny>,
    content: Option<Vec<WireBlock>>,
    source: WireSource,
    is_error: bool,
}

/// The error is the name of a missing field.
type Built<T> = Result<T, &'static str>;

impl Carrier {
    pub fn plain(self, role: Role) -> Built<Message> {
        self.inner().build(role)
    }

    pub fn user(self) -> Built<Message> {
        let mut message = self.inner();
        let source = std::mem::take(&mut message.source).author();
        message.build(Role::User(source))
    }

    pub fn reply(mut self) -> Built<Message> {
        let (at, usage) = (self.at()?, self.usage.take().and_then(WireUsage::billed));
        let message = self.inner();
        let signed = message.source.is_signed();
        message.build(Role::Assistant(Reply { at, usage, signed }))
    }

    pub fn result(mut self) -> Built<Message> {
        let (at, outer_id) = (self.at()?, self.call_id.take());
        let mut message = self.inner();
        // Before format 4 the content and its error flag sit inside one `tool-result` block.
        if let Some(wrapper) =
            message.content.as_mut().and_then(|all| all.pop_if(|block| block.kind == "tool-result"))
        {
            (message.content, message.is_error) = (Some(wrapper.content), wrapper.is_error);
        }
        let call_id = message.source.call_id.take().or(outer_id).ok_or("source.callId")?;
        let is_error = message.is_error;
        message.build(Role::Result { at, call_id, is_error })
    }

    fn at(&self) -> Built<StepId> {
        Ok(StepId { turn: self.turn.ok_or("turn")?, step: self.step.ok_or("step")? })
    }

    fn inner(mut self) -> Self {
        self.message.take().map_or(self, |message| *message)
    }

    fn build(self, role: Role) -> Built<Message> {
        Ok(Message {
            role,
            blocks: self.content.ok_or("content")?.into_iter().map(Block::from).collect(),
            placement: Placement::Append,
            // Early format 0 messages have neither role nor id, and the host supplies both.
            id: self.id.filter(|id| !id.is_empty()).or_else(|| self.role.is_none().then(String::new)),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSource {
    kind: String,
    plugin: Option<String>,
    call_id: Option<String>,
    sender_session_id: String,
    replay_state: Option<Box<RawValue>>,
    /// Any plugin may use this name for something else.
    sections: Value,
}

impl WireSource {
    fn author(self) -> Source {
        // Before format 4, most of the host's own messages are `plugin` with a name.
        let plugin = self.plugin.as_deref().filter(|_| self.kind == "plugin");
        let sender = self.sender_session_id;
        match (self.kind.as_str(), plugin) {
            ("user", _) => Source::User,
            ("user-question-reply", _) => Source::Answer,
            ("agent-message" | "subagent-report" | "coordinator", _) => Source::Agent { sender },
            ("subagent-settled", _) => Source::ChildSettled { child: sender },
            ("goal", _) | (_, Some("goal")) => Source::GoalRound,
            ("skill-invocation", _) => Source::Skill,
            ("runtime-context", _) | (_, Some("@deepseek-ai/dsh-system-prompt")) => {
                Source::RuntimeContext(Vec::<Section>::deserialize(self.sections).unwrap_or_default())
            }
            ("time-context", _) | (_, Some("time-context")) => Source::Clock,
            ("tool-jobs", _) | (_, Some("tool-jobs")) => Source::JobNotice,
            ("repeat-tool-reminder", _) | (_, Some("repeat-tool-reminder")) => Source::RepeatReminder,
            ("compact-checkpoint", _) | (_, Some("compact")) => Source::Checkpoint,
            ("plugin:stow", _) | (_, Some("stow")) => Source::Stow,
            (name, None) | (_, Some(name)) => match name.trim_start_matches("plugin:") {
                name if HOST_AUTHORS.contains(&name) => Source::Host(name.to_owned()),
                name => Source::Plugin(name.to_owned()),
            },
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
pub(super) struct WireBlock {
    #[serde(rename = "type")]
    kind: String,
    text: Option<String>,
    id: String,
    name: String,
    arguments: String,
    attachment: Option<Box<Value>>,
    content: Vec<WireBlock>,
    is_error: bool,
}

impl From<WireBlock> for Block {
    fn from(wire: WireBlock) -> Self {
        match (wire.kind.as_str(), wire.text, wire.attachment) {
            ("text", Some(text), _) => Self::Text(text),
            ("reasoning", Some(text), _) => Self::Reasoning(text),
            ("tool-call", ..) => {
                Self::Call(ToolCall { id: wire.id, name: wire.name, arguments: wire.arguments })
            }
            ("image", _, Some(attachment)) => Self::Image(Image(attachment)),
            _ => Self::Opaque(wire.kind),
        }
    }
}
