//! The audit of one log. It rebuilds each request's surface and checks what was in it.

mod finding;
mod lineage;
mod pairing;
mod recovery;

use std::path::{Path, PathBuf};

use stow_core::PriceBook;
use stow_log::{Body, Damage, Event, Header, Reader, Seed, Seq};

pub use self::finding::{Finding, Rule, Severity};
use self::lineage::Kin;
pub use self::lineage::check_lineage;
use self::pairing::Pairing;
use self::recovery::Authority;
use crate::{Bill, Books, BreakCause, Charge};

#[derive(Debug)]
pub struct Audit {
    pub path: PathBuf,
    pub header: Header,
    /// Of the session's own events, as are the findings.
    pub bill: Bill,
    pub findings: Vec<Finding>,
    /// What kept the rest of the file from being read.
    pub cut_off: Option<Damage>,
    kin: Kin,
}

impl Audit {
    /// With `expect_recovery`, any authority missing from a request is an error. Run [`check_lineage`] next.
    pub fn of(path: &Path, reader: Reader, prices: &PriceBook, expect_recovery: bool) -> Self {
        let stated = reader.header().clone();
        // A seed without a parent must not excuse anything.
        let header =
            Header { seed: if stated.parent.is_some() { stated.seed } else { Seed::NONE }, ..stated.clone() };
        let (mut books, mut seed) = (Books::new(&header, prices.clone()), header.seed);
        let (mut authority, mut pairing) = (Authority::new(&header, expect_recovery), Pairing::default());
        let mut audit = Self {
            path: path.to_owned(),
            header,
            bill: Bill::default(),
            findings: Vec::new(),
            cut_off: None,
            kin: Kin::default(),
        };

        // The reader gives a line's damage before its event, if it has one.
        let (mut damaged, mut next) = (Vec::new(), Seq(0));
        for item in reader {
            let event = match item {
                Ok(event) => event,
                Err(damage) => {
                    damaged.push(damage);
                    continue;
                }
            };
            if seed.starts_own(&event) {
                audit.start_own_events();
                authority.start_own_events();
            }
            audit.findings.extend(damaged.drain(..).map(|damage| Finding::of_damage(event.seq, &damage)));
            let charge = books.apply(&event);
            audit.note(&event, charge.as_ref());
            pairing.check(&event, books.hidden(), &mut audit.findings);
            next = event.next_seq();
            authority.check(event, &books, &mut audit.findings);
        }
        if !seed.has_own(next) {
            audit.start_own_events();
        }
        audit.cut_off = damaged.iter().find(|damage| damage.cause.stops_reading()).cloned();
        audit.findings.extend(damaged.iter().map(|damage| Finding::of_damage(next, damage)));
        audit.header.seed = seed;
        audit.findings.extend(lineage::check_header(&stated, seed, next));
        audit
    }

    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    /// What came before is its parent's to answer for, except for damage to this file.
    fn start_own_events(&mut self) {
        self.bill = Bill::default();
        self.findings.retain(|finding| matches!(finding.rule, Rule::SeqOutOfOrder | Rule::MalformedEvent));
        self.kin.start_own_events();
    }

    fn note(&mut self, event: &Event, charge: Option<&Charge>) {
        self.kin.observe(event);
        if let Body::CompactionFailed(cause) = &event.body {
            let failed = Finding::new(Rule::CompactionFailed, event.seq, "the host's compaction failed");
            self.findings.push(failed.because(cause));
        }
        let Some(charge) = charge else { return };
        self.bill += charge.bill();
        if let Some(broken) = charge.cache_break {
            let price = broken.usd.map_or_default(|usd| format!(" (${usd:.4})"));
            let message =
                format!("{} tokens were billed again{price}: {}", broken.tokens, broken.cause.explain());
            let severity = if broken.cause == BreakCause::Seal { Severity::Note } else { Severity::Warning };
            self.findings.push_mut(Finding::new(Rule::CacheBreak, event.seq, message)).severity = severity;
        }
    }
}
