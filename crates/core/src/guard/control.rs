//! The two tools. They only check and answer: a call takes effect when the log holds its result.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::contract::Patch;
use super::{Contract, Gate, Objection, Obstacle, State, Workspace};
use crate::action::{Action, Exit};
use crate::text::guard as text;
use crate::transcript::{Call, StepIx};

const MAX_ARGUMENT_BYTES: usize = 64 << 10;
const MAX_CITED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Contract,
    Checkpoint,
}

#[derive(Debug, PartialEq)]
pub struct Controlled {
    pub text: String,
    /// The workspace's record of a crash is to be cleared.
    pub settles: bool,
}

/// Why a call of one of the two tools was turned down.
#[derive(Debug)]
pub(crate) enum Fault {
    Refused(Objection),
    SwitchedOff,
    /// The place and the cause.
    Malformed(String),
    TooMany(&'static str, usize),
    Incomplete,
    BadId(String, usize),
    Untitled(String),
    TooDeep(String, usize),
    NoSuchItem(String),
    NotALeaf(String),
    NotTheChilds,
    NothingAsked,
    NothingToSettle,
    NoEvidence,
    NotInspected,
    NoSuchCall(String),
    CallFailed(String),
    CallTooEarly(String),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Settlement {
    Applied,
    Partial,
    NotApplied,
}

/// The arguments of `checkpoint`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Checkpoint {
    item: Option<String>,
    state: Option<State>,
    pub settle: Option<Settlement>,
    note: Option<String>,
    calls: Option<Vec<String>>,
}

impl Checkpoint {
    pub fn apply(self, contract: &mut Contract) {
        if let Some((item, state)) = self.item.zip(self.state) {
            contract.mark(&item, state, self.note, self.calls.unwrap_or_default());
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, Fault> {
    if !arguments.is_object() {
        return Err(Fault::Malformed("the arguments must be a JSON object".to_owned()));
    } else if arguments.to_string().len() > MAX_ARGUMENT_BYTES {
        return Err(Fault::TooMany("bytes of arguments", MAX_ARGUMENT_BYTES));
    }
    serde_path_to_error::deserialize(arguments).map_err(|error| Fault::Malformed(error.to_string()))
}

impl Control {
    pub const ALL: [Self; 2] = [Self::Contract, Self::Checkpoint];

    pub fn name(self) -> &'static str {
        match self {
            Self::Contract => "contract",
            Self::Checkpoint => "checkpoint",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|control| control.name() == name)
    }

    /// The error for a call that was under way when the human switched the mode off.
    pub fn unavailable() -> String {
        text::fault(&Fault::SwitchedOff)
    }
}

impl Gate<'_> {
    /// The error is for the model.
    pub fn control(
        &mut self,
        control: Control,
        arguments: &Value,
        workspace: &mut dyn Workspace,
    ) -> Result<Controlled, String> {
        let answer = match control {
            _ if self.export_was_altered(workspace) => Err(Fault::Refused(Objection::ExportAltered)),
            Control::Contract => self.contract(arguments).map(|text| Controlled { text, settles: false }),
            Control::Checkpoint => self.checkpoint(arguments, workspace),
        };
        answer.map_err(|fault| text::fault(&fault))
    }

    fn contract(&self, arguments: &Value) -> Result<String, Fault> {
        let patch: Patch = parse(arguments)?;
        let mandate = self.guard.mandate(self.transcript).ok_or(Fault::Refused(Objection::Orphaned))?;
        if self.transcript.header.delegated {
            let contract = mandate.contract.ok_or(Fault::Refused(Objection::ParentUnconfirmed))?;
            return if patch == Patch::default() {
                Ok(text::contract(&contract))
            } else {
                Err(Fault::NotTheChilds)
            };
        }
        let current = mandate.contract.unwrap_or_default();
        let next = current.revised(patch, self.now())?;
        let is_known = next.revision == current.revision && self.transcript.ledger.shows_contract();
        Ok(if is_known { text::unchanged(&next) } else { text::contract(&next) })
    }

    fn checkpoint(&mut self, arguments: &Value, workspace: &mut dyn Workspace) -> Result<Controlled, Fault> {
        let checkpoint: Checkpoint = parse(arguments)?;
        let cited = checkpoint.calls.clone().unwrap_or_default();
        if cited.len() > MAX_CITED {
            return Err(Fault::TooMany("cited calls", MAX_CITED));
        }
        let settle = checkpoint.settle;
        let inspected_from = settle.map(|_| self.first_step_after_crash(workspace)).transpose()?;
        let calls = cited.iter().map(|name| self.cited(name)).collect::<Result<Vec<_>, _>>()?;
        let is_inspection = |call: &Call<'_>, from| {
            (from..self.now()).contains(&call.id.step) && !text::is_refusal(&call.text())
        };
        if inspected_from.is_some_and(|from| !calls.iter().any(|call| is_inspection(call, from))) {
            return Err(Fault::NotInspected);
        }
        let marked = match (&checkpoint.item, checkpoint.state) {
            (None, None) if settle.is_some() => None,
            (Some(_), Some(_)) if self.transcript.header.delegated => return Err(Fault::NotTheChilds),
            (Some(id), Some(state)) => {
                let contract = self.guard.agreement.contract.as_deref();
                let mut contract = contract.ok_or(Fault::Refused(Objection::NoContract))?.clone();
                verify(&contract, id, state, &cited, &calls)?;
                checkpoint.apply(&mut contract);
                Some(contract)
            }
            _ => return Err(Fault::NothingAsked),
        };
        Ok(Controlled { text: text::checkpoint(settle, &calls, marked.as_ref()), settles: settle.is_some() })
    }

