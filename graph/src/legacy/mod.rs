//! Every upgrade of what older versions of MXNet wrote.

mod gates;
mod old_pooling;
pub(crate) mod open_batch;
pub(crate) mod pooling_v1;
