//! Starts the NVIDIA driver, if there is one.
//!
//! The types are cudarc's, but not the calls. Its loader takes a toolkit's stub before the driver, and panics on a
//! missing symbol, and its enum of statuses lacks those of later drivers.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;

use cudarc::driver::sys::{
    CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent, CUfunction, CUgraph, CUgraphExec, CUmodule,
    CUresult, CUstream, CUstreamCaptureMode,
};
use mxrs_engine::fork::{Lazy, Process};

use super::library::{Library, file_name};

pub(super) const OLDEST_CUDA: i32 = 12;

const STUB_LIBRARY: u32 = CUresult::CUDA_ERROR_STUB_LIBRARY as u32;
const NO_DEVICE: u32 = CUresult::CUDA_ERROR_NO_DEVICE as u32;

crate::cuda_functions! {
    /// The driver's functions. Each gives a status, which is zero for success.
    pub Api {
        cuGetErrorString(u32, *mut *const c_char) -> u32;
        cuInit(c_uint) -> u32;
        cuDeviceGetCount(*mut c_int) -> u32;
        cuDeviceGet(*mut CUdevice, c_int) -> u32;
        cuDeviceGetName(*mut c_char, c_int, CUdevice) -> u32;
        cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice) -> u32;
        cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice) -> u32;
        cuCtxSetCurrent(CUcontext) -> u32;
        cuMemAlloc_v2(*mut CUdeviceptr, usize) -> u32;
        cuMemFree_v2(CUdeviceptr) -> u32;
        cuMemHostAlloc(*mut *mut c_void, usize, c_uint) -> u32;
        cuMemcpyHtoDAsync_v2(CUdeviceptr, *const c_void, usize, CUstream) -> u32;
        cuMemcpyDtoHAsync_v2(*mut c_void, CUdeviceptr, usize, CUstream) -> u32;
        cuMemcpyDtoDAsync_v2(CUdeviceptr, CUdeviceptr, usize, CUstream) -> u32;
        cuMemsetD8Async(CUdeviceptr, u8, usize, CUstream) -> u32;
        cuStreamCreate(*mut CUstream, c_uint) -> u32;
        cuStreamSynchronize(CUstream) -> u32;
        cuStreamBeginCapture_v2(CUstream, CUstreamCaptureMode) -> u32;
        cuStreamEndCapture(CUstream, *mut CUgraph) -> u32;
        cuEventCreate(*mut CUevent, c_uint) -> u32;
        cuEventRecord(CUevent, CUstream) -> u32;
        cuEventQuery(CUevent) -> u32;
        cuEventSynchronize(CUevent) -> u32;
        cuGraphInstantiateWithFlags(*mut CUgraphExec, CUgraph, u64) -> u32;
        cuGraphLaunch(CUgraphExec, CUstream) -> u32;
        cuGraphDestroy(CUgraph) -> u32;
        cuGraphExecDestroy(CUgraphExec) -> u32;
        cuModuleLoadData(*mut CUmodule, *const c_void) -> u32;
        cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> u32;
        cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream,
            *mut *mut c_void, *mut *mut c_void,
        ) -> u32;
    }
}

impl Api {
    /// The driver's own words for a failure.
    pub fn outcome(&self, status: u32) -> Result<(), String> {
        if status == 0 {
            return Ok(());
        }
        let mut text = std::ptr::null();
        // SAFETY: the driver gives a static string that ends in a zero, or null.
        let text = unsafe {
            (self.cuGetErrorString)(status, &mut text);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        };
        Err(format!("error {status}: {}", text.unwrap_or("unknown".into())))
    }
}

pub(super) struct Driver {
    pub(super) api: Api,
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
        let file = file_name("cuda", 1);
        let library = Library::open("driver", Path::new(&file))
            .map_err(|_| format!("no NVIDIA driver is installed; install one for CUDA {OLDEST_CUDA} or later"))?;
        let fails = |status, reason| match status {
            STUB_LIBRARY => format!(
                "the {file} that was found is the CUDA toolkit's stub, and no driver (error {status}); take its \
                 `stubs` folder out of LD_LIBRARY_PATH"
            ),
            _ => format!("the NVIDIA driver does not start ({reason}); check it with nvidia-smi"),
        };
        // The version comes first, since an old driver lacks some of the other functions.
        let (mut version, mut devices) = (0, 0);
        // SAFETY: that is its signature in every driver, and it only writes the number.
        let status =
            unsafe { library.function::<extern "C" fn(&mut c_int) -> u32>("cuDriverGetVersion")?(&mut version) };
        let cuda = version / 1000;
        if status != 0 {
            return Err(fails(status, format!("error {status}")));
        }
        if cuda < OLDEST_CUDA {
            return Err(format!("the NVIDIA driver is for CUDA {cuda}; update it to one for {OLDEST_CUDA} or later"));
        }
        let api = Api::load(&library)?;
        let checked = |status| api.outcome(status).map_err(|reason| fails(status, reason));
        // SAFETY: it has no preconditions.
        match unsafe { (api.cuInit)(0) } {
            NO_DEVICE => {}
            started => {
                checked(started)?;
                // SAFETY: the driver has started, and only writes the number.
                checked(unsafe { (api.cuDeviceGetCount)(&mut devices) })?;
            }
        }
        Ok(Self { api, cuda, devices: devices.unsigned_abs(), process: Process::current() })
    }
}
