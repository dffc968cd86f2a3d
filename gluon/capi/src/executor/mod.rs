//! A symbol that is bound to arrays for its variables, their gradients and its outputs.

mod allocation;
mod passes;

pub use allocation::{Request, Sharing};
pub use passes::{Bound, Executor};
