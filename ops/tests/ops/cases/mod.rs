//! A call of every operator, for the tests that hold for all of them.

mod contrib;
mod detection;
mod layer;
mod linalg;
mod math;
mod numpy;
mod random;
mod sequence;
mod shape;
mod sparse;

use mxrs_ops::{Array, Op};

use crate::common::*;

const FAMILIES: &[Family] = &[
    layer::FAMILY,
    math::FAMILY,
    random::FAMILY,
    sequence::FAMILY,
    detection::FAMILY,
    shape::FAMILY,
    sparse::FAMILY,
    contrib::FAMILY,
    linalg::FAMILY,
    numpy::FAMILY,
];

/// An operator and its inputs' shapes.
pub type Case = (&'static str, &'static [&'static [usize]]);

pub struct Family {
    /// The operators whose gradient is their derivative.
    differentiable: &'static [Case],
    /// The operators whose gradient is their own, or that have none.
    others: &'static [Case],
    /// Turns values between -1 and 1 into ones that the operator takes for the input of this name.
    in_domain: fn(&Op, &str, Array) -> Array,
}

const BLOCK: &[&[usize]] = &[&[2, 3, 4]];
const IMAGES: &[&[usize]] = &[&[2, 3, 5, 4]];
const PAIR: &[&[usize]] = &[&[2, 3], &[2, 3]];

pub fn differentiable() -> Vec<Case> {
    FAMILIES.iter().flat_map(|family| family.differentiable).copied().collect()
}

/// Those of the families whose gradients have gradients, to any order.
pub fn smooth() -> Vec<Case> {
    [math::FAMILY.differentiable, shape::FAMILY.differentiable].concat()
}

pub fn all() -> Vec<Case> {
    FAMILIES.iter().flat_map(|family| [family.differentiable, family.others].concat()).collect()
}

/// Between 0.5 and 2.5.
fn shifted(values: &Array) -> Array {
    call("_plus_scalar scalar=1.5", &[values])
}

/// Inputs within the operator's domain.
pub fn inputs_of(op: &Op, shapes: &[&[usize]]) -> Vec<Array> {
    let lists = |family: &&Family| {
        family.differentiable.iter().chain(family.others).any(|(text, _)| text.split(' ').next() == Some(op.name()))
    };
    let input = |(index, shape): (usize, &&[usize])| {
        let (values, role) = (scattered(shape, index), op.ports().inputs.get(index).copied().unwrap_or_default());
        FAMILIES.iter().find(lists).map_or(values.clone(), |family| (family.in_domain)(op, role, values))
    };
    shapes.iter().enumerate().map(input).collect()
}
