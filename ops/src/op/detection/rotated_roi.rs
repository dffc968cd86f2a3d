use mxrs_cpu::regions::MOST_SAMPLES;
use mxrs_cpu::rows::for_rows;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_RROIAlign"], RotatedRoiAlign::parse);
}

attributes! {
    /// `_contrib_RROIAlign`: the mean of interpolated samples in each bin of a grid over each rotated region.
    ///
    /// A region is an image's index, its centre, its width and height, and an angle in degrees. As in MXNet, there is
    /// no gradient.
    RotatedRoiAlign {
        required { pooled_size: Vec<usize>, spatial_scale: f64 }
        optional {
            /// The samples along each side of a bin. The default, -1, is about one for each pixel.
            sampling_ratio: isize = -1,
        }
    }
}

/// The two pixels that a place along an axis lies between, with their shares, unless it is outside the image.
fn neighbours(place: f64, len: usize) -> Option<[(usize, f64); 2]> {
    let inside = (-1.0..=len as f64).contains(&place).then(|| place.clamp(0.0, (len - 1) as f64))?;
    Some([(inside as usize, 1.0 - inside.fract()), ((inside as usize + 1).min(len - 1), inside.fract())])
}

impl RotatedRoiAlign {
    /// The region's height and width, and the samples of a bin along each.
    fn sides(&self, region: &[f64; 6]) -> [(f64, usize); 2] {
        [0, 1].map(|axis| {
            let side = (region[4 - axis] * self.spatial_scale).max(1.0);
            let by_size = (side / self.pooled_size[axis] as f64).ceil() as usize;
            (side, usize::try_from(self.sampling_ratio).ok().filter(|&samples| samples > 0).unwrap_or(by_size))
        })
    }

    /// The pixels of one bin, with their weights.
    fn taps(&self, region: &[f64; 6], bin: usize, [height, width]: [usize; 2]) -> Vec<(usize, f64)> {
        let (sides, (sin, cos), mut taps) = (self.sides(region), region[5].to_radians().sin_cos(), Vec::new());
        let offsets = |axis: usize, bin: usize| {
            let ((side, samples), bins) = (sides[axis], self.pooled_size[axis] as f64);
            (0..samples).map(move |at| side * ((bin as f64 + (at as f64 + 0.5) / samples as f64) / bins - 0.5))
        };
        let share = 1.0 / (sides[0].1 * sides[1].1) as f64;
        for down in offsets(0, bin / self.pooled_size[1]) {
            for across in offsets(1, bin % self.pooled_size[1]) {
                let rows = neighbours(region[2] * self.spatial_scale + down * cos - across * sin, height);
                let columns = neighbours(region[1] * self.spatial_scale + across * cos + down * sin, width);
                for (row, weight) in rows.into_iter().flatten() {
                    taps.extend(
                        columns.iter().flatten().map(|(column, by)| (row * width + column, weight * by * share)),
                    );
                }
            }
        }
        taps
    }
}

impl Operator for RotatedRoiAlign {
    fn name(&self) -> &'static str {
        "_contrib_RROIAlign"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "rois"])
    }

    fn check(&self) -> Result<()> {
        ensure!(self.pooled_size.len() == 2, "its pooled_size must be a height and a width");
        window_attribute("pooled_size", &self.pooled_size, 2, 1)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (&[_, channels, _, _], &[regions, 6]) = (&inputs[0].shape()[..], &inputs[1].shape()[..]) else {
            bail!("it takes NCHW images, and six numbers for each region")
        };
        items_not_empty(inputs[0].shape(), 0..1)?;
        output([regions, channels, self.pooled_size[0], self.pooled_size[1]], same_float(inputs)?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let ([batch, channels, height, width], regions) =
            ([0, 1, 2, 3].map(|axis| call.shape(0)[axis]), call.numbers(1));
        let (regions, bins) = (regions.as_chunks::<6>().0, self.pooled_size[0] * self.pooled_size[1]);
        for (index, region) in regions.iter().enumerate() {
            let image = region[0].trunc();
            ensure!(
                (0.0..batch as f64).contains(&image),
                "region {index} is of image {image}, but there are {batch} images"
            );
            let fits = self.sides(region).iter().all(|&(_, samples)| samples <= MOST_SAMPLES);
            ensure!(fits, "region {index} would take over {MOST_SAMPLES} samples along a bin");
        }
        with_float!(call.dtype(), T => {
            let images = call.input::<T>(0);
            for_rows(call.output::<T>(), channels * bins, |index, y| {
                let planes = images.chunks(height * width).skip(regions[index][0] as usize * channels);
                for bin in 0..bins {
                    let taps = self.taps(&regions[index], bin, [height, width]);
                    for (y, plane) in y[bin..].iter_mut().step_by(bins).zip(planes.clone()) {
                        *y = T::from_f64(taps.iter().map(|&(at, weight)| plane[at].as_f64() * weight).sum());
                    }
                }
            });
        });
        Ok(())
    }
}
