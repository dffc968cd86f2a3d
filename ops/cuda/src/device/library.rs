//! What the calls into NVIDIA's libraries share.

use std::ffi::{CStr, c_char};

use cudarc::driver::sys::CUresult;
use mxrs_base::Result;
use mxrs_storage::Pool;
use mxrs_storage::cuda::{Api, Gpu};

/// Makes a call that may take memory outside the pool, as the first use of any kernel does, and gives its status. If
/// that `may_be_shortage`, the pool gives up its cache and the call is made again. The caller holds the GPU's queue.
pub(super) fn insisting(
    gpu: &Gpu,
    may_be_shortage: impl Fn(u32) -> bool,
    mut call: impl FnMut(&Api) -> u32,
) -> Result<u32> {
    let status = gpu.enter(&mut call)?;
    // Freeing waits for the GPU, which a recording forbids.
    if status == 0 || !may_be_shortage(status) || gpu.is_recording() {
        return Ok(status);
    }
    Pool::of(gpu.context()).empty_cache();
    Ok(gpu.enter(call)?)
}

/// [`Gpu::call`], [`insisting`].
pub(super) fn call_insisting(gpu: &Gpu, what: &str, call: impl FnMut(&Api) -> u32) -> Result<()> {
    let status = insisting(gpu, |status| status == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32, call)?;
    Ok(if status == 0 { Ok(()) } else { gpu.outcome(what, status) }?)
}

/// A status of zero is success. Another becomes the library's own words.
pub(super) fn outcome(status: u32, describe: unsafe extern "C" fn(u32) -> *const c_char) -> Result<(), String> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: these functions take any status, and give a static string that ends in a zero.
    let text = unsafe { describe(status).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
    Err(text.map_or_else(|| format!("status {status}"), String::from))
}

/// A factor in the type that cuBLAS and cuDNN expect: f64 for f64 arrays, and otherwise f32.
pub(super) fn factor(value: f64, dtype: mxrs_storage::DType) -> u64 {
    if dtype == mxrs_storage::DType::F64 { value.to_bits() } else { (value as f32).to_bits().into() }
}
