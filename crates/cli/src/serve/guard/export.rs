//! The contract's readable copy. Stow never takes a term from it: the log is the truth.

use stow_log::Header;

use super::store::{self, Store};
use crate::serve::spills::folder_of;

pub struct Export {
    name: String,
    /// What this process last knew the file to say.
    written: Option<String>,
    /// Set until the gate has reported it.
    pub was_altered: bool,
}

impl Export {
    pub fn of(header: &Header) -> Self {
        // An id may hold any character, and two hosts may use the same one.
        let session = folder_of(&format!("{} {}", header.id, header.created));
        Self { name: format!("contract-{session}.md"), written: None, was_altered: false }
    }

    pub fn says(&self, terms: &str) -> bool {
        self.written.as_deref() == Some(terms)
    }

    /// A copy that cannot be written guards nothing, so a failure here is left for the lock to report.
    pub fn refresh(&mut self, store: &Store, terms: &str) {
        let Ok(file) = store.open(&self.name) else { return };
        let Ok(found) = store::read(&file) else { return };
        let found = found.trim_ascii_end();
        let is_current = found == terms.as_bytes();
        let is_ours = found.is_empty() || self.written.as_ref().is_some_and(|old| found == old.as_bytes());
        self.was_altered |= !is_current && !is_ours;
        if is_current || store::rewrite(&file, &format!("{terms}\n")).is_ok() {
            self.written = Some(terms.to_owned());
        }
    }
}
