//! The `diagnostics` setting: a line of JSON for each decision. It holds numbers and Stow's own words, never the session's.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use stow_core::{Plan, Session};
use stow_log::Edit;

use super::protocol::Moment;
use crate::home::Home;
use crate::reasons::explain;

/// A longer log is set aside at the next start, in place of the one before.
const MAX_BYTES: u64 = 16 << 20;

pub struct Diagnostics(File);

pub fn path(home: &Home) -> PathBuf {
    home.0.join("stow-diagnostics.log")
}

impl Diagnostics {
    /// A log that cannot be written is no reason to stop a session.
    pub fn open() -> Option<Self> {
        let path = path(&Home::locate().ok()?);
        if fs::metadata(&path).is_ok_and(|file| file.len() > MAX_BYTES) {
            let _ = fs::rename(&path, path.with_extension("old.log"));
        }
        File::options().append(true).create(true).open(path).ok().map(Self)
    }

    pub fn planned(&self, session: &Session, moment: Moment, plan: &Plan, tokens: f64, took: Duration) {
        let edit = |edit: &Edit| {
            let kind = match edit {
                Edit::Seal { .. } => "seal",
                Edit::Fold { .. } => "fold",
                Edit::Restore { .. } => "recovery",
            };
            json!({"kind": kind, "hides": edit.hides().len(), "bytes": edit.text().len()})
        };
        if plan.reason.is_some() || !plan.edits.is_empty() {
            let edits: Vec<_> = plan.edits.iter().map(edit).collect();
            let (tokens, why) = (tokens.round() as u64, plan.reason.map(explain));
            self.write(session, json!({"moment": moment, "tokens": tokens, "againstStock": (session.bill_against_stock() * 1e3).round() / 1e3, "edits": edits, "why": why, "micros": took.as_micros() as u64}));
        }
    }

    /// The cause can quote the session, so it is left to `/stow`.
    pub fn stopped(&self, session: &Session) {
        self.write(session, json!({"why": "Stow stopped editing this session; /stow there gives the cause"}));
    }

    fn write(&self, session: &Session, mut line: Value) {
        line["session"] = session.header().id.as_str().into();
        line["time"] = Timestamp::now().to_string().into();
        let _ = (&self.0).write_all(format!("{line}\n").as_bytes());
    }
}
