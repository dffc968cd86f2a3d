//! Operators on NVIDIA GPUs.
//!
//! An operator describes its [`Work`] from shapes alone, with the algorithms in [`kernels`], and a [`device`] runs it.
//! So all but the last step needs no GPU.

#[allow(unsafe_code)]
pub(crate) mod device;
pub(crate) mod kernels;
pub(crate) mod settings;
pub(crate) mod work;

pub use settings::{allow_tf32, is_tf32_allowed};
pub(crate) use work::{ALIGNMENT, Map, Total};
pub use work::{Expression, Tensor, Work, fused};
