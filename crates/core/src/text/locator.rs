//! Recall calls, spelled out. They cite turn, step and call, which survive a log's migration.

use serde::Deserialize;
use serde_json::{Value, json};
use stow_log::StepId;

use crate::Tool;
use crate::authority::{Address, Place};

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
            Place::Result(address) => self.expand(address),
            Place::State => return None,
        })
    }

    pub(crate) fn expand(self, Address { at, call, nested }: Address) -> String {
        let mut arguments = json!({"turn": at.turn, "step": at.step, "call": call + 1});
        if let Some(nested) = nested {
            arguments["nested"] = json!(nested + 1);
        }
        self.call(Tool::ExpandResult, &arguments)
    }
}
