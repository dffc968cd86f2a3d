//! The data iterators of `mx.io` that MXNet has in its library.

mod augment;
mod batches;
mod kinds;
mod records;
mod tables;

pub use batches::Batches;
pub use kinds::{KINDS, Kind};
