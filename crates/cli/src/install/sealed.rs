//! The sessions in which an uninstall leaves the model without a way to text that Stow hid.

use std::cmp::Reverse;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rayon::prelude::*;
use stow_core::hides_text;
use stow_log::{Body, Reader, discover};

use crate::home::Home;
use crate::view::{counted, inert_line};

const SESSIONS_SHOWN: usize = 20;

/// The session's id, if it holds such text. `audit` is the command for logs that cannot be read.
fn holder(path: &Path) -> Option<String> {
    let reader = Reader::open(path).ok()?.filtered(Arc::new(|line| line.contains("[stow v")));
    let id = reader.header().id.clone();
    reader
        .flatten()
        .any(|event| matches!(&event.body, Body::Message(message) if hides_text(message)))
        .then_some(id)
}

pub fn write_notice(home: &Home, out: &mut impl Write) -> Result<()> {
    let mut logs: Vec<_> = discover(&home.sessions()).into_iter().flatten().collect();
    logs.sort_by_cached_key(|path| Reverse(fs::metadata(path).and_then(|file| file.modified()).ok()));
    let ids: Vec<_> = logs.par_iter().filter_map(|path| holder(path)).collect();
    if ids.is_empty() {
        return Ok(());
    }
    writeln!(
        out,
        "\nThe model can no longer recall the sealed or folded text of {}:",
        counted(ids.len(), "session")
    )?;
    ids.iter().take(SESSIONS_SHOWN).try_for_each(|id| writeln!(out, "  {}", inert_line(id)))?;
    if ids.len() > SESSIONS_SHOWN {
        writeln!(
            out,
            "  and {} older; `dsh-stow report --all` shows a saving beside each",
            ids.len() - SESSIONS_SHOWN
        )?;
    }
    writeln!(out, "All of it is still in their logs. To read it:   dsh-stow show ID --full")?;
    Ok(writeln!(out, "To keep recall, and nothing else of Stow:       dsh-stow install --mode off")?)
}
