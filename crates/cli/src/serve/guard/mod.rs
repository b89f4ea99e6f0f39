//! Guarded mode's side of the disk: files for the gate to judge, the writer's lock and the contract's copy.

mod export;
mod files;
mod lease;
mod store;

use std::path::{Path, PathBuf};

use serde_json::Value;
use stow_core::{Attempt, Control, File, Obstacle, Session, Verdict, Workspace};

use self::export::Export;
pub use self::lease::Leases;
use self::lease::Pending;
use self::store::Store;

/// One session's hold on its workspace.
pub struct Post {
    session: String,
    /// The session at the top of its line of parents. A family writes as one.
    pub family: String,
    store: Store,
    export: Export,
}

struct Disk<'a> {
    post: &'a mut Post,
    leases: &'a mut Leases,
}

impl Workspace for Disk<'_> {
    fn look(&self, path: &Path) -> File {
        files::look(path)
    }

    fn claim(&mut self) -> Result<(), Obstacle> {
        self.leases.claim(&self.post.store, &self.post.family)
    }

    fn export(&mut self, terms: &str) -> bool {
        self.post.export.refresh(&self.post.store, terms);
        std::mem::take(&mut self.post.export.was_altered)
    }
}

impl Post {
    pub fn new(session: &Session) -> Self {
        let header = session.header();
        // The host's own fallback is its working directory, which the sidecar inherits.
        let folder = PathBuf::from(header.cwd.as_deref().unwrap_or("."));
        Self {
            session: header.id.clone(),
            family: header.id.clone(),
            store: Store::of(&folder),
            export: Export::of(header),
        }
    }

    pub fn judge(&mut self, session: &mut Session, attempt: &Attempt, leases: &mut Leases) -> Verdict {
        let Some(mut gate) = session.gate() else { return Verdict::Pass };
        let verdict = gate.judge(attempt, &mut Disk { post: self, leases });
        if verdict != Verdict::Change {
            return verdict;
        }
        match leases.begin(&self.store, Pending::of(&self.session, attempt)) {
            Ok(()) => verdict,
            Err(obstacle) => Verdict::hindered(obstacle),
        }
    }

    pub fn finish(
        &mut self,
        session: &mut Session,
        call: &str,
        is_change: bool,
        is_error: bool,
        leases: &mut Leases,
    ) {
        if let Some(mut gate) = session.gate() {
            gate.finish(call, is_error, &Disk { post: self, leases });
        }
        if is_change {
            leases.end(&self.store, &self.family, &self.session, call);
        }
    }

    pub fn control(
        &mut self,
        session: &mut Session,
        control: Control,
        arguments: &Value,
        leases: &mut Leases,
    ) -> Result<String, String> {
        let mut gate = session.gate().ok_or_else(Control::unavailable)?;
        let done = gate.control(control, arguments, &mut Disk { post: self, leases })?;
        if done.settles {
            self.settle(leases)?;
        }
        Ok(done.text)
    }

    /// Clears the workspace's record of a crash.
    pub fn settle(&self, leases: &mut Leases) -> Result<(), String> {
        leases.settle(&self.store, &self.family)
    }

    /// What stands in the way of a change. Asking creates nothing in a workspace that was never guarded.
    pub fn obstacle(&self, leases: &mut Leases) -> Option<Obstacle> {
        self.store.exists().then(|| leases.claim(&self.store, &self.family).err())?
    }

    /// Keeps the contract's copy in step with the log, whether or not a change follows.
    pub fn follow(&mut self, session: &Session) {
        let own = (session.is_guarded() && !session.header().delegated).then(|| session.mandate()?.contract);
        if let Some(terms) =
            own.flatten().map(|contract| contract.terms()).filter(|terms| !self.export.says(terms))
        {
            self.export.refresh(&self.store, &terms);
        }
    }
}
