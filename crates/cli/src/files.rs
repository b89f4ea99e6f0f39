//! Writing files that are the user's, or may be.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use same_file::Handle;

/// More links in a row than any system follows.
const MAX_LINKS: usize = 64;
/// How much of a file's start is enough to tell whose it is.
const START_BYTES: u64 = 1_024;

/// Where `path` leads, even if nothing is there yet.
pub fn target_of(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.with_file_name("").join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MAX_LINKS).last().unwrap_or_default()
}

/// Fails unless nothing would be lost by writing to `path`: it is absent, empty, or starts as Stow's `what` does.
pub fn ensure_replaceable(path: &Path, what: &str, is_ours: impl Fn(&str) -> bool) -> Result<()> {
    let is_replaceable = || {
        let mut start = Vec::new();
        if !fs::metadata(path)?.is_file() {
            return Ok(false);
        }
        File::open(path)?.take(START_BYTES).read_to_end(&mut start)?;
        io::Result::Ok(start.is_empty() || is_ours(&String::from_utf8_lossy(&start)))
    };
    match is_replaceable() {
        Ok(false) => bail!("{} exists and is not Stow's {what}, so it is left as it is", path.display()),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot read {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// Changes a text file in place, so that its owner, permissions and links of either kind stay as they are.
/// At each moment it holds the old text or the new, and at most some blank lines more.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        let old = file.seek(io::SeekFrom::End(0))? as usize;
        // A full disk then fails here, before any text is touched. An empty file has none to lose.
        file.write_all("\n".repeat(if old == 0 { 0 } else { text.len().saturating_sub(old) }).as_bytes())?;
        file.rewind()?;
        file.write_all([text, &"\n".repeat(old.saturating_sub(text.len()))].concat().as_bytes())?;
        file.set_len(text.len() as u64)?;
        file.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Keeps other processes out until it is dropped, and leaves no file behind.
pub struct Lock {
    path: PathBuf,
    _file: Handle,
}

impl Lock {
    pub fn wait_for(path: PathBuf) -> Result<Self> {
        let take = || loop {
            let file = File::options().append(true).create(true).open(&path)?;
            file.lock()?;
            let file = Handle::from_file(file)?;
            // The last holder has removed the file that this one waited for.
            if Handle::from_path(&path).is_ok_and(|named| named == file) {
                break io::Result::Ok(file);
            }
        };
        let file = take().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { path, _file: file })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // One that is left does no harm.
        let _ = fs::remove_file(&self.path);
    }
}
