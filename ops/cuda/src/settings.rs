//! What users can choose about work on a GPU.

use std::sync::atomic::{AtomicBool, Ordering};

use mxrs_base::{Error, Result};
use mxrs_engine::fork::Lazy;

pub(super) const DEFAULT_WORKSPACE_BYTES: usize = 1 << 30;

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

static TF32: Lazy<AtomicBool> = Lazy::new(|| is_set("MXRS_GPU_TF32").into());

/// Lets a GPU's float32 products and convolutions round their factors to ten bits, and so use its tensor cores.
///
/// It is off unless `MXRS_GPU_TF32=1` is set. A plan keeps the setting that it was compiled with.
pub fn allow_tf32(allowed: bool) {
    TF32.store(allowed, Ordering::Relaxed);
}

/// See [`allow_tf32`].
pub fn is_tf32_allowed() -> bool {
    TF32.load(Ordering::Relaxed)
}

/// Whether an operator without kernels is an error.
pub fn is_strict() -> bool {
    static STRICT: Lazy<bool> = Lazy::new(|| is_set("MXRS_GPU_STRICT"));
    *STRICT
}

/// The most scratch memory that a convolution's algorithm may ask for, if the user has set that.
pub(super) fn workspace_limit() -> Result<Option<usize>> {
    let Some(text) = std::env::var("MXRS_GPU_WORKSPACE").ok().filter(|text| !text.is_empty()) else { return Ok(None) };
    let wrong = |_| Error::Invalid(format!("MXRS_GPU_WORKSPACE is {text:?}, but must be a whole number of MiB"));
    Ok(Some(text.trim().parse::<usize>().map_err(wrong)?.saturating_mul(1 << 20)))
}
