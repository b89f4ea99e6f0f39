//! What session logs prove: what each request cost and why, what went wrong, and what Stow would have saved.
//!
//! Only the logs are read, whatever wrote them. No plugin's word is taken for anything.

mod account;
mod books;
mod forecast;
mod rules;
mod search;

pub use account::{Account, Period};
pub use books::{Bill, Books, BreakCause, CacheBreak, Charge, Filling, Makeup, Marks, Route, Saving};
pub use forecast::{Forecast, Split};
pub use rules::{Audit, Finding, Rule, Severity, check_lineage};
pub use search::{Hit, search};
