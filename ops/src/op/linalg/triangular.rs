//! Operators that read only one triangle of their first input.

use mxrs_cpu::rows::for_rows;

use super::dense::{substitute, widened};
use super::square::square_side;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_linalg_trmm", "linalg_trmm"], Trmm::parse);
    registry.add(&["_linalg_trsm", "linalg_trsm"], Trsm::parse);
}

/// Keeps one triangle of square matrices, with the diagonal scaled, and gives zeros in the other.
#[derive(Clone, Copy, Debug)]
pub(super) struct Triangle {
    pub(super) lower: bool,
    pub(super) diagonal: f64,
}

impl Triangle {
    pub(super) fn new(lower: bool) -> Self {
        Self { lower, diagonal: 1.0 }
    }
}

impl Attributes for Triangle {}

impl Operator for Triangle {
    fn name(&self) -> &'static str {
        "_mxrs_triangle"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        square_side(inputs).and_then(|_| like_first(inputs))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let side = square_side(&[call.inputs[0].spec()])?;
        with_float!(call.dtype(), T => {
            let x = call.input::<T>(0);
            for_rows(call.output::<T>(), side, |row, y| {
                y.copy_from_slice(&x[row * side..][..side]);
                y[if self.lower { row % side + 1..side } else { 0..row % side }].fill(0.0);
                y[row % side] *= T::from_f64(self.diagonal);
            });
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(*self, &[Head(0)])?)])
    }
}

macro_rules! triangular {
    ($(#[$doc:meta])* $name:ident) => {
        attributes! {
            $(#[$doc])*
            $name {
                optional {
                    /// Transposes the triangular matrix.
                    transpose: bool = false,
                    /// Puts it on the right.
                    rightside: bool = false,
                    /// Reads its lower triangle, which is the default, and not the upper one.
                    lower: bool = true,
                    /// Scales the result. The default is 1.
                    alpha: f64 = 1.0,
                }
            }
        }
    };
}

triangular! {
    /// `linalg_trmm`: a triangular matrix times another matrix.
    Trmm
}

triangular! {
    /// `linalg_trsm`: a triangular matrix's inverse times another matrix. A zero on the diagonal gives infinities.
    Trsm
}

/// The side of the triangular matrices, if the second input fits them.
fn shared_side(inputs: &[&Spec], rightside: bool) -> Result<usize> {
    let (side, a, b) = (square_side(inputs)?, inputs[0].shape(), inputs[1].shape());
    let stack = a.len() - 2;
    ensure!(a.len() == b.len() && a[..stack] == b[..stack], "its inputs may differ only in their last two axes");
    let lines = if rightside { "columns" } else { "rows" };
    ensure!(b[stack + usize::from(rightside)] == side, "the matrices of its B must have {side} {lines}");
    Ok(side)
}

impl Recipe for Trmm {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        shared_side(g.inputs(), self.rightside)?;
        let a = g.apply(Triangle::new(self.lower), &[Input(0)])?;
        if self.rightside {
            g.matrix_product([Input(1), a], [false, self.transpose], self.alpha)
        } else {
            g.matrix_product([a, Input(1)], [self.transpose, false], self.alpha)
        }
    }
}

impl Operator for Trmm {
    fn name(&self) -> &'static str {
        "_linalg_trmm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A", "B"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

impl Trsm {
    /// A solve from the right is the transpose of one from the left.
    fn solve<T: Float>(&self, a: &[T], side: usize, b: &[T], x: &mut [T]) {
        let (size, flipped) = (b.len() / (a.len() / (side * side)), self.transpose != self.rightside);
        for_rows(x, size, |index, x| {
            let a = widened(&a[index * side * side..][..side * side], side, flipped);
            let mut b = widened(&b[index * size..][..size], side, self.rightside);
            b.iter_mut().for_each(|b| *b *= self.alpha);
            substitute(&a, side, self.lower != flipped, &mut b);
            narrow(&widened(&b, size / side, self.rightside), x);
        });
    }
}

impl Operator for Trsm {
    fn name(&self) -> &'static str {
        "_linalg_trsm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A", "B"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        shared_side(inputs, self.rightside).and_then(|_| like_first(&inputs[1..]))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let side = square_side(&[call.inputs[0].spec()])?;
        with_float!(call.dtype(), T => self.solve::<T>(call.input(0), side, call.input(1), call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let solved = g.apply(self.clone().transpose(!self.transpose).alpha(1.0), &[Input(0), Head(0)])?;
        let factors = if self.transpose == self.rightside { [solved, Output(0)] } else { [Output(0), solved] };
        let of_a = g.matrix_product(factors, [self.rightside, !self.rightside], -1.0)?;
        Ok(vec![Some(g.apply(Triangle::new(self.lower), &[of_a])?), Some(g.scale(solved, self.alpha)?)])
    }
}
