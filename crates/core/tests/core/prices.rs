//! Prices by route and time, and the settings that give them.

use serde_json::json;
use stow_core::{PriceBook, Settings};

fn miss(book: &PriceBook, model: &str, time: &str) -> Option<f64> {
    book.at("deepseek-official", model, time.parse::<jiff::Timestamp>().unwrap().as_millisecond())
        .map(|prices| prices.miss)
}

#[test]
fn each_request_has_the_price_of_its_own_time() {
    let times = [
        ("2027-01-04T00:59:59Z", 0.15),
        ("2027-01-04T01:00:00Z", 0.30),
        ("2027-01-04T04:00:00Z", 0.15),
        ("2027-01-04T09:59:59Z", 0.30),
        ("2027-01-02T02:00:00Z", 0.15),
        ("2026-10-05T02:00:00Z", 0.15),
        ("2026-08-14T02:00:00Z", 0.14),
    ];
    for (time, price) in times {
        assert_eq!(miss(&PriceBook::default(), "deepseek-v4-flash", time), Some(price), "{time}");
    }
    assert_eq!(miss(&PriceBook::default(), "other", times[0].0), None);
}

#[test]
fn the_users_prices_outrank_the_list_and_a_route_outranks_a_model() {
    let price = |miss: u32| json!({"hit": 0, "miss": miss, "output": 1});
    let book = Settings::parse(
        &json!({"prices": {"Deepseek-Flash": price(5), "m": price(1), "deepseek-official/m": price(2)}}),
    )
    .unwrap()
    .prices;
    assert_eq!(
        ["deepseek-flash", "m"].map(|model| miss(&book, model, "2027-01-04T02:00:00Z")),
        [Some(5.0), Some(2.0)]
    );
}

#[test]
fn a_bad_setting_is_named() {
    let faults = [
        (json!({"tape": "yes"}), "`tape`"),
        (json!({"limits": {"messages": 0}}), "`limits.messages`"),
        (json!({"prices": {"m": {"hit": 2, "miss": 1, "output": 1}}}), "`prices.m`"),
        (json!({"folds": true}), "unknown field `folds`"),
    ];
    for (config, name) in faults {
        assert!(Settings::parse(&config).unwrap_err().contains(name), "{config}");
    }
}
