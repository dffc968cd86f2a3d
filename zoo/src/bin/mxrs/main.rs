//! The `mxrs` command.

#![forbid(unsafe_code)]

mod bench;
mod class_folders;
mod classifier;
mod convert;
mod export;
mod inspect;
#[cfg(unix)]
mod interrupts;
mod labels;
mod onnx;
mod options;
mod outputs;
mod pack;
mod pixels;
mod predict;
mod profile;
mod quantize;
mod run;
mod side_file;
mod takes;
mod terminal;
mod train;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs, trains, inspects and converts MXNet models.
#[derive(Parser)]
#[command(name = "mxrs", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Predict(predict::Predict),
    Run(run::Run),
    Export(export::Export),
    Inspect(inspect::Inspect),
    Bench(bench::Bench),
    Train(Box<train::Train>),
    Convert(convert::Convert),
    Quantize(quantize::Quantize),
    Pack(pack::Pack),
}

fn main() -> ExitCode {
    #[cfg(unix)]
    if let Err(error) = interrupts::watch() {
        terminal::report(format_args!("an interrupt may leave hidden files: {error}"));
    }
    let out = &mut io::stdout().lock();
    let outcome = match Cli::parse().command {
        Command::Predict(command) => command.run(out),
        Command::Run(command) => command.run(),
        Command::Export(command) => command.run(out),
        Command::Inspect(command) => command.run(out),
        Command::Bench(command) => command.run(out),
        Command::Train(command) => command.run(out),
        Command::Convert(command) => command.run(out),
        Command::Quantize(command) => command.run(out),
        Command::Pack(command) => command.run(out),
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
            terminal::report(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