    /// Whoever settles a crash must have looked at the workspace since.
    fn first_step_after_crash(&mut self, workspace: &mut dyn Workspace) -> Result<StepIx, Fault> {
        let obstacle = self.obstacle(workspace);
        match (self.guard.agreement.interrupted.last(), obstacle) {
            (_, Some(broken @ Obstacle::Broken(_))) => Err(Fault::Refused(Objection::Obstacle(broken))),
            (Some(call), _) => Ok(call.step + 1),
            (None, _) => self.guard.met_crash.ok_or(Fault::NothingToSettle),
        }
    }

    /// Models are not always shown ids, so a command or a path names the latest call that used it.
    fn cited(&self, name: &str) -> Result<Call<'_>, Fault> {
        let transcript = self.transcript;
        let is_named = |call: &Call<'_>| {
            let subject = if let Action::Shell(command) = call.action {
                Some(command.trim())
            } else {
                call.action.path()
            };
            subject.unwrap_or(call.name) == name.trim() || call.given_id == Some(name)
        };
        (0..transcript.steps.len())
            .rev()
            .flat_map(|step| transcript.calls(step).rev())
            .find(|call| call.is_finished() && Control::named(call.name).is_none() && is_named(call))
            .ok_or_else(|| Fault::NoSuchCall(name.to_owned()))
    }
}

fn verify(
    contract: &Contract,
    id: &str,
    state: State,
    cited: &[String],
    calls: &[Call<'_>],
) -> Result<(), Fault> {
    let item = contract.item(id)?;
    if contract.children(Some(id)).next().is_some() {
        return Err(Fault::NotALeaf(id.to_owned()));
    } else if state != State::Done {
        return Ok(());
    }
    for (name, call) in cited.iter().zip(calls) {
        let is_running =
            matches!(call.action, Action::Shell(_)) && Exit::of(&call.text()) == Exit::Background;
        if call.has_failed() || is_running {
            return Err(Fault::CallFailed(name.clone()));
        } else if call.id.step < item.evidence_from {
            return Err(Fault::CallTooEarly(name.clone()));
        }
    }
    if calls.is_empty() { Err(Fault::NoEvidence) } else { Ok(()) }
}
