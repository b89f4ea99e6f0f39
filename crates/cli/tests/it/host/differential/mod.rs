//! Never worse than stock: each generated session is played on the stock host and with Stow, and the two compared.
#![cfg(unix)]

mod play;
mod story;

use std::panic::catch_unwind;

use rayon::iter::Either;
use rayon::prelude::*;

use self::play::{Played, play};
use self::story::Story;

const MOST_BILL: f64 = 1.10;

#[derive(Debug)]
struct Comparison {
    /// Turns that only Stow failed, and turns that only stock did.
    failed: Vec<usize>,
    rescued: usize,
    /// Requests in which stock shows a prompt that Stow has cut.
    cut: usize,
    /// Requests in which stock shows a prompt that the host compacted away in Stow's run, and all requests.
    behind: usize,
    requests: usize,
    /// Bytes of whole prompts, summed over the requests, as a share of stock's.
    words: f64,
    /// `None` if stock failed a turn that Stow completed, and so did less work.
    bill: Option<f64>,
}

impl Comparison {
    fn of(story: &Story, stock: &Played, stow: &Played) -> Self {
        let only = |a: &Played, b: &Played| -> Vec<_> {
            (0..a.completed.len()).filter(|turn| a.completed[*turn] && !b.completed[*turn]).collect()
        };
        let views = || stock.views.iter().filter_map(|(key, view)| Some((view, stow.views.get(key)?)));
        let bytes = |view: &play::View| {
            view.whole.iter().map(|turn| story.turns[*turn].prompt.len() as f64).sum::<f64>()
        };
        let rescued = only(stow, stock).len();
        Self {
            failed: only(stock, stow),
            rescued,
            cut: views().filter(|(stock, stow)| !stock.whole.is_disjoint(&stow.cut)).count(),
            behind: views().filter(|(stock, stow)| !stock.whole.is_subset(&stow.whole)).count(),
            requests: views().count(),
            words: views().map(|(_, stow)| bytes(stow)).sum::<f64>()
                / views().map(|(stock, _)| bytes(stock)).sum::<f64>(),
            bill: (rescued == 0).then(|| stow.usd / stock.usd),
        }
    }

    fn is_worse(&self) -> bool {
        !self.failed.is_empty() || self.cut > 0 || self.bill.is_some_and(|bill| bill > MOST_BILL)
    }
}

fn compare(seed: u64) -> Comparison {
    let story = Story::of(seed);
    let [stock, stow] = [false, true].map(|with_stow| play(&story, with_stow));
    let comparison = Comparison::of(&story, &stock, &stow);
    let verdict = if comparison.is_worse() { "WORSE" } else { "ok" };
    let (turns, setting) = (story.turns.len(), &story.setting);
    println!(
        "{verdict} seed {seed}: {comparison:.3?}, {turns} turns, compactions {} and {}, {setting}",
        stock.compactions, stow.compactions
    );
    comparison
}

/// A session that cannot be played, or fails its audit, does not cost a long run its figures.
fn compare_all(seeds: impl Iterator<Item = u64> + Send) -> Vec<Comparison> {
    let played = |seed| catch_unwind(|| compare(seed)).map_err(|_| seed);
    let (all, broken): (Vec<_>, Vec<_>) =
        seeds.par_bridge().map(played).partition_map(|one| one.map_or_else(Either::Right, Either::Left));
    summarise(&all);
    assert!(broken.is_empty(), "seeds {broken:?} broke off");
    all
}

fn summarise(all: &[Comparison]) {
    let count = |is_one: fn(&Comparison) -> bool| all.iter().filter(|one| is_one(one)).count();
    let mean =
        |ratios: Vec<f64>| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let bills: Vec<_> = all.iter().filter_map(|one| one.bill).collect();
    println!("Of {} sessions:", all.len());
    println!("{} fail a turn that stock completes", count(|one| !one.failed.is_empty()));
    println!("{} complete a turn that stock fails", count(|one| one.rescued > 0));
    println!(
        "{} cut words that stock shows, in {} requests",
        count(|one| one.cut > 0),
        all.iter().map(|one| one.cut).sum::<usize>()
    );
    println!(
        "{} of {} bills are above {MOST_BILL}; the worst is {:.3}, the geometric mean {:.3}",
        count(|one| one.bill.is_some_and(|bill| bill > MOST_BILL)),
        bills.len(),
        bills.iter().copied().fold(0.0, f64::max),
        mean(bills.clone())
    );
    println!(
        "{} of {} requests lack a prompt that stock has yet to compact; whole prompts in view are {:.2} of stock's",
        all.iter().map(|one| one.behind).sum::<usize>(),
        all.iter().map(|one| one.requests).sum::<usize>(),
        mean(all.iter().map(|one| one.words).filter(|words| *words > 0.0).collect())
    );
}

#[test]
fn generated_sessions_are_no_worse_than_on_stock() {
    assert!(!compare_all(0..4).iter().any(Comparison::is_worse));
}

/// Measures how far the promise holds; docs/benchmarks.md has the figures. `STOW_SEEDS=3,10..20` plays other seeds.
#[test]
#[ignore = "a long run"]
fn three_hundred_sessions_against_stock() {
    let seeds = |range: &str| match range.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => range.parse().map(|seed: u64| seed..seed + 1).unwrap(),
    };
    let all =
        compare_all(std::env::var("STOW_SEEDS").unwrap_or("0..300".to_owned()).split(',').flat_map(seeds));
    assert!(all.iter().all(|one| one.failed.is_empty()), "a turn failed that stock completes");
}
