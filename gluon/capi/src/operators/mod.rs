//! MXNet's operators by name. Most are those of `mxrs-ops`. The others cannot be steps of a plan, and run eagerly.

mod custom;
mod eager;
mod glue;
mod operation;
mod optimizers;
mod signatures;

pub use custom::register;
pub use operation::{Operation, spare_statistics};
pub use optimizers::is_lazy;
pub use signatures::Signature;
