//! The rules on authority: what was hidden, what was injected, and whether quotes are true.

use std::collections::{HashMap, HashSet};

use stow_core::{Act, Effect, Ledger, MAX_RECOVERY_BYTES, Record, excerpt, kept_parts};
use stow_log::{Body, Event, Failure, Header, Message, Role, Section, Seq, Source};

use super::{Finding, Rule};
use crate::Books;

/// Another plugin that recovers authority, in a message or in a section of the runtime context.
const RIVAL: &str = "plan-lattice";
/// More than the host's own words around the sections of its runtime context.
const SECTION_FRAME_BYTES: usize = 1_024;
/// A recovery has no excuse for shortening a source if its request took less of the room than this.
const TIGHT_SHARE: f64 = 0.33;

pub(super) struct Authority {
    ledger: Ledger,
    expect_recovery: bool,
    /// A child that has had no replacement of its own, nor a reply since it inherited a loss.
    is_fresh_child: bool,
    is_child: bool,
    /// A limit has shown itself, which may leave less room than the window does.
    has_met_limit: bool,
    /// Sources hidden by own replacements since the last request, and whether by Stow's.
    hidden: Vec<(usize, bool)>,
    since_replacement: Since,
    /// Sources hidden since the last recovery.
    owed: HashSet<usize>,
    /// Bytes since the last request, by author.
    injected: HashMap<String, usize>,
    sections: Vec<Section>,
    /// The results that no request has carried, which alone may be folded.
    results: Vec<(Seq, Message)>,
}

#[derive(PartialEq)]
enum Since {
    Nothing,
    Recovery,
}

fn describe(record: &Record) -> String {
    format!("{} of turn {} (seq {})", record.kind.name(), record.turn, record.seq)
}

impl Authority {
    pub fn new(header: &Header, expect_recovery: bool) -> Self {
        Self {
            ledger: Ledger::new(header),
            expect_recovery,
            is_fresh_child: header.delegated,
            is_child: header.delegated,
            has_met_limit: false,
            hidden: Vec::new(),
            since_replacement: Since::Nothing,
            owed: HashSet::new(),
            injected: HashMap::new(),
            sections: Vec::new(),
            results: Vec::new(),
        }
    }

    pub fn start_own_events(&mut self) {
        self.is_fresh_child = self.is_child;
        self.since_replacement = Since::Nothing;
        self.hidden.clear();
        // What its parent had lost and not got back is owed to a fork too.
        self.owed.retain(|ix| self.ledger.is_lost(*ix));
    }

    pub fn check(&mut self, event: Event, books: &Books, findings: &mut Vec<Finding>) {
        if event.is_request() {
            self.check_request(event.seq, findings);
        }
        self.has_met_limit |= match event.body {
            Body::CompactionStart { is_manual } => !is_manual,
            Body::Attempt(failure) => failure != Failure::Other,
            _ => false,
        };
        let (seq, mut effect) = (event.seq, self.ledger.apply(&event, books.hidden()));
        let Body::Message(message) = event.body else { return };
        if message.is_replacement() {
            self.check_replacement(seq, &message, books.hidden(), &mut effect, findings);
        } else if let Some(source) = message.source() {
            self.check_injection(seq, source, &message, &effect, findings);
        }
        if !effect.shortened.is_empty() {
            findings.push(self.shortened(seq, &message, &effect, books));
        }
        if !effect.misquotes.is_empty() {
            findings.push(
                Finding::new(Rule::Misquote, seq, "Stow's text does not match its source in the log")
                    .quoting(effect.misquotes),
            );
        }
        if matches!(message.role, Role::Result { .. }) {
            self.results.push((seq, message));
        }
    }

    fn listing(&self, rule: Rule, seq: Seq, lead: &str, sources: &[usize]) -> Finding {
        let records = || sources.iter().map(|ix| self.ledger.record(*ix));
        let names: Vec<_> = records().map(describe).collect();
        Finding::new(rule, seq, format!("{lead}: {}", names.join(", ")))
            .quoting(records().map(|record| excerpt(&record.text)).collect())
    }

    fn check_request(&mut self, seq: Seq, findings: &mut Vec<Finding>) {
        self.is_fresh_child &= self.owed.is_empty();
        self.injected.clear();
        self.results.clear();
        let mut hidden = std::mem::take(&mut self.hidden);
        hidden.retain(|(ix, _)| self.ledger.is_lost(*ix));
        let missing = |by_stow: bool| {
            hidden.iter().filter(|(_, by)| *by == by_stow).map(|(ix, _)| *ix).collect::<Vec<_>>()
        };
        let (by_stow, by_others) = (missing(true), missing(false));
        if !by_stow.is_empty() {
            findings.push(self.listing(
                Rule::AuthorityHiddenByStow,
                seq,
                "this request lacks what an edit of Stow's hid",
                &by_stow,
            ));
        }
        if !by_others.is_empty() && self.expect_recovery {
            findings.push(self.listing(Rule::AuthorityMissing, seq, "this request lacks", &by_others));
        }
    }

