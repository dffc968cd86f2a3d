//! The operators that pool regions of interest.

use mxrs_base::geometry::Layout;
use mxrs_cpu::layout::{Stored, channels_last_copy, write_channels_last};
use mxrs_cpu::regions::{MOST_SAMPLES, Pooled, Region, Span};

use super::boxes::lengths_of;
use crate::op::Transpose;
use crate::op::prelude::*;
use crate::operator::ChannelsLast;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_ROIAlign"], RoiAlign::parse);
    registry.add(&["ROIPooling"], RoiPooling::parse);
}

attributes! {
    /// `ROIPooling`: the maximum in each bin of a grid over each region.
    ///
    /// A region is an image's index and four corners, which `spatial_scale` turns into pixels of the data. One whose
    /// index is negative gives zeros.
    RoiPooling {
        required { pooled_size: Vec<usize>, spatial_scale: f64 }
    }
}

attributes! {
    /// `_contrib_ROIAlign`: the mean of interpolated samples in each bin of a grid over each region.
    ///
    /// The regions are as for [`RoiPooling`], but are not rounded to whole pixels.
    RoiAlign {
        required { pooled_size: Vec<usize>, spatial_scale: f64 }
        optional {
            /// The samples along each side of a bin. The default, -1, is about one for each pixel.
            sample_ratio: isize = -1,
            /// Gives each bin its own channels of the data, so that the output has fewer.
            position_sensitive: bool = false,
            /// Takes a pixel's centre to be half a pixel from its corner, and lets a region be smaller than a pixel.
            aligned: bool = false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Maximum,
    Sampled { samples: Option<usize>, aligned: bool },
}

/// What both operators come to, in either direction.
#[derive(Clone, Copy, Debug)]
struct Grid {
    bins: [usize; 2],
    scale: f64,
    method: Method,
    position_sensitive: bool,
    /// Of the images and of the output.
    layout: Layout,
}

impl RoiPooling {
    fn grid(&self) -> Result<Grid> {
        Grid::new(&self.pooled_size, self.spatial_scale, Method::Maximum, false)
    }
}

impl RoiAlign {
    fn grid(&self) -> Result<Grid> {
        let samples = usize::try_from(self.sample_ratio).ok().filter(|&samples| samples > 0);
        ensure!(samples <= Some(MOST_SAMPLES), "its sample_ratio must be at most {MOST_SAMPLES}");
        let method = Method::Sampled { samples, aligned: self.aligned };
        Grid::new(&self.pooled_size, self.spatial_scale, method, self.position_sensitive)
    }
}

impl Grid {
    fn new(pooled_size: &[usize], scale: f64, method: Method, position_sensitive: bool) -> Result<Self> {
        let &[rows, columns] = pooled_size else { bail!("its pooled_size must be a height and a width") };
        window_attribute("pooled_size", pooled_size, 2, 1)?;
        ensure!(scale >= 0.0 && scale.is_finite(), "its spatial_scale {scale} must be a number that is not negative");
        Ok(Self { bins: [rows, columns], scale, method, position_sensitive, layout: Layout::ChannelsFirst })
    }

    /// The batch, channels, height and width of the images.
    fn sizes(&self, images: &Shape) -> [usize; 4] {
        if self.layout == Layout::ChannelsLast { [0, 3, 1, 2] } else { [0, 1, 2, 3] }.map(|axis| images[axis])
    }

    /// The bins along one axis of `len` pixels, between two of a region's edges.
    fn spans<T: Float>(&self, edges: [T; 2], bins: usize, len: usize) -> Vec<Span<T>> {
        let edges = edges.map(|edge| edge * T::from_f64(self.scale));
        let span = |bin: usize| match self.method {
            Method::Maximum => Span::covering(edges, (bin, bins), len),
            Method::Sampled { samples, aligned } => {
                let [start, end] = edges.map(|edge| edge - T::from_f64(if aligned { 0.5 } else { 0.0 }));
                let size = if aligned { end - start } else { (end - start).max(T::one()) } / T::from_f64(bins as f64);
                Span::sampling(start + T::from_f64(bin as f64) * size, size, samples, len)
            }
        };
        (0..bins).map(span).collect()
    }

    fn pooled<T: Float>(&self, call: &Call<'_, '_>) -> Result<Pooled<T>> {
        let [batch, channels, height, width] = self.sizes(call.shape(0));
        let region = |(index, &[image, left, top, right, bottom]): (usize, &[T; 5])| {
            let image = image.as_f64().trunc();
            ensure!(image < batch as f64, "region {index} is of image {image}, but there are {batch} images");
            Ok(Region {
                image: (image >= 0.0).then_some(image as usize),
                rows: self.spans([top, bottom], self.bins[0], height),
                columns: self.spans([left, right], self.bins[1], width),
            })
        };
        let regions = call.input(1).as_chunks().0.iter().enumerate().map(region).collect::<Result<_>>()?;
        let (bins, position_sensitive) = (self.bins[0] * self.bins[1], self.position_sensitive);
        Ok(Pooled { channels, height, width, regions, bins, position_sensitive })
    }

    fn compute<T: Float>(&self, kernels: &dyn Kernels<T>, mut call: Call<'_, '_>) -> Result<()> {
        let (pooled, images, context) = (self.pooled::<T>(&call)?, call.input(0), call.context);
        if self.position_sensitive {
            pooled.forward(images, call.output());
            return Ok(());
        }
        let copy = channels_last_copy(
            kernels,
            context,
            (call.shape(0)[0], pooled.channels),
            Stored::new(self.layout, images),
        )?;
        write_channels_last(
            kernels,
            context,
            (pooled.regions.len(), pooled.channels),
            Stored::new(self.layout, call.output()),
            |output| {
                kernels.pool_regions(&pooled, copy.as_deref().unwrap_or(images), output);
                Ok(())
            },
        )
    }
}

impl Attributes for Grid {}

impl Operator for Grid {
    fn name(&self) -> &'static str {
        "_mxrs_pool_regions"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "rois"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        lengths_of("data", inputs[0], ["batch", "channels", "height", "width"])?;
        let [regions, 5] = inputs[1].shape()[..] else { bail!("its rois must be rows of an index and four corners") };
        let (channels, [rows, columns]) = (self.sizes(inputs[0].shape())[1], self.bins);
        let merged = if self.position_sensitive { rows * columns } else { 1 };
        ensure!(channels.is_multiple_of(merged), "its {channels} channels cannot be shared among {merged} bins");
        let shape = match self.layout {
            Layout::ChannelsFirst => [regions, channels / merged, rows, columns],
            Layout::ChannelsLast => [regions, rows, columns, channels],
        };
        output(shape, same_float(inputs)?)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.compute(kernels, call))
    }

    /// Threads share out the gradient by channel, so it is computed with the channels first.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let turned = |g: &mut Rule<'_>, slot, axes: [isize; 4]| match self.layout {
            Layout::ChannelsFirst => Ok(slot),
            Layout::ChannelsLast => g.apply(Transpose::new().axes(axes.to_vec()), &[slot]),
        };
        let inputs = [turned(g, Input(0), [0, 3, 1, 2])?, Input(1), turned(g, Head(0), [0, 3, 1, 2])?];
        let gradient = g.apply(RoiGradient(Self { layout: Layout::ChannelsFirst, ..*self }), &inputs)?;
        Ok(vec![Some(turned(g, gradient, [0, 2, 3, 1])?)])
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        let op = Self { layout: Layout::ChannelsLast, ..*self }.into();
        (!self.position_sensitive).then_some(Kernel::Images(ChannelsLast { op, images: 1, is_faster: true }))
    }
}

impl Operator for RoiPooling {
    fn name(&self) -> &'static str {
        "ROIPooling"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "rois"])
    }

    fn check(&self) -> Result<()> {
        self.grid().map(drop)
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.grid()?.into())
    }
}

impl Operator for RoiAlign {
    fn name(&self) -> &'static str {
        "_contrib_ROIAlign"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "rois"])
    }

    fn check(&self) -> Result<()> {
        self.grid().map(drop)
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.grid()?.into())
    }
}

#[derive(Debug)]
struct RoiGradient(Grid);

impl Attributes for RoiGradient {}

impl Operator for RoiGradient {
    fn name(&self) -> &'static str {
        "_mxrs_roi_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "rois", "head"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.0.pooled::<T>(&call)?.backward(call.input(0), call.input(2), call.output()));
        Ok(())
    }
}
