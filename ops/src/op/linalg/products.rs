//! Products of general matrices, beyond [`Gemm2`].

use crate::op::prelude::*;
use crate::op::{Arithmetic, Binary, Gemm2};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_linalg_gemm", "linalg_gemm"], Gemm::parse);
    registry.add(&["_linalg_syrk", "linalg_syrk"], Syrk::parse);
}

attributes! {
    /// `linalg_gemm`: [`Gemm2`] of the first two inputs, plus `beta` times the third.
    Gemm {
        optional {
            /// Transposes the first factor.
            transpose_a: bool = false,
            /// Transposes the second factor.
            transpose_b: bool = false,
            /// Scales the product. The default is 1.
            alpha: f64 = 1.0,
            /// The default is 1.
            beta: f64 = 1.0,
            /// The axis of the matrices' rows. The default is -2.
            axis: isize = -2,
        }
    }
}

impl Recipe for Gemm {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        same_float(g.inputs())?;
        let multiply = Gemm2::new().transpose_a(self.transpose_a).transpose_b(self.transpose_b);
        let product = g.apply(multiply.alpha(self.alpha).axis(self.axis), &[Input(0), Input(1)])?;
        ensure!(g.shape(Input(2)) == g.shape(product), "its C must have the product's shape {}", g.shape(product));
        if self.beta == 0.0 {
            return Ok(product);
        }
        let addend = g.scale(Input(2), self.beta)?;
        g.apply(Binary::elemwise(Arithmetic::Add), &[product, addend])
    }
}

impl Operator for Gemm {
    fn name(&self) -> &'static str {
        "_linalg_gemm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A", "B", "C"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}

attributes! {
    /// `linalg_syrk`: `alpha` times the product of each matrix and its transpose.
    Syrk {
        optional {
            /// Puts the transpose first.
            transpose: bool = false,
            /// The default is 1.
            alpha: f64 = 1.0,
        }
    }
}

impl Recipe for Syrk {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        g.matrix_product([Input(0); 2], [self.transpose, !self.transpose], self.alpha)
    }
}

impl Operator for Syrk {
    fn name(&self) -> &'static str {
        "_linalg_syrk"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["A"])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
