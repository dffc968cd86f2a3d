//! Five of MXNet's public bug reports, done through the public API as their reporters did them.

mod common;
mod executor;
mod export;
mod generated_cifar;
mod leak;
mod options;
mod reset_ctx;
mod static_alloc;

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use mxrs_gluon::prelude::*;

pub use self::common::lively;
pub use self::options::Repro;
use self::options::{Scenario, WHOLE};
use crate::process::root;
use crate::python::Python;

impl Repro {
    pub fn run(&self) -> Result<()> {
        self.ctx.check()?;
        if let (Some(scenario), Some(part)) = (self.name, &self.part) {
            random::seed(0);
            return match scenario {
                Scenario::Executor => executor::run(self),
                Scenario::ResetCtx => reset_ctx::run(self, part),
                Scenario::Leak => leak::run(self, part),
                Scenario::Export => export::run(self),
                Scenario::StaticAlloc => static_alloc::run(self, part),
            };
        }
        let (mut passed, mut failed, python) = (0, 0, self.python.then(Python::install).transpose()?);
        for &scenario in
            Scenario::value_variants().iter().filter(|&&scenario| self.name.is_none_or(|name| name == scenario))
        {
            println!("{}: {}", scenario.name(), scenario.report());
            let mut process = self.process(scenario, WHOLE)?;
            if let Some(python) = &python {
                process = Command::new(python.path());
                process.args(["-B", "-m", "mxrs"]).arg(root()?.join("xtask/python/repro.py"));
                process.args([scenario.name(), self.ctx.to_string()]);
            }
            let (start, status) = (Instant::now(), process.status()?);
            let verdict = if status.success() { "ok".into() } else { format!("FAILED ({status})") };
            println!("  {verdict} in {:.1} s\n", start.elapsed().as_secs_f64());
            *(if status.success() { &mut passed } else { &mut failed }) += 1;
        }
        println!("scenarios: {passed} passed, {failed} failed");
        ensure!(failed == 0, "a scenario failed");
        Ok(())
    }
}
