//! The CPU kernels. They work on slices and know nothing about operators or the arrays that hold the data.

pub(crate) mod channels;
pub(crate) mod conv;
mod elementary;
pub(crate) mod elementwise;
pub(crate) mod layout;
pub(crate) mod machine;
mod matmul;
pub(crate) mod memory;
pub(crate) mod norm;
pub(crate) mod number;
pub(crate) mod optimizer;
pub(crate) mod pooling;
mod random;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod row_norm;
pub(crate) mod rows;
pub(crate) mod sampler;
pub(crate) mod sequence;
pub(crate) mod simd;
pub(crate) mod softmax;
pub(crate) mod strided;
pub(crate) mod tensor;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod window;
