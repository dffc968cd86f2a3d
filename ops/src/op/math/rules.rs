//! Short ways to write the gradient rules of arithmetic.

use super::{Arithmetic, Binary, Unary};
use crate::op::prelude::*;

/// A slice of operators of any types.
macro_rules! ops {
    ($($op:expr),*) => { &[$($crate::Op::from($op)),*] };
}

pub(super) use ops;

impl Rule<'_> {
    /// Broadcasts.
    pub(crate) fn binary(&mut self, kind: Arithmetic, a: Slot, b: Slot) -> Result<Slot> {
        self.apply(Binary::broadcast(kind), &[a, b])
    }

    /// Applies each operator to the result of the one before.
    pub(crate) fn chain(&mut self, start: Slot, ops: &[Op]) -> Result<Slot> {
        ops.iter().try_fold(start, |value, op| self.apply(op, &[value]))
    }

    /// The head, times a [`chain`](Self::chain).
    pub(super) fn times_slope(&mut self, start: Slot, ops: &[Op]) -> Result<Slot> {
        self.chain(start, ops).and_then(|slope| self.mul(Head(0), slope))
    }

    /// `x` with one in place of each zero, which is safe to divide by.
    pub(crate) fn one_for_zero(&mut self, x: Slot) -> Result<Slot> {
        self.apply(Unary::LogicalNot, &[x]).and_then(|is_zero| self.binary(Arithmetic::Add, x, is_zero))
    }
}
