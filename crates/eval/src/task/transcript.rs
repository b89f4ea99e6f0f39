//! A check, written as the terminal session that a correct program gives.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub command: String,
    pub expected: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// Standard output, without blanks at the ends of lines or blank lines at its end.
    pub output: String,
    /// `None` if the command was killed.
    pub exit: Option<i32>,
}

impl Outcome {
    pub fn new(output: &str, exit: Option<i32>) -> Self {
        Self { output: output.trim_end().lines().map(str::trim_end).collect::<Vec<_>>().join("\n"), exit }
    }

    pub fn describe(&self) -> String {
        let exit = self.exit.map_or("no exit status".to_owned(), |code| format!("exit {code}"));
        format!("{:?} and {exit}", self.output.chars().take(120).collect::<String>())
    }
}

/// `$ COMMAND`, then what it prints, then `[STATUS]` unless that is 0.
pub fn parse(session: &str) -> Result<Vec<Step>> {
    let text = format!("\n{}", session.trim_start());
    let mut blocks = text.split("\n$ ");
    ensure!(blocks.next() == Some(""), "its session must start with a command, as in `$ ls`");
    let step = |block: &str| {
        let (command, rest) = block.split_once('\n').unwrap_or((block, ""));
        let rest = rest.trim_end();
        let (before, last) = rest.rsplit_once('\n').unwrap_or(("", rest));
        let status = last.strip_circumfix('[', ']').and_then(|status| status.parse::<u8>().ok());
        let expected =
            status.map_or(Outcome::new(rest, Some(0)), |code| Outcome::new(before, Some(code.into())));
        let command = Some(command.trim()).filter(|command| !command.is_empty());
        Ok(Step { command: command.context("its session has a `$` without a command")?.to_owned(), expected })
    };
    blocks.map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_gives_commands_output_and_statuses() {
        let steps = parse("\n$ a 1\none  \n\ntwo\n\n$ b\n[3]\n$ c\n[x]\n[2]\n$ d").unwrap();
        let found: Vec<_> = steps
            .iter()
            .map(|step| (&*step.command, &*step.expected.output, step.expected.exit.unwrap()))
            .collect();
        assert_eq!(found, [("a 1", "one\n\ntwo", 0), ("b", "", 3), ("c", "[x]", 2), ("d", "", 0)]);
    }

    #[test]
    fn a_session_without_a_leading_command_is_refused() {
        for session in ["", "hello\n$ a", "$ \nx"] {
            assert!(parse(session).is_err(), "{session:?}");
        }
    }
}
