//! The user's own prices: those in Stow's settings, then those in a file.

use std::fs;

use anstream::eprintln;
use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use stow_core::{PriceBook, Settings};

use crate::args::Pricing;
use crate::home::Home;
use crate::install::{Patch, read_patch, yaml};

pub const HOW_TO_PRICE: &str = "To price a model: dsh-stow install --set 'prices.MODEL={hit: 0.1, miss: 1, output: 4}' \
    (USD per million tokens), or pass --prices FILE.";

pub fn price_book(options: &Pricing) -> Result<PriceBook> {
    let mut book = installed().unwrap_or_else(|error| {
        eprintln!("dsh-stow: the prices in Stow's settings are not used: {error:#}");
        PriceBook::default()
    });
    if let Some(path) = &options.prices {
        let read = || checked_prices(&yaml::value(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?);
        book.0.extend(read().with_context(|| path.display().to_string())?.0);
    }
    Ok(book)
}

/// Holds `prices` to the rules of the setting of that name.
pub fn checked_prices(prices: &Value) -> Result<PriceBook> {
    Ok(Settings::parse(&json!({"prices": prices})).map_err(|cause| anyhow!(cause))?.prices)
}

fn installed() -> Result<PriceBook> {
    let Ok(path) = Home::locate().map(|home| home.patch()) else { return Ok(PriceBook::default()) };
    let Some(row) = Patch::parse(&path, &read_patch(&path)?)?.stow_row()? else {
        return Ok(PriceBook::default());
    };
    Ok(Settings::parse(&row.config)
        .map_err(|cause| anyhow!("{}:{}: {cause}", path.display(), row.line))?
        .prices)
}
