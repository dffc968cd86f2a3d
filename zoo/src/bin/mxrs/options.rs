//! The arguments that several commands take.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use mxrs_engine::Engine;
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{self, Kind};

/// Where a command computes.
#[derive(Args)]
pub struct Compute {
    /// The device: cpu, cpu:N or gpu:N
    #[arg(long, default_value = "cpu")]
    ctx: Context,
    /// The number of threads [default: the number of cores]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Compute {
    /// Starts the engine, and returns the device.
    pub fn start(&self) -> Result<Context> {
        self.ctx.check()?;
        mxrs_gluon::autograd::instruction_set()?;
        let builder = Engine::builder();
        self.threads.map_or(builder.clone(), |threads| builder.threads(threads.into())).build_global()?;
        Ok(self.ctx)
    }
}

/// A model's files.
#[derive(Args)]
pub struct ModelFiles {
    /// The symbol file, or the prefix of a checkpoint, whose newest epoch is taken
    symbol: PathBuf,
    /// The weights
    params: Option<PathBuf>,
}

impl ModelFiles {
    pub fn load(&self) -> Result<Checkpoint> {
        load_checkpoint(&self.symbol, self.params.as_deref())
    }
}

/// Opens two files in either order, a prefix, or a symbol file that is to run without weights.
pub fn load_checkpoint(first: &Path, second: Option<&Path>) -> Result<Checkpoint> {
    Ok(match second {
        Some(second) => Checkpoint::load(first, second)?,
        None if first.is_file() || first.extension().is_some_and(|ending| ending == "json") => {
            let shown = first.display();
            anyhow::ensure!(
                file::identify(first)? == Kind::Json,
                "{shown} holds only arrays; give its symbol file too"
            );
            Checkpoint::new(Symbol::load(first)?, [])
        }
        None => Checkpoint::files_of(first).and_then(|(symbol, params)| Checkpoint::load(symbol, params))?,
    })
}

/// The value of `--shape`: `NAME=1,3,224,224`.
#[derive(Clone)]
pub struct NamedShape {
    pub name: String,
    pub shape: Shape,
}

impl std::str::FromStr for NamedShape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write it as NAME=1,3,224,224, with lengths above zero";
        let (name, lengths) = text.rsplit_once('=').ok_or(FORM)?;
        let lengths =
            lengths.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']).split_terminator([',', 'x']);
        let shape: Option<Shape> = lengths.map(|len| len.trim().parse().ok().filter(|&len| len > 0)).collect();
        Ok(Self { name: name.trim().into(), shape: shape.filter(|shape| !shape.is_empty()).ok_or(FORM)? })
    }
}
