//! mxrs's CPU kernels. They work on slices, and know nothing about operators or the arrays that hold the data.
//!
//! The tuned ones are written once over a vector trait, and are called through [`Kernels`]. The other modules have the
//! problems that those take, and plain loops that the compiler vectorises.

#![allow(unsafe_code)]
#![allow(missing_docs, reason = "only mxrs's own crates call it, and most fields have the field's own names")]

pub mod activation;
pub mod attention;
mod channels;
pub mod conv;
pub mod decompose;
pub mod elementwise;
pub mod image;
mod kernels;
pub mod layout;
pub mod local_norm;
pub mod machine;
mod matmul;
pub mod memory;
pub mod norm;
mod optimizer;
mod partial_sums;
pub mod pooling;
mod prelu;
pub mod random;
pub mod reduce;
pub mod regions;
pub mod resample;
pub mod row_norm;
pub mod rows;
pub mod sampler;
pub mod sequence;
mod simd;
pub mod softmax;
pub mod strided;
pub mod tensor;
#[cfg(test)]
mod testing;
mod window;

pub use kernels::{Kernels, for_f32, for_f64};
pub use simd::{instruction_set, prefetch};
