use std::ops::Range;

use super::pooling_parts::{PoolingBand, PoolingGradient};
use super::sliding::Sliding;
use crate::attributes::Attribute;
use crate::cpu::layout::{Layout, through_channels_last};
use crate::cpu::pooling::{Divisor, Pool, Volume};
use crate::cpu::window::Axis;
use crate::cuda::kernels::pooling;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Pooling", "Pooling_v1"], Pooling::parse);
}

choice! {
    /// What a [`Pooling`] computes over each window.
    PoolType {
        Max = "max",
        Avg = "avg",
        Sum = "sum",
        /// The root of the sum of the powers, whose degree is `p_value`. As in MXNet, odd powers keep their signs.
        Lp = "lp",
    }
}

choice! {
    /// How a [`Pooling`] rounds the output's size.
    PoolConvention {
        /// Down: every window fits.
        Valid = "valid",
        /// Up: the last window may hang over.
        Full = "full",
        /// A window starts at every stride, and may hang over. It is for one axis without padding.
        Same = "same",
    }
}

choice! {
    /// The order of a [`Pooling`]'s axes.
    PoolLayout { Ncw = "NCW", Nchw = "NCHW", Ncdhw = "NCDHW", Nwc = "NWC", Nhwc = "NHWC", Ndhwc = "NDHWC" }
}

attributes! {
    /// `Pooling`, with windows of one to three axes, or over whole images of any number.
    Pooling {
        optional {
            /// The window's size.
            kernel: Vec<usize> = Vec::new(),
            /// The default is max, which passes a NaN on.
            pool_type: PoolType = PoolType::Max,
            /// One window covers the whole image.
            global_pool: bool = false,
            /// The default is valid.
            pooling_convention: PoolConvention = PoolConvention::Valid,
            /// The default is 1.
            stride: Vec<usize> = Vec::new(),
            /// On both sides. The default is 0.
            pad: Vec<usize> = Vec::new(),
            /// 1, 2 or 3, for lp.
            p_value: Option<usize> = None,
            /// Whether an average counts the padding. The default is that it does.
            count_include_pad: bool = true,
            /// The default has the channels first.
            layout: Option<PoolLayout> = None,
        }
        ignored { "cudnn_off" }
    }
}

impl Pooling {
    /// Picks the pixels at a stride.
    #[doc(hidden)]
    pub fn every(stride: [usize; 2]) -> Self {
        Self::new().kernel(vec![1, 1]).stride(stride.to_vec()).pool_type(PoolType::Sum)
    }

    fn storage(&self) -> Layout {
        match self.layout {
            Some(PoolLayout::Nwc | PoolLayout::Nhwc | PoolLayout::Ndhwc) => Layout::ChannelsLast,
            _ => Layout::ChannelsFirst,
        }
    }

    fn image_axes(&self, shape: &Shape) -> std::ops::Range<usize> {
        if self.storage() == Layout::ChannelsLast { 1..shape.len() - 1 } else { 2..shape.len() }
    }

