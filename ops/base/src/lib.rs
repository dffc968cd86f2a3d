//! What the CPU's and the GPU's kernels share: the error, random streams, numbers, and plain descriptions of problems.
//!
//! It is a part of `mxrs-ops`, which re-exports what programs use.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only mxrs's own crates call it, and most fields have the field's own names")]

mod elementary;
pub mod epilogue;
mod error;
pub mod geometry;
mod helpers;
pub mod number;
pub mod optimizer;
mod precision;
pub mod random;

pub use error::{Error, Result};
pub use helpers::{some_of, with_value};
pub use precision::Precision;
