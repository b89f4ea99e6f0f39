//! A user's folder with a study in it, and the two studies that many tests start from.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use stow_eval::{Release, Runtime};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::upstream::{Conduct, Upstream, diligent};
use crate::binary::{Ran, command, finish};

pub const KEY: &str = "sk-test-5d1f0c9e7b3a42d68e";
/// The options for the oldest host, which starts fastest.
pub const OLDEST: [&str; 4] = ["--host", "0.1.0rc7", "--task", "stencil"];

pub struct Lab(TempDir);

/// A study and the report of its smoke run.
pub struct Prepared {
    pub lab: Lab,
    pub smoke: Value,
}

pub static SMOKED: LazyLock<Prepared> = LazyLock::new(|| {
    let lab = Lab::new();
    let smoke = lab.eval(&[&["smoke", "--json"], &OLDEST[..]].concat()).ok().json();
    Prepared { lab, smoke }
});

/// The whole protocol on the current host, with every default: the runs `smoke-1`, `cal` and `trial`.
pub static PLAYED: LazyLock<(Prepared, Upstream)> = LazyLock::new(|| {
    let (lab, upstream) = (Lab::new(), Upstream::start(diligent(&["toolshed"]), |_| Conduct::PassAsReal));
    let executable = Runtime::provision(Release::CURRENT).unwrap().executable;
    let dsh =
        executable.ancestors().map(|folder| folder.join("bin/dsh")).find(|path| path.is_file()).unwrap();
    fs::create_dir(lab.path("bin")).unwrap();
    std::os::unix::fs::symlink(dsh, lab.path("bin/dsh")).unwrap();
    let smoke = lab.eval(&["smoke", "--json"]).ok().json();
    for (id, purpose) in [("cal", &["--calibration"][..]), ("trial", &[])] {
        lab.freeze(id, &upstream, &[purpose, &["--local-model"]].concat()).ok();
        lab.run(id).ok();
    }
    (Prepared { lab, smoke }, upstream)
});

pub fn files(root: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn copy(from: &Path, to: &Path) {
    for path in files(from) {
        let target = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(path, target).unwrap();
    }
}

/// The file's text, unpacked if need be.
pub fn contents(path: &Path) -> String {
    let bytes = fs::read(path).unwrap();
    let is_packed = path.extension().is_some_and(|extension| extension == "zst" || extension == "zstd");
    String::from_utf8_lossy(&if is_packed { zstd::decode_all(&bytes[..]).unwrap() } else { bytes })
        .into_owned()
}

pub fn json_lines(path: &Path) -> Vec<Value> {
    contents(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_says(text: &Value, words: &str) {
    assert!(text.to_string().replace("\\\"", "\"").contains(words), "{words:?} is not in {text:#}");
}

impl Lab {
    pub fn new() -> Self {
        let folder =
            tempfile::Builder::new().prefix("实验 lab").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir(folder.path().join("tmp")).unwrap();
        Self(folder)
    }

    /// The same study, in the hands of a user who has spent no id.
    pub fn copy(&self) -> Self {
        let lab = Self::new();
        copy(&self.path("stow-eval"), &lab.path("stow-eval"));
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn in_run(&self, id: &str, name: &str) -> PathBuf {
        self.path("stow-eval").join(id).join(name)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = command(&self.path("unused-home"), &[&["eval"], args].concat());
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command
            .current_dir(self.0.path())
            .env("DSH_STOW_DATA", self.path("data"))
            .env("TMPDIR", self.path("tmp"));
        command.env("PATH", path).env("DEEPSEEK_API_KEY", KEY);
        command
    }

    pub fn eval(&self, args: &[&str]) -> Ran {
        finish(&mut self.command(args))
    }

    pub fn freeze(&self, id: &str, upstream: &Upstream, options: &[&str]) -> Ran {
        self.eval(&[&["freeze", id, "--endpoint", &upstream.url], options].concat())
    }

    /// Freezes the run `cal` on the oldest host.
    pub fn calibration(upstream: &Upstream, options: &[&str]) -> Self {
        let lab = SMOKED.lab.copy();
        lab.freeze("cal", upstream, &[&["--calibration"], &OLDEST[..], options].concat()).ok();
        lab
    }

    pub fn authorized(&self, id: &str) -> Command {
        self.command(&[
            "run",
            id,
            "--json",
            "--authorize",
            &contents(&self.in_run(id, "manifest.sha256"))[..12],
        ])
    }

    pub fn run(&self, id: &str) -> Ran {
        finish(&mut self.authorized(id))
    }

    pub fn analyze(&self, id: &str) -> Value {
        self.eval(&["analyze", id, "--json"]).json()
    }

    /// How each request of the first attempt ended.
    pub fn endings(&self, id: &str) -> Vec<String> {
        let records = json_lines(&self.in_run(id, "attempts/001/requests.jsonl"));
        records.iter().map(|record| record["ending"].as_str().unwrap().to_owned()).collect()
    }

    /// Those that work in this folder, as every host, sidecar and command of a run does.
    pub fn processes(&self) -> usize {
        let root = self.0.path().canonicalize().unwrap();
        let folders =
            fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read_link(it.path().join("cwd")));
        folders.filter(|folder| folder.starts_with(&root)).count()
    }

    /// No process is left, and the key, which did reach the endpoint, is in no file.
    #[track_caller]
    pub fn assert_clean(&self, upstream: &Upstream) {
        eventually("no process is left", || self.processes() == 0);
        assert!(upstream.heads().iter().all(|head| head.contains(KEY)));
        for path in files(self.0.path()) {
            assert!(!contents(&path).contains(KEY), "the key is in {}", path.display());
        }
    }
}