    fn window(&self) -> Sliding<'_> {
        let pad = if self.pooling_convention == PoolConvention::Same { &[] } else { &self.pad[..] };
        Sliding { kernel: &self.kernel, stride: &self.stride, dilate: &[], pad }
    }

    /// A global window takes the image as one axis.
    fn axes(&self, shape: &Shape) -> Result<Vec<Axis>> {
        ensure!(shape.len() >= 3, "its input needs a batch axis, a channel axis and an image");
        items_not_empty(shape, 0..1)?;
        if let Some(layout) =
            self.layout.filter(|_| self.storage() == Layout::ChannelsLast).map(|layout| layout.write())
        {
            ensure!(layout.len() == shape.len(), "its layout {layout} is for an input of {} axes", layout.len());
        }
        let (window, image) = (self.window(), &shape[self.image_axes(shape)]);
        if self.global_pool {
            let len = image.iter().product();
            return Ok(vec![Axis { output: 1, kernel: len, ..Axis::pointwise(len) }]);
        }
        window.axes(image, |_, axis| {
            let room = window.room(&axis)?;
            let output = match self.pooling_convention {
                PoolConvention::Valid => room / axis.stride + 1,
                PoolConvention::Full => room.div_ceil(axis.stride) + 1,
                PoolConvention::Same => axis.input.div_ceil(axis.stride),
            };
            Ok(Axis { output, ..axis })
        })
    }

    fn channels(&self, shape: &Shape) -> usize {
        shape[if self.storage() == Layout::ChannelsLast { shape.len() - 1 } else { 1 }]
    }

    pub(super) fn volume(&self, shape: &Shape) -> Result<Volume> {
        Ok(Volume::new(shape[0], self.channels(shape), &self.axes(shape)?))
    }

    pub(super) fn statistic(&self) -> Statistic {
        match (self.pool_type, self.p_value) {
            (PoolType::Max, _) => Statistic::Max,
            (PoolType::Avg, _) if self.count_include_pad => Statistic::Sum(Divisor::WithPadding),
            (PoolType::Avg, _) => Statistic::Sum(Divisor::Inside),
            (PoolType::Sum, _) | (PoolType::Lp, Some(1)) => Statistic::Sum(Divisor::One),
            (PoolType::Lp, degree) => Statistic::Norm { cubes: degree == Some(3) },
        }
    }

    /// A GPU has no kernel for a norm.
    pub(super) fn on_gpu(&self, shape: &Shape) -> Result<Option<pooling::Pool>> {
        let (batch, channels, axes) = (shape[0], self.channels(shape), self.axes(shape)?);
        let (channels_last, divisor) = (self.storage() == Layout::ChannelsLast, self.statistic().divisor());
        let is_norm = matches!(self.statistic(), Statistic::Norm { .. });
        Ok((!is_norm).then_some(pooling::Pool { batch, channels, axes, channels_last, divisor }))
    }

    /// Runs a channels-last kernel on the first `N` inputs.
    pub(super) fn launch<S: Simd, const N: usize>(
        &self,
        s: S,
        mut call: Call<'_, '_>,
        kernel: impl FnOnce([&[S::T]; N], &mut [S::T]) -> Result<()>,
    ) -> Result<()> {
        let (context, sizes) = (call.context, (call.shape(0)[0], self.channels(call.shape(0))));
        let sources = std::array::from_fn(|index| self.storage().of(call.input(index)));
        through_channels_last(s, context, sizes, sources, self.storage().of(call.output()), kernel)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Statistic {
    Max,
    Sum(Divisor),
    Norm { cubes: bool },
}

impl Statistic {
    pub(super) fn divisor(self) -> Option<Divisor> {
        if let Self::Sum(divisor) = self { Some(divisor) } else { None }
    }
}

impl Operator for Pooling {
    fn name(&self) -> &'static str {
        "Pooling"
    }

    fn check(&self) -> Result<()> {
        let has_degree = self.pool_type != PoolType::Lp || matches!(self.p_value, Some(1..=3));
        ensure!(has_degree, "lp needs a p_value of 1, 2 or 3");
        if self.global_pool {
            return Ok(());
        }
        if self.pooling_convention == PoolConvention::Same {
            let fits = self.kernel.len() == 1 && self.pad.iter().all(|&pad| pad == 0);
            ensure!(fits, "the convention same is for a kernel of one axis, without a pad");
        }
        self.window().check()
    }

    /// MXNet looks for three zeros in the pad of the convention `same`.
    fn for_file(&self) -> Option<Op> {
        (self.pooling_convention == PoolConvention::Same).then(|| self.clone().pad(vec![0; 3]).into())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut shape = inputs[0].shape().clone();
        let (axes, image) = (self.axes(&shape)?, self.image_axes(&shape));
        let lengths = axes.iter().map(|axis| axis.output).chain(std::iter::repeat(1));
        shape[image].iter_mut().zip(lengths).for_each(|(len, output)| *len = output);
        output(shape, same_float(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let (context, volume) = (call.context, self.volume(call.shape(0))?);
        with_simd!(call.dtype(), s => self.launch(s, call, |[x], y| match self.statistic() {
            Statistic::Norm { cubes } => volume.norm((s, context), cubes, x, y),
            other => volume.forward((s, context), other.divisor(), x, y),
        }))
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Some(pool) = self.on_gpu(&inputs[0].shape())? else { return work.go_through_host() };
        pool.forward(work, &inputs[0], &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let back = PoolingGradient { pooling: self.clone(), shape: g.shape(Input(0)) };
        let operands = &[Head(0), Input(0), Output(0)][..back.input_count()];
        Ok(vec![Some(g.apply(back, operands)?)])
    }

    fn mixes_only_pixels(&self) -> bool {
        self.statistic().divisor().is_some() && self.storage() == Layout::ChannelsFirst
    }

    fn channels_last(&self, _: &[&Spec], _: bool) -> Option<ChannelsLast> {
        let op = self.clone().layout(Some(PoolLayout::Nhwc)).into();
        (self.storage() == Layout::ChannelsFirst).then_some(ChannelsLast { op, images: 1 })
    }

    fn banded(&self, inputs: &[&Spec], rows: &Range<usize>) -> Option<Banded> {
        let plain = self.layout == Some(PoolLayout::Nhwc) && self.pool_type != PoolType::Lp;
        let pool = self.volume(inputs[0].shape()).ok().filter(|_| plain)?.planes;
        // An average's divisor depends on the padding at both ends, and a part of an axis knows only the first.
        let fits =
            self.kernel.len() == 2 && !self.global_pool && (self.pool_type != PoolType::Avg || pool.height.pad == 0);
        let (height, reads) = pool.height.part(rows).filter(|_| fits)?;
        let op = PoolingBand { pool: Pool { batch: 1, height, ..pool }, divisor: self.statistic().divisor() }.into();
        Some(Banded { op, reads, planar: false })
    }
}
