use mxrs_autograd::{NDArray, Result, op};

use super::weighted::{Affine, apply_with, weight_methods};
use crate::block::Block;
use crate::children::{Children, Visitor};

/// Turns each index into a learned vector, along a new last axis. An index that is out of range fails the
/// result.
#[derive(Clone, Debug)]
#[must_use]
pub struct Embedding {
    op: op::Embedding,
    rows: usize,
    affine: Affine,
}

impl Embedding {
    /// With `input_dim` vectors of length `output_dim`.
    pub fn new(input_dim: usize, output_dim: usize) -> Self {
        let affine = Affine::new(input_dim, &[]).use_bias(false);
        affine.declare([input_dim, output_dim]);
        Self { op: op::Embedding::new(input_dim, output_dim), rows: input_dim, affine }
    }

    /// See [`Parameter::set_sparse_grad`](crate::Parameter::set_sparse_grad). Without it a step still costs only the
    /// rows that were looked up wherever the result is the same, as for SGD without momentum or decay.
    pub fn sparse_grad(self, is_sparse: bool) -> Self {
        self.weight().set_sparse_grad(is_sparse);
        self
    }

    weight_methods!();
}

impl Children for Embedding {
    fn visit(&self, visitor: &mut Visitor) {
        self.affine.visit("embedding", visitor);
    }
}

impl Block for Embedding {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let indices = x.checked_below(self.rows, "rows of the Embedding")?;
        apply_with(&indices, self.op.clone().dtype(self.weight().dtype()), &[self.weight()])
    }
}
