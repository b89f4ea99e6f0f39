//! What one session cost, and why.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use stow_core::PriceBook;
use stow_log::{Event, Header, Seq};

use crate::{Bill, Books, Charge, Makeup, Route, Saving};

/// The days that count, both ends included.
#[derive(Clone, Debug)]
pub struct Period {
    pub first: Option<Date>,
    pub last: Option<Date>,
    pub zone: TimeZone,
}

impl Period {
    pub fn day_of(&self, time_ms: i64) -> Date {
        self.zone.to_datetime(Timestamp::from_millisecond(time_ms).unwrap_or_default()).date()
    }

    pub fn has(&self, day: Date) -> bool {
        self.first.is_none_or(|first| first <= day) && self.last.is_none_or(|last| day <= last)
    }

    pub fn is_bounded(&self) -> bool {
        self.first.is_some() || self.last.is_some()
    }
}

/// Counts the session's own requests within the period.
#[derive(Debug, Default)]
pub struct Account {
    pub bill: Bill,
    pub by_day_and_route: BTreeMap<(Date, Arc<Route>), Bill>,
    /// Summed over the requests.
    pub makeup: Makeup,
    pub peak: u64,
    /// Those that broke the cache, or all if asked for.
    pub charges: Vec<Charge>,
    /// `None` unless the session ran with Stow.
    pub saving: Option<Saving>,
}

impl Account {
    pub fn of(
        header: &Header,
        events: impl Iterator<Item = Event>,
        prices: &PriceBook,
        period: &Period,
        keep_all: bool,
    ) -> Self {
        let (mut books, mut seed) = (Books::new(header, prices.clone()), header.seed);
        let (mut account, mut next, mut is_counted) = (Self::default(), Seq(0), false);
        let mut before = Saving::default();
        for event in events {
            if seed.starts_own(&event) {
                (account, before, is_counted) = Default::default();
            }
            next = event.next_seq();
            if let Some(charge) = books.apply(&event) {
                let day = period.day_of(charge.time);
                is_counted = period.has(day);
                if is_counted {
                    account.add(day, charge, keep_all);
                }
            }
            // A step's results can show that it was only a look-up, so the saving also moves between charges.
            if let Some(now) = books.saving() {
                if is_counted {
                    *account.saving.get_or_insert_default() += now - before;
                }
                before = now;
            }
        }
        if seed.has_own(next) { account } else { Self::default() }
    }

    fn add(&mut self, day: Date, charge: Charge, keep_all: bool) {
        let bill = charge.bill();
        self.bill += bill;
        *self.by_day_and_route.entry((day, Arc::clone(&charge.route))).or_default() += bill;
        self.makeup += charge.makeup;
        self.peak = self.peak.max(bill.usage.input());
        if keep_all || charge.cache_break.is_some() {
            self.charges.push(charge);
        }
    }
}
