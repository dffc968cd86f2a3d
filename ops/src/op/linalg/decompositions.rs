//! Operators that decompose matrices into orthogonal and simpler ones.

use mxrs_cpu::decompose::{eigen, lq, svd, symmetric_eigen};
use mxrs_engine::parallel_chunks;

use super::Trsm;
use super::triangular::Triangle;
use crate::op::MakeDiag;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_linalg_gelqf", "linalg_gelqf"], |_| Ok(Decomposition::Lq));
    registry.add(&["_linalg_syevd"], |_| Ok(Decomposition::Symmetric));
    registry.add(&["_npi_svd"], |_| Ok(Decomposition::Singular));
}

/// A decomposition of each matrix, which is computed in float64. One with an element that is not finite makes the
/// search for its eigenvalues or singular values fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Decomposition {
    /// `linalg_gelqf`: `Q` with orthonormal rows and the lower triangular `L`, for `A = L Q`. `A` is no taller than
    /// wide.
    Lq,
    /// `linalg_syevd`: the eigenvectors as rows, and the ascending eigenvalues. It reads the lower triangle of a
    /// symmetric matrix, and its gradient is symmetric. The largest element of each vector is positive.
    Symmetric,
    /// `_npi_svd`: `U`, the descending `S` and `V`, for `A = U diag(S) V`. `A` is no taller than wide.
    Singular,
    /// The eigenvectors of any square matrix as rows, and its eigenvalues. The work fails unless those are real.
    General,
}

impl Decomposition {
    fn of(self, matrix: Vec<f64>, width: usize) -> Option<Vec<Vec<f64>>> {
        Some(match self {
            Self::Lq => lq(matrix, width).into(),
            Self::Symmetric => symmetric_eigen(&matrix, width)?.into(),
            Self::Singular => svd(matrix, width)?.into(),
            Self::General => eigen(matrix, width)?.into(),
        })
    }
}

impl Attributes for Decomposition {}

impl Operator for Decomposition {
    fn name(&self) -> &'static str {
        ["_linalg_gelqf", "_linalg_syevd", "_npi_svd", "_mxrs_eigen"][*self as usize]
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"]).with_output_count(2 + usize::from(*self == Self::Singular))
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let dtype = same_float(inputs)?;
        let Some((stack, &[rows, columns])) = inputs[0].shape().split_last_chunk() else { bail!("it takes matrices") };
        ensure!(rows == columns || matches!(self, Self::Lq | Self::Singular), "its matrices must be square");
        ensure!(rows <= columns, "its matrices must not have more rows than columns; transpose them");
        let shapes: &[&[usize]] = match self {
            Self::Lq => &[&[rows, columns], &[rows, rows]],
            Self::Symmetric | Self::General => &[&[rows, rows], &[rows]],
            Self::Singular => &[&[rows, rows], &[rows], &[rows, columns]],
        };
        Ok(shapes.iter().map(|shape| Spec::new([stack, shape].concat(), dtype)).collect::<Result<_, _>>()?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let Some(&[rows, columns]) = call.shape(0).last_chunk() else { bail!("it takes matrices") };
        let matrices = call.numbers(0);
        let mut results: Vec<_> = matrices.chunks(rows * columns).map(|matrix| (matrix, None)).collect();
        parallel_chunks(&mut results, mxrs_cpu::rows::rows_per_task(rows * rows * columns), |_, results| {
            results.iter_mut().for_each(|(matrix, factors)| *factors = self.of(matrix.to_vec(), columns));
        });
        if let Some(index) = results.iter().position(|(_, factors)| factors.is_none()) {
            ensure!(results[index].0.iter().all(|x| x.is_finite()), "matrix {index} has an element that is not finite");
            bail!("matrix {index} has complex eigenvalues, which no array can hold");
        }
        for output in 0..call.outputs.len() {
            let factors = results.iter().flat_map(|(_, factors)| factors).flat_map(|factors| &factors[output]);
            call.set(output, &factors.copied().collect::<Vec<_>>());
        }
        Ok(())
    }

