//! The steps that most gradient rules and recipes take.

use std::ops::Range;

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

    /// `a + b`, broadcast.
    pub(crate) fn add(&mut self, a: Slot, b: Slot) -> Result<Slot> {
        self.apply(op::Binary::broadcast(op::Arithmetic::Add), &[a, b])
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

    pub(crate) fn dtype(&self, x: Slot) -> DType {
        self.spec(x).dtype()
    }

    pub(crate) fn as_type(&mut self, x: Slot, dtype: DType) -> Result<Slot> {
        if self.dtype(x) == dtype { Ok(x) } else { self.apply(op::Cast::new(dtype), &[x]) }
    }

    pub(crate) fn filled(&mut self, shape: &[usize], value: f64, dtype: DType) -> Result<Slot> {
        self.apply(op::Full::new(shape.to_vec(), value).dtype(dtype), &[])
    }

    pub(crate) fn flattened(&mut self, x: Slot) -> Result<Slot> {
        self.reshape(x, [self.spec(x).size()].into())
    }

    /// Adds axes in front, and repeats those of length one.
    pub(crate) fn broadcast_to(&mut self, x: Slot, shape: &Shape) -> Result<Slot> {
        let own = self.shape(x);
        ensure!(own.len() <= shape.len(), "shape {own} does not broadcast to {shape}");
        let x = self.reshape(x, [&vec![1; shape.len() - own.len()][..], &own].concat().into())?;
        if self.shape(x) == *shape { Ok(x) } else { self.apply(op::BroadcastTo::exactly(shape), &[x]) }
    }

    pub(crate) fn permuted(&mut self, x: Slot, order: &[usize]) -> Result<Slot> {
        let axes: Vec<_> = order.iter().map(|&axis| axis as isize).collect();
        if order.is_sorted() { Ok(x) } else { self.apply(op::Transpose::new().axes(axes), &[x]) }
    }

    pub(crate) fn part(&mut self, x: Slot, axis: usize, range: Range<usize>) -> Result<Slot> {
        self.apply(op::SliceAxis::new(axis as isize, range.start as isize, Some(range.end as isize)), &[x])
    }

    pub(crate) fn joined(&mut self, parts: &[Slot], axis: usize) -> Result<Slot> {
        if let [only] = parts { Ok(*only) } else { self.apply(op::Concat::new(parts.len()).dim(axis as isize), parts) }
    }

    pub(crate) fn zeros_like(&mut self, x: Slot) -> Result<Slot> {
        self.filled(&self.shape(x), 0.0, self.dtype(x))
    }

    /// Averages over `axes`, and keeps them with length one.
    pub(crate) fn mean(&mut self, x: Slot, axes: impl IntoIterator<Item = usize>) -> Result<Slot> {
        let sum = self.sum(x, axes)?;
        self.scale(sum, self.spec(sum).size() as f64 / self.spec(x).size() as f64)
    }

    /// `x` with an axis of length one before the axis that is `from_end` from its end.
    pub(crate) fn unsqueezed(&mut self, x: Slot, from_end: usize) -> Result<Slot> {
        let mut shape = self.shape(x).to_vec();
        shape.insert(shape.len() - from_end, 1);
        self.reshape(x, shape.into())
    }

    /// `1 / x`, and zero for zero.
    pub(crate) fn reciprocal_or_zero(&mut self, x: Slot) -> Result<Slot> {
        let is_zero = self.apply(op::Unary::LogicalNot, &[x])?;
        let (is_set, divisor) = (self.apply(op::Unary::LogicalNot, &[is_zero])?, self.add(x, is_zero)?);
        self.div(is_set, divisor)
    }
}
