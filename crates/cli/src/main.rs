//! The `dsh-stow` command.

mod args;
mod demo;
mod doctor;
mod home;
mod install;
mod serve;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::args::Command;
use crate::home::Home;

/// How a command that could run ended.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Clean = 0,
    Findings = 1,
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("dsh-stow: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(command: Command) -> Result<Status> {
    let out = &mut io::stdout().lock();
    match command {
        Command::Install(options) => install::install(&Home::locate()?, &options, out)?,
        Command::Uninstall => install::uninstall(&Home::locate()?, out)?,
        Command::Doctor => return doctor::run(&Home::locate()?, out),
        Command::Demo(options) => demo::run(&options, out)?,
        Command::Serve => serve::run(io::stdin().lock(), out)?,
    }
    Ok(Status::Clean)
}
