//! The kernels of array arithmetic, indexing and ordering.

pub mod gather;
pub mod lines;
pub mod lookup;
pub mod product;
pub mod selection;
pub mod special;
