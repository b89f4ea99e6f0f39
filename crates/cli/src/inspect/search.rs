//! `dsh-stow search`.

use std::io::Write;
use std::sync::Arc;

use anstream::eprintln;
use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::json;
use stow_audit::{Hit, Period, search};
use stow_core::Query;

use super::logs::Logs;
use super::write_json;
use crate::view::{FAINT, HEADING, inert_line, short_id};
use crate::{Status, args};

#[derive(Serialize)]
struct Row {
    session: String,
    path: String,
    #[serde(flatten)]
    hit: Hit,
}

pub fn run(options: &args::Search, out: &mut impl Write) -> Result<Status> {
    let query = Arc::new(Query::new(&options.query).context("the query must be a few keywords")?);
    let mut logs = Logs::find(&options.selection)?;
    let found = logs.read(|logs, path, reader| {
        let (header, wanted) = (reader.header().clone(), Arc::clone(&query));
        let reader = reader.filtered(Arc::new(move |line| wanted.may_be_in_json(line)));
        let (hits, count) = search(header.seed, logs.events(reader), &query, options.limit);
        let row = |hit| Row { session: header.id.clone(), path: path.to_string_lossy().into_owned(), hit };
        (hits.into_iter().map(row).collect::<Vec<_>>(), count)
    })?;
    let count: usize = found.iter().map(|(_, count)| count).sum();
    let mut rows: Vec<_> = found.into_iter().flat_map(|(rows, _)| rows).collect();
    rows.sort_by(|a, b| b.hit.score.total_cmp(&a.hit.score).then(b.hit.time.cmp(&a.hit.time)));
    rows.truncate(options.limit);
    if options.output.json {
        write_json(out, &json!({"matches": count, "hits": rows}))?;
    } else {
        let calendar = Period { first: None, last: None, zone: TimeZone::system() };
        for Row { session, hit, .. } in &rows {
            let step = hit.step.map_or_default(|step| format!(" --step {step}"));
            let (id, day) = (inert_line(short_id(session)), calendar.day_of(hit.time));
            writeln!(
                out,
                "{HEADING}{id} --turn {}{step}{HEADING:#}  {FAINT}{}, {day}{FAINT:#}",
                hit.turn, hit.kind
            )?;
            writeln!(out, "  {}", inert_line(&hit.snippet))?;
        }
        match count {
            0 => eprintln!("Nothing has all of those words."),
            _ => writeln!(
                out,
                "\nThe best {} of {count}. Give a heading to `dsh-stow show` to read on.",
                rows.len()
            )?,
        }
    }
    Ok(logs.status(if count == 0 { Status::Findings } else { Status::Clean }))
}
