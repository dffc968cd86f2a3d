//! mxrs's kernels for NVIDIA GPUs. It knows nothing about operators.
//!
//! A caller describes its [`Work`] from shapes alone, with the algorithms in [`kernels`], and a [`device`] runs it.
//! So all but the last step needs no GPU.

#![allow(missing_docs, reason = "only mxrs's own crates call it, and most fields have the field's own names")]

#[allow(unsafe_code)]
pub mod device;
pub mod kernels;
pub mod settings;
pub mod work;

pub use settings::{allow_tf32, is_tf32_allowed};
pub use work::{ALIGNMENT, Map, Total};
pub use work::{Expression, Tensor, Work, fused};

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
