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
mod cut;
mod elementwise;
mod formulas;
mod fuse;
mod gradient;
mod graph;
mod in_place;
mod job;
mod join;
mod layout;
mod levels;
mod nested;
mod pieces;
mod plan;
mod pool_order;
mod precision;
mod prepack;
mod program;
mod run;
mod scales;
mod schedule;
mod strides;

pub use compile::{PlanInput, PlanOptions};
pub use graph::{Builder, Graph, Value};
pub use nested::{Frame, Nested};
pub use plan::{Plan, Saved};
pub use run::PlanStats;
