//! The steps that most gradient rules take.

use crate::op;
use crate::op::prelude::*;

impl Rule<'_> {
    /// A gradient of zeros for each input that can have one.
    pub(crate) fn zeros(&mut self) -> Result<Vec<Option<Slot>>> {
        let zeros = |input: &&mxrs_storage::Spec| {
            let full = op::Full::new(input.shape().to_vec(), 0.0).dtype(input.dtype());
            input.dtype().is_float().then_some(full)
        };
        self.inputs().iter().map(zeros).map(|full| full.map(|full| self.apply(full, &[])).transpose()).collect()
    }

    /// `a * b`, broadcast.
    pub(crate) fn mul(&mut self, a: Slot, b: Slot) -> Result<Slot> {
        self.apply(op::Binary::broadcast(op::Arithmetic::Mul), &[a, b])
    }

    /// `a / b`, broadcast.
    pub(crate) fn div(&mut self, a: Slot, b: Slot) -> Result<Slot> {
        self.apply(op::Binary::broadcast(op::Arithmetic::Div), &[a, b])
    }

    /// `a - b`, broadcast.
    pub(crate) fn sub(&mut self, a: Slot, b: Slot) -> Result<Slot> {
        self.apply(op::Binary::broadcast(op::Arithmetic::Sub), &[a, b])
    }

    pub(crate) fn scale(&mut self, x: Slot, factor: f64) -> Result<Slot> {
        if factor == 1.0 { Ok(x) } else { self.apply(op::Scalar::new(op::ScalarKind::Mul, factor), &[x]) }
    }

    pub(crate) fn reshape(&mut self, x: Slot, shape: Shape) -> Result<Slot> {
        if *self.spec(x).shape() == shape { Ok(x) } else { self.apply(op::WithShape(shape), &[x]) }
    }

    /// Sums over `axes`, and keeps them with length one.
    pub(crate) fn sum(&mut self, x: Slot, axes: impl IntoIterator<Item = usize>) -> Result<Slot> {
        let axes: Vec<_> = axes.into_iter().map(|axis| axis as isize).collect();
        if axes.is_empty() { Ok(x) } else { self.apply(op::Reduce::sum().axis(axes).keepdims(true), &[x]) }
    }

    /// Undoes a broadcast from `shape`.
    pub(crate) fn sum_to(&mut self, x: Slot, shape: Shape) -> Result<Slot> {
        let full = self.shape(x);
        let added = full.len() - shape.len();
        let sum = self.sum(x, (0..full.len()).filter(|&axis| axis < added || shape[axis - added] != full[axis]))?;
        self.reshape(sum, shape)
    }
}
