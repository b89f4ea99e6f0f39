//! The contract and its tree of items.

use serde::{Deserialize, Serialize};

use super::Fault;
use crate::text;

/// The whole contract is in every request, and must fit in a refusal.
const MAX_BYTES: usize = 12_000;
const MAX_ITEMS: usize = 100;
const MAX_WATCHED: usize = 32;
const MAX_DEPTH: usize = 5;
const MAX_ID_BYTES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Contract {
    pub(crate) revision: u32,
    #[serde(flatten)]
    pub(crate) task: Task,
    pub(crate) watch: Vec<String>,
    pub(crate) items: Vec<Item>,
}

/// The terms that every item's work was checked against.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Task {
    pub outcome: String,
    pub boundaries: Vec<String>,
    pub invariants: Vec<String>,
    pub acceptance: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Item {
    pub id: String,
    pub title: String,
    pub parent: Option<String>,
    pub acceptance: Option<String>,
    /// For an item with children, what theirs add up to.
    pub state: State,
    pub note: Option<String>,
    /// The calls that its last checkpoint cited.
    pub calls: Vec<String>,
    /// Calls of earlier steps were made under terms that have since changed.
    #[serde(skip)]
    pub evidence_from: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum State {
    #[default]
    #[serde(skip_deserializing)]
    Open,
    Active,
    Done,
    Blocked,
    /// Done under an earlier revision.
    #[serde(skip_deserializing)]
    Recheck,
}

/// The arguments of `contract`.
#[derive(Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Patch {
    outcome: Option<String>,
    boundaries: Option<Vec<String>>,
    invariants: Option<Vec<String>>,
    acceptance: Option<Vec<String>>,
    watch: Option<Vec<String>>,
    items: Option<Vec<ItemPatch>>,
    drop: Option<Vec<String>>,
    keep: Option<Vec<String>>,
}

#[derive(PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct ItemPatch {
    id: String,
    title: Option<String>,
    parent: Option<String>,
    acceptance: Option<String>,
}

impl Contract {
    /// The part that only a revision changes, as the model is shown it.
    pub fn terms(&self) -> String {
        text::guard::terms(self)
    }

    /// The terms, then each item's state with its note and evidence.
    pub fn report(&self) -> String {
        text::guard::report(self)
    }

    /// `step` is the one that asks. A patch that changes nothing keeps the revision.
    pub(super) fn revised(&self, patch: Patch, step: usize) -> Result<Self, Fault> {
        let mut next = self.clone();
        let task = &mut next.task;
        task.outcome = patch.outcome.unwrap_or_else(|| self.task.outcome.clone());
        for (list, given) in [
            (&mut task.boundaries, patch.boundaries),
            (&mut task.invariants, patch.invariants),
            (&mut task.acceptance, patch.acceptance),
            (&mut next.watch, patch.watch),
        ] {
            if let Some(given) = given {
                *list = given.into_iter().filter(|entry| !entry.trim().is_empty()).collect();
            }
        }
        let [dropped, kept] = [patch.drop, patch.keep].map(Option::unwrap_or_default);
        dropped.iter().chain(&kept).try_for_each(|id| self.item(id).map(drop))?;
        next.items.retain(|item| !self.lineage(item).any(|above| dropped.contains(&above.id)));
        patch.items.into_iter().flatten().try_for_each(|item| next.put(item))?;
        next.check()?;
        if next == *self {
            return Ok(next);
        }

        next.revision += 1;
        let is_affected = |item: &Item| {
            let line = || next.lineage(item);
            let has_changed =
                next.task != self.task || line().any(|item| self.item(&item.id).ok() != Some(item));
            self.item(&item.id).is_ok() && has_changed && !line().any(|item| kept.contains(&item.id))
        };
        let affected: Vec<_> = next.items.iter().map(is_affected).collect();
        for (item, is_affected) in next.items.iter_mut().zip(affected) {
            // A former parent's state was only the sum of its children's.
            if self.children(Some(&item.id)).next().is_some() {
                item.state = State::Open;
            }
            if is_affected && matches!(item.state, State::Done | State::Recheck) {
                (item.state, item.evidence_from) = (State::Recheck, step);
            }
        }
        next.roll_up();
        Ok(next)
    }

    pub(super) fn mark(&mut self, id: &str, state: State, note: Option<String>, calls: Vec<String>) {
        if let Some(item) = self.items.iter_mut().find(|item| item.id == id) {
            (item.state, item.note, item.calls) = (state, note, calls);
        }
        self.roll_up();
    }

    pub(super) fn item(&self, id: &str) -> Result<&Item, Fault> {
        self.items.iter().find(|item| item.id == id).ok_or_else(|| Fault::NoSuchItem(id.to_owned()))
    }

    /// `None` for the roots.
    pub(crate) fn children<'a>(&'a self, parent: Option<&'a str>) -> impl Iterator<Item = &'a Item> {
        self.items.iter().filter(move |item| item.parent.as_deref() == parent)
    }

    /// The item and those above it. A cycle ends one past the deepest allowed.
    fn lineage<'a>(&'a self, item: &'a Item) -> impl Iterator<Item = &'a Item> {
        std::iter::successors(Some(item), |item| self.item(item.parent.as_ref()?).ok()).take(MAX_DEPTH + 1)
    }

    fn put(&mut self, ItemPatch { id, title, parent, acceptance }: ItemPatch) -> Result<(), Fault> {
        let is_plain = id.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        if !is_plain || !(1..=MAX_ID_BYTES).contains(&id.len()) {
            return Err(Fault::BadId(id, MAX_ID_BYTES));
        }
        let at = self.items.iter().position(|item| item.id == id).unwrap_or(self.items.len());
        if at == MAX_ITEMS {
            return Err(Fault::TooMany("items", MAX_ITEMS));
        } else if at == self.items.len() {
            self.items.push(Item { id, ..Item::default() });
        }
        let item = &mut self.items[at];
        item.title = title.unwrap_or_else(|| item.title.clone());
        for (field, given) in [(&mut item.parent, parent), (&mut item.acceptance, acceptance)] {
            *field = given.or(field.take()).filter(|text| !text.is_empty());
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Fault> {
        if self.task.outcome.trim().is_empty() || self.task.acceptance.is_empty() {
            return Err(Fault::Incomplete);
        } else if self.watch.len() > MAX_WATCHED {
            return Err(Fault::TooMany("watched files", MAX_WATCHED));
        }
        for item in &self.items {
            item.parent.iter().try_for_each(|parent| self.item(parent).map(drop))?;
            if item.title.trim().is_empty() {
                return Err(Fault::Untitled(item.id.clone()));
            } else if self.lineage(item).count() > MAX_DEPTH {
                return Err(Fault::TooDeep(item.id.clone(), MAX_DEPTH));
            }
        }
        if self.terms().len() > MAX_BYTES {
            Err(Fault::TooMany("bytes in a contract", MAX_BYTES))
        } else {
            Ok(())
        }
    }

    fn roll_up(&mut self) {
        let states: Vec<_> = self.items.iter().map(|item| self.state_of(item)).collect();
        self.items.iter_mut().zip(states).for_each(|(item, state)| item.state = state);
    }

    fn state_of(&self, item: &Item) -> State {
        let states = self.children(Some(&item.id)).map(|child| self.state_of(child));
        let sum = states.reduce(|sum, state| match (sum, state) {
            _ if sum == state => sum,
            (State::Blocked, _) | (_, State::Blocked) => State::Blocked,
            _ => State::Active,
        });
        sum.unwrap_or(item.state)
    }
}
