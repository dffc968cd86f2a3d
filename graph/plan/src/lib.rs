//! Compiles a list of steps for fixed shapes: laid out, fused, differentiated, and placed in an arena.
//!
//! It knows no symbols, and no operator by its name. Each pass matches on the [`Kernel`](mxrs_ops::operator::Kernel)
//! that a step lowers to. It is a part of `mxrs-graph`, which re-exports what programs use.

#![forbid(unsafe_code)]

mod arena;
mod attention;
mod bias_gradient;
mod chain;
mod compile;
mod elementwise;
mod fuse;
mod gradient;
mod in_place;
mod job;
mod join;
mod layout;
mod levels;
mod pool_order;
mod precision;
mod prepack;
mod program;
mod run;
mod schedule;
mod strides;

pub use compile::PlanOptions;
pub use program::{Builder, Value};
pub use run::{Plan, PlanInput, PlanStats, Saved};
