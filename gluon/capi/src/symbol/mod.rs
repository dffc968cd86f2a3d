//! Symbols as MXNet's front ends build them: nodes that are made empty, get their inputs later, and keep any attribute
//! as it was given.

mod compose;
mod cutting;
mod graph;
mod json;
mod node;
mod partial;
mod probe;
mod shapes;
mod types;

pub use graph::{Graph, Placed};
pub use node::{Body, Symbol};
pub use partial::Partial;
pub use shapes::infer_shapes;
pub use types::{infer_types, settle_types};
