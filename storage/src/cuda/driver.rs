//! Starts the NVIDIA driver, if there is one.

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUresult};
use mxrs_engine::fork::{Lazy, Process};

const OLDEST_CUDA: i32 = 12;

pub(super) struct Driver {
    /// The newest major version of CUDA that it runs.
    pub(super) cuda: i32,
    pub(super) devices: u32,
    process: Process,
}

impl Driver {
    /// The error says what is wrong and what to do.
    pub(super) fn get() -> Result<&'static Self, String> {
        static DRIVER: Lazy<Result<Driver, String>> = Lazy::new(Driver::start);
        let driver = DRIVER.as_ref().map_err(String::clone)?;
        if !driver.process.is_current() {
            return Err("NVIDIA's driver does not outlive a fork; fork before the first use of a GPU".into());
        }
        Ok(driver)
    }

    fn start() -> Result<Self, String> {
        // cudarc panics on a missing library or symbol, so the library and then its version are looked at first.
        // SAFETY: this only loads NVIDIA's driver library, whose initialisers have no preconditions.
        if !unsafe { sys::is_culib_present() } {
            return Err(format!("no NVIDIA driver is installed; install one for CUDA {OLDEST_CUDA} or later"));
        }
        let fails = |reason| format!("the NVIDIA driver does not start ({reason}); check it with nvidia-smi");
        let (mut version, mut devices) = (0, 0);
        // SAFETY: every driver has this function, which only writes the number.
        outcome(unsafe { sys::cuDriverGetVersion(&mut version) }).map_err(fails)?;
        let cuda = version / 1000;
        if cuda < OLDEST_CUDA {
            return Err(format!("the NVIDIA driver is for CUDA {cuda}; update it to one for {OLDEST_CUDA} or later"));
        }
        // SAFETY: it has no preconditions.
        match unsafe { sys::cuInit(0) } {
            CUresult::CUDA_ERROR_NO_DEVICE => {}
            started => {
                outcome(started).map_err(fails)?;
                // SAFETY: the driver has started, and only writes the number.
                outcome(unsafe { sys::cuDeviceGetCount(&mut devices) }).map_err(fails)?;
            }
        }
        Ok(Self { cuda, devices: devices.unsigned_abs(), process: Process::current() })
    }
}

/// The driver's own words for a failure.
pub(super) fn outcome(result: CUresult) -> Result<(), String> {
    if result == CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = std::ptr::null();
    // SAFETY: the driver gives a static string that ends in a zero, or null.
    let text = unsafe {
        sys::cuGetErrorString(result, &mut text);
        (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
    };
    Err(format!("error {}: {}", result as u32, text.unwrap_or("unknown".into())))
}
