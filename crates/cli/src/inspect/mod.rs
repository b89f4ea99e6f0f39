//! The commands that only read logs.

pub mod audit;
pub mod forecast;
mod logs;
mod page;
mod passage;
mod pricing;
pub mod report;
pub mod search;
pub mod show;

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use stow_audit::Bill;
use stow_log::Header;

pub use self::pricing::checked_prices;

/// The keys that every JSON report gives for a session.
#[derive(Serialize)]
struct Identity<'a> {
    id: &'a str,
    format: u64,
    path: Cow<'a, str>,
    project: Option<&'a str>,
    parent: Option<&'a str>,
    #[serde(flatten)]
    bill: Bill,
}

impl<'a> Identity<'a> {
    fn of(path: &'a Path, header: &'a Header, bill: Bill) -> Self {
        Self {
            id: &header.id,
            format: header.format.number(),
            path: path.to_string_lossy(),
            project: header.cwd.as_deref(),
            parent: header.parent.as_deref(),
            bill,
        }
    }
}

pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer_pretty(&mut *out, value)?;
    Ok(writeln!(out)?)
}
