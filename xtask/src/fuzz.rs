//! Runs cargo-fuzz over the parsers, from the good files of `tests/parsers`.

use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

use crate::process::{cargo_command, execute, root};

const PARSERS: [&str; 7] = ["operator", "symbol", "onnx", "arrays", "records", "idx", "list"];
const LIMITS: &str = "-rss_limit_mb=1024 -malloc_limit_mb=512 -timeout=10 -max_len=8192 -print_final_stats=1";

/// Fuzzes the parsers under a memory cap. It needs `cargo install cargo-fuzz` and a C++ compiler
#[derive(Args)]
pub struct Fuzz {
    /// [default: all]
    #[arg(value_parser = PARSERS)]
    parsers: Vec<String>,
    /// For each parser
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

impl Fuzz {
    pub fn run(self) -> Result<()> {
        let folder = root()?.join("target/fuzz");
        execute(cargo_command("test --workspace --test parsers good_files")?.env("MXRS_WRITE_CORPUS", &folder))?;
        let (scratch, mut failed) = (tempfile::tempdir()?, Vec::<&str>::new());
        for parser in
            PARSERS.into_iter().filter(|name| self.parsers.is_empty() || self.parsers.contains(&name.to_string()))
        {
            // The parsers have no unsafe code, so a sanitizer would only slow them down.
            let mut fuzz = Command::new("cargo");
            fuzz.args("fuzz run --dev --sanitizer none --codegen-units 16 --fuzz-dir xtask/fuzz".split(' '));
            fuzz.arg("--target-dir").arg(folder.join("build")).arg("parsers").arg(folder.join(parser)).arg("--");
            fuzz.args(LIMITS.split(' ')).arg(format!("-max_total_time={}", self.seconds));
            fuzz.arg(format!("-artifact_prefix={}/{parser}-", folder.display())).current_dir(root()?);
            fuzz.env("MXRS_FUZZ_PARSER", parser).env("MXRS_FUZZ_FOLDER", scratch.path());
            failed.extend(execute(&mut fuzz).err().map(|_| parser));
        }
        ensure!(failed.is_empty(), "the inputs that {failed:?} failed on are in {}", folder.display());
        Ok(())
    }
}