    fn check_replacement(
        &mut self,
        seq: Seq,
        message: &Message,
        hidden: &[Seq],
        effect: &mut Effect,
        findings: &mut Vec<Finding>,
    ) {
        let text = message.text();
        let (is_stows, is_fold) = (Act::of(message).is_some(), Act::of(message) == Some(Act::Fold));
        self.is_fresh_child = false;
        self.since_replacement = Since::Nothing;
        self.owed.extend(&effect.lost);
        self.hidden.extend(effect.lost.iter().map(|ix| (*ix, is_stows)));
        if !is_stows && !effect.lost.is_empty() {
            let lead = if message.source() == Some(&Source::Checkpoint) {
                "the compaction hid"
            } else {
                "this replacement hid"
            };
            findings.push(self.listing(Rule::AuthorityHidden, seq, lead, &effect.lost));
        }
        let is_folded = |(seq, old): &&(Seq, Message)| is_fold && hidden == [*seq] && Act::of(old).is_none();
        if let Some((_, original)) = self.results.iter().find(is_folded) {
            let original = original.text();
            let mut rest = &*original;
            let mut is_next = |part: &str| rest.split_once(part).map(|(_, after)| rest = after).is_some();
            effect.misquotes.extend(kept_parts(&text).find(|part| !is_next(part)).map(excerpt));
        }
    }

    fn check_injection(
        &mut self,
        seq: Seq,
        source: &Source,
        message: &Message,
        effect: &Effect,
        findings: &mut Vec<Finding>,
    ) {
        let body: usize = message.texts().map(str::len).sum();
        let (bytes, is_recovery) = match source {
            Source::Stow | Source::Plugin(_) => {
                let bytes = self.injected.entry(source.name().to_owned()).or_default();
                *bytes += body;
                (*bytes, *source == Source::Stow || source.name().contains(RIVAL) || !effect.shown.is_empty())
            }
            Source::RuntimeContext(sections) => {
                // The host sends every section again whenever one changes, which is no act of the others'.
                let old = std::mem::replace(&mut self.sections, sections.clone());
                let restores = |section: &Section| {
                    let quotes = |ix: &usize| section.text.contains(self.ledger.record(*ix).text.trim());
                    section.name.contains(RIVAL) || effect.shown.iter().any(quotes)
                };
                let sizes = || sections.iter().map(|section| section.text.len());
                let is_as_declared = body <= sizes().sum::<usize>() + SECTION_FRAME_BYTES;
                let bytes = sizes().max().filter(|_| is_as_declared).unwrap_or(body);
                (bytes, sections.iter().filter(|section| !old.contains(section)).any(restores))
            }
            _ => return,
        };
        let author = source.name();
        let mut report = |rule, message: String| findings.push(Finding::new(rule, seq, message));
        if bytes > MAX_RECOVERY_BYTES {
            report(
                Rule::InjectionTooLarge,
                format!("{author} put {bytes} bytes into one request; the bound is {MAX_RECOVERY_BYTES}"),
            );
        }
        if self.is_fresh_child && (is_recovery || !matches!(source, Source::RuntimeContext(_))) {
            return report(
                Rule::FreshChildInjection,
                format!("{author} added text to a child that had lost nothing"),
            );
        }
        if !is_recovery {
            return;
        }
        if self.since_replacement == Since::Recovery {
            report(
                Rule::RecoveryRepeated,
                format!("{author} recovered again with no replacement in between"),
            );
        } else if self.owed.is_empty() {
            report(
                Rule::RecoveryWithoutLoss,
                format!("{author} recovered although no replacement in this session had hidden a source"),
            );
        } else if effect.shown.is_empty() && effect.shortened.is_empty() && effect.misquotes.is_empty() {
            report(Rule::Misquote, format!("the recovery by {author} quotes none of the hidden sources"));
        }
        self.since_replacement = Since::Recovery;
        self.owed.clear();
    }

    /// An error only where recovery is expected and the log shows that there was room for more.
    fn shortened(&self, seq: Seq, message: &Message, effect: &Effect, books: &Books) -> Finding {
        let withheld: usize = effect.shortened.iter().map(|ix| self.ledger.record(*ix).text.len()).sum();
        let wanted = message.text().len() + withheld + 200 * effect.shortened.len();
        let request = books.next_input().0 + stow_core::Tokens::of_bytes(withheld).0;
        let is_tight =
            self.has_met_limit || books.threshold().is_none_or(|threshold| request > threshold * TIGHT_SHARE);
        if self.expect_recovery
            && !message.is_replacement()
            && wanted < MAX_RECOVERY_BYTES * 3 / 4
            && !is_tight
        {
            self.listing(
                Rule::AuthorityMissing,
                seq,
                "there was room, yet this recovery only points to",
                &effect.shortened,
            )
        } else {
            self.listing(
                Rule::AuthorityShortened,
                seq,
                "for lack of room, Stow only points to",
                &effect.shortened,
            )
        }
    }
}
