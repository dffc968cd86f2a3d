//! Sums arrays over the GPUs of several processes, by NCCL.
//!
//! When the network fails, no call returns an error: the GPU waits for ever, and NCCL tells only whoever asks. So the
//! communicator never blocks, and each use of it is watched until it has ended.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::sys::CUstream;
use mxrs_base::Result;
use mxrs_storage::cuda::{Gpu, Libraries, guard_exit};
use mxrs_storage::{DType, Pool, cuda_functions};

use super::library::outcome;
use super::pacing::Event;
use super::{Memory, Queue};

/// The numbers of `ncclDataType_t`, `ncclRedOp_t` and `ncclResult_t`.
const FLOAT32: c_int = 7;
const FLOAT64: c_int = 8;
const SUM: c_int = 0;
const IN_PROGRESS: u32 = 7;

/// A wait only yields for so long, since the GPU idles from the end of a sum until that is seen.
const SPIN: Duration = Duration::from_millis(100);
const NAP: Duration = Duration::from_millis(1);

type Handle = *mut c_void;

/// The name by which the ranks of a job find each other.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

/// `ncclConfig_t` as NCCL 2.14 had it. Later ones go by its size and version, and fill in the rest.
#[repr(C)]
struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
}

const NOT_BLOCKING: Config = Config { size: size_of::<Config>(), magic: 0xCAFE_BEEF, version: 21_400, blocking: 0 };

cuda_functions! {
    Functions {
        ncclGetErrorString(u32) -> *const c_char;
        ncclGetUniqueId(*mut UniqueId) -> u32;
        ncclCommInitRankConfig(*mut Handle, c_int, UniqueId, c_int, *const Config) -> u32;
        ncclCommGetAsyncError(Handle, *mut u32) -> u32;
        ncclCommAbort(Handle) -> u32;
        ncclGroupStart() -> u32;
        ncclGroupEnd() -> u32;
        ncclAllReduce(u64, u64, usize, c_int, c_int, Handle, CUstream) -> u32;
    }
}

/// The library and this rank's communicator.
pub struct Nccl {
    gpu: &'static Gpu,
    api: Functions,
    /// Null until it has joined the others, and after a failure.
    handle: Handle,
    summed: Event,
    /// How long the other ranks are waited for.
    timeout: Duration,
}

// SAFETY: any one thread at a time may use a communicator and an event.
unsafe impl Send for Nccl {}

impl Nccl {
    /// `None` unless it is installed.
    pub fn load(queue: &Queue, timeout: Duration) -> Option<Self> {
        let (gpu, api) = (queue.gpu(), Functions::load(&Libraries::nccl()?).ok()?);
        Some(Self { gpu, api, handle: null_mut(), summed: Event::new(gpu).ok()?, timeout })
    }

    /// Whether the call has finished its work.
    fn call(&self, what: &str, call: impl FnOnce() -> u32) -> Result<bool> {
        let finish = |status| {
            if status == IN_PROGRESS { Ok(false) } else { outcome(status, self.api.ncclGetErrorString).map(|()| true) }
        };
        let failure = |reason| self.gpu.failure(format!("{what} failed in NCCL ({reason}); NCCL_DEBUG=WARN says why"));
        Ok(self.gpu.enter(|_| finish(call()))?.map_err(failure)?)
    }

    /// Waits until NCCL has done its part on the host, and `is_done`.
    fn watch(&self, what: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let state = || {
            let mut state = 0;
            // SAFETY: the communicator exists, and only the state is written.
            let asked = unsafe { (self.api.ncclCommGetAsyncError)(self.handle, &mut state) };
            if asked == 0 { state } else { asked }
        };
        let start = Instant::now();
        // In this order, since an error may be what has ended the work.
        while !(is_done()? & self.call(what, state)?) {
            match start.elapsed() {
                waited if waited > self.timeout => {
                    let seconds = self.timeout.as_secs();
                    let reason = format!("{what} has waited {seconds} s in NCCL; MXRS_KVSTORE_TIMEOUT sets that limit");
                    return Err(self.gpu.failure(reason).into());
                }
                waited if waited > SPIN => thread::sleep(NAP),
                _ => thread::yield_now(),
            }
        }
        Ok(())
    }

    /// Ends what the communicator has in the stream, so that the GPU can go on.
    pub fn abort(&mut self) {
        let handle = std::mem::replace(&mut self.handle, null_mut());
        if !handle.is_null() {
            // SAFETY: the communicator exists, and is not used again.
            let _ = self.gpu.enter(|_| unsafe { (self.api.ncclCommAbort)(handle) });
        }
    }

    pub fn unique_id(&self) -> Result<UniqueId> {
        let mut id = UniqueId([0; _]);
        // SAFETY: it only writes the id.
        self.call("naming the job", || unsafe { (self.api.ncclGetUniqueId)(&mut id) }).map(|_| id)
    }

    /// Waits for all the other ranks.
    pub fn join(&mut self, _: &Queue, id: UniqueId, rank: usize, count: usize) -> Result<()> {
        // NCCL takes memory for itself, and one rank alone could not try again.
        Pool::of(self.gpu.context()).empty_cache();
        let (mut handle, join) = (null_mut(), self.api.ncclCommInitRankConfig);
        // SAFETY: it only writes the handle.
        let begun =
            self.call("joining", || unsafe { join(&mut handle, count as c_int, id, rank as c_int, &NOT_BLOCKING) });
        self.handle = handle;
        let joined = begun.and_then(|_| self.watch("joining", || Ok(true)));
        guard_exit();
        joined.inspect_err(|_| self.abort())
    }

    /// Overwrites each array of float32 or float64 with its sum over the ranks, and waits for that.
    pub fn sum(&mut self, queue: &Queue, arrays: &[Memory<'_>], dtype: DType) -> Result<()> {
        const WHAT: &str = "a sum over the ranks";
        if self.handle.is_null() {
            return Err(self.gpu.failure("an earlier sum over the ranks has failed").into());
        }
        let (api, stream) = (&self.api, queue.gpu().stream());
        let stored = if dtype == DType::F64 { FLOAT64 } else { FLOAT32 };
        let sum = |array: &Memory<'_>| {
            let (address, count) = (array.address(), array.len() / dtype.size());
            // SAFETY: the memory holds that many numbers, and NCCL may sum in place.
            unsafe { (api.ncclAllReduce)(address, address, count, stored, SUM, self.handle, stream) }
        };
        let is_failure = |&status: &u32| status != 0 && status != IN_PROGRESS;
        let begun = self.call(WHAT, || {
            // SAFETY: it has no preconditions. A group becomes one launch.
            let started = unsafe { (api.ncclGroupStart)() };
            let failure = arrays.iter().filter(|array| array.len() > 0).map(sum).find(is_failure);
            // SAFETY: it ends that group.
            let ended = unsafe { (api.ncclGroupEnd)() };
            failure.or(Some(started).filter(is_failure)).unwrap_or(ended)
        });
        // The launch is in the stream only once NCCL says so.
        let launched = begun.and_then(|_| self.watch(WHAT, || Ok(true))).and_then(|()| self.summed.record());
        launched.and_then(|()| self.watch(WHAT, || self.summed.has_passed())).inspect_err(|_| self.abort())
    }
}
