//! Loops and branches: the operators `_foreach`, `_while_loop` and `_cond`, whose nodes hold graphs of their own.
//!
//! Each is one step of a plan, and runs a nested plan for each of its subgraphs. Programs make them with
//! `mxrs_autograd::control`, or read them from symbol files.

mod operator;
mod passes;
mod subgraph;
mod wiring;

pub use operator::Control;
pub use subgraph::Subgraph;
pub use wiring::{Flow, Wiring};
