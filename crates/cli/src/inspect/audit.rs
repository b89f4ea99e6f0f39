//! `dsh-stow audit`.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use stow_audit::{Audit, Finding, Severity, check_lineage};

use super::logs::Logs;
use super::pricing::price_book;
use super::{Identity, write_json};
use crate::view::{BAD, DOUBTFUL, FAINT, HEADING, counted, inert_line, tokens};
use crate::{Status, args};

/// Of one rule in one session.
const WARNINGS_SHOWN: usize = 3;
const EXCERPTS_SHOWN: usize = 12;

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    findings: &'a [Finding],
}

pub fn run(options: &args::Audit, out: &mut impl Write) -> Result<Status> {
    let prices = price_book(&options.pricing)?;
    let mut logs = Logs::find(&options.selection)?;
    let mut audits =
        logs.read(|_, path, reader| Audit::of(path, reader, &prices, options.expect_recovery))?;
    check_lineage(&mut audits);
    audits.iter().filter_map(|audit| audit.cut_off.as_ref()).for_each(|damage| logs.complain(damage));
    if options.output.json {
        let rows = audits.iter().map(|audit| Row {
            identity: Identity::of(&audit.path, &audit.header, audit.bill),
            findings: &audit.findings,
        });
        write_json(out, &BTreeMap::from([("sessions", rows.collect::<Vec<_>>())]))?;
    } else if !audits.is_empty() {
        audits.iter().try_for_each(|audit| write_session(audit, options.all, out))?;
        let count = |severity| {
            audits
                .iter()
                .flat_map(|audit| &audit.findings)
                .filter(|finding| finding.severity == severity)
                .count()
        };
        let (errors, warnings) =
            (counted(count(Severity::Error), "error"), counted(count(Severity::Warning), "warning"));
        writeln!(out, "{}: {errors}, {warnings}.", counted(audits.len(), "session"))?;
    }
    Ok(logs.status(if audits.iter().any(Audit::has_errors) { Status::Findings } else { Status::Clean }))
}

fn write_session(audit: &Audit, all: bool, out: &mut impl Write) -> Result<()> {
    let findings: Vec<_> =
        audit.findings.iter().filter(|finding| all || finding.severity != Severity::Note).collect();
    if findings.is_empty() && !all {
        return Ok(());
    }
    let usage = audit.bill.usage;
    let [miss, hit, output] = [usage.miss, usage.hit, usage.output].map(|count| tokens(count as f64));
    writeln!(
        out,
        "{HEADING}{}{HEADING:#}  {miss} miss, {hit} hit, {output} output",
        inert_line(&audit.header.id)
    )?;
    writeln!(out, "{FAINT}{}{FAINT:#}", inert_line(&audit.path.to_string_lossy()))?;
    let mut counts = BTreeMap::new();
    for finding in findings {
        let (style, severity) = match finding.severity {
            Severity::Error => (BAD, "error"),
            Severity::Warning => (DOUBTFUL, "warning"),
            Severity::Note => (FAINT, "note"),
        };
        let count = counts.entry(finding.rule).or_insert(0);
        *count += usize::from(!all && finding.severity != Severity::Error && finding.excerpts.is_empty());
        if *count <= WARNINGS_SHOWN {
            writeln!(
                out,
                "  {style}{severity}{style:#} {} at seq {}: {}",
                finding.rule.name(),
                finding.seq,
                inert_line(&finding.message)
            )?;
            for excerpt in finding.excerpts.iter().take(if all { usize::MAX } else { EXCERPTS_SHOWN }) {
                writeln!(out, "    {FAINT}> {}{FAINT:#}", inert_line(excerpt))?;
            }
        }
    }
    for (rule, count) in counts.into_iter().filter(|(_, count)| *count > WARNINGS_SHOWN) {
        writeln!(out, "  and {} more of {}; --all lists them", count - WARNINGS_SHOWN, rule.name())?;
    }
    Ok(writeln!(out)?)
}
