//! Operators that copy evenly spaced parts of an array.

use mxrs_base::geometry::Selection;

use super::select::{Select, Selected, Spread, as_it_is};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["diag"], Diag::parse);
    registry.add(&["slice", "crop"], Slice::parse);
    registry.add(&["slice_like"], SliceLike::parse);
}

attributes! {
    /// `slice`: a copy of `begin:end:step` along each of the first axes, by Python's rules.
    Slice {
        required { begin: Vec<Option<isize>>, end: Vec<Option<isize>> }
        optional {
            /// The default is one along each axis.
            step: Vec<Option<isize>> = Vec::new(),
        }
    }
}

impl Slice {
    pub(crate) fn select(&self, shape: &Shape) -> Selected {
        let axes = self.begin.len();
        let alike = self.end.len() == axes && (self.step.len() == axes || self.step.iter().all(Option::is_none));
        ensure!(alike, "its begin, end and step must have as many values as each other");
        ensure!(axes <= shape.len(), "it has {axes} ranges for {} axes", shape.len());
        let mut selection = Selection::whole(shape);
        for axis in 0..axes {
            let (len, step) = (shape[axis] as isize, self.step.get(axis).copied().flatten().unwrap_or(1));
            ensure!(step != 0, "its step must not be zero");
            let (first, past) = if step > 0 { (0, len) } else { (len - 1, -1) };
            let position = |at: isize| (if at < 0 { at + len } else { at }).clamp(first.min(past), first.max(past));
            let (begin, end) = (self.begin[axis].map_or(first, position), self.end[axis].map_or(past, position));
            let distance = ((end - begin) * step.signum()).max(0) as usize;
            selection.narrow(axis, begin as usize, distance.div_ceil(step.unsigned_abs()), step);
        }
        as_it_is(selection)
    }
}

impl Operator for Slice {
    fn name(&self) -> &'static str {
        "slice"
    }

    fn properties(&self) -> Properties {
        Properties {
            items: if self.step.first().is_some_and(|step| step.is_some_and(|step| step < 0)) {
                Items::MayMix
            } else {
                Items::Apart
            },
            ..Properties::MOVES
        }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape()).map(Select::define)
    }
}

attributes! {
    /// `slice_like`: a copy of the start of the first input, as long along some axes as the second is.
    SliceLike {
        optional {
            /// Negative ones count from the first input's end. The default is all.
            axes: Vec<isize> = Vec::new(),
        }
    }
}

impl SliceLike {
    fn select(&self, shape: &Shape, like: &Shape) -> Selected {
        ensure!(!self.axes.is_empty() || shape.len() == like.len(), "without axes, its inputs must have as many axes");
        let (mut selection, named) = (Selection::whole(shape), named_axes(&self.axes, shape)?);
        for axis in (0..shape.len()).filter(|&axis| self.axes.is_empty() || named[axis]) {
            let len = like[axis_of(axis as isize, like)?];
            ensure!(len <= shape[axis], "axis {axis} has length {}, which is less than {len}", shape[axis]);
            selection.narrow(axis, 0, len, 1);
        }
        as_it_is(selection)
    }
}

impl Operator for SliceLike {
    fn name(&self) -> &'static str {
        "slice_like"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "shape_like"]).with_role(1, Role::Shape)
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::MOVES }
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        self.select(inputs[0].shape(), inputs[1].shape()).map(Select::define)
    }
}

attributes! {
    /// `diag`: a diagonal across two axes, as a new last axis. Of a vector: the square matrix with that diagonal.
    Diag {
        optional {
            /// How far the diagonal lies above the main one. The default is 0.
            k: isize = 0,
            /// The rows' axis. The default is 0.
            axis1: isize = 0,
            /// The columns' axis. The default is 1.
            axis2: isize = 1,
        }
    }
}

impl Diag {
    fn diagonal(&self, shape: &Shape, rows: usize, columns: usize) -> Result<Selection> {
        ensure!(rows != columns, "its axis1 and axis2 must differ");
        let (row, column) = (self.k.min(0).unsigned_abs(), self.k.max(0).unsigned_abs());
        let len = shape[rows].saturating_sub(row).min(shape[columns].saturating_sub(column));
        ensure!(len > 0 || self.k == 0, "shape {shape} has no diagonal {}", self.k);
        let mut selection = Selection::whole(shape);
        selection.narrow(rows, row, len, 1);
        selection.narrow(columns, column, len, 1);
        let stride = selection.axes.remove(rows.max(columns)).1 + selection.axes.remove(rows.min(columns)).1;
        selection.axes.push((len, stride));
        Ok(selection)
    }

    fn resolved(&self, data: &Spec) -> Result<Op> {
        if let [len] = data.shape()[..] {
            let square = Spec::new([len.saturating_add(self.k.unsigned_abs()); 2], data.dtype())?;
            return Ok(Spread(self.diagonal(square.shape(), 0, 1)?, square.shape().clone()).into());
        }
        let shape = data.shape();
        let (selection, shape) =
            as_it_is(self.diagonal(shape, axis_of(self.axis1, shape)?, axis_of(self.axis2, shape)?)?)?;
        Ok(Select(selection, shape).into())
    }
}

impl Operator for Diag {
    fn name(&self) -> &'static str {
        "diag"
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}
