//! `dsh-stow demo`: one long coding session on the real host, without Stow and with it.

mod coder;
mod project;

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use stow_core::Prices;
use stow_eval::{Host, Launch, Model, Release, Runtime, Site};
use stow_log::Usage;

use self::coder::Coder;
use crate::args::{Demo, Install, Pricing, Report, Selection};
use crate::home::Home;

const SESSION: &str = "demo";

struct Played {
    coder: Coder,
    /// From the host's own log.
    requests: Vec<Usage>,
}

pub fn run(options: &Demo, out: &mut impl Write) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let root = options.keep.as_deref().unwrap_or(scratch.path());
    ensure!(
        fs::read_dir(root).map_or(true, |mut entries| entries.next().is_none()),
        "{} is not empty",
        root.display()
    );
    let runtime = Runtime::provision(Release::CURRENT)?;

    let progress = ProgressBar::new(2 * coder::prompts().count() as u64)
        .with_style(ProgressStyle::with_template("{msg:12} {bar:30} turn {pos} of {len}")?);
    let stock = play(&runtime, &root.join("stock"), false, &progress)?;
    let stow = play(&runtime, &root.join("stow"), true, &progress)?;
    progress.finish_and_clear();

    let turns = coder::prompts().count();
    writeln!(
        out,
        "A {turns}-turn coding session on DeepSeek Harness {}, with real file tools.\n",
        runtime.release.version
    )?;
    write_bills(&stock, &stow, out)?;
    write_recall(&stow.coder, out)?;
    writeln!(out, "\nThe model is scripted and its cache simulated, at Flash's off-peak prices:")?;
    writeln!(out, "this shows the mechanism and its token counts, not the quality of a real model's work.")?;

    let page = match &options.keep {
        Some(kept) => kept.join("report.html"),
        None => tempfile::Builder::new()
            .prefix("stow-demo-")
            .suffix(".html")
            .tempfile()?
            .into_temp_path()
            .keep()?,
    };
    let selection = Selection { paths: vec![Site::create(&root.join("stow"))?.sessions()], project: None };
    // At the prices of the bills above, whatever the hour.
    let prices = scratch.path().join("prices.json");
    fs::write(&prices, json!({runtime.release.flash(): Prices::reference()}).to_string())?;
    let report = Report {
        selection,
        pricing: Pricing { prices: Some(prices) },
        html: Some(page.clone()),
        text: vec![SESSION.to_owned()],
        ..Report::default()
    };
    crate::inspect::report::run(&report, &mut io::sink())?;
    Ok(writeln!(out, "\nTo see what the model saw at each request, open {}", page.display())?)
}

fn play(runtime: &Runtime, root: &Path, with_stow: bool, progress: &ProgressBar) -> Result<Played> {
    progress.set_message(if with_stow { "with Stow" } else { "stock host" });
    let site = Site::create(root)?;
    project::create(&site)?;
    if with_stow {
        crate::install::install(&Home(site.home()), &Install::default(), &mut io::sink())?;
    }
    let coder = Arc::new(Mutex::new(Coder::new()));
    let shared = Arc::clone(&coder);
    let model =
        Model::start(move |request| shared.lock().unwrap_or_else(PoisonError::into_inner).reply(request))?;
    let mut host = Host::start(runtime, &site, model.url(), &Launch::default())?;
    for prompt in coder::prompts() {
        host.turn(SESSION, &prompt)?;
        progress.inc(1);
    }
    host.stop()?;
    let coder = std::mem::replace(&mut *coder.lock().unwrap_or_else(PoisonError::into_inner), Coder::new());
    Ok(Played { coder, requests: site.logs()?.iter().flat_map(|log| log.own_usage()).collect() })
}

fn write_bills(stock: &Played, stow: &Played, out: &mut impl Write) -> Result<()> {
    let prices = Prices::reference();
    let sum = |played: &Played, part: fn(&Usage) -> u64| played.requests.iter().map(part).sum::<u64>() as f64;
    writeln!(out, "{:22}{:>12}{:>12}", "", "stock", "Stow")?;
    let mut row = |name: &str, decimals: usize, measure: &dyn Fn(&Played) -> f64| {
        let (stock, stow) = (measure(stock), measure(stow));
        let ratio = if stock > 0.0 { format!("{:7.2}×", stow / stock) } else { String::new() };
        writeln!(out, "{name:22}{stock:>12.decimals$}{stow:>12.decimals$}{ratio}")
    };
    row("requests", 0, &|played| played.requests.len() as f64)?;
    row("files read again", 0, &|played| played.coder.reads_again as f64)?;
    row("input, cached", 0, &|played| sum(played, |usage| usage.hit))?;
    row("input, not cached", 0, &|played| sum(played, |usage| usage.miss))?;
    row("output", 0, &|played| sum(played, |usage| usage.output))?;
    row("largest request", 0, &|played| {
        played.requests.iter().map(|usage| usage.input()).max().unwrap_or(0) as f64
    })?;
    Ok(row("bill, USD", 4, &|played| played.requests.iter().map(|usage| prices.bill(*usage).0).sum())?)
}

fn write_recall(coder: &Coder, out: &mut impl Write) -> Result<()> {
    let Some((call, Some(page))) = &coder.recall else { anyhow::bail!("the first turn was never sealed") };
    let (_heading, recalled) = page.split_once('\n').unwrap_or_default();
    ensure!(
        Some(recalled) == coder.first_result.as_deref(),
        "the recalled text differs from the original:\n{page}"
    );
    writeln!(out, "\nThe last prompt asks: {}", coder::QUESTION)?;
    writeln!(out, "That log was sealed long before, so the model calls {call}")?;
    writeln!(out, "and gets back all {} bytes, identical to the original:\n", recalled.len())?;
    for line in recalled.lines().skip(3).take(3) {
        writeln!(out, "    {line}")?;
    }
    Ok(writeln!(out, "    …")?)
}
