//! Every upgrade of what older versions of MXNet wrote.

mod bfloat16;
mod gates;
mod old_pooling;
pub(crate) mod open_batch;
pub(crate) mod pooling_v1;
pub(crate) mod quantized;
