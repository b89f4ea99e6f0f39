//! The `guard` setting, and which calls count as changes under it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Control, program, reading, shell};
use crate::action::Action;

/// The host's tools that change nothing in the workspace. Those that start children are here because
/// each call that a child makes comes to the gate itself.
const OPEN_TOOLS: &str = "ask_user_question cordis_inspect_list cordis_inspect_query create_goal exit_plan_mode \
    get_goal glob grep interrupt_agent job_kill job_list job_output list_agents list_mcp_resource_templates \
    list_mcp_resources list_subagent_models present read read_image read_mcp_resource report \
    schedule_list send_message session_event_read session_event_search session_event_trace session_search \
    session_trace skill structured_output subagent subagent_fork terminal_list terminal_read todo_write \
    update_goal wait_agent web_fetch web_search workflow working_directory";
/// These run whatever they are sent, which no parser can judge piece by piece.
const RAW_SHELLS: [&str; 4] = ["bash", "pwsh", "terminal_open", "terminal_send"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    /// What the shell may run unasked, each with any further arguments.
    commands: Vec<Prefix>,
    /// By a tool's name or a part of a shell command: the command that prints the state it depends on.
    probes: BTreeMap<String, String>,
    /// Other plugins' tools that change nothing.
    read_only_tools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Prefix {
    source: String,
    words: shell::Words,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    Open,
    Change,
    /// A change that also needs the human's approval.
    Unlisted,
}

impl TryFrom<String> for Prefix {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        match shell::commands(&source).as_deref() {
            Some([words]) if words.iter().all(Option::is_some) => Ok(Self { words: words.clone(), source }),
            _ => Err(format!("{source:?} is not one command of plain words, such as \"npm test\"")),
        }
    }
}

impl Policy {
    pub(crate) fn check(&self) -> Result<(), String> {
        match self.probes.iter().find(|(key, command)| key.trim().is_empty() || command.trim().is_empty()) {
            Some((key, _)) => Err(format!("`guard.probes`: {key:?} needs both a name and a command")),
            None => Ok(()),
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().map(|prefix| prefix.source.as_str())
    }

    pub(super) fn classify(&self, name: &str, action: &Action, arguments: &Value) -> Class {
        let is_open = || {
            OPEN_TOOLS
                .split(' ')
                .chain(self.read_only_tools.iter().map(String::as_str))
                .any(|open| open == name)
                || Control::named(name).is_some()
        };
        match action {
            Action::Shell(script) if name == "pwsh" => self.classify_script(shell::plain_command(script)),
            Action::Shell(script) => self.classify_script(shell::commands(script)),
            Action::Program if arguments["code"].as_str().is_none_or(program::keeps_to_tools) => Class::Open,
            Action::Program => Class::Unlisted,
            Action::Read(_) | Action::Recall => Class::Open,
            Action::Write(_) | Action::Edit(_) => Class::Change,
            _ if RAW_SHELLS.contains(&name) => Class::Unlisted,
            _ if is_open() => Class::Open,
            _ => Class::Change,
        }
    }

    fn classify_script(&self, commands: Option<Vec<shell::Words>>) -> Class {
        let classify = |words: &shell::Words| match () {
            () if reading::only_reads(words) => Class::Open,
            () if self.commands.iter().any(|prefix| words.starts_with(&prefix.words)) => Class::Change,
            () => Class::Unlisted,
        };
        commands
            .map_or(Class::Unlisted, |commands| commands.iter().map(classify).max().unwrap_or(Class::Open))
    }

    pub(super) fn probes_for(&self, name: &str, action: &Action) -> Vec<String> {
        let applies =
            |key: &str| key == name || matches!(action, Action::Shell(script) if script.contains(key));
        let mut commands: Vec<_> =
            self.probes.iter().filter(|(key, _)| applies(key)).map(|(_, command)| command.clone()).collect();
        commands.sort();
        commands.dedup();
        commands
    }
}
