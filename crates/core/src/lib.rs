//! Stow's decisions. Events go in; edits and recalled text come out.
//!
//! Nothing here does I/O or reads a clock, so the same log and settings always give the same decisions.

mod authority;
mod cache;
mod prices;
mod recall;
mod session;
mod settings;
mod tape;
mod text;
mod transcript;
mod units;

pub use prices::Prices;
pub use recall::{SpillStore, Tool};
pub use session::{Plan, Session};
pub use settings::{ActivationMode, Settings};
pub use text::{LOCATOR_PATTERN, Reach, RecallError, tool_schemas};
pub use units::{Tokens, Usd};
