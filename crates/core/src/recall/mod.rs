//! The four tools that return what was sealed. They read the originals, never a shortened copy.

mod arguments;
mod expand;
mod history;
mod narrow;
mod query;
mod search;
mod spill;

use serde_json::Value;
use stow_log::{Image, StepId};

use self::arguments::Arguments;
pub use self::query::{Found, Query};
pub(crate) use self::search::KINDS;
pub(crate) use self::spill::{Fidelity, Recalled};
pub use self::spill::{NoSpills, SpillStore};
use crate::action::Action;
use crate::text::{Page, clip};
use crate::transcript::{Call, CallId, StepIx, Transcript, Turn};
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

/// One page of a recall tool's answer.
#[derive(Debug, PartialEq)]
pub struct Recollection {
    pub text: String,
    pub images: Vec<Image>,
}

/// A recall tool's answer before it is narrowed and paged, which can be slow and needs no session.
pub struct Fetched {
    tool: Tool,
    arguments: Value,
    whole: Page,
    reach: Reach,
    page_bytes: usize,
}

impl Fetched {
    /// Whether making its page may take long.
    pub fn is_slow(&self) -> bool {
        self.arguments.get("grep").is_some()
    }

    /// The page that was asked for. After their first lines, the pages join to exactly the whole body.
    pub fn page(self) -> Result<Recollection, RecallError> {
        let Self { tool, arguments, mut whole, reach, page_bytes } = self;
        let arguments = Arguments::of(tool, &arguments)?;
        narrow::narrow(&mut whole, &arguments)?;
        let pages = split(&whole.body, page_bytes);
        let page = arguments.ordinal("page")?.unwrap_or(1);
        let body = nth(pages.iter(), page).ok_or(RecallError::NoSuchPage { page, pages: pages.len() })?;
        let next = (page < pages.len() as u64).then(|| reach.call(tool, &arguments.for_page(page + 1)));
        let images = if next.is_none() { whole.images.clone() } else { Vec::new() };
        Ok(Recollection {
            text: format!("{}\n{body}", whole.heading(page as usize, pages.len(), next)),
            images,
        })
    }

    /// All of it at once, for a person to read.
    pub fn unpaged(self) -> Result<String, RecallError> {
        Self { page_bytes: usize::MAX, ..self }.page().map(|page| page.text)
    }
}

/// The direct results that `call` asked a recall tool to show.
pub(crate) fn results_asked_for(transcript: &Transcript, call: &Call<'_>) -> Vec<CallId> {
    let Some(tool) = Tool::named(call.name).filter(|_| *call.action == Action::Recall) else {
        return Vec::new();
    };
    let (recall, arguments) =
        (Recall { transcript, reach: Reach::Direct, spills: &NoSpills }, call.parsed_arguments());
    let asked = Arguments::of(tool, &arguments).and_then(|arguments| match tool {
        Tool::ExpandResult => Ok(vec![recall.find_call(&arguments)?.id]),
        Tool::RecallStep => {
            Ok(transcript.direct_calls(recall.find_step(&arguments)?).map(|call| call.id).collect())
        }
        Tool::RecallTurn | Tool::RecallSearch => Ok(Vec::new()),
    });
    asked.unwrap_or_default()
}

pub(crate) struct Recall<'a> {
    pub transcript: &'a Transcript,
    pub reach: Reach,
    pub spills: &'a dyn SpillStore,
}

impl<'a> Recall<'a> {
    pub fn fetch(&self, tool: Tool, arguments: &Value) -> Result<Fetched, RecallError> {
        let checked = Arguments::of(tool, arguments)?;
        let whole = match tool {
            Tool::RecallTurn => self.turn(&checked),
            Tool::RecallStep => self.step(&checked),
            Tool::RecallSearch => self.search(&checked),
            Tool::ExpandResult => self.expand(&checked),
        }?;
        // A byte for each token of the window is under a third of it.
        let page_bytes =
            self.transcript.window.map_or(PAGE_BYTES, |window| window.clamp(LEAST_PAGE_BYTES, PAGE_BYTES));
        Ok(Fetched {
            tool,
            arguments: arguments.clone(),
            whole,
            reach: self.reach,
            page_bytes: page_bytes as usize,
        })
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
