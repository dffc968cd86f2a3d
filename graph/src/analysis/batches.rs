//! Finds out whether a graph gives the same for a batch as for its parts, one after another.
//!
//! It does if each value either is the same for any batch, or has rows for one item after another, made from that
//! item alone. Shapes show most of that. An operator that is not known to keep items apart is taken to mix them.

use std::collections::HashMap;

use mxrs_ops::operator::Items;
use mxrs_ops::{Error, Op, op};

use super::open::Sampled;
use crate::infer::Inferred;
use crate::symbol::Symbol;

#[derive(Clone)]
struct Value {
    /// At each size of the batch.
    sampled: Sampled,
    follows_items: bool,
}

fn varies(sampled: &Sampled) -> bool {
    sampled.fixed_lengths().contains(&None)
}

/// How many rows a value has for each item, if nothing else about its shape follows the batch.
fn rows(sampled: &Sampled, sizes: &[usize]) -> Option<usize> {
    let (first, rest) = sampled.shape.split_first()?;
    first.multiple_of(sizes).filter(|&rows| rows > 0 && rest.iter().all(|length| length.fixed().is_some()))
}

fn keeps_items_apart(op: &Op, inputs: &[Value]) -> bool {
    match op.properties().items {
        Items::MayMix => op.properties().is_elementwise,
        Items::Apart => true,
        Items::ApartInData => inputs[1..].iter().all(|input| !input.follows_items),
        Items::ApartUnlessAlong(axis) => axis != 0 && axis != -(inputs[0].sampled.shape.len() as isize),
    }
}

/// For each output, whether it has rows for each item; the others are the same for any batch. `None` if the batch
/// must go through whole.
///
/// `inferred` is for each of `sizes`: those of the parts, and that of the whole.
pub fn outputs_by_item(symbol: &Symbol, sizes: &[usize], inferred: &[Inferred]) -> Option<Vec<bool>> {
    let mut variables = HashMap::<_, Vec<_>>::new();
    for (name, spec) in inferred.iter().flat_map(|it| it.arguments.iter().chain(&it.auxiliary_states)) {
        variables.entry(name.as_str()).or_default().push(spec);
    }
    let mixes = || Error::Invalid("it may mix the items of a batch".into());
    let variable = |name: &str| {
        let sampled = variables.get(name).and_then(|specs| Sampled::of_one_rank(specs)).ok_or_else(mixes)?;
        Ok(Value { follows_items: varies(&sampled), sampled })
    };
    let outputs = symbol.evaluate(variable, |_, op, inputs| apply(op, inputs, sizes).ok_or_else(mixes));
    Some(outputs.ok()?.iter().map(|output| output.follows_items).collect())
}

fn apply(op: &Op, inputs: &[Value], sizes: &[usize]) -> Option<Vec<Value>> {
    let at_size = |size: usize| {
        let specs: Vec<_> = inputs.iter().map(|input| input.sampled.at(size)).collect::<Option<_>>()?;
        op.outputs(&Vec::from_iter(&specs)).ok()
    };
    let specs = (0..sizes.len()).map(at_size).collect::<Option<Vec<_>>>()?;
    // These read only the shape of their last input.
    let reads_shape = op.is::<op::MultiBoxPrior>() || op.is::<op::SliceLike>();
    let read = &inputs[..inputs.len() - usize::from(reads_shape)];
    let follows_items = read.iter().any(|input| input.follows_items);
    let output = |index: usize| {
        let sampled = Sampled::of_one_rank(&Vec::from_iter(specs.iter().map(|all| &all[index])))?;
        let value = Value { sampled, follows_items };
        if !follows_items {
            return (!varies(&value.sampled)).then_some(value);
        }
        let own_rows = Some(rows(&value.sampled, sizes)?);
        let same_rows = read.iter().filter(|it| it.follows_items).all(|input| rows(&input.sampled, sizes) == own_rows);
        (op.properties().is_reshape || (same_rows && keeps_items_apart(op, inputs))).then_some(value)
    };
    (0..op.ports().output_count)
        .map(output)
        .collect::<Option<_>>()
        .filter(|_| !op.in_mode(false).properties().is_random)
}
