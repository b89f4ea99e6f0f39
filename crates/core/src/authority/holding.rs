//! Which messages show which records. A message shows one only if its text is the record's, whoever wrote it.

use std::collections::HashMap;

use stow_log::{Message, Role, Seq, Source};

use super::{Extent, Kind, Ledger, RecordIx};
use crate::privacy::Masks;
use crate::text::{self, Claim, Claims};

/// Shorter text can turn up in a summary by chance.
const TELLING_BYTES: usize = 24;

/// What one event did to the authority in view. The numbers are positions in the ledger.
#[derive(Debug, Default, PartialEq)]
pub struct Effect {
    /// Sources that went out of view.
    pub lost: Vec<usize>,
    /// Records that the message shows, whole or in part.
    pub shown: Vec<usize>,
    /// Sources that Stow gave only in part, or only by their turn.
    pub shortened: Vec<usize>,
    /// The starts of passages in Stow's text that match nothing in the log.
    pub misquotes: Vec<String>,
    /// What another plugin has masked in a message of Stow's.
    pub(crate) masks: Masks,
}

fn repeats(text: &str, original: &str) -> bool {
    match original.trim() {
        "" => false,
        short if short.len() < TELLING_BYTES => text.lines().any(|line| line.trim() == short),
        long => memchr::memmem::find(text.as_bytes(), long.as_bytes()).is_some(),
    }
}

impl Ledger {
    pub(super) fn hold(&mut self, ix: RecordIx, holder: Seq) {
        let record = &mut self.records[ix];
        if !record.holders.contains(&holder) {
            record.holders.push(holder);
            record.lost_by = None;
            self.held_by.entry(holder).or_default().push(ix);
            self.lost.remove(&ix);
            self.shortened.remove(&ix);
        }
    }

    fn hold_in_part(&mut self, ix: RecordIx, holder: Seq, effect: &mut Effect) {
        self.hold(ix, holder);
        if self.records[ix].is_source() {
            effect.shortened.push(ix);
            if self.records[ix].holders == [holder] {
                self.shortened.insert(ix, holder);
            }
        }
    }

    /// A plugin's message at the end of the surface.
    pub(super) fn inject(&mut self, seq: Seq, message: &Message) -> Effect {
        if message.source() == Some(&Source::Stow) {
            self.last_recovery = Some(seq);
            self.remember_stows(seq, message);
        }
        self.show(seq, message, &[], Self::displaced_in)
    }

    /// The displaced sources whose start is somewhere in `text`.
    fn displaced_in(&self, text: &str) -> Vec<RecordIx> {
        let short_lines =
            text.lines().map(|line| line.trim().as_bytes()).filter(|line| line.len() < TELLING_BYTES);
        let starts = text.as_bytes().windows(TELLING_BYTES).chain(short_lines);
        let found: HashMap<_, _> = starts.filter_map(|start| self.displaced.get_key_value(start)).collect();
        let mut candidates: Vec<_> =
            found.into_values().flatten().copied().filter(|ix| self.records[*ix].is_source()).collect();
        candidates.sort_unstable();
        candidates
    }

    pub(super) fn replace(&mut self, seq: Seq, message: &Message, hidden: &[Seq]) -> Effect {
        if let Some(remark) = self.remark.as_mut().filter(|remark| hidden.contains(&remark.seq)) {
            remark.is_visible = false;
        }
        let mut released = Vec::new();
        for holder in hidden {
            for ix in self.held_by.remove(holder).unwrap_or_default() {
                self.records[ix].holders.retain(|other| other != holder);
                if self.shortened.get(&ix) == Some(holder) {
                    self.shortened.remove(&ix);
                }
                released.push(ix);
            }
        }
        released.sort_unstable();
        released.dedup();

        let masks = self.follow_rewriting(seq, message, hidden, &mut released);
        let mut effect = Effect { masks, ..self.show(seq, message, &released, |_, _| released.clone()) };
        for ix in released {
            let record = &mut self.records[ix];
            // Restoring what the host's pruner has just shortened would undo its work.
            if matches!(message.role, Role::Result { .. })
                && matches!(record.kind, Kind::ChildResult | Kind::Skill)
            {
                self.hold(ix, seq);
            } else if record.is_source() {
                let start = record.text.trim().bytes().take(TELLING_BYTES).collect();
                self.displaced.entry(start).or_default().insert(ix);
                if record.holders.is_empty() {
                    record.lost_by = Some(seq);
                    self.lost.insert(ix);
                    effect.lost.push(ix);
                }
            }
        }
        effect
    }

    /// Stow's text is checked quote by quote. Anyone else's may repeat some of `candidates`.
    fn show(
        &mut self,
        seq: Seq,
        message: &Message,
        released: &[RecordIx],
        candidates: impl FnOnce(&Self, &str) -> Vec<RecordIx>,
    ) -> Effect {
        let text = message.text();
        let mut effect = Effect::default();
        if message.source() == Some(&Source::Stow) {
            match Claims::parse(&text) {
                Some(claims) => return self.check(seq, &claims, released),
                None if text::is_from_a_later_version(&text) => {}
                None => effect.misquotes.push(text::excerpt(&text)),
            }
        }
        let mut candidates = candidates(self, &text);
        candidates.retain(|ix| repeats(&text, &self.records[*ix].text));
        candidates.iter().for_each(|ix| self.hold(*ix, seq));
        Effect { shown: candidates, ..effect }
    }

    fn check(&mut self, seq: Seq, claims: &Claims<'_>, released: &[RecordIx]) -> Effect {
        let mut effect = Effect {
            misquotes: claims.strays.iter().map(|line| text::excerpt(line)).collect(),
            ..Effect::default()
        };
        for claim in &claims.quotes {
            let Some(ix) = self.source_of(claim) else {
                effect.misquotes.push(text::excerpt(claim.text));
                continue;
            };
            effect.shown.push(ix);
            match claim.extent {
                Extent::Whole => self.hold(ix, seq),
                Extent::Opening | Extent::Ending => self.hold_in_part(ix, seq, &mut effect),
            }
        }
        if let Some(turns) = &claims.left_out {
            let mut named: Vec<_> = self.lost.iter().chain(released).copied().collect();
            named.retain(|ix| self.records[*ix].holders.is_empty() && self.records[*ix].is_source());
            named.retain(|ix| turns.contains(&self.records[*ix].turn));
            named.into_iter().for_each(|ix| self.hold_in_part(ix, seq, &mut effect));
        }
        effect
    }

    /// A text can recur within a turn, so a record that nothing else shows comes first.
    fn source_of(&self, claim: &Claim<'_>) -> Option<RecordIx> {
        let matching = self.by_turn.get(&claim.kind.key(claim.turn))?.iter().rev().copied().filter(|ix| {
            let text = &self.records[*ix].text;
            match claim.extent {
                Extent::Whole => text == claim.text,
                Extent::Opening => text.starts_with(claim.text),
                Extent::Ending => text.ends_with(claim.text),
            }
        });
        matching.min_by_key(|ix| (!self.records[*ix].is_source(), self.records[*ix].holders.len()))
    }
}
