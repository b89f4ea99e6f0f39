//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser};
use jiff::civil::Date;

/// Makes long DeepSeek Harness sessions cheap and faithful, and proves it from the host's own logs.
#[derive(Parser)]
#[command(
    name = "dsh-stow",
    version,
    after_help = "Start with:\n  dsh-stow forecast   what Stow would have saved you\n  dsh-stow install"
)]
pub enum Command {
    /// Add Stow to the host in $DSH_HOME (default ~/.dsh), or upgrade it
    #[command(after_help = "Examples:\n  dsh-stow install\n  dsh-stow install --set fold=false\n  \
        dsh-stow install --set 'prices.my-model={hit: 0.1, miss: 1, output: 4}'")]
    Install(Install),
    /// Remove Stow from the host; its sessions still resume
    Uninstall,
    /// Check the installation and say how to mend it
    Doctor(Output),
    /// Play a long session on a real host with and without Stow, and compare the bills
    #[command(after_help = "Example:\n  dsh-stow demo --keep demo-runs")]
    Demo(Demo),
    /// What sessions cost, and why
    #[command(after_help = "Examples:\n  dsh-stow report --since 2027-01-01 --project shop\n  \
        dsh-stow report --csv > requests.csv\n  dsh-stow report --html report.html --text last")]
    Report(Report),
    /// What sessions would have cost with Stow
    #[command(after_help = "Examples:\n  dsh-stow forecast\n  dsh-stow forecast --json saved-logs/")]
    Forecast(Forecast),
    /// What went wrong in sessions: lost instructions, false quotes, cache breaks, damage
    #[command(
        after_help = "Examples:\n  dsh-stow audit\n  dsh-stow audit --expect-recovery --json saved-logs/\n\n\
        Exits with 1 if there is an error among the findings, and 2 if a file could not be read."
    )]
    Audit(Audit),
    /// A session's transcript, or what the model saw at one request
    #[command(
        after_help = "Examples:\n  dsh-stow show last\n  dsh-stow show 5a3b --request 40\n  dsh-stow show 5a3b --turn 3 --step 2"
    )]
    Show(Show),
    /// Find the messages, calls and results that have all these words
    #[command(
        after_help = "Examples:\n  dsh-stow search 'ECONNRESET payment'\n  dsh-stow search 超时 --project shop"
    )]
    Search(Search),
    /// Compare a plugin with the stock host on a real model, in paired runs that are frozen beforehand
    #[command(after_help = "Start with:\n  dsh-stow eval smoke")]
    Eval(crate::eval::Eval),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  dsh-stow completions zsh > ~/.zfunc/_dsh-stow")]
    Completions { shell: clap_complete::Shell },
    /// Run as the host's sidecar; the plugin starts this itself
    Serve,
}

#[derive(Args, Default)]
pub struct Install {
    /// Short for --set activationMode=MODE: auto, always (guarded mode in every session) or off
    #[arg(long)]
    pub mode: Option<String>,
    /// Change a setting and keep the others; the value is YAML, and `null` restores the default
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct Demo {
    /// Keep both runs, with their logs and the report, in this new or empty folder
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Selection {
    /// Logs, or folders to search for them [default: the host's sessions]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Only sessions whose working folder contains this text
    #[arg(long, value_name = "TEXT")]
    pub project: Option<String>,
}

#[derive(Args, Default)]
pub struct Days {
    /// Only this day and later, in local time
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub since: Option<Date>,
    /// Only this day and earlier
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub until: Option<Date>,
}

#[derive(Args, Default)]
pub struct Pricing {
    /// USD per million tokens, as YAML or JSON: `MODEL: {hit: 0.1, miss: 1, output: 4}`. Adds to the `prices` setting
    #[arg(long, value_name = "FILE")]
    pub prices: Option<PathBuf>,
}

#[derive(Args, Default)]
pub struct Report {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub days: Days,
    #[command(flatten)]
    pub pricing: Pricing,
    #[command(flatten)]
    pub output: Output,
    /// Print one row for each request
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Also write one self-contained page with charts, readable by you alone
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Put this session's conversation into the page (an id prefix, a log, or `last`); without this it holds none
    #[arg(long, value_name = "SESSION", requires = "html")]
    pub text: Vec<String>,
    /// List every row, not only the largest
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Forecast {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub pricing: Pricing,
    #[command(flatten)]
    pub output: Output,
    /// List every session, not only the dearest
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Audit {
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub pricing: Pricing,
    #[command(flatten)]
    pub output: Output,
    /// Count it an error if any request lacks an instruction, plan, answer or child's result that was hidden
    #[arg(long)]
    pub expect_recovery: bool,
    /// List every warning, and the notes
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Show {
    /// An id or its start, a log or its folder, or `last`
    pub session: String,
    /// Where to look for it [default: the host's sessions]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// What the model saw at this request, counting from 1
    #[arg(long, value_name = "N", conflicts_with = "turn")]
    pub request: Option<usize>,
    /// One turn in full, as the recall tools return it
    #[arg(long, value_name = "N")]
    pub turn: Option<u32>,
    /// One step of that turn
    #[arg(long, value_name = "N", requires = "turn")]
    pub step: Option<u32>,
    /// Include reasoning, and tool calls and results whole
    #[arg(long)]
    pub full: bool,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub struct Search {
    pub query: String,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub output: Output,
    /// How many of the best matches to list
    #[arg(long, value_name = "N", default_value_t = 20)]
    pub limit: usize,
}