    /// Vectors whose values are equal could turn freely, and pass nothing back.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(match self {
            Self::Lq => through_lq(g)?,
            Self::Symmetric => through_eigenvectors(g)?,
            Self::Singular => through_singular_vectors(g)?,
            Self::General => bail!("it has no gradient; that of a symmetric matrix does"),
        })])
    }
}

/// `L^-T (dQ + M Q)`, where `M` is symmetric with the lower triangle of `L^T dL - dQ Q^T`.
fn through_lq(g: &mut Rule<'_>) -> Result<Slot> {
    let of_lower = g.matrix_product([Output(1), Head(1)], [true, false], 1.0)?;
    let of_rows = g.matrix_product([Head(0), Output(0)], [false, true], 1.0)?;
    let mirrored = g.sub(of_lower, of_rows).and_then(|both| g.mirrored(both, true))?;
    let sum = g.matrix_product([mirrored, Output(0)], [false; 2], 1.0).and_then(|turned| g.add(Head(0), turned))?;
    g.apply(Trsm::new().transpose(true), &[Output(1), sum])
}

/// `(M - M^T) / (values[row] - values[column])`
fn over_gaps(g: &mut Rule<'_>, matrices: Slot, values: Slot) -> Result<Slot> {
    let (down, across) = (g.unsqueezed(values, 0)?, g.unsqueezed(values, 1)?);
    let factors = g.sub(down, across).and_then(|gaps| g.reciprocal_or_zero(gaps))?;
    let skew = g.transposed_if(true, matrices).and_then(|transposed| g.sub(matrices, transposed))?;
    g.mul(skew, factors)
}

fn through_eigenvectors(g: &mut Rule<'_>) -> Result<Slot> {
    let turn = g.matrix_product([Head(0), Output(0)], [false, true], 0.5)?;
    let (turn, diagonal) = (over_gaps(g, turn, Output(1))?, g.apply(MakeDiag::new(), &[Head(1)])?);
    let left = g.add(turn, diagonal).and_then(|inner| g.matrix_product([Output(0), inner], [true, false], 1.0))?;
    g.matrix_product([left, Output(0)], [false; 2], 1.0)
}

/// The turns of both sets of vectors among themselves, and that of `V`'s out of the space that they span.
fn through_singular_vectors(g: &mut Rule<'_>) -> Result<Slot> {
    let [u, s, v] = [0, 1, 2].map(Output);
    let (squares, down, across) = (g.mul(s, s)?, g.unsqueezed(s, 0)?, g.unsqueezed(s, 1)?);
    let (of_u, of_v) =
        (g.matrix_product([Head(0), u], [true, false], 1.0)?, g.matrix_product([Head(2), v], [false, true], 1.0)?);
    let left = over_gaps(g, of_u, squares).and_then(|turn| g.mul(turn, across))?;
    let right = over_gaps(g, of_v, squares).and_then(|turn| g.mul(turn, down))?;
    let diagonal = g.apply(MakeDiag::new(), &[Head(1)])?;
    let inner = g.add(left, right).and_then(|turns| g.add(turns, diagonal))?;
    let mut rows = g.matrix_product([inner, v], [false; 2], 1.0)?;
    if g.shape(u) != g.shape(v) {
        let outside = g.matrix_product([of_v, v], [false; 2], 1.0).and_then(|inside| g.sub(Head(2), inside))?;
        let scaled = g.reciprocal_or_zero(down).and_then(|factors| g.mul(outside, factors))?;
        rows = g.add(rows, scaled)?;
    }
    g.matrix_product([u, rows], [false; 2], 1.0)
}

impl Rule<'_> {
    /// The symmetric matrices that have one triangle of these.
    pub(crate) fn mirrored(&mut self, x: Slot, lower: bool) -> Result<Slot> {
        let half = self.apply(Triangle { lower, diagonal: 0.5 }, &[x])?;
        self.transposed_if(true, half).and_then(|other| self.add(half, other))
    }
}
