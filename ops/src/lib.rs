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

#![forbid(unsafe_code)]

mod array;
mod attributes;
mod call;
pub mod custom;
mod derived;
mod execute;
mod expansion;
mod gpu_work;
mod gradient;
pub mod integers;
mod invoke;
pub mod kernel;
pub mod launch;
pub mod op;
pub mod operator;
mod overwrite;
mod packed;
mod parse;
pub mod random;
mod registry;
pub mod routine;
mod rows;
mod snapshot;
mod sparse;
mod support;
mod transfer;

pub use array::{Array, Loan, wait_all};
pub use mxrs_base::{Error, Precision, Result};
pub use mxrs_cpu::instruction_set;
pub use mxrs_cuda::allow_tf32;
pub use operator::Op;
#[doc(hidden)]
pub use rows::{Delta, Rows};
pub use snapshot::Snapshot;
pub use sparse::{Adjacency, Sampling, SparseArray};
