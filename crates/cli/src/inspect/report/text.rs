//! The report, for a terminal.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;

use anyhow::Result;
use stow_audit::{Bill, Filling, Period};

use super::{SessionRow, Summary};
use crate::inspect::pricing::HOW_TO_PRICE;
use crate::view::{HEADING, counted, short_id, table, tokens, usd};

const ROWS_SHOWN: usize = 10;
const FIGURES: [&str; 5] = ["requests", "miss", "hit", "output", "cost"];

fn cost(bill: &Bill) -> String {
    match bill.unpriced_requests {
        0 => usd(bill.usd),
        all if all == bill.requests => "unpriced".to_owned(),
        _ => format!("{}+", usd(bill.usd)),
    }
}

fn figures(bill: &Bill) -> impl Iterator<Item = String> {
    let counts = [bill.usage.miss, bill.usage.hit, bill.usage.output].map(|count| tokens(count as f64));
    [bill.requests.to_string()].into_iter().chain(counts).chain([cost(bill)])
}

fn dearest_first(a: &Bill, b: &Bill) -> std::cmp::Ordering {
    b.usd.total_cmp(&a.usd).then(b.usage.input().cmp(&a.usage.input()))
}

pub fn write(summary: &Summary<'_>, period: &Period, all: bool, out: &mut impl Write) -> Result<()> {
    let (total, limit) = (&summary.total, if all { usize::MAX } else { ROWS_SHOWN });
    let mut section = |header: &[&str], text_columns, rows: Vec<Vec<String>>, omitted: usize| {
        let more =
            if omitted > 0 { format!("\nand {omitted} more; --all lists them") } else { String::new() };
        if rows.is_empty() { Ok(()) } else { writeln!(out, "{}{more}\n", table(header, text_columns, rows)) }
    };

    let families = families(&summary.sessions);
    let rows = families.iter().take(limit).flatten().map(|(depth, row)| {
        let name = format!(
            "{}{}",
            "  ".repeat(depth.saturating_sub(1)) + if *depth > 0 { "└ " } else { "" },
            short_id(row.identity.id)
        );
        let saving = row.estimated_saving.map_or_default(|saving| usd(saving.net_usd));
        [name, period.day_of(row.created).to_string()]
            .into_iter()
            .chain(figures(&row.identity.bill))
            .chain([saving])
            .collect()
    });
    let saved = if summary.estimated_saving.is_some() { "saved (est.)" } else { "" };
    section(
        &[&["session", "started"], &FIGURES[..], &[saved]].concat(),
        2,
        rows.collect(),
        families.len().saturating_sub(limit),
    )?;

    let by_cost = |mut rows: Vec<(String, Bill)>| {
        rows.sort_by(|(_, a), (_, b)| dearest_first(a, b));
        rows
    };
    let groups = [
        (
            "project",
            by_cost(summary.projects.iter().map(|(name, bill)| ((*name).to_owned(), *bill)).collect()),
        ),
        ("day", summary.days.clone().into_iter().rev().collect()),
        ("model", by_cost(summary.models.clone().into_iter().collect())),
    ];
    for (title, group) in groups {
        let rows = group
            .iter()
            .take(limit)
            .map(|(name, bill)| [name.clone()].into_iter().chain(figures(bill)).collect());
        section(&[&[title], &FIGURES[..]].concat(), 1, rows.collect(), group.len().saturating_sub(limit))?;
    }

    let mut fillings: Vec<_> =
        Filling::ALL.into_iter().filter(|filling| summary.context[*filling] >= 1.0).collect();
    fillings.sort_by(|a, b| summary.context[*b].total_cmp(&summary.context[*a]));
    let rows = fillings.into_iter().map(|filling| {
        let size = summary.context[filling];
        vec![
            filling.names().1.to_owned(),
            tokens(size),
            format!("{:.0}%", 100.0 * size / summary.context.total()),
        ]
    });
    section(&["what fills the context", "input", "share"], 1, rows.collect(), 0)?;

    let mut breaks: Vec<_> = summary
        .sessions
        .iter()
        .flat_map(|row| row.cache_breaks.iter().map(move |one| (row.identity.id, one)))
        .collect();
    let mut by_cause: BTreeMap<_, (usize, u64, Option<f64>)> = BTreeMap::new();
    for (_, one) in &breaks {
        let (count, tokens, usd) = by_cause.entry(one.broken.cause).or_default();
        (*count, *tokens, *usd) = (
            *count + 1,
            *tokens + one.broken.tokens,
            one.broken.usd.map(|own| own + usd.unwrap_or(0.0)).or(*usd),
        );
    }
    let price = |amount: Option<f64>| amount.map_or("unpriced".to_owned(), usd);
    let rows = by_cause.iter().map(|(cause, (count, size, amount))| {
        vec![cause.explain().to_owned(), count.to_string(), tokens(*size as f64), price(*amount)]
    });
    section(&["why the cache broke", "times", "billed again", "cost"], 1, rows.collect(), 0)?;
    breaks.sort_by_key(|(_, one)| std::cmp::Reverse(one.broken.tokens));
    let rows = breaks.iter().take(limit).map(|(id, one)| {
        vec![
            format!("{}, seq {}", short_id(id), one.seq),
            one.broken.cause.explain().to_owned(),
            tokens(one.broken.tokens as f64),
            price(one.broken.usd),
        ]
    });
    section(
        &["largest breaks", "cause", "billed again", "cost"],
        2,
        rows.collect(),
        breaks.len().saturating_sub(limit),
    )?;

    let (sessions, requests) =
        (counted(summary.sessions.len(), "session"), counted(total.requests as usize, "request"));
    writeln!(out, "{HEADING}{sessions}, {requests}: {}{HEADING:#}", cost(total))?;
    for (name, count, amount) in [
        ("miss", total.usage.miss, total.miss_usd),
        ("hit", total.usage.hit, total.hit_usd),
        ("output", total.usage.output, total.output_usd),
    ] {
        writeln!(out, "  {name:7}{count:>14} tokens  {:>10}", usd(amount))?;
    }
    if let Some(saving) = summary.estimated_saving {
        let (net, lookups) = (usd(saving.net_usd), counted(saving.lookups as usize, "look-up"));
        writeln!(
            out,
            "Stow's net saving, an estimate: {net} of {}, after its edits and {lookups}.",
            usd(saving.stock_usd)
        )?;
    }
    if total.unpriced_requests > 0 {
        writeln!(
            out,
            "{} had no price. {HOW_TO_PRICE}",
            counted(total.unpriced_requests as usize, "request")
        )?;
    }
    Ok(())
}

