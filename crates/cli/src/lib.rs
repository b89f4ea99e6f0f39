//! The `dsh-stow` command. It is a library only so that the fuzz targets can reach its parsers.

mod args;
mod demo;
mod doctor;
mod eval;
mod files;
mod home;
mod inspect;
mod install;
mod output;
mod reasons;
mod serve;
mod view;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use anstream::eprintln;
use anyhow::Result;
use clap::{CommandFactory, Parser};

use crate::args::Command;
use crate::home::Home;
pub use crate::install::Patch;
pub use crate::serve::run as serve;

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Clean = 0,
    /// An error among the findings, or no match.
    Findings = 1,
    /// The command could not run, or a file was unreadable.
    Failed = 2,
}

pub fn main() -> ExitCode {
    let status = run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("dsh-stow: {}", view::inert(&format!("{error:#}")));
        Status::Failed
    });
    ExitCode::from(status as u8)
}

fn run(command: Command) -> Result<Status> {
    let clean = |done: Result<()>| done.map(|()| Status::Clean);
    let out = &mut BufWriter::new(output::UntilClosed(anstream::stdout()));
    let status = match command {
        Command::Install(options) => clean(install::install(&Home::locate()?, &options, out)),
        Command::Uninstall => clean(install::uninstall(&Home::locate()?, out)),
        Command::Doctor(output) => doctor::run(&Home::locate()?, &output, out),
        Command::Demo(options) => clean(demo::run(&options, out)),
        Command::Report(options) => inspect::report::run(&options, out),
        Command::Forecast(options) => inspect::forecast::run(&options, out),
        Command::Audit(options) => inspect::audit::run(&options, out),
        Command::Show(options) => inspect::show::run(&options, out),
        Command::Search(options) => inspect::search::run(&options, out),
        Command::Eval(options) => eval::run(&options, out),
        Command::Completions { shell } => {
            // The generator panics if its output fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "dsh-stow", &mut script);
            clean(Ok(out.write_all(&script)?))
        }
        Command::Serve => clean(serve::run(io::stdin().lock(), io::stdout())),
    };
    out.flush()?;
    status
}
