//! The kernels of array arithmetic, indexing and ordering.

pub(crate) mod gather;
pub(crate) mod lines;
pub(crate) mod lookup;
pub(crate) mod product;
pub(crate) mod selection;
pub(crate) mod special;
