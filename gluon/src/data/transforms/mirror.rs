//! The random flips.

use mxrs_autograd::{Element, NDArray, Result};
use mxrs_base::number::{typed, with_stored};

use super::{Transform, happens, named};
use crate::data::host;
use mxrs_cpu::image::Frame;

/// Swaps left and right in half of the images.
#[derive(Clone, Copy, Debug, Default)]
pub struct RandomFlipLeftRight;

impl Transform for RandomFlipLeftRight {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("RandomFlipLeftRight", x, || {
            Frame::of_one(x.shape()).and_then(|frame| flip(x, frame.row(), frame.channels))
        })
    }
}

/// Swaps top and bottom in half of the images.
#[derive(Clone, Copy, Debug, Default)]
pub struct RandomFlipTopBottom;

impl Transform for RandomFlipTopBottom {
    fn apply(&self, x: &NDArray) -> Result<NDArray> {
        named("RandomFlipTopBottom", x, || {
            Frame::of_one(x.shape()).and_then(|frame| flip(x, frame.values(), frame.row()))
        })
    }
}

/// Half of the time, reverses the order of the pieces within each run of values.
fn flip(x: &NDArray, run: usize, piece: usize) -> Result<NDArray> {
    if !happens(0.5)? {
        return Ok(x.clone());
    }
    host::read(x, |view| {
        with_stored!(view.dtype(), T => {
            let values = typed::<T>(view.bytes());
            host::make_stored(view.shape(), view.dtype(), |out: &mut [T]| {
                out.chunks_mut(run).zip(values.chunks(run)).for_each(|(out, run)| reverse(out, run, piece));
            })
        })
    })
}

fn reverse<T: Element>(out: &mut [T], run: &[T], piece: usize) {
    fn pixels<T: Element, const CHANNELS: usize>(out: &mut [T], run: &[T]) {
        let reversed = run.as_chunks::<CHANNELS>().0.iter().rev();
        out.as_chunks_mut().0.iter_mut().zip(reversed).for_each(|(out, pixel)| *out = *pixel);
    }
    // Copying a length that is not known beforehand would be a call for each pixel.
    match piece {
        1 => pixels::<T, 1>(out, run),
        3 => pixels::<T, 3>(out, run),
        _ => out.chunks_mut(piece).zip(run.rchunks(piece)).for_each(|(out, piece)| out.copy_from_slice(piece)),
    }
}
