//! One writer per workspace, and a record of its running changes that outlives it.

use std::collections::{HashMap, HashSet};
use std::fs::{File, TryLockError};
use std::io;

use serde::{Deserialize, Serialize};
use stow_core::{Action, Attempt, Obstacle, excerpt};

use super::store::{self, Store};

const LOCK: &str = "lock";
const RECORD: &str = "pending.json";
const VERSION: u32 = 1;

/// A change that has begun and not ended.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pending {
    session: String,
    call: String,
    tool: String,
    subject: String,
    /// False for one that an earlier holder of the lock left behind.
    #[serde(skip)]
    is_running: bool,
}

#[derive(Serialize, Deserialize)]
struct Record<Calls> {
    version: u32,
    calls: Calls,
}

struct Lease {
    /// The system releases it when this process dies.
    _lock: File,
    family: String,
    /// The sessions that have changed something in their current turn.
    writers: HashSet<String>,
    pending: Vec<Pending>,
}

#[derive(Default)]
pub struct Leases(HashMap<Store, Lease>);

fn broken(error: io::Error) -> Obstacle {
    Obstacle::Broken(error.to_string())
}

impl Pending {
    pub fn of(session: &str, attempt: &Attempt) -> Self {
        let subject = match Action::of(&attempt.name, &attempt.arguments) {
            Action::Shell(command) => excerpt(&command),
            other => other.path().unwrap_or_default().to_owned(),
        };
        Self {
            session: session.to_owned(),
            call: attempt.id.clone(),
            tool: attempt.name.clone(),
            subject,
            is_running: true,
        }
    }
}

impl Lease {
    fn take(store: &Store, family: &str) -> Result<Self, Obstacle> {
        let lock = store.open(LOCK).map_err(broken)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Obstacle::Busy,
            TryLockError::Error(error) => broken(error),
        })?;
        let record = store.open(RECORD).and_then(|file| store::read(&file)).map_err(broken)?;
        let pending = match serde_json::from_slice::<Record<Vec<Pending>>>(&record) {
            Ok(Record { version: VERSION, calls }) => calls,
            _ if record.is_empty() => Vec::new(),
            // What cannot be read may tell of a crash.
            _ => vec![Pending::default()],
        };
        Ok(Self { _lock: lock, family: family.to_owned(), writers: HashSet::new(), pending })
    }

    /// Not synced: it outlives any process, and after a power cut the session's own log tells the same.
    fn save(&self, store: &Store) -> io::Result<()> {
        let record = serde_json::to_string(&Record { version: VERSION, calls: &self.pending })?;
        store::rewrite(&store.open(RECORD)?, &record)
    }
}

impl Leases {
    fn hold(&mut self, store: &Store, family: &str) -> Result<&mut Lease, Obstacle> {
        // A lock on a file that was deleted, as `git clean -x` does, keeps nobody out.
        if !self.0.contains_key(store) || !store.has(LOCK) {
            let lease = Lease::take(store, family)?;
            self.0.insert(store.clone(), lease);
        }
        self.0.get_mut(store).filter(|lease| lease.family == family).ok_or(Obstacle::Busy)
    }

    pub(super) fn claim(&mut self, store: &Store, family: &str) -> Result<(), Obstacle> {
        let is_settled = self.hold(store, family)?.pending.iter().all(|call| call.is_running);
        if is_settled { Ok(()) } else { Err(Obstacle::Unsettled) }
    }

    /// Follows a successful claim.
    pub(super) fn begin(&mut self, store: &Store, call: Pending) -> Result<(), Obstacle> {
        let lease = self.0.get_mut(store).ok_or(Obstacle::Busy)?;
        lease.writers.insert(call.session.clone());
        lease.pending.push(call);
        lease.save(store).map_err(|error| {
            lease.pending.pop();
            broken(error)
        })
    }

    /// Also for a change that began under an earlier run of the sidecar. If the record cannot be
    /// updated, the next writer is asked to settle it, which errs on the safe side.
    pub(super) fn end(&mut self, store: &Store, family: &str, session: &str, call: &str) {
        if let Ok(lease) = self.hold(store, family) {
            lease.pending.retain(|pending| (&*pending.session, &*pending.call) != (session, call));
            let _ = lease.save(store);
        }
    }

    pub(super) fn settle(&mut self, store: &Store, family: &str) -> Result<(), String> {
        let saved = store.has(RECORD).then(|| {
            let lease = self.hold(store, family)?;
            lease.pending.retain(|call| call.is_running);
            lease.save(store).map_err(broken)
        });
        match saved {
            Some(Err(Obstacle::Broken(cause))) => {
                Err(format!("The record of the crash cannot be cleared: {cause}."))
            }
            // Whoever is writing now has settled it already.
            _ => Ok(()),
        }
    }

    /// The session's turn is over.
    pub fn leave(&mut self, session: &str) {
        for lease in self.0.values_mut() {
            lease.writers.remove(session);
        }
    }

    /// Lets go of each workspace in which nobody is writing.
    pub fn release_idle(&mut self) {
        self.0.retain(|_, lease| !lease.writers.is_empty());
    }
}
