//! Times each hook, tool and command through the interface that users call. `docs/benchmarks.md` gives the method.
//!
//! Arguments choose the parts, `session`, `gate` and `logs`; the default is all.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod copies;
mod gate;
mod logs;
mod session;
mod worker;

const BINARY: &str = env!("CARGO_BIN_EXE_dsh-stow");

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// `STOW_KEEP` keeps it, for profiling.
fn scratch() -> tempfile::TempDir {
    tempfile::Builder::new().disable_cleanup(std::env::var_os("STOW_KEEP").is_some()).tempdir().unwrap()
}

fn main() {
    let mut parts: Vec<_> = std::env::args().skip(1).collect();
    if parts.first().is_some_and(|word| word == "time") {
        return logs::time(&parts[1..]);
    }
    parts.retain(|word| !word.starts_with('-'));
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    if is_wanted("session") {
        session::run();
    }
    if is_wanted("gate") {
        gate::run();
    }
    if is_wanted("logs") {
        logs::run();
    }
}
