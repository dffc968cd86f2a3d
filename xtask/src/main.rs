//! Work on the repository: `cargo xtask repro` and `cargo xtask ci`.

#![forbid(unsafe_code)]

mod ci;
mod repro;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Work on the mxrs repository")]
enum Task {
    Repro(repro::Repro),
    /// Runs every check: formatting, lints, tests, the scenarios and the parity cases
    Ci,
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Repro(repro) => repro.run(),
        Task::Ci => ci::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
