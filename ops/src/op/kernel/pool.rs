//! Pooling, and its gradient.

use mxrs_base::geometry::Layout;
use mxrs_cpu::layout::{Stored, through_channels_last};
use mxrs_cpu::pooling::Volume;
use mxrs_cuda::kernels::pooling;

use super::pool_winners::Winners;
use crate::kernel::{Pool, Statistic};
use crate::op::prelude::*;

impl Pool {
    fn batch_and_channels(&self) -> (usize, usize) {
        (self.shape[0], self.shape[if self.layout == Layout::ChannelsLast { self.shape.len() - 1 } else { 1 }])
    }

    /// A GPU has no kernel for a norm.
    fn on_gpu(&self) -> Option<pooling::Pool> {
        let ((batch, channels), axes) = (self.batch_and_channels(), self.axes.to_vec());
        let (channels_last, divisor) = (self.layout == Layout::ChannelsLast, self.statistic.divisor());
        let is_norm = matches!(self.statistic, Statistic::Norm { .. });
        (!is_norm).then_some(pooling::Pool { batch, channels, axes, channels_last, divisor })
    }

    /// Runs a channels-last kernel on the first `N` inputs.
    fn launch<T: Float, const N: usize>(
        &self,
        kernels: &dyn Kernels<T>,
        mut call: Call<'_, '_>,
        kernel: impl FnOnce(&Volume, [&[T]; N], &mut [T]) -> Result<()>,
    ) -> Result<()> {
        let (context, sizes) = (call.context, self.batch_and_channels());
        let volume = Volume::new(sizes.0, sizes.1, &self.axes);
        let sources = std::array::from_fn(|index| Stored::new(self.layout, call.input(index)));
        let target = Stored::new(self.layout, call.output());
        through_channels_last(kernels, context, sizes, sources, target, |sources, target| {
            kernel(&volume, sources, target)
        })
    }
}

impl Attributes for Pool {}

impl Operator for Pool {
    fn name(&self) -> &'static str {
        "Pooling"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, same_float(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let context = call.context;
        with_kernels!(call.dtype(), kernels => self.launch(kernels, call, |volume, [x], y| match self.statistic {
            Statistic::Norm { cubes } => kernels.norm_pool(context, volume, cubes, x, y),
            other => kernels.pool(context, volume, other.divisor(), x, y),
        }))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Some(pool) = self.on_gpu() else { return work.go_through_host() };
        pool.forward(work, &inputs[0], &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let back = PoolGradient { pool: self.clone(), shape: g.shape(Input(0)) };
        let operands = &[Head(0), Input(0), Output(0)][..back.ports().input_count];
        Ok(vec![Some(g.apply(back, operands)?)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Pool(self.clone()))
    }
}

#[derive(Debug)]
struct PoolGradient {
    pool: Pool,
    shape: Shape,
}

impl Attributes for PoolGradient {}

impl Operator for PoolGradient {
    fn name(&self) -> &'static str {
        "_mxrs_pooling_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.pool.statistic.divisor().is_some() { &["head"] } else { &["head", "data", "output"] })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let (pool, context) = (&self.pool, call.context);
        with_kernels!(call.dtype(), kernels => match pool.statistic {
            Statistic::Max => {
                pool.launch(kernels, call, |volume, given, dx| kernels.max_pool_backward(context, volume, given, dx))
            }
            Statistic::Sum(divisor) => pool.launch(kernels, call, |volume, [dy], dx| {
                kernels.average_pool_backward(context, volume, divisor, dy, dx)
            }),
            Statistic::Norm { cubes } => pool.launch(kernels, call, |volume, given, dx| {
                kernels.norm_pool_backward(context, volume, cubes, given, dx)
            }),
        })
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Some(pool) = self.pool.on_gpu() else { return work.go_through_host() };
        pool.backward(work, inputs, &outputs[0]);
        Ok(())
    }

    /// An average is linear, so this is its transpose, and it is the gradient of this. So is a maximum, near the data.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if self.pool.statistic == Statistic::Max {
            let places = g.apply(Winners(self.pool.clone()), &[Input(1), Input(2)])?;
            let parts = [g.flattened(Head(0))?, g.filled(&[1], 0.0, g.dtype(Head(0)))?];
            let picked = g.joined(&parts, 0).and_then(|all| g.picked(all, places, 0))?;
            return Ok(vec![Some(g.reshape(picked, g.shape(Input(0)))?)]);
        }
        ensure!(self.pool.statistic.divisor().is_some(), "it has no gradient");
        Ok(vec![Some(g.apply(self.pool.clone(), &[Head(0)])?)])
    }
}
