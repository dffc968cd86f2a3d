//! What each of MXNet's operators means and how it runs, on arrays that the engine keeps in order.
//!
//! ```
//! use mxrs_ops::{Array, Op, op};
//! use mxrs_storage::Context;
//!
//! let x = Array::from_slice(&[1.0f32, -2.0, 3.0, -4.0], [1, 1, 2, 2], Context::cpu(0))?;
//! let typed = Op::from(op::Pooling::new().kernel([2, 1]));
//! let named = Op::parse("Pooling", [("kernel", "(2, 1)")])?;
//! for pooling in [typed, named] {
//!     assert_eq!(pooling.invoke(&[&x])?[0].to_vec::<f32>()?, [3.0, -2.0]);
//! }
//! # Ok::<(), mxrs_ops::Error>(())
//! ```

mod array;
mod attributes;
mod call;
#[allow(unsafe_code)]
mod cpu;
mod cuda;
pub mod custom;
mod derived;
mod error;
mod execute;
mod expansion;
mod gradient;
mod helpers;
mod integers;
mod invoke;
mod launch;
mod lowering;
pub mod op;
mod operator;
mod parse;
pub mod random;
mod registry;
mod rewrite;
mod routine;
mod sparse;
mod transfer;

pub use array::{Array, wait_all};
pub use cpu::simd::instruction_set;
pub use cuda::allow_tf32;
pub use error::{Error, Result};
pub use operator::Op;
pub use sparse::SparseArray;

/// What the crates above need to compile graphs and to differentiate. Not for users.
#[doc(hidden)]
pub mod internal {
    pub use crate::attributes::{Attribute, Attributes};
    pub use crate::call::Call;
    pub use crate::cpu::machine::{cache_bytes, peak_flops};
    pub use crate::cuda::device::{Compiler, Memory, Queue};
    pub use crate::cuda::{Expression, Work, fused, is_tf32_allowed};
    pub use crate::gradient::Gradient;
    pub use crate::helpers::{lock, some_of, with_value};
    pub use crate::integers::{check_filling, holds, integer_range};
    pub use crate::launch::{Launch, Team};
    pub use crate::op::operators;
    pub use crate::operator::{Banded, ChannelsLast, Expansion, Operator, Prepacked, Slot, Specs, Thinned};
    pub use crate::registry::Listed;
    pub use crate::rewrite::{Among, Prologue, Stage};
    pub use crate::routine::{Operand, Routine};
}
