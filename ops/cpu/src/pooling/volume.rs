//! Pooling along up to three axes, as one along the last two and then one along the depth.

use mxrs_base::Result;
use mxrs_base::geometry::{Axis, Divisor};
use mxrs_storage::Context;
use num_traits::{Float, Zero};

use super::Pool;
use crate::elementwise::{for_chunks, map, zip};
use crate::memory::Workspace;
use crate::simd::Simd;

/// A window over channels-last images or volumes.
#[derive(Clone, Copy)]
pub struct Volume {
    /// Takes each plane as an image.
    pub(crate) planes: Pool,
    /// Takes each pooled plane as one pixel.
    depth: Option<Pool>,
}

impl Volume {
    pub fn new(batch: usize, channels: usize, axes: &[Axis]) -> Self {
        let (depth, height, width) = Axis::three(axes);
        let planes = Pool { batch: batch * depth.map_or(1, |depth| depth.input), channels, height, width };
        let channels = channels * height.output * width.output;
        Self { planes, depth: depth.map(|height| Pool { batch, channels, height, width: Axis::pointwise(1) }) }
    }

    /// The second stage, and room for what lies between the two.
    fn second<T: bytemuck::Pod>(&self, context: Context) -> Result<Option<(Pool, Workspace<T>)>> {
        let with_room = |depth: Pool| Ok((depth, Workspace::new(context, self.planes.batch * depth.channels)?));
        self.depth.map(with_room).transpose()
    }

    /// The maximum if there is no divisor.
    pub(crate) fn forward<S: Simd>(
        &self,
        (s, context): (S, Context),
        divisor: Option<Divisor>,
        x: &[S::T],
        y: &mut [S::T],
    ) -> Result<()> {
        match self.second(context)? {
            None => self.planes.forward(s, divisor, x, y),
            Some((depth, mut middle)) => {
                self.planes.forward(s, divisor, x, &mut middle);
                depth.forward(s, divisor, &middle, y);
            }
        }
        Ok(())
    }

    pub(crate) fn average_backward<S: Simd>(
        &self,
        (s, context): (S, Context),
        divisor: Divisor,
        dy: &[S::T],
        dx: &mut [S::T],
    ) -> Result<()> {
        match self.second(context)? {
            None => self.planes.average_backward(s, divisor, dy, dx),
            Some((depth, mut middle)) => {
                depth.average_backward(s, divisor, dy, &mut middle);
                self.planes.average_backward(s, divisor, &middle, dx);
            }
        }
        Ok(())
    }

    pub(crate) fn max_backward<S: Simd>(
        &self,
        (s, context): (S, Context),
        [dy, x, y]: [&[S::T]; 3],
        dx: &mut [S::T],
    ) -> Result<()> {
        match self.second(context)? {
            None => self.planes.max_backward(s, [dy, x, y], dx),
            Some((depth, mut middle)) => {
                let mut d_middle = Workspace::new(context, middle.len())?;
                self.planes.forward(s, None, x, &mut middle);
                depth.max_backward(s, [dy, &middle, y], &mut d_middle);
                self.planes.max_backward(s, [&d_middle, x, &middle], dx);
            }
        }
        Ok(())
    }

    /// The root of the sum of the squares, or of the cubes.
    pub(crate) fn norm<S: Simd>(&self, on: (S, Context), cubes: bool, x: &[S::T], y: &mut [S::T]) -> Result<()> {
        let mut powers = Workspace::new(on.1, x.len())?;
        map(x, &mut powers, |x| if cubes { x * x * x } else { x * x });
        self.forward(on, Some(Divisor::One), &powers, y)?;
        for_chunks(y, |_, y| y.iter_mut().for_each(|y| *y = if cubes { y.cbrt() } else { y.sqrt() }));
        Ok(())
    }

    /// A window whose norm is zero passes nothing back.
    pub(crate) fn norm_backward<S: Simd>(
        &self,
        on: (S, Context),
        cubes: bool,
        [dy, x, y]: [&[S::T]; 3],
        dx: &mut [S::T],
    ) -> Result<()> {
        let (mut shares, lowered) = (Workspace::new(on.1, y.len())?, |x: S::T| if cubes { x * x } else { x });
        zip(dy, y, &mut shares, |dy, y| if y.is_zero() { y } else { dy / lowered(y) });
        self.average_backward(on, Divisor::One, &shares, dx)?;
        for_chunks(dx, |start, dx| dx.iter_mut().zip(&x[start..]).for_each(|(dx, &x)| *dx = *dx * lowered(x)));
        Ok(())
    }
}
