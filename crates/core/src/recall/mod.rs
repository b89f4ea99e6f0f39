//! The four tools that return what was sealed. They read the originals, never a shortened copy.

mod arguments;
mod expand;
mod history;
mod search;
mod spill;

use serde_json::Value;
use stow_log::StepId;

use self::arguments::Arguments;
pub(crate) use self::search::KINDS;
pub use self::spill::SpillStore;
pub(crate) use self::spill::{Fidelity, Recalled};
use crate::text::{Page, clip};
use crate::transcript::{StepIx, Transcript, Turn};
use crate::{Reach, RecallError};

/// The host spills a result at 50,000 bytes; the rest is room for a program's JSON quoting.
const PAGE_BYTES: u64 = 36_000;
const LEAST_PAGE_BYTES: u64 = 4_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    RecallTurn,
    RecallStep,
    RecallSearch,
    ExpandResult,
}

impl Tool {
    pub const ALL: [Self; 4] = [Self::RecallTurn, Self::RecallStep, Self::RecallSearch, Self::ExpandResult];

    pub fn name(self) -> &'static str {
        match self {
            Self::RecallTurn => "recall_turn",
            Self::RecallStep => "recall_step",
            Self::RecallSearch => "recall_search",
            Self::ExpandResult => "expand_result",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }
}

pub(crate) struct Recall<'a> {
    pub transcript: &'a Transcript,
    pub reach: Reach,
    pub spills: &'a dyn SpillStore,
}

impl<'a> Recall<'a> {
    pub fn answer(&self, tool: Tool, arguments: &Value) -> Result<String, RecallError> {
        let arguments = Arguments::of(tool, arguments)?;
        let whole = match tool {
            Tool::RecallTurn => self.turn(&arguments)?,
            Tool::RecallStep => self.step(&arguments)?,
            Tool::RecallSearch => self.search(&arguments)?,
            Tool::ExpandResult => self.expand(&arguments)?,
        };
        self.paged(tool, &arguments, &whole)
    }

    /// After their first lines, the pages join to exactly the whole body.
    fn paged(&self, tool: Tool, arguments: &Arguments<'_>, whole: &Page) -> Result<String, RecallError> {
        // A byte for each token of the window is under a third of it.
        let size =
            self.transcript.window.map_or(PAGE_BYTES, |window| window.clamp(LEAST_PAGE_BYTES, PAGE_BYTES));
        let pages = split(&whole.body, size as usize);
        let page = arguments.ordinal("page")?.unwrap_or(1);
        let body = nth(pages.iter(), page).ok_or(RecallError::NoSuchPage { page, pages: pages.len() })?;
        let next = (page < pages.len() as u64).then(|| self.reach.call(tool, &arguments.for_page(page + 1)));
        Ok(format!("{}\n{body}", whole.heading(page as usize, pages.len(), next)))
    }

    fn find_turn(&self, arguments: &Arguments<'_>) -> Result<(u32, &'a Turn), RecallError> {
        let turn = arguments.number("turn")?.ok_or(RecallError::Missing("turn"))?;
        let turns = &self.transcript.turns;
        let found = u32::try_from(turn).ok().and_then(|turn| Some((turn, turns.get(&turn)?)));
        let first = turns.keys().next().copied().unwrap_or(0);
        found.ok_or(RecallError::NoSuchTurn { turn, first, last: self.transcript.turn() })
    }

    fn find_step(&self, arguments: &Arguments<'_>) -> Result<StepIx, RecallError> {
        let (turn, _) = self.find_turn(arguments)?;
        let step = arguments.number("step")?.ok_or(RecallError::Missing("step"))?;
        u32::try_from(step).ok().and_then(|step| self.transcript.step_at(StepId { turn, step })).ok_or_else(
            || {
                let last = self
                    .transcript
                    .steps
                    .iter()
                    .rfind(|step| step.id.turn == turn)
                    .map_or(0, |step| step.id.step);
                RecallError::NoSuchStep { turn, step, last }
            },
        )
    }
}

/// The item with this number, counting from 1.
fn nth<T>(mut items: impl Iterator<Item = T>, number: u64) -> Option<T> {
    items.nth(usize::try_from(number.checked_sub(1)?).ok()?)
}

/// At least one page. Each ends with a line where that wastes little of it.
fn split(mut text: &str, size: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    while text.len() > size {
        let most = clip(text, size);
        let end = most.rfind('\n').map(|at| at + 1).filter(|end| *end > size / 2).unwrap_or(most.len());
        let (page, rest) = text.split_at(end);
        pages.push(page);
        text = rest;
    }
    pages.push(text);
    pages
}
