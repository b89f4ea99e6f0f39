//! The JSON files of a study. Each is an object with a `version`, which later releases go on reading.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::files::plain_text;

pub const VERSION: u64 = 1;

#[derive(Serialize)]
struct Versioned<'a, T> {
    version: u64,
    #[serde(flatten)]
    body: &'a T,
}

#[derive(Deserialize)]
pub struct Version {
    version: u64,
}

impl Version {
    /// Comes before any other reading: an unknown version may change every other field.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.version == VERSION,
            "its version is {}, and this release of Stow reads version {VERSION}",
            self.version
        );
        Ok(())
    }
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str::<Version>(text)?.check()?;
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(text))
        .map_err(|error| anyhow!("`{}`: {}", error.path(), error.inner()))
}

fn text_of(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => plain_text(&read?).map(Some),
    }
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || text_of(path)?.map(|text| parse(&text)).transpose();
    read().with_context(|| path.display().to_string())
}

/// A missing file has no lines.
pub fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = text_of(path).with_context(|| path.display().to_string())?.unwrap_or_default();
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines.map(|(line, number)| parse(line).with_context(|| format!("{}:{number}", path.display()))).collect()
}

pub fn text(body: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Versioned { version: VERSION, body })?)
}

/// Never replaces a file: a record, once written, stands.
pub fn create(path: &Path, body: &impl Serialize) -> Result<()> {
    put(path, File::options().write(true).create_new(true), text(body)?)
}

pub fn append(path: &Path, body: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string(&Versioned { version: VERSION, body })?;
    put(path, File::options().append(true).create(true), text)
}

fn put(path: &Path, options: &fs::OpenOptions, text: String) -> Result<()> {
    let put = || -> std::io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = options.open(path)?;
        file.write_all((text + "\n").as_bytes())?;
        file.sync_data()
    };
    put().with_context(|| format!("cannot write {}", path.display()))
}
