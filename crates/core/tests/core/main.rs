//! The core alone, on generated and hand-built event streams.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod folds;
mod guard;
mod invariants;
mod limits;
mod prices;
mod privacy;
mod recall;
mod recovery;
mod sealing;
mod stream;
