//! A file's identity and digest, for the gate.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use sha2::{Digest, Sha256};
use stow_core::{Content, File, GUARD_FOLDER};

use crate::home::Home;

/// A larger file is known by its size and time of change, since hashing it would hold up every session.
const MAX_HASHED_BYTES: u64 = 16 << 20;
const MAX_TEXT_BYTES: usize = 128 << 10;

/// What could switch the mode off: the plugin, its settings and the logs of the home that it is installed in.
static INSTALLATION: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let Ok(engine) = env::current_exe().and_then(fs::canonicalize) else { return Vec::new() };
    let home =
        engine.ancestors().nth(3).map(|home| Home(home.to_owned())).filter(|home| home.engine() == engine);
    home.map_or_else(Vec::new, |home| {
        vec![home.plugin(), home.patch(), home.sessions(), home.0.join("profiles")]
    })
});

pub fn look(path: &Path) -> File {
    let identity = identity_of(path);
    let content = match content_of(&identity) {
        Ok(content) => content,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Content::Absent
        }
        Err(error) => Content::Unreadable(error.to_string()),
    };
    let is_protected = identity.components().any(|part| part.as_os_str().eq_ignore_ascii_case(GUARD_FOLDER))
        || INSTALLATION.iter().any(|protected| identity.starts_with(protected));
    File { identity, content, is_protected }
}

/// A file that does not exist yet is named from the nearest folder that does.
fn identity_of(path: &Path) -> PathBuf {
    let resolved = |above: &Path| {
        let mut identity = above.canonicalize().ok()?;
        for part in path.strip_prefix(above).ok()? {
            if part == ".." {
                identity.pop();
            } else {
                identity.push(part);
            }
        }
        Some(identity)
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

fn content_of(path: &Path) -> io::Result<Content> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    } else if metadata.len() > MAX_HASHED_BYTES {
        let stamp = format!("{} {:?}", metadata.len(), metadata.modified()?);
        return Ok(Content::Present { digest: Sha256::digest(stamp).into(), text: None });
    }
    let bytes = fs::read(path)?;
    let text = (bytes.len() <= MAX_TEXT_BYTES).then(|| str::from_utf8(&bytes).ok()).flatten();
    Ok(Content::Present { digest: Sha256::digest(&bytes).into(), text: text.map(Into::into) })
}
