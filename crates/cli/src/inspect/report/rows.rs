//! `report --csv`: one row for each request.

use std::io::{self, Write};

use jiff::Timestamp;
use stow_audit::{Charge, Filling};
use stow_log::Header;

use super::Session;
use crate::view::inert_line;

const COLUMNS: [&str; 18] = [
    "session",
    "parent",
    "project",
    "request",
    "seq",
    "time",
    "turn",
    "step",
    "provider",
    "model",
    "miss",
    "hit",
    "output",
    "usd",
    "stock_input",
    "break_cause",
    "break_tokens",
    "break_usd",
];

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe marks it as text.
fn text(value: &str) -> String {
    let value = inert_line(value);
    if value.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{value}") } else { value }
}

fn optional(value: Option<impl ToString>) -> String {
    value.map_or_default(|value| value.to_string())
}

fn row(header: &Header, charge: &Charge) -> [String; COLUMNS.len()] {
    let money = |usd: f64| format!("{usd:.8}");
    [
        text(&header.id),
        optional(header.parent.as_deref().map(text)),
        optional(header.cwd.as_deref().map(text)),
        optional(charge.at.map(|_| charge.number)),
        charge.seq.to_string(),
        optional(Timestamp::from_millisecond(charge.time).ok()),
        optional(charge.at.map(|at| at.turn)),
        optional(charge.at.map(|at| at.step)),
        text(&charge.route.provider),
        text(&charge.route.model),
        optional(charge.usage.map(|usage| usage.miss)),
        optional(charge.usage.map(|usage| usage.hit)),
        optional(charge.usage.map(|usage| usage.output)),
        optional(charge.prices.map(|_| money(charge.bill().usd))),
        format!("{:.0}", charge.stock_input),
        optional(
            charge.cache_break.and_then(|broken| serde_json::json!(broken.cause).as_str().map(str::to_owned)),
        ),
        optional(charge.cache_break.map(|broken| broken.tokens)),
        optional(charge.cache_break.and_then(|broken| broken.usd).map(money)),
    ]
}

pub fn write(sessions: &[Session], out: &mut impl Write) -> io::Result<()> {
    let mut csv = csv::Writer::from_writer(out);
    let fillings = Filling::ALL.map(|filling| format!("context_{}", filling.names().0));
    csv.write_record(COLUMNS.map(str::to_owned).into_iter().chain(fillings))?;
    for session in sessions {
        for charge in &session.account.charges {
            let makeup = Filling::ALL.map(|filling| format!("{:.0}", charge.makeup[filling]));
            csv.write_record(row(&session.header, charge).into_iter().chain(makeup))?;
        }
    }
    csv.flush()
}
