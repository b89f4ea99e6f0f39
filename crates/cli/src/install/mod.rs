//! `install` and `uninstall`.
//!
//! A 0.1.x host will not boot with a row that names a missing file. So every file is replaced
//! atomically, and the row is the last thing added and the first removed.

mod patch;
pub mod yaml;

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use stow_core::Settings;

pub use self::patch::{Patch, Row};
use crate::args::Install;
use crate::home::Home;

pub const ADAPTER: &str = include_str!("../../adapter/index.mjs");
/// Marks the files that are being written, so that an interrupted install's can be cleared away.
const UNFINISHED: &str = ".stow-unfinished-";

pub fn install(home: &Home, options: &Install, out: &mut impl Write) -> Result<()> {
    let path = home.patch();
    let text = read_patch(&path)?;
    let patch = Patch::parse(&path, &text)?;
    let row = patch.stow_row()?;
    let mut config = row.as_ref().map_or(json!({}), |row| row.config.clone());
    let mode = options.mode.iter().map(|mode| format!("activationMode={mode}"));
    let changes: Vec<_> = mode.chain(options.set.iter().cloned()).collect();
    for change in &changes {
        set(&mut config, change).with_context(|| format!("cannot set {change}"))?;
    }
    if let Err(cause) = Settings::parse(&config) {
        let is_in_file =
            row.as_ref().filter(|row| Settings::parse(&row.config).err().as_ref() == Some(&cause));
        bail!(
            "{}{cause}",
            is_in_file.map(|row| format!("{}:{}: ", path.display(), row.line)).unwrap_or_default()
        );
    }
    let patched = patch.with_stow(&config)?;

    fs::create_dir_all(home.plugin())
        .with_context(|| format!("cannot create {}", home.plugin().display()))?;
    clear_unfinished(home);
    let this = std::env::current_exe()?;
    replace(&home.engine(), &fs::read(&this)?, Some(fs::metadata(&this)?.permissions()))?;
    replace(&home.adapter(), ADAPTER.as_bytes(), None)?;
    if patched != text {
        write_patch(&path, &patched)?;
    }
    writeln!(out, "Stow {} is installed in {}.", env!("CARGO_PKG_VERSION"), home.0.display())?;
    match row.filter(|row| row.disabled) {
        Some(row) => writeln!(out, "It is switched off by `disabled` at {}:{}.", path.display(), row.line)?,
        None => writeln!(out, "It takes effect when the host next starts.")?,
    }
    Ok(())
}

pub fn uninstall(home: &Home, out: &mut impl Write) -> Result<()> {
    let path = home.patch();
    let text = read_patch(&path)?;
    let patched = Patch::parse(&path, &text)?.without_stow()?;
    if patched == text && !home.plugin().exists() {
        return Ok(writeln!(out, "Stow is not installed in {}.", home.0.display())?);
    }
    if patched != text && patched.trim() == "[]" && !path.is_symlink() {
        remove(&path)?;
    } else if patched != text {
        write_patch(&path, &patched)?;
    }
    clear_unfinished(home);
    remove(&home.adapter())?;
    remove(&home.engine())?;
    // Each stays if the user has put something of their own in it.
    let _ = fs::remove_dir(home.plugin()).and_then(|()| fs::remove_dir(home.0.join("plugins")));
    Ok(writeln!(out, "Stow is removed from {}. Its sessions still resume.", home.0.display())?)
}

/// Applies `KEY=VALUE` or `KEY.NAME=VALUE`. Only the first dot splits, since model ids hold dots.
fn set(config: &mut Value, change: &str) -> Result<()> {
    let (key, value) = change.split_once('=').ok_or_else(|| anyhow!("write it as KEY=VALUE"))?;
    let value = yaml::value(value)?;
    let (mapping, name) = match key.trim().split_once('.') {
        Some((outer, name)) => (as_mapping(config)?.entry(outer).or_insert(Value::Null), name),
        None => (config, key.trim()),
    };
    let mapping = as_mapping(mapping)?;
    if value.is_null() {
        mapping.shift_remove(name);
    } else {
        mapping.insert(name.to_owned(), value);
    }
    Ok(())
}

fn as_mapping(value: &mut Value) -> Result<&mut serde_json::Map<String, Value>> {
    if value.is_null() {
        *value = json!({});
    }
    value.as_object_mut().ok_or_else(|| anyhow!("that setting is not a mapping"))
}

/// A missing file is an empty one.
pub fn read_patch(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => read.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Writes through a symbolic link, and keeps the file's permissions: it may hold secrets.
fn write_patch(path: &Path, text: &str) -> Result<()> {
    let target = if path.is_symlink() {
        path.canonicalize().with_context(|| format!("cannot follow the link {}", path.display()))?
    } else {
        path.to_owned()
    };
    replace(&target, text.as_bytes(), fs::metadata(&target).ok().map(|metadata| metadata.permissions()))
}

fn replace(path: &Path, bytes: &[u8], permissions: Option<Permissions>) -> Result<()> {
    let write = || -> io::Result<()> {
        let create = |path: &Path| fs::File::create_new(path);
        let mut file =
            tempfile::Builder::new().prefix(UNFINISHED).make_in(path.parent().unwrap_or(path), create)?;
        if let Some(permissions) = permissions {
            file.as_file().set_permissions(permissions)?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.into_temp_path().persist(path).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// Best effort: a leftover does no harm beyond its size.
fn clear_unfinished(home: &Home) {
    let entries = [home.plugin(), home.0.clone()].into_iter().flat_map(fs::read_dir).flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(UNFINISHED)) {
        let _ = fs::remove_file(entry.path());
    }
}
