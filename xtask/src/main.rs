//! Work on the repository. `cargo xtask --help` lists the tasks.

#![forbid(unsafe_code)]

mod bench;
mod ci;
mod fuzz;
mod gpu;
mod measure;
mod probe;
mod process;
mod python;
mod record;
mod repro;
mod sanitize;
mod soak;
mod targets;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Work on the mxrs repository")]
enum Task {
    Repro(repro::Repro),
    /// Runs every check: formatting, lints, tests, the scenarios and the parity cases
    Ci,
    /// Formats all the Rust code, some of which `cargo fmt` does not find
    Fmt,
    Bench(bench::Bench),
    Record(record::Record),
    /// Builds the Python package, and runs its tests on the wheel
    Python,
    MxnetTests(python::MxnetTests),
    /// Builds a bundle that checks and times mxrs on a machine with a GPU, and runs it if this is one
    GpuCheck,
    /// Runs the GPU code on a simulator, and compiles every kernel that it used with NVRTC
    GpuSimulate,
    /// Checks the choice of NVIDIA's libraries on their real wheels, which take 8 GB and need no GPU
    GpuWheels,
    /// Runs the kernels' and the engine's tests, and two groups of parity cases, for aarch64 under qemu
    Aarch64,
    /// Runs small programs on the engine under every schedule that loom finds
    Loom,
    /// Runs the kernels' tests and the scenarios under AddressSanitizer. It needs the nightly toolchain
    Sanitize,
    Fuzz(fuzz::Fuzz),
    Soak(soak::Soak),
    #[command(subcommand, hide = true)]
    Probe(probe::Probe),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Repro(repro) => repro.run(),
        Task::Ci => ci::run(),
        Task::Fmt => ci::format(&[]),
        Task::Bench(bench) => bench.run(),
        Task::Record(record) => record.run(),
        Task::Python => python::test(),
        Task::MxnetTests(tests) => tests.run(),
        Task::GpuCheck => gpu::bundle::run(),
        Task::GpuSimulate => gpu::simulate::run(),
        Task::GpuWheels => gpu::installations::check_wheels(),
        Task::Aarch64 => targets::emulate_aarch64(),
        Task::Loom => ci::loom(),
        Task::Sanitize => sanitize::run(),
        Task::Fuzz(fuzz) => fuzz.run(),
        Task::Soak(soak) => soak.run(),
        Task::Probe(probe) => probe.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
