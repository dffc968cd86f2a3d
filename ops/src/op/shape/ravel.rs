//! Operators between the places of elements and their coordinates.

use mxrs_base::geometry::dense;
use mxrs_cpu::elementwise::CHUNK;
use mxrs_cpu::rows::for_rows;

use super::index::whole_numbers;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_index_array"], IndexArray::parse);
    registry.add(&["_ravel_multi_index", "ravel_multi_index"], RavelMultiIndex::parse);
    registry.add(&["_unravel_index", "unravel_index"], UnravelIndex::parse);
}

/// The first length is never used, so it may be unknown.
fn check_lengths(shape: &[isize]) -> Result<()> {
    ensure!(!shape.is_empty(), "its shape must have an axis");
    ensure!(shape[1..].iter().all(|&len| len > 0), "the lengths of its shape after the first must be above zero");
    Ok(())
}

attributes! {
    /// `_ravel_multi_index`: the place, in an array of `shape`, of each column of coordinates.
    RavelMultiIndex { required { shape: Vec<isize> } }
}

impl Operator for RavelMultiIndex {
    fn name(&self) -> &'static str {
        "_ravel_multi_index"
    }

    fn check(&self) -> Result<()> {
        check_lengths(&self.shape)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (axes, given) = (self.shape.len(), inputs[0].shape());
        ensure!(given.len() == 2 && given[0] == axes, "its input must be a matrix with a row for each of {axes} axes");
        output([given[1]], same_number(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (coordinates, count) = (whole_numbers(&call.inputs[0]), call.shape(0)[1]);
        let place = |at: usize| {
            let column = coordinates[at..].iter().step_by(count).zip(&self.shape);
            column.fold(0i64, |place, (&index, &len)| place.times(len as i64).plus(index))
        };
        with_number!(call.dtype(), T => mxrs_engine::parallel_chunks(call.output(), CHUNK, |task, places| {
            (task * CHUNK..).zip(places).for_each(|(at, y)| *y = T::from_i64(place(at)));
        }));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `_unravel_index`: the coordinates of places in an array of `shape`, along a new first axis.
    UnravelIndex { required { shape: Vec<isize> } }
}

impl Operator for UnravelIndex {
    fn name(&self) -> &'static str {
        "_unravel_index"
    }

    fn check(&self) -> Result<()> {
        check_lengths(&self.shape)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([&[self.shape.len()], &inputs[0].shape()[..]].concat(), same_number(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let places = whole_numbers(&call.inputs[0]);
        with_number!(call.dtype(), T => for_rows(call.output(), places.len(), |axis, row| {
            let stride = self.shape[axis + 1..].iter().fold(1i64, |stride, &len| stride.saturating_mul(len as i64));
            for (y, place) in row.iter_mut().zip(&places) {
                *y = T::from_i64(if axis == 0 { place / stride } else { place / stride % self.shape[axis] as i64 });
            }
        }));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `_contrib_index_array`: each element's own coordinates, as int64 along a new last axis.
    IndexArray {
        optional {
            /// The axes whose coordinates are given. The default is all.
            axes: Option<Vec<isize>> = None,
        }
    }
}

impl IndexArray {
    fn chosen(&self, shape: &Shape) -> Result<Vec<usize>> {
        let Some(axes) = &self.axes else { return Ok((0..shape.len()).collect()) };
        axes.iter().map(|&axis| axis_of(axis, shape)).collect()
    }
}

impl Operator for IndexArray {
    fn name(&self) -> &'static str {
        "_contrib_index_array"
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let shape = inputs[0].shape();
        output([&shape[..], &[self.chosen(shape)?.len()]].concat(), DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let shape = call.shape(0);
        let (axes, strides) = (self.chosen(shape)?, dense(shape));
        for_rows(call.output::<i64>(), axes.len(), |place, row| {
            row.iter_mut().zip(&axes).for_each(|(y, &axis)| *y = (place / strides[axis] % shape[axis]) as i64);
        });
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
