//! Proves the GPU code: on a simulator anywhere, and on hardware through a bundle.

pub mod bundle;
mod faults;
pub mod installations;
mod kernels;
pub mod simulate;
mod simulator;
