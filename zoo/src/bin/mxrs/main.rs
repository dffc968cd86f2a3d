//! The `mxrs` command.

#![forbid(unsafe_code)]

mod bench;
mod options;
mod profile;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs, inspects and exports MXNet models.
#[derive(Parser)]
#[command(name = "mxrs", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Bench(bench::Bench),
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let outcome = match Cli::parse().command {
        Command::Run(command) => command.run(),
        Command::Bench(command) => command.run(out),
    };
    match outcome.and_then(|()| Ok(out.flush()?)) {
        Ok(()) => ExitCode::SUCCESS,
        // Whatever read the results, such as `head`, has had enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let _ = writeln!(io::stderr(), "mxrs: {error:#}");
            ExitCode::FAILURE
        }
    }
}
