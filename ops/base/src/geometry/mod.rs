//! The sizes of a kernel's problem, which every device takes in the same form.

mod axis;
mod channels;
mod convolution;
mod pooling;
mod resample;
pub mod rnn;
mod selection;

pub use self::axis::{Axis, Direction};
pub use self::channels::{Channels, Layout};
pub use self::convolution::Geometry;
pub use self::pooling::Divisor;
pub use self::resample::{Border, Sampling, Stretch, Taps};
pub use self::selection::{Selection, dense};

/// An axis of `shape`, where negative numbers count from the end.
pub fn axis_of(axis: isize, shape: &[usize]) -> crate::Result<usize> {
    let from_start = if axis < 0 { shape.len().checked_sub(axis.unsigned_abs()) } else { Some(axis as usize) };
    match from_start {
        Some(axis) if axis < shape.len() => Ok(axis),
        _ => crate::bail!("an array with {} axes has no axis {axis}", shape.len()),
    }
}
