//! MXNet's operators by name. Most are those of `mxrs-ops`. The others cannot be steps of a plan, and run eagerly.

mod calibration;
mod custom;
mod dynamic;
mod eager;
mod images;
mod operation;
mod optimizers;
mod signatures;

pub use custom::register;
pub use images::interpolation;
pub use operation::{Operation, spare_statistics};
pub use optimizers::is_lazy;
pub use signatures::Signature;
