//! `mxrs inspect`

mod costs;
mod placement;
mod svg;
mod text;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;
use mxrs_gluon::graph::analysis::{Fitting, Roles, Specs, dtype_of};
use mxrs_gluon::graph::{Checkpoint, Inferred, OnnxModel, Spec, StorageType, Unsupported};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::{self, ArrayFile, Kind};

use self::text::{count, field, list, size, table};
use crate::onnx::{self, is_onnx};
use crate::options::{GraphChanges, NamedShape, check, with_weights};
use crate::outputs::{Format, Outputs};
use crate::takes;
use crate::terminal::{printable, report};

/// Each takes a search.
const MOST_INPUTS_DESCRIBED: usize = 8;
const LAST_LAYERS_SHOWN: usize = 6;

/// Says what a file is: an array file's contents, or a model's inputs, layers, parameters, FLOPs and memory
#[derive(Args)]
pub struct Inspect {
    /// Array, symbol or ONNX files, or prefixes of checkpoints. A symbol file and an array file alone are one model
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// An input's shape, such as data=1,3,224,224, from which every other follows. Give it once for each input
    #[arg(long, value_name = "NAME=SHAPE")]
    shape: Vec<NamedShape>,
    /// Draws the model's graph
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    changes: GraphChanges,
}

impl Inspect {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        if let [first, second] = &self.files[..]
            && let (Ok(first_kind), Ok(second_kind)) = (file::identify(first), file::identify(second))
            && (first_kind == Kind::Json) != (second_kind == Kind::Json)
        {
            let (symbol, params) = if first_kind == Kind::Json { (first, second) } else { (second, first) };
            return self.model(out, symbol, Some(params));
        }
        if let [only] = &self.files[..] {
            return self.file(out, only);
        }
        ensure!(self.svg.is_none(), "--svg draws one model: a symbol file, with or without its weights, or a prefix");
        let mut failures = 0;
        for path in &self.files {
            match self.file(out, path) {
                Ok(()) => writeln!(out)?,
                Err(error) if error.is::<io::Error>() => return Err(error),
                Err(error) => {
                    report(format_args!("{error:#}"));
                    failures += 1;
                }
            }
        }
        ensure!(failures == 0, "{failures} of {} files could not be inspected", self.files.len());
        Ok(())
    }

    fn file(&self, out: &mut impl Write, path: &Path) -> Result<()> {
        if is_onnx(path) {
            return self.onnx(out, path);
        }
        let (symbol, _) = Checkpoint::paths_of(path, 0);
        if !path.is_file() && symbol.exists() {
            let params = Checkpoint::files_of(path).ok().map(|(_, params)| params);
            return self.model(out, &symbol, params.as_deref());
        }
        if !path.exists() {
            file::refuse_interrupted(&symbol)?;
        }
        match file::identify(path)? {
            Kind::Json => self.model(out, path, None),
            _ if self.needs_graph() => bail!("{} holds only arrays; the options need a symbol", path.display()),
            kind => arrays(out, path, kind),
        }
    }

    fn needs_graph(&self) -> bool {
        !self.shape.is_empty() || self.svg.is_some() || !self.changes.is_empty()
    }

    fn check_svg(&self, inputs: &[&Path]) -> Result<()> {
        self.svg.as_ref().map_or(Ok(()), |path| Outputs::default().reading(inputs).check_result(path, Format::Drawing))
    }

    /// The model's own inputs, and then the graph that it becomes.
    fn onnx(&self, out: &mut impl Write, path: &Path) -> Result<()> {
        self.check_svg(&[path])?;
        let model = OnnxModel::load(path)?;
        writeln!(out, "{}: ONNX model, opset {}", printable(path.display()), model.opset())?;
        model.inputs().iter().try_for_each(|input| field(out, "input", format!("{}: {input}", input.name)))?;
        list(out, "outputs", model.output_names())?;
        let checkpoint = self.changes.apply(onnx::import(&model, &NamedShape::sizes(&self.shape))?)?;
        let bytes = checkpoint.arrays.values().map(|array| array.spec().bytes()).sum();
        field(out, "weights", format!("{} arrays, {}", checkpoint.arrays.len(), size(bytes)))?;
        self.graph(out, &checkpoint, &Roles::of(&checkpoint), true)
    }

    /// Shows all that it can before it fails.
    fn model(&self, out: &mut impl Write, symbol_path: &Path, params: Option<&Path>) -> Result<()> {
        self.check_svg(&Vec::from_iter([symbol_path].into_iter().chain(params)))?;
        let checkpoint = self.changes.apply(with_weights(Symbol::load_with_stand_ins(symbol_path)?, params)?)?;
        let (symbol, arrays, roles) = (&checkpoint.symbol, &checkpoint.arrays, Roles::of(&checkpoint));
        writeln!(out, "{}: MXNet symbol", printable(symbol_path.display()))?;
        if let Some(path) = params {
            let bytes = arrays.values().map(|array| array.spec().bytes()).sum();
            field(out, "weights", format!("{}, {} arrays, {}", path.display(), arrays.len(), size(bytes)))?;
        }
        list(out, "inputs", &roles.inputs)?;
        list(out, "begin states", &roles.begin_states)?;
        list(out, "labels", &roles.labels)?;
        list(out, "outputs", symbol.list_outputs())?;
        let given = self.given(symbol)?;
        for input in roles.inputs.iter().filter(|name| !given.contains_key(*name)).take(MOST_INPUTS_DESCRIBED) {
            let taken = takes::describe(&checkpoint, &roles, input, &given);
            list(out, "takes", taken.map(|taken| format!("{input}: {taken}")))?;
        }
        self.graph(out, &checkpoint, &roles, params.is_some())?;
        check(&checkpoint, params)
    }

    fn given(&self, symbol: &Symbol) -> Result<Specs> {
        let spec =
            |NamedShape { name, shape }: &NamedShape| Ok((name.clone(), Spec::new(shape, dtype_of(symbol, name))?));
        self.shape.iter().map(spec).collect()
    }

    fn graph(&self, out: &mut impl Write, checkpoint: &Checkpoint, roles: &Roles, has_weights: bool) -> Result<()> {
        let (symbol, arrays, given) = (&checkpoint.symbol, &checkpoint.arrays, self.given(&checkpoint.symbol)?);
        operators(out, symbol)?;
        if given.is_empty() {
            last_layers(out, symbol)?;
        }
        variables(out, checkpoint, roles, has_weights)?;

        let inferred = (!given.is_empty()).then(|| infer(checkpoint, roles, &given)).transpose();
        let shapes = inferred.as_ref().ok().and_then(Option::as_ref);
        match shapes {
            Some((symbol, inferred)) => costs::write(out, symbol, inferred, roles)?,
            None if has_weights => {
                let stored = roles.weights.iter().filter_map(|name| arrays.get(name));
                field(out, "parameters", count(stored.map(|array| array.spec().size())))?;
            }
            None => {}
        }
        if let Some(path) = &self.svg {
            let (symbol, inferred) = shapes.map_or((symbol, None), |(symbol, inferred)| (symbol, Some(inferred)));
            svg::write(path, symbol, &roles.inputs, inferred)?;
        }
        inferred.map(drop)
    }
}

