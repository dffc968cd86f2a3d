//! A normalisation's backward pass in plain steps, from which the gradient of that pass follows.

use super::prelude::*;
use super::{ScalarKind, Unary};

/// Values less their mean, times the reciprocal of their deviation.
pub(super) struct Standard {
    pub(super) values: Slot,
    inverse: Slot,
}

impl Standard {
    pub(super) fn by(g: &mut Rule<'_>, x: Slot, mean: Slot, inverse: Slot) -> Result<Self> {
        Ok(Self { values: g.sub(x, mean).and_then(|distance| g.mul(distance, inverse))?, inverse })
    }

    /// By their own statistics along these axes.
    pub(super) fn along(g: &mut Rule<'_>, x: Slot, axes: &[usize], eps: f64) -> Result<Self> {
        let mean = g.mean(x, axes.iter().copied())?;
        let squares = g.sub(x, mean).and_then(|distance| g.apply(Unary::Square, &[distance]))?;
        let variance = g.mean(squares, axes.iter().copied())?;
        let inverse = g.chain(variance, &[ScalarKind::Plus.by(eps).into(), Unary::Rsqrt.into()])?;
        Self::by(g, x, mean, inverse)
    }

    /// The gradients of the data, gamma and beta. The statistics are taken along `axes`, or are constants, and the
    /// weights are `shared` along the others.
    pub(super) fn gradients(
        &self,
        g: &mut Rule<'_>,
        head: Slot,
        gamma: Slot,
        axes: Option<&[usize]>,
        shared: &[usize],
    ) -> Result<[Slot; 3]> {
        let mut slope = g.mul(head, gamma)?;
        if let Some(axes) = axes {
            let through_mean = g.mean(slope, axes.iter().copied())?;
            let share = g.mul(slope, self.values).and_then(|product| g.mean(product, axes.iter().copied()))?;
            let through_deviation = g.mul(self.values, share)?;
            slope = g.sub(slope, through_mean).and_then(|rest| g.sub(rest, through_deviation))?;
        }
        let weighted = g.mul(head, self.values)?;
        Ok([
            g.mul(slope, self.inverse)?,
            g.sum(weighted, shared.iter().copied())?,
            g.sum(head, shared.iter().copied())?,
        ])
    }
}

impl Rule<'_> {
    /// In at least float32, and in this shape.
    pub(super) fn widened(&mut self, x: Slot, shape: [usize; 3]) -> Result<Slot> {
        self.as_type(x, self.dtype(x).widened()).and_then(|x| self.reshape(x, shape.into()))
    }

    /// The rule of an operator whose outputs are these [`gradients`](Standard::gradients).
    pub(super) fn back_through_norm(&mut self, mut gradients: [Slot; 3]) -> Result<Slots> {
        for (output, gradient) in gradients.iter_mut().enumerate() {
            let narrow = self.as_type(*gradient, self.dtype(Output(output)))?;
            *gradient = self.reshape(narrow, self.shape(Output(output)))?;
        }
        self.back_through_steps(&gradients)
    }
}
