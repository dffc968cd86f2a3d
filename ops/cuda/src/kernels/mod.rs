//! The algorithms that take more than an expression. Each adds commands to a [`Work`](super::Work).
//!
//! The `.cuh` files are parts of generated kernels, and the `.cu` files are whole ones.

pub mod batch_norm;
pub mod convolution;
pub mod epilogue;
pub mod lookup;
pub mod optimizer;
pub mod pooling;
pub mod resample;
pub mod rnn;
pub mod row_norm;
pub mod softmax;
mod windows;
