//! What another plugin rewrites in place stays rewritten: the record takes the new text, and the old is forgotten.

use stow_log::{Message, Role, Seq, Source};

use super::record::Standing;
use super::{Address, Ledger, Place, RecordIx};
use crate::Act;
use crate::limits::is_pruned;
use crate::privacy::{Masks, Shown};

impl Ledger {
    pub(super) fn remember_stows(&mut self, seq: Seq, message: &Message) {
        if message.has_stows_id() {
            self.stows.insert(seq, (message.id.clone(), message.text().into_owned()));
        }
    }

    /// Takes the records that `message` now stands for out of `released`.
    /// Returns what it masks in a message of Stow's, if it is another plugin's copy of one.
    pub(super) fn follow_rewriting(
        &mut self,
        seq: Seq,
        message: &Message,
        hidden: &[Seq],
        released: &mut Vec<RecordIx>,
    ) -> Masks {
        let stows: Vec<_> = hidden.iter().filter_map(|hidden| self.stows.remove(hidden)).collect();
        match (hidden, &stows[..], message.source()) {
            (_, _, Some(Source::Checkpoint)) => {}
            ([_], [(id, old)], _) if !message.has_stows_id() || message.id == *id => {
                let new = message.text().into_owned();
                let masks = Masks::between(old, &new);
                self.records.iter_mut().for_each(|record| masks.apply(&mut record.text));
                self.stows.insert(seq, (message.id.clone(), new));
                return masks;
            }
            (_, _, Some(Source::Stow)) => self.remember_stows(seq, message),
            ([old], ..) if !is_pruned(message) && Act::of(message).is_none() => {
                released.retain(|ix| !self.adopt(*ix, *old, seq, message));
            }
            _ => {}
        }
        Masks::default()
    }

    /// False unless the record came from the message `old`, or from a copy of it.
    fn adopt(&mut self, ix: RecordIx, old: Seq, new: Seq, message: &Message) -> bool {
        let record = &mut self.records[ix];
        match (record.place, &message.role) {
            (Place::Result(Address { nested: Some(_), .. }), Role::Result { .. }) => {
                if !Shown::in_texts([&message.text(), ""]).covers(&record.text) {
                    self.demote(Some(ix), Standing::Retired);
                }
            }
            (Place::Result(_), Role::Result { .. }) | (Place::Reply(_), Role::Assistant(_)) => {
                record.text = message.text().into_owned();
            }
            (Place::Turn(_), Role::User(_)) if record.message == old => {
                let text = message.text();
                record.images = message.images().cloned().collect();
                record.message = new;
                match message.source() {
                    // Its own words around the author's are no part of the record.
                    Some(Source::Plugin(_)) if text.contains(&record.text) => {}
                    Some(Source::Plugin(_)) if Masks::between(&record.text, &text).is_empty() => {
                        self.demote(Some(ix), Standing::Retired);
                    }
                    _ => record.text = text.into_owned(),
                }
            }
            _ => return false,
        }
        self.hold(ix, new);
        true
    }
}
