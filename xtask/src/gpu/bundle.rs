//! Packs what a machine with a GPU, Python and PyTorch needs to check mxrs. `xtask/gpu/run.py` does the checking.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use mxrs_storage::Context;
use serde_json::Value;

use crate::process::{build_mxrs, cargo_command, execute, files_in, fresh_folder, root};

const NAME: &str = "gpu-check";
const LIMIT_MIB: u64 = 50;
const SCRIPTS: [&str; 7] = [
    "gpu/run.py",
    "gpu/strict-groups.txt",
    "gpu/versus.py",
    "parity/check.py",
    "parity/ndfile.py",
    "bench/peer.py",
    "bench/sequences.py",
];

pub fn run() -> Result<()> {
    let (root, folder) = (root()?, fresh_folder(NAME)?);
    let programs = [(build_mxrs()?, "mxrs"), (std::env::current_exe()?, "xtask"), (build_tests()?, "tests")];
    for (program, name) in programs {
        execute(Command::new("strip").arg(program).arg("-o").arg(folder.join(name)))?;
    }
    let fixtures = root.join("autograd/tests/fixtures");
    let scripts = SCRIPTS.map(|script| root.join("xtask").join(script)).into();
    for file in [scripts, files_in(&fixtures, "jsonl")?, files_in(&fixtures, "params")?].concat() {
        fs::copy(&file, folder.join(file.file_name().unwrap_or_default()))?;
    }
    let archive = folder.with_extension("tar.gz");
    execute(Command::new("tar").arg("-czf").arg(&archive).arg("-C").arg(folder.join("..")).arg(NAME))?;
    let mib = fs::metadata(&archive)?.len().div_ceil(1 << 20);
    ensure!(mib <= LIMIT_MIB, "{} has {mib} MiB, and may have {LIMIT_MIB}", archive.display());
    println!("\n{} has {mib} MiB. Unpack it beside a GPU, and run `python3 {NAME}/run.py`.", archive.display());
    match Context::gpu(0).check() {
        Ok(()) => return execute(Command::new("python3").arg("-B").arg(folder.join("run.py"))),
        Err(error) => println!("It was not run here: {error}"),
    }
    Ok(())
}

fn build_tests() -> Result<PathBuf> {
    let mut cargo = cargo_command("test --release --workspace --test gpu --no-run --message-format=json")?;
    let output = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the GPU tests do not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let mut tests = messages.filter(|message| message["target"]["name"] == "gpu");
    tests.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo names no test program")
}
