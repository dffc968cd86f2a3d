//! mxrs's CPU kernels for 8-bit inference. They work on slices, and know nothing about operators.
//!
//! Activations are unsigned bytes on a [`Grid`], and weights are signed bytes with a scale for each filter. Products
//! are summed exactly in 32 bits. One last step scales the sums, and does whatever else comes before the store.

#![allow(unsafe_code)]
#![allow(missing_docs, reason = "only mxrs's own crates call it, and most fields have the field's own names")]

mod conv;
mod convert;
mod finish;
mod grid;
mod isa;
mod kernels;
mod pool;
#[cfg(test)]
mod tests;
mod weights;

pub use conv::{Convolution, Source};
pub use finish::{Ending, Target, Values};
pub use grid::{Grid, Grids};
pub use kernels::{Kernels, kernels};
pub use pool::Pooling;
pub use weights::{Filter, Packed, quantize_filter};
