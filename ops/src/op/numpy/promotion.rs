//! How arrays of different data types and shapes meet, and the steps that follow those rules.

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
    /// Every input, in the data type that they promote to.
    pub(super) fn promoted_inputs(&mut self) -> Result<Vec<Slot>> {
        let dtype = self.inputs().iter().map(|input| input.dtype()).fold(DType::Bool, promoted);
        (0..self.inputs().len()).map(|input| self.as_type(Input(input), dtype)).collect()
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
}
