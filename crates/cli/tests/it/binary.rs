//! Runs `dsh-stow` as a user would.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_dsh-stow");

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn command(home: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(args)
        .env("DSH_HOME", home)
        .env("TZ", "UTC")
        .env_remove("NO_COLOR")
        .env_remove("CLICOLOR_FORCE");
    command
}

pub fn finish(command: &mut Command) -> Ran {
    let run = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: run.status.code().unwrap(), out: text(run.stdout), err: text(run.stderr) }
}

pub fn stow(home: &Path, args: &[&str]) -> Ran {
    finish(&mut command(home, args))
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, 0, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn refused(self, cause: &str) {
        assert!(self.code == 2 && self.err.contains(cause), "exit {}: {}{}", self.code, self.out, self.err);
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{}{}", self.out, self.err))
    }

    /// The rules of an audit's findings of this severity, each once.
    pub fn rules(&self, severity: &str) -> Vec<String> {
        let report = self.json();
        let findings = report["sessions"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|session| session["findings"].as_array().unwrap());
        let rules = findings
            .filter(|finding| finding["severity"] == severity)
            .map(|finding| finding["rule"].as_str().unwrap().to_owned());
        rules.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
    }
}

/// A path in the public test files beside the checkout; `None`, with a notice, if they are not there.
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(path).canonicalize().ok();
    if found.is_none() {
        eprintln!("skipped: no ../shared/{path}");
    }
    found
}
