//! `install` and `uninstall`.
//!
//! A 0.1.x host will not boot with a row that names a missing file. So each of Stow's files is replaced
//! atomically, and the row is the last thing added and the first removed.

mod patch;
mod sealed;
pub mod yaml;

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};
use stow_core::Settings;

pub use self::patch::{ID, Patch, Row};
use crate::args::Install;
use crate::files::{Lock, ensure_replaceable, rewrite};
use crate::home::Home;

pub const ADAPTER: &str = include_str!("../../adapter/index.mjs");
/// Marks the files that are being written, so that an interrupted install's can be cleared away.
const UNFINISHED: &str = ".stow-unfinished-";
const LOCK_FILE: &str = ".stow-install.lock";

/// Without one of Stow's own, a 0.1.5 host reads whichever `package.json` is above the plugin, and may choke on it.
/// It names no range of hosts: one that refused the plugin would take recall with it.
pub fn manifest() -> String {
    let manifest =
        json!({"name": "dsh-stow", "version": env!("CARGO_PKG_VERSION"), "private": true, "type": "module"});
    format!("{manifest:#}\n")
}

/// Fails if a file of someone else's has the name of one of Stow's.
fn ensure_own_files(home: &Home) -> Result<()> {
    ensure_replaceable(&home.adapter(), "adapter", |start| start.starts_with("// Stow's host adapter"))?;
    ensure_replaceable(&home.manifest(), "manifest", |start| start.contains("\"dsh-stow\""))
}

pub fn install(home: &Home, options: &Install, out: &mut impl Write) -> Result<()> {
    fs::create_dir_all(&home.0).with_context(|| format!("cannot create {}", home.0.display()))?;
    let _lock = Lock::wait_for(home.0.join(LOCK_FILE))?;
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
        bail!("{}{cause}", is_in_file.map_or_default(|row| format!("{}:{}: ", path.display(), row.line)));
    }
    let patched = patch.with_stow(&config)?;
    // With its row in place, the folder is Stow's however damaged.
    if row.is_none() {
        ensure_own_files(home)?;
    }

    fs::create_dir_all(home.plugin())
        .with_context(|| format!("cannot create {}", home.plugin().display()))?;
    clear_unfinished(home);
    let this = std::env::current_exe()?;
    replace(&home.engine(), &fs::read(&this)?, Some(fs::metadata(&this)?.permissions()))?;
    replace(&home.manifest(), manifest().as_bytes(), None)?;
    replace(&home.adapter(), ADAPTER.as_bytes(), None)?;
    if patched != text {
        rewrite(&path, &patched)?;
    }
    writeln!(out, "Stow {} is installed in {}.", env!("CARGO_PKG_VERSION"), home.0.display())?;
    match row.filter(|row| row.disabled) {
        Some(row) => writeln!(out, "It is switched off by `disabled` at {}:{}.", path.display(), row.line)?,
        None => writeln!(out, "It takes effect when the host next starts.")?,
    }
    Ok(())
}

pub fn uninstall(home: &Home, out: &mut impl Write) -> Result<()> {
    let _lock = home.0.is_dir().then(|| Lock::wait_for(home.0.join(LOCK_FILE))).transpose()?;
    let path = home.patch();
    let text = read_patch(&path)?;
    let patched = Patch::parse(&path, &text)?.without_stow()?;
    if patched == text && !home.plugin().exists() {
        return Ok(writeln!(out, "Stow is not installed in {}.", home.0.display())?);
    }
    if patched == text {
        ensure_own_files(home)?;
    } else if patched.trim() == "[]" && !is_linked(&path) {
        remove(&path)?;
    } else {
        rewrite(&path, &patched)?;
    }
    clear_unfinished(home);
    remove(&home.adapter())?;
    remove(&home.manifest())?;
    remove(&home.engine())?;
    // Each stays if the user has put something of their own in it.
    let _ = fs::remove_dir(home.plugin()).and_then(|()| fs::remove_dir(home.0.join("plugins")));
    writeln!(out, "Stow is removed from {}. Its sessions still resume.", home.0.display())?;
    sealed::write_notice(home, out)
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

/// Whether the file has another name, under which the user keeps it.
fn is_linked(path: &Path) -> bool {
    path.is_symlink()
        || cfg_select! {
            unix => fs::metadata(path).is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) > 1),
            _ => false,
        }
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
