//! Checks a checkpoint's weights against its graph before any input's shape is known.
//!
//! What is known of a shape follows from the attributes of the layers before it. An operator is asked about two shapes
//! that differ in every open length, and what is the same in both answers does not depend on those.

use std::collections::BTreeMap;

use mxrs_base::ensure;
use mxrs_ops::operator::Role;
use mxrs_ops::{Array, Error, Op, Result, op};
use mxrs_storage::{DType, Shape, Spec};

use super::open::Sampled;
use crate::checkpoint::Checkpoint;

/// Stand-ins for an open length: larger than any kernel, and divisible by the usual strides and groups.
const SAMPLES: [usize; 2] = [960, 1920];

/// Each axis's length, or `None` if it depends on the inputs.
type Lengths = Vec<Option<usize>>;

#[derive(Clone, Default)]
struct Value {
    variable: Option<String>,
    lengths: Option<Lengths>,
}

fn sample(lengths: &Lengths, which: usize) -> Shape {
    let open = |axis: usize| if axis == 0 { 2 + which } else { SAMPLES[which] };
    lengths.iter().enumerate().map(|(axis, len)| len.unwrap_or(open(axis))).collect()
}

fn common(a: &Shape, b: &Shape) -> Option<Lengths> {
    let [a, b] = [a, b].map(|shape| Spec::new(shape, DType::Bool).ok());
    Some(Sampled::of_one_rank(&[&a?, &b?])?.fixed_lengths())
}

fn weight_shapes(op: &Op, data: &Lengths) -> Option<[Vec<Shape>; 2]> {
    Some([op.weight_shapes(&sample(data, 0)).ok()?, op.weight_shapes(&sample(data, 1)).ok()?])
}

/// Whether the output is the same for any number of axes that the operator takes.
fn settles_rank(op: &Op) -> bool {
    op.is::<op::Convolution>()
        || op.is::<op::Deconvolution>()
        || op.downcast::<op::FullyConnected>().is_some_and(|dense| dense.flatten)
}

fn output_of(op: &Op, data: &Lengths, inputs: &[Value], weights: &[Vec<Shape>; 2]) -> Option<Lengths> {
    let infer = |which: usize| {
        let others = inputs.iter().enumerate().skip(1).map(|(at, input)| match weights[which].get(at - 1) {
            Some(weight) => Some(weight.clone()),
            None => Some(sample(input.lengths.as_ref()?, which)),
        });
        let shapes = [Some(sample(data, which))].into_iter().chain(others);
        let specs: Vec<_> = shapes.map(|shape| Spec::new(shape?, DType::F32).ok()).collect::<Option<_>>()?;
        Some(op.outputs(&specs.iter().collect::<Vec<_>>()).ok()?.first()?.shape().clone())
    };
    common(&infer(0)?, &infer(1)?)
}

fn check_node(
    op: &Op,
    inputs: &[Value],
    [first, second]: &[Vec<Shape>; 2],
    arrays: &BTreeMap<String, Array>,
) -> Result<()> {
    let mut seen: Vec<(&Shape, &Shape, &String, &Shape)> = Vec::new();
    for (((input, role), first), second) in inputs.iter().zip(op.ports().inputs).skip(1).zip(first).zip(second) {
        let Some((name, array)) = input.variable.as_ref().and_then(|name| arrays.get_key_value(name)) else { continue };
        let (stored, Some(needed)) = (array.shape(), common(first, second)) else { continue };
        // PReLU may have one slope for all channels, and MXNet 2.0's GroupNorm has weights for each.
        let channels = inputs[0].lengths.as_ref().and_then(|data| *data.get(1)?);
        let by_channel = op.is::<op::GroupNorm>() && stored.len() == 1 && channels.is_none_or(|it| it == stored[0]);
        if !Role::named(role).is_stored() || (op.is::<op::LeakyRelu>() && stored.size() == 1) || by_channel {
            continue;
        }
        let fits =
            needed.len() == stored.len() && needed.iter().zip(stored.iter()).all(|(a, b)| a.is_none_or(|a| a == *b));
        let shown: Vec<_> = needed.iter().map(|len| len.map_or("any".into(), |len| len.to_string())).collect();
        let comma = if shown.len() == 1 { "," } else { "" };
        ensure!(fits, "its {role} must have shape ({}{comma}), but the array {name:?} has {stored}", shown.join(", "));
        if let Some((_, _, other, shape)) = seen.iter().find(|twin| (twin.0, twin.1) == (first, second)) {
            ensure!(
                *shape == stored,
                "the arrays {other:?} and {name:?} must have one shape, not {shape} and {stored}"
            );
        }
        seen.push((first, second, name, stored));
    }
    Ok(())
}

impl Checkpoint {
    /// Checks each weight's shape, as far as the attributes of its layer and of those before it tell it.
    pub fn check_shapes(&self) -> Result<()> {
        let variable = |name: &str| Ok(Value { variable: Some(name.into()), lengths: None });
        let apply = |_: &str, op: &Op, inputs: &[Value]| {
            let mut outputs = vec![Value::default(); op.ports().output_count];
            let known = inputs.first().and_then(|data| data.lengths.clone());
            let is_assumed = known.is_none();
            let has_weights = op.ports().roles().any(Role::is_stored);
            let mut candidates =
                known.into_iter().chain((2..=5).filter(|_| is_assumed && has_weights).map(|rank| vec![None; rank]));
            let mut lengths = None;
            if let Some((weights, data)) = candidates.find_map(|data| Some((weight_shapes(op, &data)?, data))) {
                check_node(op, inputs, &weights, &self.arrays).map_err(|error| error.in_operator(op.name(), &[]))?;
                if op.properties().is_proportional && (!is_assumed || settles_rank(op)) {
                    lengths = output_of(op, &data, inputs, &weights);
                }
            }
            if op.properties().is_elementwise {
                lengths = inputs.iter().find_map(|input| input.lengths.clone());
            }
            outputs.iter_mut().take(1).for_each(|output| output.lengths = lengths.take());
            Ok::<_, Error>(outputs)
        };
        self.symbol.evaluate(variable, apply).map(drop)
    }
}
