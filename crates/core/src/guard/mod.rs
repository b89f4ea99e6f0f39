//! Guarded mode: no change unless the request that produced it showed everything that is current now.
//!
//! What was agreed is a fold over the log. Only what the model has seen of files and probes is kept in
//! memory, so that a restart needs a fresh read.

mod agreement;
mod contract;
mod control;
mod gate;
mod policy;
mod program;
mod reading;
mod shell;
mod sights;
mod syntax;
mod workspace;

use std::sync::Arc;

use serde::Serialize;

pub(crate) use self::agreement::Agreement;
pub use self::contract::Contract;
pub(crate) use self::contract::{Item, State};
pub use self::control::{Control, Controlled};
pub(crate) use self::control::{Fault, Settlement};
pub(crate) use self::gate::Objection;
pub use self::gate::{Attempt, Inbox, Verdict};
pub use self::policy::Policy;
use self::sights::Sights;
pub use self::workspace::{Content, File, GUARD_FOLDER, Obstacle, Workspace};
use crate::transcript::{StepIx, Transcript};

/// What a session hands down to its children.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Mandate {
    pub contract: Option<Arc<Contract>>,
    /// The contract answers everything that the human has said.
    pub is_confirmed: bool,
    /// A crash interrupted a change, and nobody has said what became of it.
    pub is_unsettled: bool,
    /// The folder that watched paths start from.
    #[serde(skip)]
    pub(crate) folder: String,
}

#[derive(Debug, Default)]
pub(crate) struct Guard {
    pub agreement: Agreement,
    /// In a child: its parent's, while every session above it is live.
    pub inherited: Option<Mandate>,
    sights: Sights,
    /// The step that was told of an altered export. Its other calls were made in ignorance too.
    alarmed: Option<StepIx>,
    /// The step that first met the workspace's record of a crash.
    met_crash: Option<StepIx>,
}

/// A guarded session, ready to judge calls.
pub struct Gate<'a> {
    pub(crate) transcript: &'a Transcript,
    pub(crate) policy: &'a Policy,
    pub(crate) guard: &'a mut Guard,
}

impl Guard {
    /// `None` for a child that has lost its parent.
    pub fn mandate(&self, transcript: &Transcript) -> Option<Mandate> {
        let agreement = &self.agreement;
        let is_unsettled = !agreement.interrupted.is_empty();
        if transcript.header.delegated {
            let above = self.inherited.clone()?;
            return Some(Mandate { is_unsettled: is_unsettled || above.is_unsettled, ..above });
        }
        Some(Mandate {
            contract: agreement.contract.clone(),
            is_confirmed: agreement.confirmed_through.is_some()
                && agreement.unanswered(transcript).next().is_none(),
            is_unsettled,
            folder: transcript.header.cwd.clone().unwrap_or_default(),
        })
    }
}

impl Gate<'_> {
    /// The step whose calls are running.
    fn now(&self) -> StepIx {
        self.transcript.steps.len().saturating_sub(1)
    }

    /// Brings the readable copy of the contract up to date. True for the whole step that found it altered.
    fn export_was_altered(&mut self, workspace: &mut dyn Workspace) -> bool {
        let own = self.guard.agreement.contract.as_ref().filter(|_| !self.transcript.header.delegated);
        if own.is_some_and(|contract| workspace.export(&contract.terms())) {
            self.guard.alarmed = Some(self.now());
        }
        self.guard.alarmed == Some(self.now())
    }

    fn obstacle(&mut self, workspace: &mut dyn Workspace) -> Option<Obstacle> {
        let obstacle = workspace.claim().err();
        let since = self.guard.met_crash.unwrap_or(self.now());
        self.guard.met_crash = (obstacle == Some(Obstacle::Unsettled)).then_some(since);
        obstacle
    }
}
