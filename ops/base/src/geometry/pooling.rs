//! The averages of pooling.

use super::axis::Axis;
use crate::number::Number;

/// What the sum over a window is divided by. `pooling.cu` has them in this order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Divisor {
    One,
    /// The elements of the image that it covers.
    Inside,
    /// Those and the padding, but not what a "full" window covers past the padding.
    WithPadding,
}

impl Divisor {
    /// The reciprocal for each window along an axis. A window's weight is the product of its two.
    pub fn weights<T: Number>(self, axis: &Axis) -> Vec<T> {
        let covered = |output: usize| {
            let (start, end) = (output * axis.stride, output * axis.stride + axis.kernel);
            match self {
                Self::One => 1,
                Self::Inside => end.min(axis.pad + axis.input).saturating_sub(start.max(axis.pad)),
                Self::WithPadding => end.min(axis.input + 2 * axis.pad).saturating_sub(start),
            }
        };
        (0..axis.output).map(|output| T::from_f64(1.0 / covered(output).max(1) as f64)).collect()
    }
}
