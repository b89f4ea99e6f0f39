//! The host's executable, from its makers' wheels on PyPI.

use std::env;
use std::fs::{self, File};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anstream::eprintln;
use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use stow_log::Format;

/// A release that Stow is tested on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Release {
    pub version: &'static str,
    pub format: Format,
}

impl Release {
    pub const CURRENT: Self = Self { version: "0.2.1rc2", format: Format::V4 };
    pub const ALL: [Self; 3] = [
        Self::CURRENT,
        Self { version: "0.1.5rc1", format: Format::V3 },
        Self { version: "0.1.0rc7", format: Format::V0 },
    ];

    /// A later 0.2 release is driven as the current one is; the smoke run shows whether that works.
    pub fn named(version: &str) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|release| release.version == version);
        let later = || Self { version: version.to_owned().leak(), ..Self::CURRENT };
        known.or_else(|| version.starts_with("0.2.").then(later)).with_context(|| {
            let versions = Self::ALL.map(|release| release.version).join(", ");
            format!("Stow cannot drive a host of version {version:?}; it knows {versions}")
        })
    }

    /// The id under which this release knows DeepSeek's Flash model.
    pub fn flash(self) -> &'static str {
        if self.format == Format::V0 { "deepseek-v4-flash" } else { "deepseek-flash" }
    }
}

#[derive(Clone, Debug)]
pub struct Runtime {
    pub release: Release,
    pub executable: PathBuf,
    /// A throwaway `HOME`, shared by all runs because the host unpacks 80 MB there.
    pub(super) user_home: PathBuf,
}

impl Runtime {
    /// Installs the wheel into the cache unless it is there. Safe to call from several processes at once.
    pub fn provision(release: Release) -> Result<Self> {
        let folder = folder_of(release)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        // Written last, so an interrupted download is done again.
        let record = folder.join("executable");
        let known = fs::read_to_string(&record).ok().filter(|path| Path::new(path).is_file());
        let executable = match known {
            Some(path) => path,
            None => {
                let path = fetch(release, &folder.join("venv"))?;
                fs::write(&record, &path)?;
                path
            }
        };
        Self::at(release, executable.into())
    }

    /// The host behind a `dsh` command that pip or pipx installed.
    pub fn behind(dsh: &Path) -> Result<Self> {
        let command = dsh.canonicalize().with_context(|| format!("cannot read {}", dsh.display()))?;
        let script = fs::read(&command).with_context(|| format!("cannot read {}", dsh.display()))?;
        let script = String::from_utf8_lossy(&script);
        ensure!(
            script.contains("deepseek_harness_runtime"),
            "{} is not the dsh command of the deepseek-harness-sdk wheel, the only kind that can be frozen; \
             name a release instead, as in --host {}",
            dsh.display(),
            Release::CURRENT.version
        );
        let named = script.lines().next().and_then(|line| line.strip_prefix("#!")).map(PathBuf::from);
        let beside = command.with_file_name(if cfg!(windows) { "python.exe" } else { "python3" });
        let python = named.filter(|path| path.to_string_lossy().contains("python") && path.is_file());
        let python = python.unwrap_or(beside);
        let ask = "from importlib.metadata import version; print(version('deepseek-harness-runtime-bin'))";
        let release = Release::named(&output(Command::new(&python).args(["-c", ask]))?)?;
        Self::at(release, bundled_executable(&python)?.into())
    }

    pub(crate) fn at(release: Release, executable: PathBuf) -> Result<Self> {
        Ok(Self { release, executable, user_home: folder_of(release)?.join("user") })
    }

    /// Holds the executable and the programs that it runs.
    pub(crate) fn folder(&self) -> &Path {
        self.executable.parent().unwrap_or(&self.executable)
    }
}

fn folder_of(release: Release) -> Result<PathBuf> {
    let folder = cache()?.join(format!("host-{}", release.version));
    fs::create_dir_all(folder.join("user")).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}

fn cache() -> Result<PathBuf> {
    let given = env::var_os("DSH_STOW_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let folder = given.or_else(|| Some(dirs::cache_dir()?.join("dsh-stow")));
    Ok(path::absolute(folder.context("there is no cache folder; set DSH_STOW_CACHE")?)?)
}

fn fetch(release: Release, venv: &Path) -> Result<String> {
    eprintln!("Fetching DeepSeek Harness {} from PyPI into {} (once)", release.version, venv.display());
    let progress =
        ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{spinner} {msg} {elapsed}")?);
    progress.enable_steady_tick(Duration::from_millis(100));
    let (system, python) = match cfg!(windows) {
        true => ("python", venv.join("Scripts/python.exe")),
        false => ("python3", venv.join("bin/python")),
    };
    progress.set_message("creating a virtual environment");
    output(Command::new(system).args(["-m", "venv", "--clear"]).arg(venv))
        .context("fetching the host needs python3 with its venv module")?;
    progress.set_message("downloading and unpacking");
    let wheel = format!("deepseek-harness-sdk=={}", release.version);
    output(Command::new(&python).args(["-m", "pip", "install", "--disable-pip-version-check", &wheel]))?;
    progress.finish_and_clear();
    bundled_executable(&python)
}

fn bundled_executable(python: &Path) -> Result<String> {
    let ask = "import deepseek_harness_runtime as r; print(r.bundled_runtime_path())";
    output(Command::new(python).args(["-X", "utf8", "-c", ask]))
}

fn output(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).display().to_string();
    let run = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(run.status.success(), "{program} failed: {}", String::from_utf8_lossy(&run.stderr).trim());
    Ok(String::from_utf8(run.stdout)?.trim().to_owned())
}
