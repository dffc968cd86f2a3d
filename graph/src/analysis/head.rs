//! The end of a classifier's graph: its softmax, and its last layer.

use std::collections::{HashMap, HashSet};

use mxrs_base::{bail, ensure};
use mxrs_ops::{Op, Result, op};

use crate::analysis::roles::Roles;
use crate::checkpoint::Checkpoint;
use crate::symbol::Symbol;

/// The name of a classifier's one input.
pub fn classifier_input(checkpoint: &Checkpoint) -> Result<String> {
    let (inputs, outputs) = (Roles::of(checkpoint).inputs, checkpoint.symbol.list_outputs().len());
    let [input] = &inputs[..] else { bail!("a classifier has one input, but this model has {inputs:?}") };
    ensure!(outputs == 1, "a classifier has one output, but this model has {outputs}");
    Ok(input.clone())
}

fn variables_of(symbol: &Symbol) -> HashMap<String, Symbol> {
    symbol.variables().into_iter().map(|variable| (variable.list_outputs().concat(), variable)).collect()
}

/// How a classifier turns its scores into probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Squashing {
    /// They add up to one.
    Softmax,
    /// Each class has one of its own.
    Sigmoid,
}

impl Squashing {
    fn of(op: &Op) -> Option<Self> {
        let is_softmax = op.downcast::<op::Softmax>().is_some_and(|softmax| softmax.form == op::SoftmaxForm::Max);
        if is_softmax || op.is::<op::SoftmaxActivation>() || op.is::<op::SoftmaxOutput>() {
            return Some(Self::Softmax);
        }
        let of_numpy = || match op.downcast::<op::Composite>()?.function()? {
            op::NumpyFunction::Fractional(function) => Some(*function),
            _ => None,
        };
        let function = (op.downcast().copied())
            .or_else(|| op.downcast::<op::Activation>()?.unary())
            .or_else(|| op.downcast::<op::RegressionOutput>()?.prediction().downcast().copied())
            .or_else(of_numpy);
        (function == Some(op::Unary::Sigmoid)).then_some(Self::Sigmoid)
    }
}

/// If a graph ends in a softmax or a sigmoid: which, and the graph up to it.
pub fn squashing(symbol: &Symbol) -> Result<Option<(Squashing, Symbol)>> {
    let variables = variables_of(symbol);
    let outputs = symbol.evaluate(
        |name| Ok((variables[name].clone(), None)),
        |name, op, inputs: &[(Symbol, Option<(Squashing, Symbol)>)]| {
            let keeps_values = op.properties().is_reshape
                || op.is::<op::Cast>()
                || op.is::<op::BlockGrad>()
                || op.is::<op::Identity>();
            let end = match Squashing::of(op) {
                Some(kind) => Some((kind, inputs[0].0.clone())),
                None => inputs.first().filter(|_| keeps_values).and_then(|input| input.1.clone()),
            };
            let node = Symbol::apply(name, op, &inputs.iter().map(|input| &input.0).collect::<Vec<_>>())?;
            Ok(node.outputs().into_iter().map(|output| (output, end.clone())).collect())
        },
    )?;
    Ok(outputs.into_iter().next().and_then(|(_, end)| end))
}

/// The layer with so many outputs, if it is one that can give a score for each class.
fn with_classes(op: &Op, classes: usize) -> Option<Op> {
    if let Some(mut dense) = op.downcast::<op::FullyConnected>().cloned() {
        dense.num_hidden = classes;
        return Some(dense.into());
    }
    let mut convolution = op.downcast::<op::Convolution>()?.clone();
    convolution.num_filter = classes;
    Some(convolution.into())
}

/// Makes the last layer give `classes` scores, and drops the arrays of that layer and of those after it.
pub fn renew_last_layer(checkpoint: &mut Checkpoint, classes: usize) -> Result<()> {
    let weights = Roles::of(checkpoint);
    let (mut position, mut last, mut renewed) = (0, None, HashSet::new());
    checkpoint.symbol.evaluate(
        |name| Ok(Some(name.to_owned()).filter(|name| weights.weights.contains(name) || weights.states.contains(name))),
        |_, op, inputs| {
            position += 1;
            if with_classes(op, classes).is_some() {
                last = Some(position);
                renewed.clear();
            }
            renewed.extend(inputs.iter().flatten().cloned());
            Ok(vec![None; op.ports().output_count])
        },
    )?;
    let Some(last) = last else { bail!("the model has no dense or convolutional layer that could give other classes") };

    let variables = variables_of(&checkpoint.symbol);
    let variable = |name: &str| match variables[name].attr("__dtype__") {
        _ if !renewed.contains(name) => Ok(variables[name].clone()),
        Some(dtype) => Symbol::variable(name).with_attr("__dtype__", dtype),
        None => Ok(Symbol::variable(name)),
    };
    position = 0;
    let outputs = checkpoint.symbol.evaluate(variable, |name, op, inputs| {
        position += 1;
        let op = with_classes(op, classes).filter(|_| position == last).unwrap_or_else(|| op.clone());
        op.check().map_err(|error| error.in_operator(op.name(), &[]))?;
        Ok(Symbol::apply(name, op, &inputs.iter().collect::<Vec<_>>())?.outputs())
    })?;
    checkpoint.symbol = Symbol::group(&outputs);
    checkpoint.arrays.retain(|name, _| !renewed.contains(name));
    Ok(())
}
