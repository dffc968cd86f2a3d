//! Installs MXNet and hands over to `parity/record.py`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;

use crate::process::{execute, root, with_real_mxnet};

/// Records MXNet's answers to the cases in xtask/parity. It installs MXNet on first use
#[derive(Args)]
pub struct Record {
    /// Such as core, tensor, layers, detection, gluon, contrib, numpy or zoo; or MODULE:NAME for a generator of one's own
    #[arg(required = true)]
    groups: Vec<String>,
    /// Where GROUP.jsonl and GROUP.params go. The tests replay those in autograd/tests/fixtures
    #[arg(long, default_value = "target/cases")]
    out: PathBuf,
    /// Another one draws other shapes and attributes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many times each case is drawn
    #[arg(long, default_value_t = 1)]
    repeat: u32,
    /// Asks MXNet 2.0 and not 1.9.1. The group numpy always does
    #[arg(long)]
    mxnet2: bool,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let in_home = || Some(std::env::home_dir()?.join(".cache/mxrs-peers"));
        let peers = std::env::var_os("MXRS_PEERS").map(PathBuf::from).or_else(in_home).context("set MXRS_PEERS")?;
        for group in &self.groups {
            let peer = if self.mxnet2 || group == "numpy" { "mxnet2" } else { "mxnet" };
            execute(Command::new(root()?.join("xtask/bench/install-peers")).arg(peer))?;
            let mut record = with_real_mxnet(Command::new(peers.join(peer).join("bin/python")))?;
            record.arg("-B").arg(root()?.join("xtask/parity/record.py")).arg(&self.out).arg(group);
            execute(record.arg(format!("--seed={}", self.seed)).arg(format!("--repeat={}", self.repeat)))?;
        }
        Ok(())
    }
}
