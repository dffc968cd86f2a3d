//! A GPU against the CPU. `cargo xtask gpu-simulate` runs these on the simulator, and `gpu-check` on hardware.

mod alone;
#[allow(dead_code)]
#[path = "../../../ops/tests/ops/cases/mod.rs"]
mod cases;
#[allow(dead_code)]
#[path = "../../../ops/tests/ops/common.rs"]
mod common;
mod device;
mod libraries;
mod loading;
mod networks;
mod operators;
mod simulated;

use mxrs_storage::Context;

const GPU: Context = Context::gpu(0);