/// Each root with its descendants under it, by depth; the dearest family first.
fn families<'r, 'a>(rows: &'r [SessionRow<'a>]) -> Vec<Vec<(usize, &'r SessionRow<'a>)>> {
    let ids: std::collections::HashSet<_> = rows.iter().map(|row| row.identity.id).collect();
    let parent =
        |row: &SessionRow<'a>| row.identity.parent.filter(|parent| row.is_child && ids.contains(parent));
    let mut children: HashMap<_, Vec<_>> = HashMap::new();
    rows.iter().for_each(|row| children.entry(parent(row)).or_default().push(row));
    let mut roots = children.remove(&None).unwrap_or_default();
    let mut families = Vec::new();
    // Forged headers can form a ring with no root.
    while let Some(root) = roots.pop().or_else(|| children.values_mut().find_map(Vec::pop)) {
        let (mut family, mut pending) = (Vec::new(), vec![(0, root)]);
        while let Some((depth, row)) = pending.pop() {
            family.push((depth, row));
            pending.extend(
                children
                    .remove(&Some(row.identity.id))
                    .into_iter()
                    .flatten()
                    .rev()
                    .map(|child| (depth + 1, child)),
            );
        }
        let bill = family.iter().fold(Bill::default(), |mut sum, (_, row)| {
            sum += row.identity.bill;
            sum
        });
        families.push((bill, family));
    }
    families.sort_by(|(a, _), (b, _)| dearest_first(a, b));
    families.into_iter().map(|(_, family)| family).collect()
}
