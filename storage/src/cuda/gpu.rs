//! One GPU, with the stream that all its work goes through.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt::Display;
use std::ptr::null_mut;
use std::sync::{RwLock, TryLockError};

use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};
use cudarc::driver::sys::{CUcontext, CUstream, CUstream_flags};
use mxrs_engine::fork;

use super::driver::{Api, Driver};
use super::exit::{self, Call};
use super::libraries::Libraries;
use crate::context::Context;
use crate::error::{Error, Result};

/// A GPU that is ready for work. It is never closed.
pub struct Gpu {
    context: Context,
    name: String,
    capability: u32,
    handle: CUcontext,
    stream: CUstream,
    libraries: Libraries,
    /// Written while the stream is recorded into a graph, which a wait or an allocation would spoil.
    recording: RwLock<()>,
}

// SAFETY: the driver lets any thread use a context and a stream, and these live as long as the process.
unsafe impl Send for Gpu {}
// SAFETY: as above.
unsafe impl Sync for Gpu {}

static OPEN: RwLock<BTreeMap<Context, &'static Gpu>> = RwLock::new(BTreeMap::new());

impl Context {
    /// Says why arrays cannot live on this device, if they cannot. The first check of a GPU loads NVIDIA's libraries.
    pub fn check(self) -> Result<()> {
        if self.is_gpu() { Gpu::of(self).map(drop) } else { Ok(()) }
    }
}

impl Gpu {
    /// The first call opens it.
    pub fn of(context: Context) -> Result<&'static Self> {
        exit::guard_main_thread();
        if let Some(gpu) = fork::read(&OPEN).get(&context) {
            return Driver::get().map(|_| *gpu).map_err(|reason| gpu.failure(reason));
        }
        let mut open = fork::write(&OPEN);
        if let Some(gpu) = open.get(&context) {
            return Ok(gpu);
        }
        let refused =
            |reason| Error::Device { device: context.to_string(), reason: format!("{reason}, or use a cpu context") };
        let gpu = Box::leak(Box::new(Self::open(context).map_err(refused)?));
        exit::guard_exit();
        Ok(*open.entry(context).or_insert(gpu))
    }

    /// How many this machine has. Without NVIDIA's driver that is none.
    pub fn count() -> u32 {
        Driver::get().map_or(0, |driver| driver.devices)
    }

    /// Those that this process has opened.
    pub fn all_open() -> Vec<&'static Self> {
        fork::read(&OPEN).values().copied().filter(|_| Driver::get().is_ok()).collect()
    }

    fn open(context: Context) -> Result<Self, String> {
        let _call = Call::begin().ok_or("the process is exiting")?;
        let driver = Driver::get()?;
        match driver.devices {
            0 => return Err("the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES".into()),
            1 if context.id() > 0 => return Err("this machine has only one GPU; use gpu(0)".into()),
            count if context.id() >= count => {
                return Err(format!("this machine has {count} GPUs; use gpu(0) to gpu({})", count - 1));
            }
            _ => {}
        }
        let cu = &driver.api;
        let checked = |status| {
            cu.outcome(status)
                .map_err(|reason| format!("it does not start ({reason}); check with nvidia-smi that it is free"))
        };
        let (mut device, mut name, mut major, mut minor) = (0, [0u8; 256], 0, 0);
        // SAFETY: the driver has started, the number is in range, and each call writes only what it is pointed to.
        unsafe {
            checked((cu.cuDeviceGet)(&mut device, context.id() as i32))?;
            checked((cu.cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as i32 - 1, device))?;
            checked((cu.cuDeviceGetAttribute)(&mut major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))?;
            checked((cu.cuDeviceGetAttribute)(&mut minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device))?;
        }
        let capability = (10 * major + minor).unsigned_abs();
        let libraries = Libraries::load(driver.cuda, capability)?;
        let (mut handle, mut stream) = (null_mut(), null_mut());
        // SAFETY: as above.
        unsafe {
            checked((cu.cuDevicePrimaryCtxRetain)(&mut handle, device))?;
            checked((cu.cuCtxSetCurrent)(handle))?;
            checked((cu.cuStreamCreate)(&mut stream, CUstream_flags::CU_STREAM_NON_BLOCKING as u32))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
        Ok(Self { context, name, capability, handle, stream, libraries, recording: RwLock::default() })
    }

    /// How users name it.
    pub fn context(&self) -> Context {
        self.context
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Such as 90 for `sm_90`.
    pub fn capability(&self) -> u32 {
        self.capability
    }

    /// Its one stream.
    pub fn stream(&self) -> CUstream {
        self.stream
    }

    /// The libraries that suit it.
    pub fn libraries(&self) -> &Libraries {
        &self.libraries
    }

    /// An error that names this GPU.
    pub fn failure(&self, reason: impl Display) -> Error {
        Error::Device { device: self.context.to_string(), reason: reason.to_string() }
    }

    /// Runs `calls` into NVIDIA's libraries, with this GPU as the thread's current one.
    pub fn enter<R>(&self, calls: impl FnOnce(&Api) -> R) -> Result<R> {
        let _call = Call::begin().ok_or_else(|| self.failure("the process is exiting"))?;
        let cu = &Driver::get().map_err(|reason| self.failure(reason))?.api;
        // SAFETY: the context lives as long as the process.
        cu.outcome(unsafe { (cu.cuCtxSetCurrent)(self.handle) }).map_err(|reason| self.failure(reason))?;
        Ok(calls(cu))
    }

    /// [`enter`](Self::enter) for one call to the driver. An error says that `what` failed.
    pub fn call(&self, what: &str, call: impl FnOnce(&Api) -> u32) -> Result<()> {
        self.outcome(what, self.enter(call)?)
    }

    /// A status of the driver's as a result.
    pub fn outcome(&self, what: &str, status: u32) -> Result<()> {
        let cu = &Driver::get().map_err(|reason| self.failure(reason))?.api;
        cu.outcome(status).map_err(|reason| self.failure(format!("{what} failed ({reason})")))
    }

    /// Waits for all that is in the stream.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as the process.
        self.unrecorded(|| self.call("its work", |cu| unsafe { (cu.cuStreamSynchronize)(self.stream) }))
    }

    /// Runs `record`, which must not wait or allocate, while no other thread does either.
    pub fn recording<R>(&self, record: impl FnOnce() -> R) -> R {
        let _alone = fork::write(&self.recording);
        record()
    }

    /// Only a thread that has the stream to itself can rely on the answer.
    pub fn is_recording(&self) -> bool {
        matches!(self.recording.try_read(), Err(TryLockError::WouldBlock))
    }

    pub(super) fn unrecorded<R>(&self, work: impl FnOnce() -> R) -> R {
        let _shared = fork::read(&self.recording);
        work()
    }
}
