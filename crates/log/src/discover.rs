//! Finds the logs under a path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Cause, Damage};

/// `root` itself if it is a file; otherwise every log beneath it, in path order.
///
/// Migration leaves the old file beside the new one, so only a session's newest generation is listed.
pub fn discover(root: &Path) -> Vec<Result<PathBuf, Damage>> {
    if root.is_file() {
        return vec![Ok(root.to_owned())];
    }
    let mut found = Vec::new();
    let mut newest = BTreeMap::new();
    for entry in WalkDir::new(root).follow_links(true) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                let path = entry.into_path();
                if let Some((stem, rank)) = generation(&path) {
                    let best = newest.entry(path.with_file_name(stem)).or_insert((rank, path.clone()));
                    if rank > best.0 {
                        *best = (rank, path);
                    }
                }
            }
            Ok(_) => {}
            Err(error) => found.push(Err(Damage {
                path: error.path().unwrap_or(root).to_owned(),
                line: None,
                cause: Cause::Unreadable(
                    error.io_error().map_or_else(|| error.to_string(), ToString::to_string),
                ),
            })),
        }
    }
    found.extend(newest.into_values().map(|(_, path)| Ok(path)));
    found
}

/// Splits `STEM[.vN].jsonl[.zstd]`. The host's compressed file outranks a copy unpacked beside it.
fn generation(path: &Path) -> Option<(String, (u64, bool))> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let plain = name.strip_suffix(".zstd");
    let stem = plain.unwrap_or(&name).strip_suffix(".jsonl")?;
    let versioned = stem.rsplit_once(".v").and_then(|(stem, version)| Some((stem, version.parse().ok()?)));
    let (stem, version) = versioned.unwrap_or((stem, 0));
    Some((stem.to_owned(), (version, plain.is_some())))
}
