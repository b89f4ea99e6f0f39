//! `demo`, on the real host.

use super::page::browse;
use super::written::Store;

#[test]
fn the_demo_lowers_the_bill_recalls_exactly_and_writes_a_page() {
    let home = Store::of([]);
    let kept = home.path("演示");
    let out = home.stow(&["demo", "--keep", kept.to_str().unwrap()]).ok().out;
    let bills = out.lines().find_map(|line| line.strip_prefix("bill, USD")).unwrap();
    let bills: Vec<f64> = bills.split_whitespace().flat_map(str::parse).collect();
    assert!(bills[1] < 0.7 * bills[0] && out.contains("identical to the original"), "{out}");
    home.stow(&["audit", "--expect-recovery", kept.to_str().unwrap()]).ok();
    home.stow(&["demo", "--keep", kept.to_str().unwrap()]).refused("is not empty");

    let seen = browse(&kept.join("report.html"), 0);
    assert!(seen["layers"].as_u64() > Some(3) && seen["hasStockCurve"] == true, "{seen}");
    assert!(seen["hidden"].as_str().unwrap().contains("[stow v1 sealed: "), "{seen}");
}
