//! Operators that copy an array with a part of it replaced.

use super::select::{Select, Spread};
use super::{Full, Like, ScatterNd, Slice, Where};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_index_copy"], IndexCopy::parse);
    registry.add(&["_slice_assign", "_crop_assign", "_npi_slice_assign"], SliceAssign::parse);
    registry
        .add(&["_slice_assign_scalar", "_crop_assign_scalar", "_npi_slice_assign_scalar"], SliceAssignScalar::parse);
    registry.order("_slice_assign_scalar", "scalar begin end step");
}

/// The first input, but for the places where `place` puts `values` among zeros.
fn replaced(g: &mut Rule<'_>, values: Slot, place: impl Fn(&mut Rule<'_>, Slot) -> Result<Slot>) -> Result<Slot> {
    if g.spec(values).size() == 0 {
        return Ok(Input(0));
    }
    let ones = g.apply(Like::Ones, &[values])?;
    let (is_new, new) = (place(g, ones)?, place(g, values)?);
    g.apply(Where::new(), &[is_new, new, Input(0)])
}

fn assigned(g: &mut Rule<'_>, slice: &Slice, values: Slot) -> Result<Slot> {
    let whole = g.shape(Input(0));
    let (mut selection, shape) = slice.select(&whole)?;
    ensure!(g.shape(values) == shape, "its rhs must have the slice's shape {shape}");
    selection.axes.retain(|&(len, _)| len != 1);
    let (sorting, places) = selection.sorted();
    replaced(g, values, |g, values| {
        let sorted = g.apply(Select(sorting.clone(), shape.clone()), &[values])?;
        g.apply(Spread(places.clone(), whole.clone()), &[sorted])
    })
}

attributes! {
    /// `_slice_assign`: a copy of the first input, with the second in the place of a [`Slice`].
    SliceAssign {
        required { begin: Vec<Option<isize>>, end: Vec<Option<isize>> }
        optional {
            /// The default is one along each axis.
            step: Vec<Option<isize>> = Vec::new(),
        }
    }
}

impl Recipe for SliceAssign {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        same_dtype(g.inputs())?;
        assigned(g, &Slice::new(self.begin.clone(), self.end.clone()).step(self.step.clone()), Input(1))
    }
}

impl Operator for SliceAssign {
    fn name(&self) -> &'static str {
        "_slice_assign"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["lhs", "rhs"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

attributes! {
    /// `_slice_assign_scalar`: a copy of the input, with one number throughout a [`Slice`].
    SliceAssignScalar {
        required { begin: Vec<Option<isize>>, end: Vec<Option<isize>> }
        optional {
            /// The default is 0.
            scalar: f64 = 0.0,
            /// The default is one along each axis.
            step: Vec<Option<isize>> = Vec::new(),
        }
    }
}

impl Recipe for SliceAssignScalar {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (slice, data) = (Slice::new(self.begin.clone(), self.end.clone()).step(self.step.clone()), g.inputs()[0]);
        let (_, shape) = slice.select(data.shape())?;
        let values = g.apply(Full::new(shape.to_vec(), self.scalar).dtype(data.dtype()), &[])?;
        assigned(g, &slice, values)
    }
}

impl Operator for SliceAssignScalar {
    fn name(&self) -> &'static str {
        "_slice_assign_scalar"
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

attributes! {
    /// `_contrib_index_copy`: a copy of the first input, with the third's rows at the second's indices. If an index
    /// repeats, the last stays. One that is out of range makes the work fail.
    IndexCopy {}
}

impl Recipe for IndexCopy {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (old, new) = (g.inputs()[0], g.inputs()[2]);
        same_dtype(&[old, new])?;
        let [count] = g.shape(Input(1))[..] else { bail!("its index_vector must have one axis") };
        let Some((_, row)) = old.shape().split_first() else { bail!("its old_tensor has no axes") };
        let rows = Shape::from([&[count], row].concat());
        ensure!(*new.shape() == rows, "its new_tensor must have shape {rows}");
        let indices = g.reshape(Input(1), [1, count].into())?;
        replaced(g, Input(2), |g, rows| g.apply(ScatterNd::new(old.shape().to_vec()), &[rows, indices]))
    }
}

impl Operator for IndexCopy {
    fn name(&self) -> &'static str {
        "_contrib_index_copy"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["old_tensor", "index_vector", "new_tensor"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
