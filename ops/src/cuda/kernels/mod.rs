//! The algorithms that take more than an expression. Each adds commands to a [`Work`](super::Work).
//!
//! The `.cuh` files are parts of generated kernels, and the `.cu` files are whole ones.

pub(crate) mod batch_norm;
pub(crate) mod convolution;
pub(crate) mod lookup;
pub(crate) mod optimizer;
pub(crate) mod pooling;
pub(crate) mod resample;
pub(crate) mod rnn;
pub(crate) mod row_norm;
pub(crate) mod softmax;
mod stages;
mod windows;
