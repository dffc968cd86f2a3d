//! Traces a block into a checkpoint.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mxrs_autograd::internal::{Captured, GRAD_REQ_NOTE, Trace};
use mxrs_autograd::{Array, Context, DType, GradReq, Result, Spec, Symbol, pause};
use mxrs_graph::Checkpoint;
use mxrs_ops::{bail, ensure};

use crate::block::Block;
use crate::hybrid::Hybrid;
use crate::parameter::Parameter;

impl<B: Block> Hybrid<B> {
    /// The graph and the weights, for inputs like the last call's.
    pub fn to_checkpoint(&self) -> Result<Checkpoint> {
        let Some((context, inputs)) = self.last_inputs() else {
            bail!("call the hybridized block once before exporting it, so that it knows its inputs");
        };
        export(self.block(), context, &inputs, self.fixed_batch)
    }

    /// Writes `PREFIX-symbol.json` and `PREFIX-EPOCH.params`, which MXNet 1.9.1 opens, and returns their paths.
    pub fn export(&self, prefix: impl AsRef<Path>, epoch: u32) -> Result<(PathBuf, PathBuf)> {
        self.to_checkpoint()?.save(prefix, epoch)
    }
}

fn export(block: &dyn Block, last_context: Context, last_inputs: &[Spec], fixed_batch: bool) -> Result<Checkpoint> {
    let parameters = block.parameters();
    let variable = |(name, parameter): (&str, &Parameter)| Ok((parameter.id(), describe(name, parameter)?));
    let variables: HashMap<_, _> = parameters.iter().map(variable).collect::<Result<_>>()?;
    // The block may have been moved or cast since its last call.
    let context = parameters.iter().find_map(|(_, parameter)| parameter.context()).unwrap_or(last_context);
    let trace = |inputs: &[Spec]| {
        let named = inputs.iter().enumerate().map(|(index, spec)| Ok((input(block, index, inputs)?, spec.clone())));
        let named: Vec<_> = named.collect::<Result<_>>()?;
        pause(|| Trace::of(context, &named, Some(variables.clone()), |inputs| block.forward_many(inputs)))
    };
    let mut inputs = last_inputs.to_vec();
    let traced = trace(&inputs).or_else(|error| {
        let dtypes: Vec<_> = parameters.iter().map(|(_, parameter)| parameter.dtype()).collect();
        let dtype = [DType::F16, DType::F64].into_iter().find(|dtype| dtypes.contains(dtype)).unwrap_or(DType::F32);
        for spec in inputs.iter_mut().filter(|spec| spec.dtype().is_float()) {
            *spec = Spec::new(spec.shape(), dtype)?;
        }
        trace(&inputs).map_err(|_| error)
    })?;

    if !fixed_batch && let Some(&batch) = inputs.first().and_then(|first| first.shape().first()) {
        let larger = |spec: &Spec| {
            let mut shape = spec.shape().clone();
            shape.iter_mut().take(1).filter(|len| **len == batch).for_each(|len| *len += 1);
            Spec::new(shape, spec.dtype())
        };
        let again = trace(&inputs.iter().map(larger).collect::<Result<Vec<_>, _>>()?);
        ensure!(
            again.map_or(Ok(false), |again| are_alike(&traced, &again))?,
            "the block's graph works only for a batch of {batch}; write 0 or -1 for the batch in shapes, or call fixed_batch(true)"
        );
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
    Ok(Checkpoint::new(traced.symbol, arrays))
}

/// Whether two traces have one graph, and made arrays of the same values for themselves.
fn are_alike(first: &Trace, second: &Trace) -> Result<bool> {
    let mut alike = first.symbol.to_json() == second.symbol.to_json();
    for pair in first.captured.iter().zip(&second.captured) {
        if let ((_, Captured::Constant(a)), (_, Captured::Constant(b))) = pair {
            alike &= Array::read_all(&[a.array()?, b.array()?], |views| Ok(views[0].bytes() == views[1].bytes()))?;
        }
    }
    Ok(alike)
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
