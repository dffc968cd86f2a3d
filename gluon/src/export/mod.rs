//! Traces a block into a checkpoint.

mod batch;
mod lengths;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mxrs_autograd::internal::{Call, Captured, GRAD_REQ_NOTE, Trace};
use mxrs_autograd::{Array, Context, DType, GradReq, Result, Spec, Symbol, pause, record, train_mode};
use mxrs_base::bail;
use mxrs_graph::Checkpoint;

use crate::block::Block;
use crate::hybrid::Hybrid;
use crate::parameter::Parameter;

impl<B: Block> Hybrid<B> {
    /// The graph for inputs like the last call's, and a copy of the weights as they are now.
    ///
    /// If `forward` reads a length, the model refuses inputs that would give another. If it does
    /// something else in training, the model refuses training mode.
    pub fn to_checkpoint(&self) -> Result<Checkpoint> {
        let _call = Call::begin();
        self.with_live_weights()?.copy()
    }

    /// Writes [`to_checkpoint`](Self::to_checkpoint) to `PREFIX-symbol.json` and `PREFIX-EPOCH.params`, which MXNet
    /// 1.9.1 opens, and returns their paths.
    pub fn export(&self, prefix: impl AsRef<Path>, epoch: u32) -> Result<(PathBuf, PathBuf)> {
        let _call = Call::begin();
        self.with_live_weights()?.save(prefix, epoch)
    }

    fn with_live_weights(&self) -> Result<Checkpoint> {
        let Some((context, inputs)) = self.last_inputs() else {
            bail!("call the hybridized block once before exporting it, so that it knows its inputs");
        };
        pause(|| export(self.block(), context, &inputs, self.fixed_batch))
    }
}

fn export(block: &dyn Block, last_context: Context, last_inputs: &[Spec], fixed_batch: bool) -> Result<Checkpoint> {
    let parameters = block.parameters();
    parameters.iter().for_each(|(_, parameter)| parameter.hold());
    let variable = |(name, parameter): (&str, &Parameter)| Ok((parameter.id(), describe(name, parameter)?));
    let variables: HashMap<_, _> = parameters.iter().map(variable).collect::<Result<_>>()?;
    // The block may have been moved or cast since its last call.
    let context = parameters.iter().find_map(|(_, parameter)| parameter.context()).unwrap_or(last_context);
    let trace_on = |named: &[_]| Trace::of(context, named, Some(variables.clone()), |it| block.forward_many(it));
    let trace = |inputs: &[Spec]| trace_on(&named(block, inputs)?);
    let mut inputs = last_inputs.to_vec();
    let mut traced = trace(&inputs).or_else(|error| {
        let dtypes: Vec<_> = parameters.iter().map(|(_, parameter)| parameter.dtype()).collect();
        let dtype = [DType::F16, DType::BF16, DType::F64]
            .into_iter()
            .find(|dtype| dtypes.contains(dtype))
            .unwrap_or(DType::F32);
        for spec in inputs.iter_mut().filter(|spec| spec.dtype().is_float()) {
            *spec = Spec::new(spec.shape(), dtype)?;
        }
        trace(&inputs).map_err(|_| error)
    })?;
    let json = traced.symbol.to_json();
    let compare = |inputs: &[Spec]| trace(inputs).ok().map(|again| Likeness::of((&traced, &json), &again));
    let is_same = |inputs: &[Spec]| compare(inputs).map(|likeness| likeness == Likeness::Same);
    let has_same_graph = |inputs: &[Spec]| compare(inputs).map(|likeness| likeness != Likeness::OtherGraph);
    if !fixed_batch {
        batch::check_is_free(&inputs, &has_same_graph)?;
    }

    let mut limited = named(block, &inputs)?;
    if !traced.reads.is_empty() {
        let mut fixed = lengths::fixed_lengths(&inputs, &is_same);
        let bounds = if fixed_batch { Vec::new() } else { batch::loosen(&inputs, &mut fixed, &has_same_graph) };
        for ((input, _), lengths) in limited.iter_mut().zip(fixed) {
            *input = input.with_fixed_shape(&lengths)?;
        }
        for (at, largest) in bounds {
            limited[at].0 = limited[at].0.with_largest_batch(largest)?;
        }
    }
    if traced.reads_mode && [train_mode(|| is_same(&inputs)), record(|| is_same(&inputs))] != [Some(true); 2] {
        for (input, _) in &mut limited {
            *input = input.for_prediction_only()?;
        }
    }
    if traced.reads_mode || !traced.reads.is_empty() {
        traced = trace_on(&limited)?;
    }

    let mut arrays = Vec::new();
    for (name, captured) in traced.captured {
        let array = match captured {
            Captured::Input(_) => None,
            Captured::Variable(variable) => variable.stored(),
            Captured::Constant(array) => Some(array),
        };
        arrays.extend(array.map(|array| array.array().map(|array| (name, array.clone()))).transpose()?);
    }
    Ok(Checkpoint::new(traced.symbol.without_range_checks()?, arrays))
}

