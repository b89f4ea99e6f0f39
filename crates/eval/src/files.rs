//! Folders as values, and their digests.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use walkdir::WalkDir;

/// What tools leave in a folder without changing what it means.
const LITTER: [&str; 6] = [".git", "__pycache__", ".DS_Store", ".mypy_cache", ".pytest_cache", ".ruff_cache"];
const MAX_TREE_BYTES: u64 = 512 << 20;

/// SHA-256.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

/// The digest of each file of a folder, by its path there.
pub type Listing = BTreeMap<String, Digest>;

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let hash = || -> std::io::Result<Self> {
            let (mut reader, mut hasher) =
                (BufReader::with_capacity(1 << 18, File::open(path)?), Sha256::new());
            while let chunk @ [_, ..] = reader.fill_buf()? {
                hasher.update(chunk);
                let length = chunk.len();
                reader.consume(length);
            }
            Ok(Self(hex::encode(hasher.finalize())))
        };
        hash().with_context(|| format!("cannot read {}", path.display()))
    }

    /// The digest of the listing as `sha256sum` prints it.
    pub fn of_listing(listing: &Listing) -> Self {
        Self::of(listing.iter().map(|(path, digest)| format!("{digest}  {path}\n")).collect::<String>())
    }

    /// Enough for a person to tell two apart.
    pub fn short(&self) -> &str {
        &self.0[..12]
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match hex::decode_to_slice(&text, &mut [0; 32]) {
            Ok(()) => Ok(Self(text)),
            Err(_) => Err(format!("{text:?} is not a SHA-256 digest")),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The first file that two listings disagree on, in words.
pub fn difference(old: &Listing, new: &Listing) -> Option<String> {
    let changed = old.iter().find(|(path, digest)| new.get(*path) != Some(digest));
    changed
        .map(|(path, _)| format!("{path} {}", if new.contains_key(path) { "has changed" } else { "is gone" }))
        .or_else(|| new.keys().find(|path| !old.contains_key(*path)).map(|path| format!("{path} is new")))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Links {
    Follow,
    /// For what a model's code wrote, whose links could point anywhere outside its sandbox.
    Skip,
}

pub fn is_litter(name: &str) -> bool {
    LITTER.contains(&name)
}

/// The regular files under `root`, each with its path there.
fn walk(root: &Path, links: Links) -> Result<Vec<(String, PathBuf)>> {
    let follows = links == Links::Follow;
    let entries =
        WalkDir::new(root).follow_links(follows).follow_root_links(follows).min_depth(1).into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| !is_litter(&entry.file_name().to_string_lossy())) {
        let entry = entry.with_context(|| format!("cannot read {}", root.display()))?;
        if entry.file_type().is_file() {
            let parts: Vec<_> =
                entry.path().strip_prefix(root)?.iter().map(|part| part.to_string_lossy()).collect();
            files.push((parts.join("/"), entry.path().to_owned()));
        }
    }
    Ok(files)
}

pub fn list(root: &Path, links: Links) -> Result<Listing> {
    walk(root, links)?.into_iter().map(|(name, path)| Ok((name, Digest::of_file(&path)?))).collect()
}

/// Text as people save it, without a byte-order mark or carriage returns.
pub fn plain_text(bytes: &[u8]) -> Result<String> {
    let text = str::from_utf8(bytes).context("it is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

impl Entry {
    pub fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { bytes: bytes.into(), is_executable: false }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let is_executable = cfg_select! {
            unix => std::os::unix::fs::PermissionsExt::mode(&fs::metadata(path)?.permissions()) & 0o100 != 0,
            _ => false,
        };
        Ok(Self { bytes, is_executable })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> std::io::Result<()> {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            fs::write(path, &self.bytes)?;
            #[cfg(unix)]
            if self.is_executable {
                fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
            }
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A folder in memory, so that what was checked is what gets used.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tree(pub BTreeMap<String, Entry>);

impl Tree {
    pub fn read(root: &Path, links: Links) -> Result<Self> {
        let files = walk(root, links)?;
        let bytes: u64 = files.iter().flat_map(|(_, path)| path.metadata()).map(|file| file.len()).sum();
        ensure!(bytes <= MAX_TREE_BYTES, "{} holds more than {} MiB", root.display(), MAX_TREE_BYTES >> 20);
        files.into_iter().map(|(name, path)| Ok((name, Entry::read(&path)?))).collect::<Result<_>>().map(Self)
    }

    pub fn write(&self, root: &Path) -> Result<()> {
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        self.0.iter().try_for_each(|(name, entry)| entry.write(&root.join(name)))
    }

    pub fn folder(&self, name: &str) -> Self {
        let inner = |(path, entry): (&String, &Entry)| {
            Some((path.strip_prefix(name)?.strip_prefix('/')?.to_owned(), entry.clone()))
        };
        Self(self.0.iter().filter_map(inner).collect())
    }

    pub fn add_folder(&mut self, name: &str, files: &Self) {
        self.0.extend(files.0.iter().map(|(path, entry)| (format!("{name}/{path}"), entry.clone())));
    }

    pub fn text(&self, name: &str) -> Result<String> {
        let entry = self.0.get(name).with_context(|| format!("there is no file {name}"))?;
        plain_text(&entry.bytes).with_context(|| name.to_owned())
    }

    pub fn listing(&self) -> Listing {
        self.0.iter().map(|(name, entry)| (name.clone(), Digest::of(&entry.bytes))).collect()
    }
}
