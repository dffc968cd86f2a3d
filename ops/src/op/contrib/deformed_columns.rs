//! The bilinear sampling of a deformable convolution, and its gradient.

use mxrs_engine::parallel_chunks;

use crate::op::prelude::*;

/// From images and offsets to what each tap reads: channel `c * taps + tap` holds it for channel `c`.
#[derive(Clone, Copy, Debug)]
pub(super) struct DeformedColumns {
    pub(super) kernel: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) dilate: [usize; 2],
    pub(super) pad: [usize; 2],
    pub(super) groups: usize,
    /// Whether the image fades to zero over a pixel around it, as with a mask. Without one MXNet cuts it off.
    pub(super) fades: bool,
}

/// One of the two rows or columns around a position.
#[derive(Clone, Copy, Default)]
struct Neighbour<T> {
    index: usize,
    weight: T,
    /// The weight's derivative.
    slope: T,
}

/// The four pixels around a position, each with a factor.
type Corners<T> = [(usize, T); 4];

fn blend<T: Float>(corners: &Corners<T>, plane: &[T]) -> T {
    // A pixel that counts for nothing must not pass on an infinity.
    let term = |&(at, factor): &(usize, T)| if factor == T::zero() { factor } else { factor * plane[at] };
    corners.iter().map(term).fold(T::zero(), T::plus)
}

struct Sampler<'a, T> {
    op: &'a DeformedColumns,
    offsets: &'a [T],
    image: [usize; 2],
    /// The output's.
    width: usize,
    pixels: usize,
    taps: usize,
    /// In each deformable group.
    channels: usize,
}

impl<'a, T: Float> Sampler<'a, T> {
    fn of(op: &'a DeformedColumns, call: &Call<'_, 'a>) -> Self {
        let (data, moves, taps) = (call.shape(0), call.shape(1), op.kernel[0] * op.kernel[1]);
        let (image, channels) = ([data[2], data[3]], data[1] / op.groups);
        Self { op, offsets: call.input(1), image, width: moves[3], pixels: moves[2] * moves[3], taps, channels }
    }

    fn neighbours(&self, position: T, len: usize) -> [Neighbour<T>; 2] {
        let (low, exact) = (position.floor(), position.as_f64());
        if !(exact < len as f64 && if self.op.fades { exact > -1.0 } else { exact >= 0.0 }) {
            return Default::default();
        }
        if !self.op.fades && exact >= (len - 1) as f64 {
            return [Neighbour { index: len - 1, weight: T::one(), slope: T::zero() }, Neighbour::default()];
        }
        let both = [(0, T::one() - (position - low), -T::one()), (1, position - low, T::one())];
        both.map(|(step, weight, slope)| match usize::try_from(low.as_i64() + step) {
            Ok(index) if index < len => Neighbour { index, weight, slope },
            _ => Neighbour::default(),
        })
    }

    /// `tap` counts through all images and groups. With `along`, the factors are the derivatives along that axis.
    fn corners(&self, tap: usize, pixel: usize, along: Option<usize>) -> Corners<T> {
        let DeformedColumns { kernel, stride, dilate, pad, .. } = self.op;
        let (place, own) = ([pixel / self.width, pixel % self.width], [tap % self.taps / kernel[1], tap % kernel[1]]);
        let [rows, columns] = [0, 1].map(|axis| {
            let rigid = (place[axis] * stride[axis] + own[axis] * dilate[axis]) as i64 - pad[axis] as i64;
            let position = T::from_i64(rigid) + self.offsets[(2 * tap + axis) * self.pixels + pixel];
            let factor = |it: Neighbour<T>| (it.index, if along == Some(axis) { it.slope } else { it.weight });
            self.neighbours(position, self.image[axis]).map(factor)
        });
        std::array::from_fn(|at| {
            let (row, column) = (rows[at / 2], columns[at % 2]);
            (row.0 * self.image[1] + column.0, row.1 * column.1)
        })
    }

    /// The corners of every tap at every pixel, which all the channels of a group share.
    fn table(&self) -> Vec<Corners<T>> {
        let mut table = vec![Corners::default(); self.offsets.len() / 2];
        parallel_chunks(&mut table, self.pixels, |tap, row| {
            row.iter_mut().enumerate().for_each(|(pixel, corners)| *corners = self.corners(tap, pixel, None));
        });
        table
    }

    fn gather(&self, x: &[T], columns: &mut [T]) {
        let (table, area, len) = (self.table(), self.image[0] * self.image[1], self.taps * self.pixels);
        parallel_chunks(columns, len, |channel, columns| {
            let (plane, table) = (&x[channel * area..][..area], &table[channel / self.channels * len..]);
            columns.iter_mut().zip(table).for_each(|(value, corners)| *value = blend(corners, plane));
        });
    }

    fn gradients(&self, x: &[T], head: &[T], [of_data, of_offsets]: [&mut [T]; 2]) {
        let (table, area, len) = (self.table(), self.image[0] * self.image[1], self.taps * self.pixels);
        parallel_chunks(of_data, area, |channel, plane| {
            plane.fill(T::zero());
            for (&head, corners) in head[channel * len..][..len].iter().zip(&table[channel / self.channels * len..]) {
                corners.iter().for_each(|&(at, weight)| plane[at] = plane[at] + head * weight);
            }
        });
        parallel_chunks(of_offsets, self.pixels, |row, gradient| {
            let (tap, first) = (row / 2, row / 2 / self.taps * self.channels);
            let slopes: Vec<_> = (0..self.pixels).map(|pixel| self.corners(tap, pixel, Some(row % 2))).collect();
            gradient.fill(T::zero());
            for channel in first..first + self.channels {
                let (plane, head) = (&x[channel * area..], &head[channel * len + tap % self.taps * self.pixels..]);
                for ((sum, &head), slopes) in gradient.iter_mut().zip(head).zip(&slopes) {
                    *sum = *sum + head * blend(slopes, plane);
                }
            }
        });
    }
}

impl Attributes for DeformedColumns {}

impl Operator for DeformedColumns {
    fn name(&self) -> &'static str {
        "_mxrs_deformed_columns"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "offset"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (data, moves) = (inputs[0].shape(), inputs[1].shape());
        output(
            [data[0], data[1].saturating_mul(self.kernel[0] * self.kernel[1]), moves[2], moves[3]],
            inputs[0].dtype(),
        )
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => Sampler::<T>::of(self, &call).gather(call.input(0), call.output()));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(g.apply_many(DeformedGradient(*self), &[Input(0), Input(1), Head(0)])?.into_iter().map(Some).collect())
    }
}

#[derive(Debug)]
struct DeformedGradient(DeformedColumns);

impl Attributes for DeformedGradient {}

impl Operator for DeformedGradient {
    fn name(&self) -> &'static str {
        "_mxrs_deformed_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "offset", "head"]).with_outputs(&["data", "offset"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(smallvec![inputs[0].clone(), inputs[1].clone()])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => {
            Sampler::<T>::of(&self.0, &call).gradients(call.input(0), call.input(2), call.outputs());
        });
        Ok(())
    }
}
