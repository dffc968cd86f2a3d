//! The arguments that several commands take.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use mxrs_engine::Engine;
use mxrs_gluon::graph::{Checkpoint, OnnxModel};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{self, Kind};
use mxrs_zoo::ClassifierInfo;

use crate::onnx::{self, Sizes, is_onnx};
use crate::side_file::{info_beside, with_side_file};
use crate::terminal::report;

/// Where a command computes.
#[derive(Args)]
pub struct Compute {
    /// The device: cpu, cpu:N or gpu:N
    #[arg(long, default_value = "cpu")]
    ctx: Context,
    /// The number of threads [default: the number of cores]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Lets a GPU round the factors of float32 products and convolutions to ten bits, and so use its tensor cores
    #[arg(long)]
    tf32: bool,
}

impl Compute {
    /// Fails if the device or the instruction set cannot be used.
    pub fn check(&self) -> Result<()> {
        self.ctx.check()?;
        mxrs_gluon::autograd::instruction_set()?;
        Ok(())
    }

    fn set_precision(&self) {
        if self.tf32 {
            autograd::allow_tf32(true);
        }
    }

    /// Starts the engine, and returns the device.
    pub fn start(&self) -> Result<Context> {
        self.check()?;
        self.set_precision();
        let builder = Engine::builder();
        self.threads.map_or(builder.clone(), |threads| builder.threads(threads.into())).build_global()?;
        Ok(self.ctx)
    }

    /// The same for a process that may `join` others, which settles its threads unless they are given.
    ///
    /// The ranks of a machine take consecutive GPUs, or the named one where they do not see that many.
    pub fn start_as_rank(&self, join: impl FnOnce() -> Result<KVStore>) -> Result<(Context, KVStore)> {
        self.threads.map(|threads| Engine::builder().threads(threads.into()).build_global()).transpose()?;
        self.set_precision();
        let kvstore = join()?;
        Engine::global()?;
        if kvstore.leaves_cores_idle() && self.threads.is_none() {
            let cores = kvstore.cores();
            report(format_args!("each rank is bound to {cores} of the cores; `mpirun --bind-to none` shares out all"));
        }
        let own = Context::gpu(self.ctx.id().saturating_add(kvstore.local_rank() as u32));
        Ok((if self.ctx.is_gpu() && own.check().is_ok() { own } else { self.ctx }, kvstore))
    }
}

/// What a model's products take.
#[derive(Args)]
pub struct Products {
    /// What convolutions and dense layers multiply on a CPU: f32, or bf16 with sums in f32
    #[arg(long, default_value = "f32")]
    pub precision: Precision,
}

impl Products {
    /// Only a plan has a precision.
    pub fn refuse_for_imperative(&self, is_imperative: bool) -> Result<()> {
        let precision = self.precision;
        ensure!(!is_imperative || precision == Precision::F32, "--precision {precision} cannot go with --imperative");
        Ok(())
    }
}

/// A model's files.
#[derive(Args)]
pub struct ModelFiles {
    /// The symbol file, an ONNX file, or the prefix of a checkpoint, whose newest epoch is taken
    symbol: PathBuf,
    /// The weights
    params: Option<PathBuf>,
    #[command(flatten)]
    changes: GraphChanges,
}

impl ModelFiles {
    /// The model, checked against its weights if it has a file of them.
    pub fn load(&self, sizes: &Sizes) -> Result<Checkpoint> {
        self.changes.load(&self.symbol, self.params.as_deref(), sizes)
    }

    /// The model, and the file of its weights.
    pub fn load_unchecked(&self, sizes: &Sizes) -> Result<(Checkpoint, Option<PathBuf>)> {
        self.changes.open(&self.symbol, self.params.as_deref(), sizes)
    }

    /// The model, if it is an ONNX file.
    pub fn onnx(&self) -> Result<Option<OnnxModel>> {
        let (path, _) = locate(&self.symbol, self.params.as_deref())?;
        Ok(is_onnx(&path).then(|| OnnxModel::load(path)).transpose()?)
    }

    pub fn changes(&self) -> &GraphChanges {
        &self.changes
    }

    /// The side file for a copy of the model.
    pub fn side_file(&self) -> Result<Option<ClassifierInfo>> {
        self.changes.side_file(&self.files()?)
    }

    /// The symbol file, the file of the weights, and the side file, as far as there are any.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        Ok(with_side_file(files_of(&self.symbol, self.params.as_deref())?))
    }
}

/// What may be changed in a model as it is loaded.
#[derive(Args)]
pub struct GraphChanges {
    /// Takes this inner layer as the output, and drops what follows it. Give it once for each output
    #[arg(long, value_name = "NAME")]
    layer: Vec<String>,
    /// Rounds every pooling's output size up, as MXNet did until 2016
    #[arg(long)]
    old_pooling: bool,
}

impl GraphChanges {
    pub fn is_empty(&self) -> bool {
        self.layer.is_empty() && !self.old_pooling
    }

