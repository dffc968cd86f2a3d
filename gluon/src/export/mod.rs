//! Traces a block into a checkpoint.

mod lengths;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use mxrs_autograd::internal::{Call, Captured, Consulted, GRAD_REQ_NOTE, Trace};
use mxrs_autograd::{Array, Context, DType, GradReq, Result, Spec, Symbol, pause, record, train_mode};
use mxrs_graph::Checkpoint;
use mxrs_ops::{bail, ensure};

use crate::block::Block;
use crate::hybrid::Hybrid;
use crate::parameter::Parameter;

impl<B: Block> Hybrid<B> {
    /// The graph for inputs like the last call's, and a copy of the weights as they are now.
    ///
    /// If `forward` builds its graph from a length that it reads, the model refuses inputs of another. If it does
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
    let (traced, consulted) = Consulted::by(|| {
        trace(&inputs).or_else(|error| {
            let dtypes: Vec<_> = parameters.iter().map(|(_, parameter)| parameter.dtype()).collect();
            let dtype = [DType::F16, DType::F64].into_iter().find(|dtype| dtypes.contains(dtype)).unwrap_or(DType::F32);
            for spec in inputs.iter_mut().filter(|spec| spec.dtype().is_float()) {
                *spec = Spec::new(spec.shape(), dtype)?;
            }
            trace(&inputs).map_err(|_| error)
        })
    });
    let mut traced = traced?;
    let is_alike = |inputs: &[Spec]| trace(inputs).ok().map(|again| are_alike(&traced, &again).unwrap_or(false));
    if !fixed_batch {
        check_batch_is_free(&inputs, &is_alike)?;
    }

    let mut limited = named(block, &inputs)?;
    if consulted.shapes {
        for ((input, _), lengths) in limited.iter_mut().zip(lengths::fixed_lengths(&inputs, &is_alike)) {
            *input = input.with_fixed_shape(&lengths)?;
        }
    }
    if consulted.mode && [train_mode(|| is_alike(&inputs)), record(|| is_alike(&inputs))] != [Some(true); 2] {
        for (input, _) in &mut limited {
            *input = input.for_prediction_only()?;
        }
    }
    if consulted.shapes || consulted.mode {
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

fn check_batch_is_free(inputs: &[Spec], is_alike: &dyn Fn(&[Spec]) -> Option<bool>) -> Result<()> {
    let Some(&batch) = inputs.first().and_then(|first| first.shape().first()) else { return Ok(()) };
    let larger = |spec: &Spec| {
        let mut shape = spec.shape().clone();
        shape.iter_mut().take(1).filter(|len| **len == batch).for_each(|len| *len += 1);
        Spec::new(shape, spec.dtype())
    };
    ensure!(
        is_alike(&inputs.iter().map(larger).collect::<Result<Vec<_>, _>>()?) == Some(true),
        "the block's graph works only for a batch of {batch}; write 0 or -1 for the batch in shapes, make arrays \
         with zeros_like or normal_like, or call fixed_batch(true)"
    );
    Ok(())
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
