//! What the operators on square matrices share.

use crate::op::prelude::*;
use crate::op::{Gemm2, Transpose};

/// The side of the first input's matrices, which must be square.
pub(super) fn square_side(inputs: &[&Spec]) -> Result<usize> {
    same_float(inputs)?;
    items_not_empty(inputs[0].shape(), 0..inputs[0].shape().len().saturating_sub(2))?;
    match inputs[0].shape()[..] {
        [.., rows, columns] if rows == columns => Ok(rows),
        _ => bail!("the last two axes of its A must hold square matrices"),
    }
}

impl Rule<'_> {
    pub(crate) fn matrix_product(&mut self, factors: [Slot; 2], transposed: [bool; 2], alpha: f64) -> Result<Slot> {
        self.apply(Gemm2::new().transpose_a(transposed[0]).transpose_b(transposed[1]).alpha(alpha), &factors)
    }

    pub(crate) fn transposed_if(&mut self, wanted: bool, x: Slot) -> Result<Slot> {
        let rank = self.shape(x).len() as isize;
        let axes = (0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>();
        if wanted { self.apply(Transpose::new().axes(axes), &[x]) } else { Ok(x) }
    }
}
