//! `report --html`: one self-contained page. Its script writes log text only as text.

mod places;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};
use stow_audit::{Audit, Charge, Filling, Finding, Severity, check_lineage};
use stow_core::PriceBook;
use stow_log::{Body, Reader, Seq, Surface};

use self::places::without_places;
use super::passage::Passage;
use super::report::{Session, Summary};
use crate::files::{ensure_replaceable, target_of};

#[derive(Serialize)]
struct Node {
    #[serde(flatten)]
    passage: Passage,
    hides: Vec<Seq>,
}

/// Fails if a page at `path` would take the place of anything but an earlier page.
pub fn check_target(path: &Path) -> Result<()> {
    let is_page =
        |start: &str| start.starts_with("<!doctype html>") && start.contains("<title>Stow report</title>");
    ensure_replaceable(path, "page", is_page).context("--html takes the page's own name, before any logs")
}

/// Only the sessions whose logs are `named` have their conversation in the page.
pub fn write(
    path: &Path,
    summary: &Summary<'_>,
    sessions: &[Session],
    named: &[PathBuf],
    prices: &PriceBook,
) -> Result<()> {
    let is_same =
        |a: &Path, b: &Path| a.canonicalize().ok().is_some_and(|a| Some(a) == b.canonicalize().ok());
    let audit = |session: &Session| Ok(Audit::of(&session.path, Reader::open(&session.path)?, prices, false));
    let mut audits: Vec<_> = sessions.par_iter().map(audit).collect::<Result<_>>()?;
    check_lineage(&mut audits);
    let details = sessions.iter().zip(audits).map(|(session, mut audit)| {
        let has_text = named.iter().any(|path| is_same(path, &session.path));
        audit.findings.retain(|finding| finding.severity != Severity::Note);
        audit.findings.iter_mut().filter(|_| !has_text).for_each(Finding::drop_quotes);
        let requests: Vec<_> = session.account.charges.iter().filter(|charge| charge.at.is_some()).map(request).collect();
        Ok(json!({"requests": requests, "findings": audit.findings, "nodes": has_text.then(|| nodes(&session.path)).transpose()?}))
    });
    let data = json!({
        "summary": without_places(json!(summary)),
        "details": details.collect::<Result<Vec<_>>>()?,
        "fillings": Filling::ALL.map(Filling::names),
    });
    let page = format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        // Inside a script element only `<` can end the data.
        data = data.to_string().replace('<', "\\u003c"),
    );
    // A temporary file is made readable by its owner alone, and takes the place of any older page whole.
    let save = || {
        let path = &target_of(path);
        let mut file = tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
        file.write_all(page.as_bytes())?;
        anyhow::Ok(file.persist(path).map_err(|error| error.error)?)
    };
    save().map(drop).with_context(|| format!("cannot write {}", path.display()))
}

fn request(charge: &Charge) -> Value {
    json!({
        "number": charge.number,
        "seq": charge.seq,
        "at": charge.at,
        "usage": charge.usage,
        "usd": charge.prices.map(|_| charge.bill().usd),
        "sizes": Filling::ALL.map(|filling| charge.makeup[filling].round() as u64),
        "stock": charge.stock_input.round() as u64,
        "marks": charge.marks,
        "broken": charge.cache_break.map(|broken| json!({"why": broken.cause.explain(), "cause": broken.cause, "tokens": broken.tokens, "usd": broken.usd})),
    })
}

fn nodes(path: &Path) -> Result<Vec<Node>> {
    let mut surface = Surface::default();
    let node = |event: stow_log::Event| {
        let Body::Message(message) = event.body else { return None };
        let hides = surface
            .place(event.seq, &message.placement, ())
            .ok()?
            .hidden
            .into_iter()
            .map(|(seq, ())| seq)
            .collect();
        Some(Node { passage: Passage::of(event.seq, &message), hides })
    };
    Ok(Reader::open(path)?.flatten().filter_map(node).collect())
}
