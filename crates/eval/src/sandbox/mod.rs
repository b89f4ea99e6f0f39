//! Confinement for a model's code, by bubblewrap: the system's programs, a few named folders, and no network.

mod bridges;

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub(crate) use self::bridges::Bridges;

const SYSTEM: [&str; 10] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/hosts",
    "/etc/localtime",
];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Even when root runs the evaluation, the code runs as an ordinary user without capabilities.
const ISOLATION: &str = "--unshare-all --unshare-user --uid 1000 --gid 1000 --cap-drop ALL --new-session \
    --die-with-parent --dev /dev --proc /proc --tmpfs /tmp";

#[derive(Clone, Debug)]
pub struct Sandbox {
    bubblewrap: PathBuf,
    /// Secrets that lie among the system's files, and so would be in view.
    covered: Vec<PathBuf>,
}

/// What one program may touch.
pub(crate) struct Cell<'a> {
    pub readable: Vec<&'a Path>,
    pub writable: Vec<PathBuf>,
    /// Also writable.
    pub workspace: PathBuf,
}

impl Sandbox {
    /// Fails unless a program really runs in it.
    pub fn find(secrets: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let secrets = secrets.into_iter().flat_map(|path| path.canonicalize());
        let mut covered: Vec<_> =
            secrets.filter(|path| SYSTEM.iter().any(|root| path.starts_with(root))).collect();
        covered.sort();
        covered.dedup_by(|inner, outer| inner.starts_with(outer));
        let find = || {
            ensure!(cfg!(target_os = "linux"), "the sandbox needs Linux");
            let bubblewrap = which::which("bwrap").ok().context("bubblewrap (bwrap) is not on PATH")?;
            let (sandbox, folder) = (Self { bubblewrap, covered }, tempfile::tempdir()?);
            let cell =
                Cell { readable: Vec::new(), writable: Vec::new(), workspace: folder.path().to_owned() };
            let run = cell.command(Some(&sandbox), "true").stdin(Stdio::null()).output()?;
            ensure!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr).trim());
            Ok(sandbox)
        };
        find().context(
            "a model's code cannot be sandboxed here, and only --unsandboxed lets it run with your rights",
        )
    }
}

impl Cell<'_> {
    /// `program` in the workspace, with none of the caller's environment but where to find programs.
    pub fn command(&self, sandbox: Option<&Sandbox>, program: impl AsRef<OsStr>) -> Command {
        let mut command =
            Command::new(sandbox.map_or(program.as_ref(), |sandbox| sandbox.bubblewrap.as_ref()));
        command.current_dir(&self.workspace).env_clear();
        let Some(sandbox) = sandbox else {
            command
                .envs(["PATH", "SystemRoot"].into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
            return command;
        };
        command.env("PATH", SYSTEM_PATH).args(ISOLATION.split(' '));
        for root in SYSTEM {
            command.args(["--ro-bind-try", root, root]);
        }
        for path in &sandbox.covered {
            command
                .args(if path.is_dir() { &["--tmpfs"][..] } else { &["--ro-bind", "/dev/null"] })
                .arg(path);
        }
        for path in &self.readable {
            command.arg("--ro-bind").args([path, path]);
        }
        for path in self.writable.iter().chain([&self.workspace]) {
            command.arg("--bind").args([path, path]);
        }
        command.arg("--chdir").arg(&self.workspace).arg("--").arg(program);
        // Ctrl-C is for the driver, which lets the host finish its log.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }
}
