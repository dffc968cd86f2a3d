//! Scales images and changes their colours. They have their channels last, and hold uint8 or float32.

mod color;
mod frame;
mod resample;

pub use color::{ColorChange, recolor};
pub use frame::{Frame, Level, Window, with_level};
pub use resample::{Interpolation, resample};
