//! MXNet's model zoo.

#![forbid(unsafe_code)]

mod model;
mod networks;

pub use model::{Model, NAMES, get_model};
