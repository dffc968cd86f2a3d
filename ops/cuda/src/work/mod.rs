//! What one operator asks of a GPU, as data.

mod basics;
mod commands;
mod convolution;
mod expression;
mod fold;
mod geometry;
mod kernel;
mod map;
mod product;
mod tensor;

pub use self::commands::Work;
pub use self::commands::{ALIGNMENT, Command, Complaint, NO_FAULT};
pub use self::convolution::{Convolution, Descriptors, Pass};
pub use self::expression::{Expression, fused};
pub use self::fold::Total;
pub(crate) use self::geometry::{THREADS, blocks};
pub(crate) use self::kernel::{Argument, Dispatch, Kernel, Template};
pub use self::map::Map;
pub(crate) use self::product::Gemm;
pub use self::tensor::Tensor;
pub use self::tensor::{Home, Place};
