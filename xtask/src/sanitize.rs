//! Runs the kernels' tests and the scenarios under AddressSanitizer.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{execute, nightly_cargo, root};

/// The pool poisons what it has not lent under `--cfg asan`.
const FLAGS: &str = "-Zsanitizer=address --cfg asan";
/// Pools and the engine are never freed, and some tests ask for more memory than there is.
const OPTIONS: &str = "detect_leaks=0:allocator_may_return_null=1";

const PACKAGES: &str = "--package mxrs-storage --package mxrs-engine --package mxrs-cpu --package mxrs-int8 --package mxrs-cuda \
    --package mxrs-ops --package mxrs-plan --package mxrs-graph --package xtask";

pub fn run() -> Result<()> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output().context("rustc does not start")?;
    let host = String::from_utf8_lossy(&host.stdout).trim().to_owned();
    // With a target named, build scripts and macros are built without the sanitizer.
    let test = |words: &str| {
        let mut cargo =
            nightly_cargo(&format!("test --locked {PACKAGES} --target {host} --target-dir target/asan {words}"))?;
        cargo.env("RUSTFLAGS", FLAGS).env("ASAN_OPTIONS", OPTIONS);
        anyhow::Ok(cargo)
    };
    // Building a test of xtask's builds xtask too.
    execute(&mut test("--lib --test contract --test ordering --test ops --test graph --test parsers")?)?;

    let planted = test("--lib -- --ignored an_overrun_within_a_block")?.output()?;
    let is_caught = String::from_utf8_lossy(&planted.stderr).contains("AddressSanitizer: use-after-poison");
    ensure!(is_caught, "the sanitizer misses a planted overrun");

    let xtask = root()?.join("target/asan").join(host).join("debug/xtask");
    execute(Command::new(xtask).arg("repro").env("ASAN_OPTIONS", OPTIONS))
}
