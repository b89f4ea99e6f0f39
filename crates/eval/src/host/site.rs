//! The folders of one run. A second host on the same site is a cold restart.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use stow_log::{Log, discover};

#[derive(Clone, Debug)]
pub struct Site(PathBuf);

impl Site {
    pub fn create(root: &Path) -> Result<Self> {
        for folder in ["home", "ws", "tmp"].map(|name| root.join(name)) {
            fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(Self(root.canonicalize()?))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The host's `DSH_HOME`.
    pub fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub fn workspace(&self) -> PathBuf {
        self.0.join("ws")
    }

    pub fn temp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub fn sessions(&self) -> PathBuf {
        self.home().join("sessions")
    }

    pub(super) fn stderr_path(&self) -> PathBuf {
        self.0.join("stderr.txt")
    }

    /// What every host on this site has written to its standard error.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(self.stderr_path()).unwrap_or_default())
    }

    pub fn write(&self, path: &str, text: &str) -> Result<()> {
        let path = self.workspace().join(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn logs(&self) -> Result<Vec<Log>> {
        discover(&self.sessions()).into_iter().map(|path| Ok(Log::read(&path?)?)).collect()
    }
}
