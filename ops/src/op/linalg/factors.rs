//! Operators that factorise square matrices.

use mxrs_cpu::rows::rows_per_task;
use mxrs_engine::parallel_chunks;

use super::Trsm;
use super::dense::{cholesky, determinant_factors, inverse, map_matrices, widened};
use super::square::square_side;
use super::triangular::Triangle;
use crate::op::prelude::*;
use crate::op::{Arithmetic, Binary};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_linalg_det", "linalg_det"], |_| Ok(Determinant::Plain));
    registry.add(&["_linalg_inverse", "linalg_inverse"], Inverse::parse);
    registry.add(&["_linalg_potrf", "linalg_potrf"], Potrf::parse);
    registry.add(&["_linalg_potri", "linalg_potri"], Potri::parse);
    registry.add(&["_linalg_slogdet", "linalg_slogdet"], |_| Ok(Determinant::SignAndLog));
}

attributes! {
    /// `linalg_potrf`: the Cholesky factor of each symmetric matrix. One that is not positive definite makes the work
    /// fail. The gradient is symmetric.
    Potrf {
        optional {
            /// Reads and gives the lower triangle, which is the default, and not the upper one.
            lower: bool = true,
        }
    }
}

impl Operator for Potrf {
    fn name(&self) -> &'static str {
        "_linalg_potrf"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        square_side(inputs).and_then(|_| like_first(inputs))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let side = square_side(&[call.inputs[0].spec()])?;
        let turned = |matrix: Vec<f64>| if self.lower { matrix } else { widened(&matrix, side, true) };
        let factor = |matrix| cholesky(turned(matrix), side).map(turned);
        let failed = with_float!(call.dtype(), T => map_matrices::<T>(call.input(0), side, call.output(), factor));
        failed.map_or(Ok(()), |index| bail!("matrix {index} is not positive definite"))
    }

    /// The symmetric part of `L^-T P L^-1`, where `P` is the lower triangle of `L^T head` with half its diagonal.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (factor, head) = (g.transposed_if(!self.lower, Output(0))?, g.transposed_if(!self.lower, Head(0))?);
        let product = g.matrix_product([factor, head], [true, false], 0.5)?;
        let half = g.apply(Triangle { lower: true, diagonal: 0.5 }, &[product])?;
        let half = g.apply(Trsm::new().transpose(true), &[factor, half])?;
        let half = g.apply(Trsm::new().rightside(true), &[factor, half])?;
        let mirrored = g.transposed_if(true, half)?;
        Ok(vec![Some(g.apply(Binary::elemwise(Arithmetic::Add), &[half, mirrored])?)])
    }
}

attributes! {
    /// `linalg_potri`: the inverse of each matrix, from its Cholesky factor. A zero on the diagonal makes the work
    /// fail.
    Potri {
        optional {
            /// Reads a lower factor, which is the default, and not an upper one.
            lower: bool = true,
        }
    }
}

impl Recipe for Potri {
    /// An upper triangle is inverted without exchanges, so that a zero on its diagonal is met exactly.
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let upper = g.apply(Triangle::new(self.lower), &[Input(0)]).and_then(|it| g.transposed_if(self.lower, it))?;
        let inverse = g.apply(Inverse::new(), &[upper])?;
        g.matrix_product([inverse; 2], [false, true], 1.0)
    }
}

impl Operator for Potri {
    fn name(&self) -> &'static str {
        "_linalg_potri"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

attributes! {
    /// `linalg_inverse`: the inverse of each matrix. A singular one makes the work fail.
    Inverse { inner { zeros_if_singular: bool } }
}

impl Operator for Inverse {
    fn name(&self) -> &'static str {
        if self.zeros_if_singular { "_mxrs_inverse_or_zeros" } else { "_linalg_inverse" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let side = square_side(&[call.inputs[0].spec()])?;
        let invert = |matrix| inverse(matrix, side);
        let failed = with_float!(call.dtype(), T => map_matrices::<T>(call.input(0), side, call.output(), invert));
        failed.filter(|_| !self.zeros_if_singular).map_or(Ok(()), |index| bail!("matrix {index} is singular"))
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        if inputs[0].shape().ends_with(&[0, 0]) { Ok(0) } else { square_side(inputs) }.and_then(|_| like_first(inputs))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let left = g.matrix_product([Output(0), Head(0)], [true, false], -1.0)?;
        Ok(vec![Some(g.matrix_product([left, Output(0)], [false, true], 1.0)?)])
    }
}

/// The determinant of each matrix. A singular one has a gradient of zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Determinant {
    /// `linalg_det`
    Plain,
    /// `linalg_slogdet`: its sign, and the logarithm of its size.
    SignAndLog,
}

impl Determinant {
    fn of(self, matrix: Vec<f64>, side: usize) -> [f64; 2] {
        let factors = determinant_factors(matrix, side);
        let sign = |&factor: &f64| if factor == 0.0 { 0.0 } else { factor.signum() };
        match self {
            Self::Plain => [factors.iter().product(), 0.0],
            Self::SignAndLog => [factors.iter().map(sign).product(), factors.iter().map(|it| it.abs().ln()).sum()],
        }
    }
}

impl Attributes for Determinant {}

impl Operator for Determinant {
    fn name(&self) -> &'static str {
        if *self == Self::Plain { "_linalg_det" } else { "_linalg_slogdet" }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"]).with_outputs(if *self == Self::Plain { &["output"] } else { &["output0", "output1"] })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        square_side(inputs)?;
        let shape = inputs[0].shape();
        let each = Spec::new(without_axes(shape, |axis| axis + 2 >= shape.len()), inputs[0].dtype())?;
        Ok(smallvec![each; self.ports().output_count])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let side = square_side(&[call.inputs[0].spec()])?;
        with_float!(call.dtype(), T => {
            let mut results: Vec<_> = call.input::<T>(0).chunks(side * side).map(|matrix| (matrix, [0.0; 2])).collect();
            parallel_chunks(&mut results, rows_per_task(side * side), |_, results| {
                results.iter_mut().for_each(|(matrix, result)| *result = self.of(widened(matrix, side, false), side));
            });
            for (index, output) in call.outputs::<T, 2>().into_iter().enumerate() {
                output.iter_mut().zip(&results).for_each(|(y, (_, result))| *y = T::from_f64(result[index]));
            }
        });
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let shape = g.shape(Input(0));
        let of_log = if *self == Self::Plain { g.mul(Head(0), Output(0))? } else { Head(1) };
        let of_log = g.reshape(of_log, [&shape[..shape.len() - 2], &[1, 1]].concat().into())?;
        let inverse = g.apply(Inverse { zeros_if_singular: true }, &[Input(0)])?;
        let slope = g.transposed_if(true, inverse)?;
        Ok(vec![Some(g.mul(slope, of_log)?)])
    }
}
