//! NVIDIA GPUs: their driver, their libraries and their memory. For sibling crates.

mod cudnn;
mod driver;
mod exit;
mod gpu;
mod libraries;
mod library;
mod memory;
mod search;

pub use driver::Api;
pub use exit::guard_exit;
pub use gpu::Gpu;
pub use libraries::Libraries;
pub use library::Library;
pub use memory::DeviceMemory;
