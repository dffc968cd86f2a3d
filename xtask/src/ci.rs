//! The checks that a change must pass.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::process::{build_mxrs, cargo, execute, root};

const PARITY_GROUPS: [&str; 3] = ["core", "graphs", "published"];

pub fn run() -> Result<()> {
    std::env::set_current_dir(root()?)?;
    let python = |words: &str| execute(Command::new("python3").args(words.split(' ')));

    cargo("fmt --all --check")?;
    cargo("clippy --locked --workspace --all-targets -- -D warnings")?;
    cargo("clippy --locked --package mxrs-zoo --no-default-features -- -D warnings")?;
    cargo("doc --locked --no-deps --lib")?;
    python("-m ruff check --no-cache .")?;
    // The benchmark's scripts import each other by their bare names, and the other scripts share file names.
    for scripts in ["xtask/bench", "--exclude=^(target|xtask)/ --explicit-package-bases ."] {
        python(&format!("-m mypy --ignore-missing-imports --disallow-untyped-defs --cache-dir=target/mypy {scripts}"))?;
    }
    cargo("test --workspace")?;
    execute(Command::new(std::env::current_exe()?).arg("repro"))?;

    let parity = Path::new("../shared/parity");
    if !parity.exists() {
        println!("There is no {}, so only the cases among the tests were replayed.", parity.display());
        return Ok(());
    }
    let mxrs = build_mxrs()?;
    for (isa, flags) in [("", &[][..]), ("", &["--", "--imperative"]), ("portable", &[])] {
        let mut check = Command::new("python3");
        check.arg("-B").arg(parity.join("check.py")).arg(&mxrs).env("MXRS_ISA", isa);
        execute(check.args(PARITY_GROUPS.map(|group| parity.join(format!("cases/{group}.jsonl")))).args(flags))?;
    }
    Ok(())
}
