//! Other processors and systems than this one.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::process::{cargo, cargo_command, execute, root, target_folder};

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const TARGETS: [&str; 3] = [AARCH64, "aarch64-apple-darwin", "x86_64-pc-windows-msvc"];
const QEMU: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";

fn install(targets: &[&str]) -> Result<()> {
    execute(Command::new("rustup").args(["target", "add"]).args(targets).current_dir(root()?))
}

/// Lints every library for each. Downloads are left out, since their cryptography needs the target's C compiler.
pub fn check() -> Result<()> {
    install(&TARGETS)?;
    let targets = TARGETS.map(|target| format!("--target {target}")).join(" ");
    cargo(&format!("clippy --locked --lib --no-default-features --features mxrs-zoo/image {targets} -- -D warnings"))
}

/// Runs the engine's and the kernels' tests, and two groups of parity cases, under Debian's qemu-user.
pub fn emulate_aarch64() -> Result<()> {
    let packages = "apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross";
    for program in ["qemu-aarch64", "aarch64-linux-gnu-gcc"] {
        Command::new(program)
            .arg("--version")
            .output()
            .with_context(|| format!("there is no {program}; run `{packages}`"))?;
    }
    install(&[AARCH64])?;
    let cross = |words: &str| {
        let setting = |name| format!("CARGO_TARGET_{}_{name}", AARCH64.replace('-', "_").to_uppercase());
        let mut cargo = cargo_command(words)?;
        cargo.env("CARGO_BUILD_TARGET", AARCH64).env(setting("LINKER"), "aarch64-linux-gnu-gcc");
        execute(cargo.env(setting("RUNNER"), QEMU))
    };
    cross("test --locked --package mxrs-engine --tests")?;
    cross("test --locked --package mxrs-cpu --package mxrs-int8 --lib")?;
    cross("build --locked --bin mxrs")?;

    let folder = target_folder()?.join(AARCH64).join("debug");
    let launcher = folder.join("mxrs-under-qemu");
    fs::write(&launcher, format!("#!/bin/sh\nexec {QEMU} \"$(dirname \"$0\")/mxrs\" \"$@\"\n"))?;
    fs::set_permissions(&launcher, fs::metadata(folder.join("mxrs"))?.permissions())?;
    let cases = ["core", "graphs"].map(|group| format!("autograd/tests/fixtures/{group}.jsonl"));
    for flags in [&[][..], &["--", "--imperative"]] {
        let mut check = Command::new("python3");
        execute(
            check.args(["-B", "xtask/parity/check.py"]).arg(&launcher).args(&cases).args(flags).current_dir(root()?),
        )?;
    }
    Ok(())
}
