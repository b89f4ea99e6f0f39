//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser};

/// Makes long DeepSeek Harness sessions cheap, with exact recall of everything it seals.
#[derive(Parser)]
#[command(name = "dsh-stow", version)]
pub enum Command {
    /// Add Stow to the host in $DSH_HOME (default ~/.dsh), or upgrade it
    #[command(after_help = "Examples:\n  dsh-stow install\n  dsh-stow install --set tape=false\n  \
        dsh-stow install --set 'prices.my-model={hit: 0.1, miss: 1, output: 4}'")]
    Install(Install),
    /// Remove Stow from the host; its sessions still resume
    Uninstall,
    /// Check the installation and say how to mend it
    Doctor,
    /// Play a long session on a real host with and without Stow, and compare the bills
    Demo(Demo),
    /// Run as the host's sidecar; the plugin starts this itself
    Serve,
}

#[derive(Args, Default)]
pub struct Install {
    /// Short for --set activationMode=MODE
    #[arg(long)]
    pub mode: Option<String>,
    /// Change a setting and keep the others; the value is YAML, and `null` restores the default
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct Demo {
    /// Keep both runs, with their logs, in this new or empty folder
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
}
