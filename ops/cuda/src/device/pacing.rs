//! Keeps the host from running far ahead of a GPU.
//!
//! To the engine a job is done once its commands are in the stream. So the device's thread waits here while too many of
//! those are unfinished, the engine's backlog fills behind it, and pushes block as they do on a CPU.

use std::collections::VecDeque;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUresult};
use mxrs_base::Result;
use mxrs_storage::cuda::Gpu;

use super::library::call_insisting;

/// A mark follows so many jobs, or jobs that hold so many bytes.
const JOBS_TO_A_MARK: usize = 64;
const BYTES_TO_A_MARK: usize = 256 << 20;
/// Several, so that the GPU still has work when the wait for the oldest ends.
const MOST_MARKS: usize = 8;

/// A point in the stream. It is never destroyed, and one that was never recorded has passed.
pub(super) struct Event {
    gpu: &'static Gpu,
    handle: CUevent,
}

impl Event {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let (mut handle, flags) =
            (null_mut(), CUevent_flags::CU_EVENT_DISABLE_TIMING as u32 | CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32);
        // SAFETY: it only writes the handle.
        call_insisting(gpu, "making an event", |cu| unsafe { (cu.cuEventCreate)(&mut handle, flags) })?;
        Ok(Self { gpu, handle })
    }

    pub(super) fn record(&self) -> Result<()> {
        // SAFETY: the event and the stream live as long as the process.
        Ok(self.gpu.call("its work", |cu| unsafe { (cu.cuEventRecord)(self.handle, self.gpu.stream()) })?)
    }

    pub(super) fn has_passed(&self) -> Result<bool> {
        // SAFETY: as above.
        match self.gpu.enter(|cu| unsafe { (cu.cuEventQuery)(self.handle) })? {
            status if status == CUresult::CUDA_ERROR_NOT_READY as u32 => Ok(false),
            status => Ok(self.gpu.outcome("its work", status).map(|()| true)?),
        }
    }

    pub(super) fn wait(&self) -> Result<()> {
        // SAFETY: as above.
        Ok(self.gpu.call("its work", |cu| unsafe { (cu.cuEventSynchronize)(self.handle) })?)
    }
}

pub(super) struct Pacing {
    gpu: &'static Gpu,
    /// Oldest first.
    marks: VecDeque<Event>,
    /// The jobs since the last mark, and their bytes.
    unmarked: (usize, usize),
}

impl Pacing {
    pub(super) fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, marks: VecDeque::new(), unmarked: (0, 0) }
    }

    /// Counts a job whose commands are in the stream.
    pub(super) fn count(&mut self, bytes: usize) -> Result<()> {
        self.unmarked = (self.unmarked.0 + 1, self.unmarked.1.saturating_add(bytes));
        if self.unmarked.0 < JOBS_TO_A_MARK && self.unmarked.1 < BYTES_TO_A_MARK {
            return Ok(());
        }
        self.unmarked = (0, 0);
        if self.marks.len() < MOST_MARKS {
            self.marks.push_front(Event::new(self.gpu)?);
        }
        self.marks.rotate_left(1);
        let mark = &self.marks[self.marks.len() - 1];
        mark.wait().and_then(|()| mark.record())
    }
}