/// Stored weights take part, so that one of the wrong shape is found. Labels stay if their shapes follow.
fn infer(checkpoint: &Checkpoint, roles: &Roles, given: &Specs) -> Result<(Symbol, Inferred)> {
    checkpoint.symbol.refuse_stand_ins()?;
    let infer = |symbol: Symbol| Ok((symbol.clone(), Fitting::new(symbol, checkpoint, roles).infer(given)?));
    infer(checkpoint.symbol.clone())
        .or_else(|_| infer(checkpoint.symbol.without_labels(|label| !given.contains_key(label))?))
}

fn arrays(out: &mut impl Write, path: &Path, kind: Kind) -> Result<()> {
    let arrays = ArrayFile::load(path)?;
    let values = count(arrays.iter().map(|(_, array)| array.spec().size()));
    let (length, bytes) = (arrays.iter().len(), size(arrays.iter().map(|(_, array)| array.bytes()).sum()));
    writeln!(out, "{}: {kind}, {length} arrays, {values} values, {bytes}", printable(path.display()))?;
    let rows = arrays.iter().map(|(name, array)| {
        let (spec, stype) = (array.spec(), array.stype());
        let sparse = if stype == StorageType::Dense { String::new() } else { format!(" {stype}") };
        [name.into(), format!("{}{sparse}", spec.dtype()), spec.shape().to_string()]
    });
    table(out, ["name", "type", "shape"], 3, rows)
}

fn operators(out: &mut impl Write, symbol: &Symbol) -> Result<()> {
    let mut uses = [("operators", BTreeMap::<String, usize>::new()), ("unsupported", BTreeMap::new())];
    symbol.evaluate(
        |_| Ok(()),
        |_, op, _| {
            let missing = Unsupported::name_of(op);
            *uses[usize::from(missing.is_some())].1.entry(missing.unwrap_or(op.name()).into()).or_default() += 1;
            Ok(vec![(); op.ports().output_count])
        },
    )?;
    uses.iter().filter(|(_, uses)| !uses.is_empty()).try_for_each(|(title, uses)| {
        field(out, title, uses.iter().map(|(name, uses)| format!("{uses} {name}")).collect::<Vec<_>>().join(", "))
    })
}

/// Those from which an embedding is usually taken.
fn last_layers(out: &mut impl Write, symbol: &Symbol) -> Result<()> {
    let mut names = Vec::new();
    symbol.evaluate(
        |_| Ok(()),
        |name, op, _| {
            names.push(name.to_owned());
            Ok(vec![(); op.ports().output_count])
        },
    )?;
    let last = names[names.len().saturating_sub(LAST_LAYERS_SHOWN)..].join(", ");
    match names.len() {
        0 => Ok(()),
        1..=LAST_LAYERS_SHOWN => field(out, "layers", last),
        all => field(out, "layers", format!("{all}, ending in {last}; --shape lists them all")),
    }
}

fn variables(out: &mut impl Write, checkpoint: &Checkpoint, roles: &Roles, has_params: bool) -> Result<()> {
    field(out, "variables", format!("{} weights, {} states", roles.weights.len(), roles.states.len()))?;
    if has_params {
        let needed = || roles.weights.iter().chain(&roles.states);
        list(out, "missing", needed().filter(|name| !checkpoint.arrays.contains_key(*name)))?;
        let needed: HashSet<_> = needed().collect();
        list(out, "unused", checkpoint.arrays.keys().filter(|name| !needed.contains(name)))?;
    }
    Ok(())
}
