//! All that can be proved of the GPU code without a GPU.

use anyhow::Result;

use super::simulator::Simulator;
use super::{faults, installations, kernels};
use crate::process::{build_mxrs, cargo_command, execute, files_in, root};
use crate::python::Python;

/// The groups in which nothing may go through the host.
const STRICT: &str = include_str!("../../gpu/strict-groups.txt");

pub fn run() -> Result<()> {
    let (mxrs, simulator) = (build_mxrs()?, Simulator::build()?);
    let all = files_in(&root()?.join("autograd/tests/fixtures"), "jsonl")?;
    let (strict, rest): (Vec<_>, Vec<_>) =
        all.iter().partition(|path| STRICT.lines().any(|group| path.file_stem().is_some_and(|stem| stem == group)));
    let parity = |cases: &[_], flags: &[&str]| -> Result<_> {
        let mut check = simulator.command("python3");
        check.arg("-B").arg(root()?.join("xtask/parity/check.py")).arg(&mxrs).args(cases);
        check.args(["--", "--ctx", "gpu:0"]).args(flags);
        Ok(check)
    };
    for flags in [&[][..], &["--imperative"]] {
        execute(parity(&strict, flags)?.env("MXRS_GPU_STRICT", "1"))?;
        execute(&mut parity(&rest, flags)?)?;
    }
    // The kernels for arrays of billions of elements, and for convolutions that cuDNN refuses.
    let rare = [("SIMULATED_WIDE_INDICES", "1"), ("SIMULATED_QUERY", "3000")];
    execute(parity(&strict, &[])?.envs(rare).env("MXRS_HOME", simulator.folder.join("rare")))?;

    for tests in
        ["--test gpu -- --ignored --test-threads=1 --skip=loading::", "--test gluon --features mpi -- --ignored mpi::"]
    {
        execute(&mut simulator.under(cargo_command(&format!("test --workspace {tests}"))?))?;
    }
    execute(simulator.command(std::env::current_exe()?).args(["repro", "reset-ctx", "--ctx", "gpu:0"]))?;
    execute(
        simulator.command(Python::install()?.path()).args(Python::tests("test_gpu.py")?).env("MXRS_TEST_GPU", "1"),
    )?;
    faults::check(&simulator, &mxrs)?;
    installations::check_imitations()?;
    kernels::compile_all(&simulator.sources())
}
