//! Stow's decisions. Events go in; edits and recalled text come out.
//!
//! Nothing here does I/O or reads a clock, so the same log and settings always give the same decisions.

mod account;
mod action;
mod authority;
mod cache;
mod decision;
mod fold;
mod guard;
mod limits;
mod passage;
mod prices;
mod privacy;
mod recall;
mod recovery;
mod session;
mod settings;
mod size;
mod spill;
mod switches;
mod tape;
mod text;
mod transcript;
mod units;

pub use action::{Action, input_text, parse_arguments, started_child};
pub use authority::{Effect, Kind, Ledger, Record};
pub use decision::{Act, Decision, Hindrance, Reason, hides_text};
pub use guard::{
    Attempt, Content, Contract, Control, Controlled, File, GUARD_FOLDER, Gate, Inbox, Mandate, Obstacle,
    Policy, Verdict, Workspace,
};
pub use limits::{Basis, Limit, Measure, compaction_threshold};
pub use prices::{PriceBook, Prices};
pub use recall::{Fetched, Found, NoSpills, Query, Recollection, SpillStore, Tool};
pub use recovery::MAX_RECOVERY_BYTES;
pub use session::{Plan, Session};
pub use settings::{ActivationMode, Limits, Settings};
pub use size::estimate;
pub use switches::{Command, Switches};
pub use text::{
    Reach, RecallError, excerpt, is_recalled, kept_parts, line_around, schema_tokens, tool_schemas,
};
pub use units::{Tokens, Usd};

/// A regular expression of the source's own, compiled at first use.
#[macro_export]
macro_rules! pattern {
    ($source:expr) => {
        std::sync::LazyLock::new(|| {
            #[allow(clippy::expect_used)]
            regex::Regex::new($source).expect("the pattern is valid")
        })
    };
}
