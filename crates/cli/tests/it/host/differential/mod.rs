//! Never worse than stock: each generated session is played on the stock host and with Stow, and the two compared.
#![cfg(unix)]

mod play;
mod story;

use std::panic::catch_unwind;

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

fn compare_all(seeds: impl Iterator<Item = u64> + Send) {
    let all: Vec<_> = seeds.par_bridge().map(|seed| (seed, catch_unwind(|| compare(seed)).ok())).collect();
    let worse: Vec<_> = all
        .iter()
        .filter(|(_, one)| one.as_ref().is_none_or(Comparison::is_worse))
        .map(|(seed, _)| seed)
        .collect();
    assert!(worse.is_empty(), "seeds {worse:?}");
}

/// `STOW_SEEDS=3,10..20` plays other seeds.
#[test]
#[ignore = "a long run"]
fn three_hundred_sessions_against_stock() {
    let seeds = |range: &str| match range.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => range.parse().map(|seed: u64| seed..seed + 1).unwrap(),
    };
    compare_all(std::env::var("STOW_SEEDS").unwrap_or("0..300".to_owned()).split(',').flat_map(seeds));
}
