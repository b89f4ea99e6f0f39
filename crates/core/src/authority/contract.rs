//! Guarded mode's part of the ledger: the contract, and the human's words that it must answer.

use stow_log::Seq;

use super::record::Standing;
use super::{Address, Kind, Ledger, Place, Record};
use crate::text;

impl Ledger {
    /// What the human has said or approved, oldest first.
    pub(crate) fn instructions(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.instructions.iter().map(|ix| &self.records[*ix])
    }

    pub(crate) fn shows_contract(&self) -> bool {
        // A program's calls are held only once its result is logged, and nothing has hidden them before then.
        self.contract.is_some_and(|ix| !self.is_lost(ix))
    }

    /// Takes the texts from the result itself, so that every quote of them can be checked against the log.
    pub(super) fn note_control(&mut self, seq: Seq, address: Address, result: &str) {
        let record = |kind, text| Record::new(kind, seq, address.at.turn, Place::Result(address), text);
        if let Some(terms) = text::guard::terms_in(result) {
            self.retire_contract();
            self.contract = Some(self.add(record(Kind::Contract, terms), None));
        }
        if let Some(progress) = text::guard::progress_in(result) {
            self.demote(self.progress, Standing::Retired);
            self.progress = Some(self.add(record(Kind::Progress, progress), None));
        }
    }

    pub(super) fn retire_contract(&mut self) {
        for ix in [self.contract.take(), self.progress.take()] {
            self.demote(ix, Standing::Retired);
        }
    }
}
