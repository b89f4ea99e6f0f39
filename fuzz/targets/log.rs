//! Any bytes as a log, through everything that reads one.
#![no_main]

use std::fs;
use std::sync::{Arc, LazyLock};

use jiff::tz::TimeZone;
use stow_audit::{Account, Audit, Forecast, Period, search};
use stow_core::{Query, Settings};
use stow_log::{Log, Reader};
use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
/// Prices at which a few steps are worth a seal.
static SETTINGS: LazyLock<Arc<Settings>> = LazyLock::new(|| {
    let settings = serde_json::json!({"prices": {"deepseek-flash": {"hit": 0.9, "miss": 1, "output": 0}}});
    Arc::new(Settings::parse(&settings).unwrap())
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let is_compressed = bytes.starts_with(&zstd::zstd_safe::MAGICNUMBER.to_le_bytes());
    let path = FOLDER.path().join(if is_compressed { "log.jsonl.zstd" } else { "log.jsonl" });
    fs::write(&path, bytes).unwrap();
    let Ok(reader) = Reader::open(&path) else { return };
    let header = reader.header().clone();
    Audit::of(&path, reader, &SETTINGS.prices, true);

    let log = Log::read(&path).unwrap();
    let events = || log.events.iter().cloned();
    let period = Period { first: None, last: None, zone: TimeZone::UTC };
    Account::of(&header, events(), &SETTINGS.prices, &period, true);
    Forecast::of(&header, events(), &SETTINGS);
    search(header.seed, events(), &Query::new("value 超时").unwrap(), 3);
});
