//! Which scenario runs, and how.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::{Args, ValueEnum};
use mxrs_gluon::prelude::*;

/// The part that is a whole scenario, and starts any others.
pub(super) const WHOLE: &str = "whole";

/// Replays five of MXNet's bug reports, each in a process of its own, and checks that they do not happen here
#[derive(Args)]
pub struct Repro {
    /// The one to run [default: all]
    pub(super) name: Option<Scenario>,
    /// The device: cpu, cpu:N or gpu:N
    #[arg(long, default_value = "cpu")]
    pub(super) ctx: Context,
    /// leak: the folder of CIFAR-10's binary files [default: generated images]
    #[arg(long, value_name = "DIR")]
    pub(super) cifar: Option<PathBuf>,
    /// leak: the number of epochs, of which the first is the warm-up. The reporter ran 10
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(2..))]
    pub(super) epochs: u32,
    /// export: all 34 networks, and not five
    #[arg(long)]
    pub(super) all: bool,
    /// Replay them as Python programs, on the package that pip builds from gluon/python
    #[arg(long, conflicts_with_all = ["cifar", "epochs", "all"])]
    pub(super) python: bool,
    /// Which part of the scenario this process is
    #[arg(long, hide = true, requires = "name")]
    pub(super) part: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Scenario {
    Executor,
    ResetCtx,
    Leak,
    Export,
    StaticAlloc,
}

impl Scenario {
    pub(super) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub(super) fn report(self) -> &'static str {
        match self {
            Self::Executor => "apache/mxnet#12269, a segfault in backward after an inference-mode forward",
            Self::ResetCtx => "apache/mxnet#18765, a segfault at exit after moving an imported model",
            Self::Leak => "apache/mxnet#9343, memory that grows while a loop records and never waits",
            Self::Export => "apache/mxnet#9835, zoo networks that fail to export",
            Self::StaticAlloc => "apache/mxnet#12116, static_alloc that records during inference",
        }
    }
}

impl Repro {
    /// A new process for one part of a scenario, with the same options.
    pub(super) fn process(&self, scenario: Scenario, part: &str) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["repro", &scenario.name(), "--part", part]);
        command.args(["--ctx", &self.ctx.to_string(), "--epochs", &self.epochs.to_string()]);
        command.args(self.all.then_some("--all"));
        if let Some(folder) = &self.cifar {
            command.arg("--cifar").arg(folder);
        }
        Ok(command)
    }
}
