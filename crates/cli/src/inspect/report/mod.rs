//! `dsh-stow report`.

mod rows;
mod text;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anstream::eprintln;
use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use serde::Serialize;
use stow_audit::{Account, Bill, CacheBreak, Makeup, Period, Saving};
use stow_log::{Header, Seq};

use super::logs::Logs;
use super::pricing::price_book;
use super::{Identity, page, write_json};
use crate::{Status, args};

pub struct Session {
    pub path: PathBuf,
    pub header: Header,
    pub account: Account,
}

#[derive(Default, Serialize)]
pub struct Summary<'a> {
    sessions: Vec<SessionRow<'a>>,
    total: Bill,
    projects: BTreeMap<&'a str, Bill>,
    days: BTreeMap<String, Bill>,
    models: BTreeMap<String, Bill>,
    /// Input tokens, summed over all requests.
    context: Makeup,
    estimated_saving: Option<Saving>,
}

#[derive(Serialize)]
struct SessionRow<'a> {
    #[serde(flatten)]
    identity: Identity<'a>,
    is_child: bool,
    created: i64,
    peak_input: u64,
    context: Makeup,
    cache_breaks: Vec<BreakRow>,
    estimated_saving: Option<Saving>,
}

#[derive(Serialize)]
struct BreakRow {
    seq: Seq,
    #[serde(flatten)]
    broken: CacheBreak,
}

pub fn run(options: &args::Report, out: &mut impl Write) -> Result<Status> {
    options.html.as_deref().map(page::check_target).transpose()?;
    let prices = price_book(&options.pricing)?;
    let period = Period { first: options.days.since, last: options.days.until, zone: TimeZone::system() };
    ensure!(
        period.first.zip(period.last).is_none_or(|(first, last)| first <= last),
        "--since is after --until"
    );
    let mut logs = Logs::find(&options.selection)?;
    let named: Vec<_> = options.text.iter().map(|name| logs.named(name)).collect::<Result<_>>()?;
    let mut sessions = logs.read(|logs, path, reader| {
        let header = reader.header().clone();
        let account = Account::of(
            &header,
            logs.events(reader),
            &prices,
            &period,
            options.csv || options.html.is_some(),
        );
        Session { path: path.to_owned(), header, account }
    })?;
    let found = sessions.len();
    sessions.retain(|session| session.account.bill.requests > 0 || !period.is_bounded());
    if sessions.is_empty() && found > 0 {
        eprintln!("No session made a request on those days.");
    }

    let summary = Summary::of(&sessions);
    if let Some(path) = &options.html {
        page::write(path, &summary, &sessions, &named, &prices)?;
    }
    if options.output.json {
        write_json(out, &summary)?;
    } else if options.csv {
        rows::write(&sessions, out)?;
    } else if !sessions.is_empty() {
        text::write(&summary, &period, options.all, out)?;
        options.html.iter().try_for_each(|path| writeln!(out, "\nThe page is {}.", path.display()))?;
    }
    Ok(logs.status(Status::Clean))
}

impl<'a> Summary<'a> {
    fn of(sessions: &'a [Session]) -> Self {
        let mut summary = Self::default();
        for Session { path, header, account } in sessions {
            summary.total += account.bill;
            summary.context += account.makeup;
            *summary.projects.entry(header.cwd.as_deref().unwrap_or_default()).or_default() += account.bill;
            for ((day, route), bill) in &account.by_day_and_route {
                *summary.days.entry(day.to_string()).or_default() += *bill;
                *summary.models.entry(format!("{}/{}", route.provider, route.model)).or_default() += *bill;
            }
            account
                .saving
                .into_iter()
                .for_each(|saving| *summary.estimated_saving.get_or_insert_default() += saving);
            let breaks = account
                .charges
                .iter()
                .filter_map(|charge| Some(BreakRow { seq: charge.seq, broken: charge.cache_break? }));
            summary.sessions.push(SessionRow {
                identity: Identity::of(path, header, account.bill),
                is_child: header.delegated,
                created: header.created,
                peak_input: account.peak,
                context: account.makeup,
                cache_breaks: breaks.collect(),
                estimated_saving: account.saving,
            });
        }
        summary
    }
}
