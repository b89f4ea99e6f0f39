//! `dsh-stow forecast`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use stow_audit::{Bill, Forecast};
use stow_core::Settings;
use stow_log::Header;

use super::logs::Logs;
use super::pricing::{HOW_TO_PRICE, price_book};
use super::{Identity, write_json};
use crate::view::{counted, short_id, table, usd};
use crate::{Status, args};

const SESSIONS_SHOWN: usize = 15;
/// A smaller gain is within the forecast's own error.
const WORTHWHILE: f64 = 0.05;
const ASSUMPTIONS: &str = "This is a replay, and says nothing of the quality of a model's work. It assumes that the model\n\
    takes the same steps, but first spends a request and 650 output tokens fetching any text that\n\
    a step quotes and can no longer see; and that the cache misses where it did.";

struct Session {
    path: PathBuf,
    header: Header,
    bill: Bill,
    forecast: Forecast,
}

#[derive(Serialize)]
struct Row<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    forecast: Forecast,
}

pub fn run(options: &args::Forecast, out: &mut impl Write) -> Result<Status> {
    let settings = Arc::new(Settings { prices: price_book(&options.pricing)?, ..Settings::default() });
    let mut logs = Logs::find(&options.selection)?;
    let mut sessions = logs.read(|logs, path, reader| {
        let header = reader.header().clone();
        let (forecast, bill) = Forecast::of(&header, logs.events(reader), &settings);
        Session { path: path.to_owned(), header, bill, forecast }
    })?;
    let mut total = Forecast::default();
    sessions.iter().for_each(|session| total += session.forecast);
    if options.output.json {
        let rows = sessions.iter().map(|Session { path, header, bill, forecast }| Row {
            identity: Identity::of(path, header, *bill),
            forecast: *forecast,
        });
        write_json(out, &json!({"sessions": rows.collect::<Vec<_>>(), "total": total}))?;
    } else if !sessions.is_empty() {
        sessions.sort_by(|a, b| b.forecast.stock_usd.total_cmp(&a.forecast.stock_usd));
        write_text(&sessions, total, options.all, out)?;
    }
    Ok(logs.status(Status::Clean))
}

fn write_text(sessions: &[Session], total: Forecast, all: bool, out: &mut impl Write) -> Result<()> {
    let row = |name: String, requests: u64, forecast: &Forecast| {
        let change = if forecast.stock_usd > 0.0 {
            format!("{:+.0}%", 100.0 * (forecast.stow_usd / forecast.stock_usd - 1.0))
        } else {
            String::new()
        };
        vec![
            name,
            requests.to_string(),
            forecast.lookups.to_string(),
            usd(forecast.stock_usd),
            usd(forecast.stow_usd),
            change,
        ]
    };
    let rows = sessions.iter().take(if all { usize::MAX } else { SESSIONS_SHOWN }).map(|session| {
        let marks =
            [(session.forecast.ran_with_stow, " (had Stow)"), (session.bill.unpriced_requests > 0, " *")];
        let marks: String = marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark).collect();
        row(format!("{}{marks}", short_id(&session.header.id)), session.bill.requests, &session.forecast)
    });
    let requests = sessions.iter().map(|session| session.bill.requests).sum();
    let rows = rows.chain([row(format!("all ({})", counted(sessions.len(), "session")), requests, &total)]);
    writeln!(
        out,
        "{}\n\n{ASSUMPTIONS}",
        table(&["session", "requests", "look-ups", "stock", "with Stow", "change"], 1, rows)
    )?;
    if sessions.iter().any(|session| session.bill.unpriced_requests > 0) {
        writeln!(out, "* A model without a price, counted at DeepSeek Flash's.\n{HOW_TO_PRICE}")?;
    }
    let mut without = Forecast::default();
    sessions
        .iter()
        .filter(|session| !session.forecast.ran_with_stow)
        .for_each(|session| without += session.forecast);
    let gain = without.stock_usd - without.stow_usd;
    let advice = if sessions.iter().all(|session| session.forecast.ran_with_stow) {
        "These sessions ran with Stow already; the stock figures are the estimates.".to_owned()
    } else if gain > without.stock_usd * WORTHWHILE {
        let share = 100.0 * gain / without.stock_usd;
        format!(
            "Stow would have saved about {} ({share:.0}%). To install it:\n\n    dsh-stow install",
            usd(gain)
        )
    } else {
        "These sessions are too short for Stow to lower the bill. It gains from about 100 requests in a session."
            .to_owned()
    };
    Ok(writeln!(out, "\n{advice}")?)
}
