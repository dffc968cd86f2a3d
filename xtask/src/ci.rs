//! The checks that a change must pass.

use std::process::Command;

use anyhow::Result;

use crate::process::{build_mxrs, cargo, cargo_command, execute, root};

const PARITY_GROUPS: [&str; 14] = [
    "core",
    "graphs",
    "tensor",
    "layers",
    "detection",
    "gluon",
    "contrib",
    "special",
    "linalg",
    "statistics",
    "windows",
    "control",
    "numpy",
    "quantized",
];
const PACKAGES: &str = "mxrs-storage mxrs-engine mxrs-base mxrs-cpu mxrs-cuda mxrs-int8 mxrs-ops mxrs-plan mxrs-graph \
    mxrs-autograd mxrs-gluon mxrs-capi mxrs-photos mxrs-zoo xtask";
/// Names a file of cases on other people's checkpoints, which the repository cannot hold.
const PUBLISHED_CASES: &str = "MXRS_PUBLISHED_CASES";

pub fn run() -> Result<()> {
    std::env::set_current_dir(root()?)?;
    let python = |words: &str| execute(Command::new("python3").args(words.split(' ')));

    format(&["--check"])?;
    cargo("clippy --locked --workspace --all-targets -- -D warnings")?;
    cargo("clippy --locked --workspace --all-targets --features mpi -- -D warnings")?;
    // Together, the crates would get each other's features.
    for package in PACKAGES.split(' ') {
        cargo(&format!("clippy --locked --package {package} --all-targets -- -D warnings"))?;
    }
    cargo("clippy --locked --package mxrs-zoo --no-default-features -- -D warnings")?;
    cargo("clippy --locked --package mxrs-zoo --examples --features tokenizers -- -D warnings")?;
    cargo("clippy --manifest-path xtask/fuzz/Cargo.toml --target-dir target -- -D warnings")?;
    crate::targets::check()?;
    cargo("doc --locked --no-deps --lib")?;
    python("-m ruff check --no-cache .")?;
    python("-B xtask/lint/imports.py")?;
    // xtask's scripts import each other by their bare names, and the other scripts share file names.
    for scripts in [
        "xtask/bench",
        "xtask/gpu",
        "xtask/lint",
        "xtask/onnx",
        "xtask/parity",
        "xtask/suite",
        "xtask/python",
        "gluon/python/mxrs",
        "--exclude=^(target|xtask|gluon/python)/ --explicit-package-bases .",
    ] {
        python(&format!("-m mypy --ignore-missing-imports --disallow-untyped-defs --cache-dir=target/mypy {scripts}"))?;
    }
    cargo("test --workspace")?;
    cargo("test --workspace --tests --features mpi -- mpi:: kvstore:: several_processes")?;
    loom()?;
    execute(Command::new(std::env::current_exe()?).arg("repro"))?;
    execute(Command::new(std::env::current_exe()?).args(["repro", "--python"]))?;
    crate::python::test()?;

    let mut cases = PARITY_GROUPS.map(|group| format!("autograd/tests/fixtures/{group}.jsonl")).to_vec();
    match std::env::var(PUBLISHED_CASES) {
        Ok(published) => cases.push(published),
        Err(_) => println!("{PUBLISHED_CASES} is not set, so no published checkpoint is checked."),
    }
    let mxrs = build_mxrs()?;
    let mut onnx = Command::new("python3");
    execute(onnx.args(["-B", "xtask/onnx/check.py", "--allow-refusals"]).arg(&mxrs).args(&cases))?;
    for script in [&["xtask/onnx/imports.py", "--standard", "--need", "0.95"][..], &["xtask/onnx/variants.py"]] {
        execute(Command::new("python3").arg("-B").args(script).arg(&mxrs))?;
    }
    for (isa, flags) in [("", &[][..]), ("", &["--", "--imperative"]), ("portable", &[])] {
        let mut check = Command::new("python3");
        execute(check.args(["-B", "xtask/parity/check.py"]).arg(&mxrs).args(&cases).args(flags).env("MXRS_ISA", isa))?;
    }
    if cfg!(target_os = "linux") { crate::gpu::simulate::run() } else { Ok(()) }
}

/// `cargo fmt` passes over the fuzzer, which is a workspace of its own.
pub fn format(flags: &[&str]) -> Result<()> {
    execute(cargo_command("fmt --all")?.args(flags))?;
    execute(cargo_command("fmt --manifest-path xtask/fuzz/Cargo.toml")?.args(flags))
}

pub fn loom() -> Result<()> {
    const SCHEDULES: &str = "--release --package mxrs-engine --test schedules --target-dir target/loom";
    for words in [format!("clippy {SCHEDULES} -- -D warnings"), format!("test {SCHEDULES}")] {
        execute(cargo_command(&words)?.env("RUSTFLAGS", "--cfg loom"))?;
    }
    Ok(())
}
