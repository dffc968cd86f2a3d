use mxrs_base::geometry::{Axis, Divisor, Layout};

use super::sliding::Sliding;
use crate::attributes::Attribute;
use crate::kernel::{Pool, Statistic};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Pooling", "Pooling_v1"], Pooling::parse);
    registry.order(
        "Pooling",
        "kernel pool_type global_pool cudnn_off pooling_convention stride pad p_value \
         count_include_pad layout",
    );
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
    /// Whether its layout puts the channels last.
    pub fn has_channels_last(&self) -> bool {
        matches!(self.layout, Some(PoolLayout::Nwc | PoolLayout::Nhwc | PoolLayout::Ndhwc))
    }

    fn storage(&self) -> Layout {
        if self.has_channels_last() { Layout::ChannelsLast } else { Layout::ChannelsFirst }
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

    fn statistic(&self) -> Statistic {
        match (self.pool_type, self.p_value) {
            (PoolType::Max, _) => Statistic::Max,
            (PoolType::Avg, _) if self.count_include_pad => Statistic::Sum(Divisor::WithPadding),
            (PoolType::Avg, _) => Statistic::Sum(Divisor::Inside),
            (PoolType::Sum, _) | (PoolType::Lp, Some(1)) => Statistic::Sum(Divisor::One),
            (PoolType::Lp, degree) => Statistic::Norm { cubes: degree == Some(3) },
        }
    }
}

impl Operator for Pooling {
    fn name(&self) -> &'static str {
        "Pooling"
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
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

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        let mut shape = inputs[0].shape().clone();
        let (axes, image) = (self.axes(&shape)?, self.image_axes(&shape));
        let lengths = axes.iter().map(|axis| axis.output).chain(std::iter::repeat(1));
        shape[image].iter_mut().zip(lengths).for_each(|(len, output)| *len = output);
        Ok(Pool { axes: axes.into(), statistic: self.statistic(), layout: self.storage(), shape }.into())
    }

    /// MXNet looks for three zeros in the pad of the convention `same`.
    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::ForFile => {
                (self.pooling_convention == PoolConvention::Same).then(|| self.clone().pad(vec![0; 3]).into())
            }
            _ => None,
        }
    }
}
