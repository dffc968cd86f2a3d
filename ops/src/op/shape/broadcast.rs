//! Operators that repeat elements.

use mxrs_base::geometry::Selection;

use super::select::{Select, Selected, as_it_is};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["broadcast_axis", "broadcast_axes"], BroadcastAxis::parse);
    registry.add(&["broadcast_like"], BroadcastLike::parse);
    registry.add(&["broadcast_to"], BroadcastTo::parse);
    registry.add(&["repeat"], Repeat::parse);
    registry.add(&["tile"], Tile::parse);
}

fn broadcast(input: &Shape, shape: Shape) -> Selected {
    let fits = shape.len() == input.len() && input.iter().zip(shape.iter()).all(|(own, len)| own == len || *own == 1);
    ensure!(fits, "shape {input} does not broadcast to {shape}");
    let mut selection = Selection::whole(input);
    selection
        .axes
        .iter_mut()
        .zip(shape.iter())
        .filter(|(axis, _)| axis.0 == 1)
        .for_each(|(axis, &len)| *axis = (len, 0));
    as_it_is(selection)
}

attributes! {
    /// `broadcast_to`: repeats the axes of length one. A 0 in the shape keeps that axis as it is.
    BroadcastTo {
        required { shape: Vec<usize> }
        inner { exact: bool }
    }
}

impl BroadcastTo {
    /// To this very shape, empty axes included.
    pub(crate) fn exactly(shape: &Shape) -> Self {
        Self { shape: shape.to_vec(), exact: true }
    }

    fn select(&self, input: &Shape) -> Selected {
        let mut shape = Shape::from(&self.shape[..]);
        let kept = shape.iter_mut().zip(input.iter()).filter(|(len, _)| **len == 0 && !self.exact);
        kept.for_each(|(len, own)| *len = *own);
        broadcast(input, shape)
    }
}

impl Operator for BroadcastTo {
    fn name(&self) -> &'static str {
        "broadcast_to"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `broadcast_axis`: repeats some axes of length one.
    BroadcastAxis {
        optional {
            /// The axes.
            axis: Vec<isize> = Vec::new(),
            /// The new length of each.
            size: Vec<usize> = Vec::new(),
        }
    }
}

/// Broadcasts each of `axes` to its length.
fn broadcast_axes(input: &Shape, axes: &[isize], lengths: &[usize]) -> Selected {
    ensure!(axes.len() == lengths.len(), "it has {} lengths for {} axes", lengths.len(), axes.len());
    let mut shape = input.clone();
    for (&axis, &len) in axes.iter().zip(lengths) {
        shape[axis_of(axis, input)?] = len;
    }
    broadcast(input, shape)
}

impl BroadcastAxis {
    fn select(&self, input: &Shape) -> Selected {
        broadcast_axes(input, &self.axis, &self.size)
    }
}

impl Operator for BroadcastAxis {
    fn name(&self) -> &'static str {
        "broadcast_axis"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `broadcast_like`: repeats the first input's axes of length one, to the lengths that the second has.
    BroadcastLike {
        optional {
            /// The axes to repeat. The default is all.
            lhs_axes: Option<Vec<isize>> = None,
            /// For each of those, the second input's axis.
            rhs_axes: Option<Vec<isize>> = None,
        }
    }
}

impl BroadcastLike {
    fn select(&self, lhs: &Shape, rhs: &Shape) -> Selected {
        match (&self.lhs_axes, &self.rhs_axes) {
            (None, None) => broadcast(lhs, rhs.clone()),
            (Some(own), Some(others)) => {
                ensure!(!own.is_empty(), "its lhs_axes must name an axis; leave both out for all");
                let lengths: Result<Vec<_>> = others.iter().map(|&axis| Ok(rhs[axis_of(axis, rhs)?])).collect();
                broadcast_axes(lhs, own, &lengths?)
            }
            _ => bail!("it needs both lhs_axes and rhs_axes, or neither"),
        }
    }
}

impl Operator for BroadcastLike {
    fn name(&self) -> &'static str {
        "broadcast_like"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"]).with_role(1, Role::Shape)
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape(), inputs[1].shape()).map(Select::define)
    }
}

attributes! {
    /// `tile`: repeats the whole array along each axis. The shorter of the shape and `reps` gets ones in front.
    Tile { required { reps: Vec<usize> } }
}

impl Tile {
    fn select(&self, input: &Shape) -> Selected {
        let rank = input.len().max(self.reps.len());
        ensure!(rank <= Spec::MAX_RANK, "its reps has {rank} values, and the limit is {}", Spec::MAX_RANK);
        let padded = |values: &[usize]| [&vec![1; rank - values.len()], values].concat();
        let pairs = || padded(&self.reps).into_iter().zip(Selection::whole(&padded(input)).axes);
        let axes = pairs().flat_map(|(times, axis)| [(times, 0), axis]).collect();
        Ok((Selection { first: 0, axes }, pairs().map(|(times, (len, _))| len.saturating_mul(times)).collect()))
    }
}

impl Operator for Tile {
    fn name(&self) -> &'static str {
        "tile"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `repeat`: repeats each element along an axis.
    Repeat {
        required { repeats: usize }
        optional {
            /// The default flattens the array first.
            axis: Option<isize> = None,
        }
    }
}

impl Repeat {
    fn select(&self, input: &Shape) -> Selected {
        let mut shape = if self.axis.is_some() { input.clone() } else { [input.size()].into() };
        let (axis, mut selection) = (axis_of(self.axis.unwrap_or(0), &shape)?, Selection::whole(&shape));
        selection.axes.insert(axis + 1, (self.repeats, 0));
        shape[axis] = shape[axis].saturating_mul(self.repeats);
        Ok((selection, shape))
    }
}

impl Operator for Repeat {
    fn name(&self) -> &'static str {
        "repeat"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}
