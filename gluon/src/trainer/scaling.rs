//! Keeps float16 gradients within their range, by scaling the loss.

use mxrs_autograd::{NDArray, Result, pause};

use super::Trainer;
use super::loss_scale::LossScale;
use crate::optim::squared_norm;

impl Trainer {
    /// Has [`backward`](Self::backward) multiply the loss by a large factor, so that float16's small gradients do not
    /// vanish. Each step divides by it again.
    ///
    /// The factor starts at 65,536. A step whose gradients overflow changes no weight, is not counted, and halves it;
    /// 2,000 steps without one double it. So each step waits for its gradients.
    #[must_use]
    pub fn scale_losses(mut self) -> Self {
        self.progress.loss_scale = Some(LossScale::FIRST);
        self
    }

    /// The factor that the gradients now carry. It is 1 without [`scale_losses`](Self::scale_losses).
    pub fn loss_scale(&self) -> f64 {
        self.progress.loss_scale.map_or(1.0, |it| it.scale)
    }

    /// The backward pass of `loss` times the [`loss_scale`](Self::loss_scale).
    pub fn backward(&self, loss: &NDArray) -> Result<()> {
        loss.backward_with(&NDArray::full(loss.shape(), self.loss_scale(), loss.dtype(), loss.context())?)
    }

    /// Moves the scale on. If the summed gradients have overflowed, it drops them and says so. All ranks have the same.
    pub(super) fn drops_overflow(&mut self) -> Result<bool> {
        let due = self.trainees.iter().filter(|trainee| trainee.sharing.is_due);
        let Some(loss_scale) = self.progress.loss_scale.filter(|_| due.clone().next().is_some()) else {
            return Ok(false);
        };
        let gradients: Vec<_> = due.map(|trainee| trainee.parameter.grad()).collect::<Result<_>>()?;
        let overflowed = !pause(|| squared_norm(&gradients))?.is_finite();
        self.progress.loss_scale = Some(loss_scale.after(overflowed));
        self.trainees.iter_mut().for_each(|trainee| trainee.sharing.is_due &= !overflowed);
        Ok(overflowed)
    }
}
