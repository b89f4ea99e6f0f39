//! A file's identity and digest, for the gate.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use same_file::is_same_file;
use sha2::{Digest, Sha256};
use stow_core::{Content, File, GUARD_FOLDER};

use crate::files::target_of;
use crate::home::{Home, PATCH_FILE};

/// A larger file is known by its size and time of change, since hashing it would hold up every session.
const MAX_HASHED_BYTES: u64 = 16 << 20;
const MAX_TEXT_BYTES: usize = 128 << 10;

/// The host's home, and the one that this engine is installed in.
static HOMES: LazyLock<Vec<Home>> = LazyLock::new(|| {
    let engine = env::current_exe().and_then(fs::canonicalize).unwrap_or_default();
    let around =
        engine.ancestors().nth(3).map(|home| Home(home.to_owned())).filter(|home| home.engine() == engine);
    around.into_iter().chain(Home::locate().ok()).collect()
});

/// What could switch the mode off: the plugin, its settings and the logs, wherever links have put them.
fn is_installation(identity: &Path) -> bool {
    HOMES.iter().any(|home| {
        let settings =
            home.profiles().flat_map(|profile| [profile.join(PATCH_FILE), profile.join("package.json")]);
        let mut files =
            [home.patch(), home.adapter(), home.engine(), home.manifest()].into_iter().chain(settings);
        let mut folders =
            [home.plugin(), home.sessions(), home.0.join("profiles")].into_iter().chain(home.profiles());
        // Opening anything but a regular file can wait for ever.
        let is_hard_link = |file: &Path| identity.is_file() && is_same_file(file, identity).unwrap_or(false);
        folders.any(|folder| identity.starts_with(identity_of(&folder)))
            || files.any(|file| identity_of(&file) == identity || is_hard_link(&file))
    })
}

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
        || is_installation(&identity);
    File { identity, content, is_protected }
}

/// A file that does not exist yet is named from the nearest folder that does.
fn identity_of(path: &Path) -> PathBuf {
    let path = &target_of(path);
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
