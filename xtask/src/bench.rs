//! Builds `mxrs` and hands over to `bench/race.py`.

use std::process::Command;

use anyhow::Result;
use clap::Args;

use crate::process::{build_mxrs, execute, root, with_real_mxnet};

/// Times mxrs beside MXNet, PyTorch, ONNX Runtime, OpenVINO and ncnn, which it installs on first use
#[derive(Args)]
#[command(disable_help_flag = true)]
pub struct Bench {
    /// What `--help` lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let mut race = with_real_mxnet(Command::new("python3"))?;
        race.arg("-B").arg(root()?.join("xtask/bench/race.py"));
        race.arg("--mxrs").arg(build_mxrs()?).arg("--xtask").arg(std::env::current_exe()?);
        execute(race.args(self.arguments))
    }
}