    /// The side file for a copy of the model with these files. An inner layer takes the same images, but has no
    /// classes.
    pub fn side_file(&self, files: &[PathBuf]) -> Result<Option<ClassifierInfo>> {
        Ok(info_beside(files)?
            .map(|info| if self.layer.is_empty() { info } else { ClassifierInfo::new(info.preprocessing()) }))
    }

    /// Opens two files in either order, a prefix, an ONNX file, or a symbol file that is to run without weights.
    pub fn load(&self, first: &Path, second: Option<&Path>, sizes: &Sizes) -> Result<Checkpoint> {
        let (checkpoint, params) = self.open(first, second, sizes)?;
        check(&checkpoint, params.as_deref())?;
        Ok(checkpoint)
    }

    /// Refuses to pass over them for a network of the zoo.
    pub fn refuse_for(&self, name: &str) -> Result<()> {
        ensure!(self.is_empty(), "--layer and --old-pooling are for a checkpoint; `mxrs export` makes one of {name}");
        Ok(())
    }

    /// The changed model, unchecked, and the file of its weights.
    pub fn open(&self, first: &Path, second: Option<&Path>, sizes: &Sizes) -> Result<(Checkpoint, Option<PathBuf>)> {
        let (symbol, params) = locate(first, second)?;
        if is_onnx(&symbol) {
            return Ok((self.apply(onnx::import(&OnnxModel::load(&symbol)?, sizes)?)?, None));
        }
        // What follows the chosen layers never runs, so it may have any operator.
        let symbol = if self.layer.is_empty() { Symbol::load(symbol) } else { Symbol::load_with_stand_ins(symbol) };
        let checkpoint = self.apply(with_weights(symbol?, params.as_deref())?)?;
        checkpoint.symbol.refuse_stand_ins()?;
        Ok((checkpoint, params))
    }

    pub fn apply(&self, mut checkpoint: Checkpoint) -> Result<Checkpoint> {
        if self.old_pooling {
            checkpoint.symbol = checkpoint.symbol.with_old_pooling()?;
        }
        Ok(if self.layer.is_empty() { checkpoint } else { checkpoint.into_part(&self.layer)? })
    }
}

/// Checks a model against its file of weights, if it has one.
pub fn check(checkpoint: &Checkpoint, params: Option<&Path>) -> Result<()> {
    params.map_or(Ok(()), |path| checkpoint.check().with_context(|| path.display().to_string()))
}

/// The model of a symbol and, if it has one, its file of weights, unchecked.
pub fn with_weights(symbol: Symbol, params: Option<&Path>) -> Result<Checkpoint> {
    Ok(match params {
        Some(path) => Checkpoint::with_arrays_of(symbol, path)?,
        None => Checkpoint::new(symbol, []),
    })
}

/// The one or two files that these arguments name.
pub fn files_of(first: &Path, second: Option<&Path>) -> Result<Vec<PathBuf>> {
    let (symbol, params) = locate(first, second)?;
    Ok([symbol].into_iter().chain(params).collect())
}

/// The symbol file, and the file of the weights.
fn locate(first: &Path, second: Option<&Path>) -> Result<(PathBuf, Option<PathBuf>)> {
    Ok(match second {
        None if is_onnx(first) => (first.into(), None),
        Some(second) if is_onnx(first) => {
            bail!("{} is an ONNX model, which has its own weights; leave {} out", first.display(), second.display())
        }
        Some(second) if file::identify(first)? != Kind::Json && file::identify(second)? == Kind::Json => {
            (second.into(), Some(first.into()))
        }
        Some(second) => (first.into(), Some(second.into())),
        None if first.is_file() || first.extension().is_some_and(|ending| ending == "json") => {
            let shown = first.display();
            ensure!(file::identify(first)? == Kind::Json, "{shown} holds only arrays; give its symbol file too");
            (first.into(), None)
        }
        None => Checkpoint::files_of(first).map(|(symbol, params)| (symbol, Some(params)))?,
    })
}

/// The value of `--shape`: `NAME=1,3,224,224`.
#[derive(Clone)]
pub struct NamedShape {
    pub name: String,
    pub shape: Shape,
}

impl NamedShape {
    pub fn sizes(all: &[Self]) -> Sizes {
        Sizes::Shapes(all.iter().map(|it| (it.name.clone(), it.shape.clone())).collect())
    }

    /// Also takes the shape of an empty array.
    pub fn parse_any(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "write it as NAME=1,3,224,224";
        let (name, lengths) = text.rsplit_once('=').ok_or(FORM)?;
        let is_scalar = lengths.trim() == "()";
        let lengths =
            lengths.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']).split_terminator([',', 'x']);
        let shape: Option<Shape> = lengths.map(|len| len.trim().parse().ok()).collect();
        Ok(Self { name: name.trim().into(), shape: shape.filter(|shape| is_scalar || !shape.is_empty()).ok_or(FORM)? })
    }
}

impl std::str::FromStr for NamedShape {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = Self::parse_any(text).ok().filter(|named| !named.shape.contains(&0));
        named.ok_or("write it as NAME=1,3,224,224, with lengths above zero")
    }
}
