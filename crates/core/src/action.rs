//! What a call to one of the host's tools does, read from its name and arguments.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use stow_log::repair_surrogates;

use crate::Tool;

/// Commands that print a file or a diff, at the start of a pipeline. Searching with context is reading too.
static SHOWS_SOURCE: LazyLock<Regex> = crate::pattern!(
    r"(?x) (?:^|[;&\n(`'\x22]|\|\||\b(?:do|then|else|sudo|exec|xargs)\s(?:[^|;&]*\s)?) \s* (?:\S*/)?
        (?: (?:cat|sed|head|tail|nl|less|more|bat|awk|diff|type|Get-Content|gc) \s
          | (?:git|gh\s+pr) \s+ (?:-\S+\s+(?:\S+\s+)?)* (?:diff|show|blame)\b
          | (?:[ef]?grep|rg) \s (?:[^|;&]*\s)? -\w*[ABC]\s*\d )"
);

static DELIVERS: LazyLock<Regex> =
    crate::pattern!(r"\bgit (?:-C \S+ )?(?:commit|push)\b|\bgh pr (?:create|merge)\b");

#[derive(Debug, PartialEq)]
pub enum Action {
    Read(String),
    Write(String),
    Edit(String),
    Shell(String),
    Search { pattern: String, path: Option<String> },
    Program,
    Ask,
    Plan,
    Skill(String),
    Todo,
    Delegate,
    Workflow,
    Send { agent: String },
    JobOutput { job: String },
    Recall,
    Other,
}

/// `Null` if the model did not write JSON.
pub fn parse_arguments(arguments: &str) -> Value {
    let mut json = arguments.as_bytes().to_vec();
    repair_surrogates(&mut json);
    serde_json::from_slice(&json).unwrap_or_default()
}

/// The arguments' values without JSON's escapes, one a line, as a reader would quote them.
pub fn input_text(arguments: &str) -> String {
    fn flatten(value: &Value, text: &mut String) {
        match value {
            Value::String(string) => text.extend([string, "\n"]),
            Value::Array(items) => items.iter().for_each(|item| flatten(item, text)),
            Value::Object(fields) => fields.values().for_each(|item| flatten(item, text)),
            other => text.extend([&other.to_string(), "\n"]),
        }
    }
    let mut text = String::new();
    match parse_arguments(arguments) {
        Value::Null => text.push_str(arguments),
        value => flatten(&value, &mut text),
    }
    text
}

/// The id that a delegation's result announces; `None` if the result is the child's own answer.
pub fn started_child(result: &str) -> Option<&str> {
    let announcements = ["started subagent ", "started background subagent job "];
    let id = announcements.iter().find_map(|announcement| result.strip_prefix(announcement))?;
    Some(id.trim_end()).filter(|id| !id.contains(char::is_whitespace))
}

impl Action {
    /// False for the commonest tools, whose arguments then need no parsing to track authority.
    pub fn may_govern(name: &str) -> bool {
        !matches!(name, "read" | "write" | "edit" | "bash" | "grep" | "glob" | "todo_write")
    }

    pub fn of(name: &str, arguments: &Value) -> Self {
        let text = |key| arguments.get(key).and_then(Value::as_str).map(str::to_owned);
        let action = match name {
            "read" | "read_image" => text("file_path").map(Self::Read),
            "write" => text("file_path").map(Self::Write),
            "edit" => text("file_path").map(Self::Edit),
            "str_replace_editor" => text("path").map(match text("command").as_deref() {
                Some("view") => Self::Read,
                Some("create") => Self::Write,
                _ => Self::Edit,
            }),
            "bash" | "pwsh" => text("command").map(Self::Shell),
            "grep" | "glob" => text("pattern").map(|pattern| Self::Search { pattern, path: text("path") }),
            "run_code" => Some(Self::Program),
            "ask_user_question" => Some(Self::Ask),
            "exit_plan_mode" => Some(Self::Plan),
            "skill" => text("name").map(Self::Skill),
            "todo_write" => Some(Self::Todo),
            "workflow" => Some(Self::Workflow),
            "send_message" => {
                text("agent_id").or_else(|| text("subagent_id")).map(|agent| Self::Send { agent })
            }
            "job_output" => text("job_id").map(|job| Self::JobOutput { job }),
            // Each provider of children registers the tool under a name of its own.
            _ if name.contains("subagent") => text("prompt").map(|_| Self::Delegate),
            _ => Tool::named(name).map(|_| Self::Recall),
        };
        action.unwrap_or(Self::Other)
    }

    /// The model asked for a file's text or a diff, in order to read it.
    pub fn is_reading(&self) -> bool {
        match self {
            Self::Shell(command) => SHOWS_SOURCE.is_match(command),
            other => matches!(other, Self::Read(_)),
        }
    }

    /// The model hands its work over, which ends a task.
    pub(crate) fn is_delivering(&self) -> bool {
        matches!(self, Self::Shell(command) if DELIVERS.is_match(command))
    }

    /// What the call asked, whatever description the model gave it.
    pub fn request(&self, name: &str, arguments: &str) -> String {
        match self {
            Self::Shell(command) => command.clone(),
            _ => format!("{name}{arguments}"),
        }
    }

    pub fn path(&self) -> Option<&str> {
        match self {
            Self::Read(path) | Self::Write(path) | Self::Edit(path) => Some(path),
            _ => None,
        }
    }
}

/// How a shell command or a background job ended. The host reports this in the result's text, not as an error.
#[derive(Debug, PartialEq)]
pub(crate) enum Exit {
    Success,
    /// In the host's words, such as `exit code: 3` or `timed out after 60000ms`.
    Failure(String),
    Background,
}

impl Exit {
    pub fn of(output: &str) -> Self {
        const FAILURES: [&str; 6] = [
            "exit code",
            "Command finished with exit code",
            "timed out",
            "killed by signal",
            "stopped",
            "status: failed",
        ];
        if output.starts_with("started background job") {
            return Self::Background;
        }
        let mut last_lines = output.lines().rev().filter(|line| !line.is_empty());
        let last = last_lines.next().unwrap_or_default();
        // Only the host's spill notice or its advice on a promoted command can follow the marker.
        let is_trailer = last.starts_with("(Omitted ") || last.starts_with("The command keeps running");
        let line = if is_trailer { last_lines.next().unwrap_or_default() } else { last };
        let marker = line.strip_circumfix('[', ']');
        // A job's marker is `status: completed, exit code: 3`, and after a semicolon any notes of the sandbox's.
        let of_job = marker.and_then(|marker| marker.strip_prefix("status: completed, ")?.split(';').next());
        match of_job.or(marker) {
            Some(marker) if marker.starts_with("still running") => Self::Background,
            Some(marker)
                if FAILURES.iter().any(|start| marker.starts_with(start)) && !marker.ends_with(" 0") =>
            {
                Self::Failure(marker.trim_start_matches("Command finished with ").to_owned())
            }
            _ => Self::Success,
        }
    }
}
