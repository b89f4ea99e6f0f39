//! Recall calls, spelled out. They cite turn, step and call, which survive a log's migration.

use serde::Deserialize;
use serde_json::{Value, json};
use stow_log::StepId;

use crate::Tool;
use crate::authority::Place;
use crate::transcript::CallId;

/// Matches text of Stow's that sends the model to a recall tool. Valid in Rust and in JavaScript.
pub const LOCATOR_PATTERN: &str = r"^\[stow v\d+ [\s\S]*(recall_turn|recall_step|expand_result)\(";

/// How an agent calls the recall tools.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    Direct,
    /// From a `run_code` program.
    Code,
}

impl Reach {
    pub(crate) fn call(self, tool: Tool, arguments: &Value) -> String {
        match self {
            Self::Direct => format!("{}({arguments})", tool.name()),
            Self::Code => format!("in run_code, await tools.{}({arguments})", tool.name()),
        }
    }

    /// `None` for text that no tool returns, which therefore is never shortened.
    pub(crate) fn locate(self, place: Place) -> Option<String> {
        Some(match place {
            Place::Turn(turn) => self.call(Tool::RecallTurn, &json!({"turn": turn})),
            Place::Reply(StepId { turn, step }) | Place::Arguments(StepId { turn, step }) => {
                self.call(Tool::RecallStep, &json!({"turn": turn, "step": step}))
            }
            Place::Result(at, id) => self.expand(at, id),
            Place::State => return None,
        })
    }

    pub(crate) fn expand(self, at: StepId, id: CallId) -> String {
        let mut arguments = json!({"turn": at.turn, "step": at.step, "call": id.call + 1});
        if let Some(nested) = id.nested {
            arguments["nested"] = json!(nested + 1);
        }
        self.call(Tool::ExpandResult, &arguments)
    }
}
