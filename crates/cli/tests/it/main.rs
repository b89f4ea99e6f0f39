//! Tests through the real binary and, in `host`, the real host with a scripted model on loopback.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod binary;
mod commands;
#[cfg(target_os = "linux")]
mod eval;
mod host;
