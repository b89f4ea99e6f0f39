//! What the candidate arm adds to the stock host, and how it gets there.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use stow_core::Settings;
use stow_log::Format;

use crate::files::{Digest, Entry, Links, Tree};
use crate::task::erase_bundled;
use crate::{Launch, Release, Site};

const STOW_MODULE: &str = "index.mjs";
const PACKAGE_FILE: &str = "package.json";

/// The file that the adapter looks for beside itself.
pub fn engine_name() -> String {
    format!("dsh-stow{}", env::consts::EXE_SUFFIX)
}

#[derive(Clone, Debug)]
pub enum Candidate {
    /// The stock host again, to measure noise.
    Native,
    Recovery,
    Stow,
    /// A module, or a package's folder.
    Plugin(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CandidateKind {
    Native,
    Recovery,
    Stow,
    /// Mounted by a row that names its module.
    Plugin,
    /// Installed in the profile, where it can import the host's packages and brings its own rows.
    Bundle,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub kind: CandidateKind,
    /// A plugin's module, or a bundle's package name.
    pub entry: String,
    pub config: Value,
    pub digest: Digest,
}

impl Candidate {
    /// Also returns the files to freeze. Stow has none: it is the driver's own binary.
    pub(super) fn load(&self, config: &Value, driver: &Digest, release: Release) -> Result<(Mount, Tree)> {
        ensure!(config.is_object(), "the candidate's settings must be a mapping of names to values");
        let (mut config, mut files) = (config.clone(), Tree::default());
        let (kind, entry) = match self {
            Self::Native => (CandidateKind::Native, String::new()),
            Self::Stow => (CandidateKind::Stow, STOW_MODULE.to_owned()),
            Self::Recovery => {
                (config["tape"], config["fold"]) = (false.into(), false.into());
                (CandidateKind::Recovery, STOW_MODULE.to_owned())
            }
            Self::Plugin(path) => {
                read_plugin(path, &mut files).with_context(|| path.display().to_string())?
            }
        };
        let digest = if kind.is_stow() { driver.clone() } else { Digest::of_listing(&files.listing()) };
        if kind.is_stow() {
            Settings::parse(&config).map_err(|cause| anyhow!(cause))?;
        }
        ensure!(
            config == json!({}) || !matches!(kind, CandidateKind::Native | CandidateKind::Bundle),
            "the stock host takes no settings, and a bundle has its own in its patch file"
        );
        ensure!(
            kind != CandidateKind::Bundle || release.format != Format::V0,
            "host {} has no profiles, and so cannot load a bundle",
            release.version
        );
        Ok((Mount { kind, entry, config, digest }, files))
    }
}

fn read_plugin(path: &Path, files: &mut Tree) -> Result<(CandidateKind, String)> {
    ensure!(path.exists(), "it is no file or folder, and none of `stow`, `recovery` and `native`");
    if let Some(name) = path.file_name().filter(|_| path.is_file()) {
        let name = name.to_string_lossy().into_owned();
        files.0.insert(name.clone(), Entry::read(path)?);
        return Ok((CandidateKind::Plugin, name));
    }
    *files = Tree::read(path, Links::Follow)?;
    let package: Value = match files.0.contains_key(PACKAGE_FILE) {
        true => serde_json::from_str(&files.text(PACKAGE_FILE)?).context(PACKAGE_FILE)?,
        false => Value::Null,
    };
    if package["dsh"]["bundle"].is_object() {
        let is_name = |name: &&str| name.split('/').all(|part| !part.is_empty() && !part.starts_with('.'));
        let name = package["name"].as_str().filter(is_name).context("its package.json has no valid name")?;
        return Ok((CandidateKind::Bundle, name.to_owned()));
    }
    let named = ["/exports", "/exports/.", "/exports/./import", "/exports/./default", "/main"]
        .into_iter()
        .filter_map(|pointer| package.pointer(pointer)?.as_str());
    let mut modules = named.chain(["index.mjs", "index.js"]).map(|module| module.trim_start_matches("./"));
    let module = modules.find(|module| files.0.contains_key(*module));
    let module =
        module.context("it has no index.mjs or index.js, and no package.json that names a module")?;
    Ok((CandidateKind::Plugin, module.to_owned()))
}

impl CandidateKind {
    pub(crate) fn is_stow(self) -> bool {
        matches!(self, Self::Stow | Self::Recovery)
    }
}

impl Mount {
    pub fn describe(&self) -> String {
        match self.kind {
            CandidateKind::Native => "the stock host again".to_owned(),
            CandidateKind::Recovery => "Stow's recovery alone".to_owned(),
            CandidateKind::Stow => "Stow".to_owned(),
            CandidateKind::Plugin | CandidateKind::Bundle => {
                format!("the plugin {} ({})", self.entry, self.digest.short())
            }
        }
    }

    /// Stow's two files, as `install` lays them out.
    pub(super) fn stow_files(adapter: &str, is_sandboxed: bool) -> Result<Tree> {
        let mut engine = Entry::read(&env::current_exe()?)?;
        // Without a sandbox the original is in view anyway, and macOS would not run a changed binary.
        if is_sandboxed {
            erase_bundled(&mut engine.bytes);
        }
        Ok(Tree([(STOW_MODULE.to_owned(), Entry::plain(adapter)), (engine_name(), engine)].into()))
    }

    pub(super) fn install(&self, files: &Tree, site: &Site, launch: &mut Launch) -> Result<()> {
        match self.kind {
            CandidateKind::Native => Ok(()),
            CandidateKind::Bundle => {
                let profile = site.home().join("profiles/sdk");
                let bundles = ["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-sdk-app", &self.entry];
                let package = json!({
                    "name": "dsh-profile-sdk",
                    "private": true,
                    "dependencies": {&self.entry: "*"},
                    "dsh": {"profile": {"bundles": bundles}},
                });
                Entry::plain(package.to_string()).write(&profile.join(PACKAGE_FILE))?;
                files.write(&profile.join("node_modules").join(&self.entry))
            }
            CandidateKind::Recovery | CandidateKind::Stow | CandidateKind::Plugin => {
                let folder = site.home().join("plugins/candidate");
                launch.plugins.push(
                    json!({"id": "candidate", "name": folder.join(&self.entry), "config": self.config}),
                );
                files.write(&folder)
            }
        }
    }
}
