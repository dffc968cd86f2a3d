//! Asks the NVIDIA driver, if there is one, what devices it has.

use cudarc::driver::{CudaContext, sys};

#[allow(unsafe_code)]
pub(crate) fn device_count() -> Result<u32, String> {
    // cudarc panics on a missing library, so look first.
    // SAFETY: this only loads NVIDIA's driver library, whose initialisers have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err("no NVIDIA driver is installed".into());
    }
    match CudaContext::device_count() {
        Ok(count) => Ok(count.unsigned_abs()),
        Err(error) => Err(format!("the NVIDIA driver does not start ({:?})", error.0)),
    }
}
