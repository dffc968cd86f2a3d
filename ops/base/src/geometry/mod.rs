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
