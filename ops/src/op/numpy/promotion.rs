//! How arrays of different data types and shapes meet, and the steps that most recipes share.

use std::ops::Range;

use crate::op::prelude::*;
use crate::op::{self, Arithmetic};

/// The data type of a result of two others. Unlike in NumPy, any float wins over any integer.
pub(super) fn promoted(a: DType, b: DType) -> DType {
    match (a, b) {
        // MXNet gives int16, which arrays here cannot hold.
        (DType::U8, DType::I8) | (DType::I8, DType::U8) => DType::I32,
        _ => std::cmp::max_by_key(a, b, |dtype| (dtype.is_float(), *dtype != DType::Bool, dtype.size())),
    }
}

/// The data type of a result that has fractions.
pub(super) fn fractional(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::F32 }
}

/// The shape that two broadcast to.
pub(super) fn common_shape(a: &Shape, b: &Shape) -> Result<Shape> {
    let [a, b] = [Spec::new(a, DType::U8)?, Spec::new(b, DType::U8)?];
    Ok(op::Binary::broadcast(Arithmetic::Add).infer(&[&a, &b])?[0].shape().clone())
}

impl Rule<'_> {
    pub(super) fn dtype(&self, x: Slot) -> DType {
        self.spec(x).dtype()
    }

    pub(super) fn as_type(&mut self, x: Slot, dtype: DType) -> Result<Slot> {
        if self.dtype(x) == dtype { Ok(x) } else { self.apply(op::Cast::new(dtype), &[x]) }
    }

    /// Every input, in the data type that they promote to.
    pub(super) fn promoted_inputs(&mut self) -> Result<Vec<Slot>> {
        let dtype = self.inputs().iter().map(|input| input.dtype()).fold(DType::Bool, promoted);
        (0..self.inputs().len()).map(|input| self.as_type(Input(input), dtype)).collect()
    }

    pub(super) fn filled(&mut self, shape: &[usize], value: f64, dtype: DType) -> Result<Slot> {
        self.apply(op::Full::new(shape.to_vec(), value).dtype(dtype), &[])
    }

    pub(super) fn flattened(&mut self, x: Slot) -> Result<Slot> {
        self.reshape(x, [self.spec(x).size()].into())
    }

    /// Adds axes in front, and repeats those of length one.
    pub(super) fn broadcast_to(&mut self, x: Slot, shape: &Shape) -> Result<Slot> {
        let own = self.shape(x);
        ensure!(own.len() <= shape.len(), "shape {own} does not broadcast to {shape}");
        let x = self.reshape(x, [&vec![1; shape.len() - own.len()][..], &own].concat().into())?;
        if self.shape(x) == *shape { Ok(x) } else { self.apply(op::BroadcastTo::exactly(shape), &[x]) }
    }

    /// `x` where the condition holds and `y` elsewhere, all three broadcast.
    pub(super) fn choose(&mut self, condition: Slot, x: Slot, y: Slot) -> Result<Slot> {
        let shape = common_shape(&self.shape(condition), &common_shape(&self.shape(x), &self.shape(y))?)?;
        let dtype = promoted(self.dtype(x), self.dtype(y));
        let (x, y) = (self.as_type(x, dtype)?, self.as_type(y, dtype)?);
        let operands: Result<Vec<_>> = [condition, x, y].iter().map(|&it| self.broadcast_to(it, &shape)).collect();
        self.apply(op::Where::new(), &operands?)
    }

    /// `x` where the condition holds, and a number elsewhere.
    pub(super) fn or_else(&mut self, condition: Slot, x: Slot, value: f64) -> Result<Slot> {
        let other = self.filled(&[], value, self.dtype(x))?;
        self.choose(condition, x, other)
    }

    pub(super) fn permuted(&mut self, x: Slot, order: &[usize]) -> Result<Slot> {
        let axes: Vec<_> = order.iter().map(|&axis| axis as isize).collect();
        if order.is_sorted() { Ok(x) } else { self.apply(op::Transpose::new().axes(axes), &[x]) }
    }

    pub(super) fn part(&mut self, x: Slot, axis: usize, range: Range<usize>) -> Result<Slot> {
        self.apply(op::SliceAxis::new(axis as isize, range.start as isize, Some(range.end as isize)), &[x])
    }

    pub(super) fn joined(&mut self, parts: &[Slot], axis: usize) -> Result<Slot> {
        if let [only] = parts { Ok(*only) } else { self.apply(op::Concat::new(parts.len()).dim(axis as isize), parts) }
    }
}
