//! Optimizer steps, each one pass that updates a weight and its state in place.
//!
//! If the gradient holds a failure, the step is skipped and the weight stays good.

use super::prelude::*;
use crate::cpu::optimizer::{Adam, Gradient, Sgd};

attributes! {
    /// A step of SGD on the inputs `grad`, `weight` and, if it has momentum, `mom`. It has no outputs.
    SgdUpdate {
        required { lr: f64 }
        optional {
            /// The default is none.
            momentum: f64 = 0.0,
            /// Weight decay.
            wd: f64 = 0.0,
            /// Multiplies the gradient first.
            rescale_grad: f64 = 1.0,
            /// Then bounds the size of each of its elements.
            clip_gradient: Option<f64> = None,
        }
    }
}

attributes! {
    /// A step of Adam on the inputs `grad`, `weight`, `mean` and `var`. It has no outputs.
    ///
    /// As in MXNet, the caller folds the bias correction into `lr`.
    AdamUpdate {
        required { lr: f64 }
        optional {
            /// The default is 0.9.
            beta1: f64 = 0.9,
            /// The default is 0.999.
            beta2: f64 = 0.999,
            /// The default is 1e-8.
            epsilon: f64 = 1e-8,
            /// Weight decay, which is added to the gradient.
            wd: f64 = 0.0,
            /// Multiplies the gradient first.
            rescale_grad: f64 = 1.0,
            /// Bounds the size of each element of the gradient, decay included.
            clip_gradient: Option<f64> = None,
        }
    }
}

impl SgdUpdate {
    fn operands(&self) -> &'static [&'static str] {
        if self.momentum == 0.0 { &["grad", "weight"] } else { &["grad", "weight", "mom"] }
    }

    fn step<S: Simd>(&self, s: S, gradient: Gradient, mut call: Call<'_, '_>) {
        Sgd { lr: self.lr, momentum: self.momentum, gradient }.step(s, call.input(0), call.outputs());
    }
}

impl AdamUpdate {
    fn operands(&self) -> &'static [&'static str] {
        &["grad", "weight", "mean", "var"]
    }

    fn step<S: Simd>(&self, s: S, gradient: Gradient, mut call: Call<'_, '_>) {
        let Self { lr, beta1, beta2, epsilon, .. } = *self;
        Adam { lr, beta1, beta2, epsilon, gradient }.step(s, call.input(0), call.outputs());
    }
}

macro_rules! update {
    ($type:ty, $name:literal) => {
        impl Operator for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn input_names(&self) -> &[&'static str] {
                self.operands()
            }

            fn updated_count(&self) -> usize {
                self.operands().len() - 1
            }

            fn output_names(&self) -> &[&'static str] {
                &[]
            }

            fn check(&self) -> Result<()> {
                ensure!(self.lr.is_finite(), "its learning rate is {}", self.lr);
                ensure!(self.clip_gradient.is_none_or(|bound| bound >= 0.0), "its clip_gradient must not be negative");
                Ok(())
            }

            /// The state of an f16 weight may be f32, in which small moments do not vanish.
            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                same_shape(inputs)?;
                let wide_state = same_float(&inputs[..2])? == DType::F16;
                if !(wide_state && inputs[2..].iter().all(|state| state.dtype() == DType::F32)) {
                    same_dtype(inputs)?;
                }
                Ok(Specs::new())
            }

            fn run(&self, call: Call<'_, '_>) -> Result<()> {
                let clip = self.clip_gradient.unwrap_or(f64::INFINITY);
                let gradient = Gradient { rescale: self.rescale_grad, decay: self.wd, clip };
                with_simd!(call.dtype(), s => self.step(s, gradient, call));
                Ok(())
            }
        }
    };
}

update!(SgdUpdate, "_mxrs_sgd_update");
update!(AdamUpdate, "_mxrs_adam_update");
