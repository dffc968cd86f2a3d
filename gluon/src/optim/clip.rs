//! Clipping gradients by their joint norm.

use mxrs_autograd::{NDArray, Result, op, pause};
use mxrs_base::ensure;

use crate::parameters::Parameters;

/// What [`clip_global_norm`] takes: a list of arrays, or [`Parameters`] for the gradients of those that have one.
pub trait Gradients {
    /// The arrays themselves, not copies.
    fn gradients(&self) -> Vec<NDArray>;
}

impl<T: AsRef<[NDArray]> + ?Sized> Gradients for T {
    fn gradients(&self) -> Vec<NDArray> {
        self.as_ref().to_vec()
    }
}

impl Gradients for Parameters {
    fn gradients(&self) -> Vec<NDArray> {
        self.iter().filter_map(|(_, parameter)| parameter.grad().ok()).collect()
    }
}

/// Scales arrays in place, all by one factor, so that the norm of all their elements is at most `max_norm`.
///
/// It waits for them, and returns the norm that they had. One that is NaN or infinite is an error, and changes nothing.
/// Gradients are still summed over the batch here, so to bound their mean, multiply `max_norm` by the batch size.
/// On several devices or ranks, call it between [`allreduce_grads`](crate::Trainer::allreduce_grads) and `update`.
pub fn clip_global_norm(gradients: &(impl Gradients + ?Sized), max_norm: f64) -> Result<f64> {
    ensure!(max_norm > 0.0, "the largest norm to allow is {max_norm}, but must be above 0");
    let arrays = gradients.gradients();
    ensure!(!arrays.is_empty(), "there are no gradients to clip");
    pause(|| {
        let norm = squared_norm(&arrays)?.sqrt();
        ensure!(norm.is_finite(), "the gradients' norm is {norm}, so they cannot be clipped");
        let factor = max_norm / (norm + 1e-8);
        if factor < 1.0 {
            arrays.iter().try_for_each(|array| array.assign(&(array * factor)?))?;
        }
        Ok(norm)
    })
}

/// Of all the elements of one array or more. It is read once, since each read waits for all of a GPU's work.
pub(crate) fn squared_norm(arrays: &[NDArray]) -> Result<f64> {
    let total = arrays[0].apply(op::SumOfSquares, &[])?;
    let add = |array: &NDArray| total.accumulate(&array.apply(op::SumOfSquares, &[])?.as_in_context(total.context())?);
    arrays[1..].iter().try_for_each(add)?;
    total.to_scalar()
}