/// How a second trace of a block compares with the first.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Same,
    /// The block read other lengths, and nothing came of that.
    SameGraph,
    OtherGraph,
}

impl Likeness {
    fn of((first, json): (&Trace, &str), second: &Trace) -> Self {
        let reads_same_axes = first.reads.iter().map(|read| read.place).eq(second.reads.iter().map(|read| read.place));
        let has_same_graph =
            reads_same_axes && second.symbol.to_json() == json && have_same_constants(first, second).unwrap_or(false);
        match has_same_graph {
            true if first.reads == second.reads => Self::Same,
            true => Self::SameGraph,
            false => Self::OtherGraph,
        }
    }
}

/// Whether two traces of one graph made arrays of the same values for themselves.
fn have_same_constants(first: &Trace, second: &Trace) -> Result<bool> {
    let mut alike = true;
    for pair in first.captured.iter().zip(&second.captured) {
        if let ((_, Captured::Constant(a)), (_, Captured::Constant(b))) = pair {
            alike &= Array::read_all(&[a.array()?, b.array()?], |views| Ok(views[0].bytes() == views[1].bytes()))?;
        }
    }
    Ok(alike)
}

/// Each input's variable, with its shape and data type.
fn named(block: &dyn Block, inputs: &[Spec]) -> Result<Vec<(Symbol, Spec)>> {
    inputs.iter().enumerate().map(|(index, spec)| Ok((input(block, index, inputs)?, spec.clone()))).collect()
}

fn input(block: &dyn Block, index: usize, inputs: &[Spec]) -> Result<Symbol> {
    let numbered = || if inputs.len() == 1 { "data".into() } else { format!("data{index}") };
    let name = block.input_names().and_then(|names| names.get(index).cloned()).unwrap_or_else(numbered);
    match inputs[index].dtype() {
        DType::F32 => Ok(Symbol::variable(name)),
        dtype => Symbol::variable(name).with_attr("__dtype__", dtype.code().to_string()),
    }
}

fn describe(name: &str, parameter: &Parameter) -> Result<Symbol> {
    let multiplier = |factor: f64| (factor != 1.0).then(|| format!("{factor:?}"));
    let notes = [
        ("__dtype__", Some(parameter.dtype().code().to_string())),
        ("__shape__", parameter.shape().map(|shape| shape.to_string())),
        ("__lr_mult__", multiplier(parameter.lr_mult())),
        ("__wd_mult__", multiplier(parameter.wd_mult())),
        (GRAD_REQ_NOTE, (parameter.grad_req() == GradReq::Null).then(|| "null".into())),
    ];
    let mut notes = notes.into_iter().filter_map(|(key, text)| Some((key, text?)));
    notes.try_fold(Symbol::variable(name), |symbol, (key, text)| symbol.with_attr(key, text))
}
