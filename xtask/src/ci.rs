//! The checks that a change must pass.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const PARITY_GROUPS: [&str; 3] = ["core", "graphs", "published"];

pub fn run() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent folder")?;
    std::env::set_current_dir(root)?;
    let cargo =
        |words: &str| execute(Command::new(env!("CARGO")).args(words.split(' ')).env("RUSTDOCFLAGS", "-D warnings"));
    let python = |words: &str| execute(Command::new("python3").args(words.split(' ')));

    cargo("fmt --all --check")?;
    cargo("clippy --locked --workspace --all-targets -- -D warnings")?;
    cargo("clippy --locked --package mxrs-zoo --no-default-features -- -D warnings")?;
    cargo("doc --locked --no-deps --lib")?;
    python("-m ruff check --no-cache .")?;
    python(
        "-m mypy --ignore-missing-imports --disallow-untyped-defs --cache-dir=target/mypy --exclude=^target/ --explicit-package-bases .",
    )?;
    cargo("test --workspace")?;
    execute(Command::new(std::env::current_exe()?).arg("repro"))?;

    let parity = Path::new("../shared/parity");
    if !parity.exists() {
        println!("There is no {}, so only the cases among the tests were replayed.", parity.display());
        return Ok(());
    }
    cargo("build --locked --release --bin mxrs")?;
    let mxrs = std::env::current_exe()?.with_file_name("mxrs");
    for (isa, flags) in [("", &[][..]), ("", &["--", "--imperative"]), ("portable", &[])] {
        let mut check = Command::new("python3");
        check.arg("-B").arg(parity.join("check.py")).arg(&mxrs).env("MXRS_ISA", isa);
        execute(check.args(PARITY_GROUPS.map(|group| parity.join(format!("cases/{group}.jsonl")))).args(flags))?;
    }
    Ok(())
}

fn execute(command: &mut Command) -> Result<()> {
    println!("\n$ {command:?}");
    let status = command.status().with_context(|| format!("{command:?} does not start"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}
