//! The host's home folder, and where Stow goes in it.

use std::path::{self, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use stow_eval::engine_name;

pub const PATCH_FILE: &str = "cordis.patch.yml";

pub struct Home(pub PathBuf);

impl Home {
    /// As the host resolves it: a blank `DSH_HOME` counts as unset, and `~` is expanded.
    pub fn locate() -> Result<Self> {
        let given = env::var_os("DSH_HOME").filter(|value| !value.to_string_lossy().trim().is_empty());
        let given = PathBuf::from(given.unwrap_or_else(|| "~/.dsh".into()));
        let expanded = match given.strip_prefix("~") {
            Ok(rest) => env::home_dir().context("there is no home folder; set DSH_HOME")?.join(rest),
            Err(_) => given,
        };
        Ok(Self(path::absolute(expanded)?))
    }

    pub fn patch(&self) -> PathBuf {
        self.0.join(PATCH_FILE)
    }

    pub fn plugin(&self) -> PathBuf {
        self.0.join("plugins").join("stow")
    }

    pub fn adapter(&self) -> PathBuf {
        self.plugin().join("index.mjs")
    }

    pub fn manifest(&self) -> PathBuf {
        self.plugin().join("package.json")
    }

    /// Each profile's folder.
    pub fn profiles(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.0.join("profiles")).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    pub fn engine(&self) -> PathBuf {
        self.plugin().join(engine_name())
    }

    pub fn sessions(&self) -> PathBuf {
        self.0.join("sessions")
    }
}
