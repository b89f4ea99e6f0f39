//! Ctrl-C and termination as a request to wind up, so that hosts are stopped and records written.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

static IS_ASKED: AtomicBool = AtomicBool::new(false);

pub fn watch() -> Result<()> {
    match ctrlc::set_handler(|| IS_ASKED.store(true, Ordering::Relaxed)) {
        Ok(()) | Err(ctrlc::Error::MultipleHandlers) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn is_asked() -> bool {
    IS_ASKED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    ensure!(!is_asked(), "interrupted");
    Ok(())
}
