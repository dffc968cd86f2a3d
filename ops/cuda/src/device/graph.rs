//! Launches that are recorded once, and then started all together.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUgraphExec, CUstreamCaptureMode};
use mxrs_base::Result;
use mxrs_storage::cuda::Gpu;

use super::Queue;
use super::library::call_insisting;

/// A CUDA graph, with the addresses that it was recorded with.
pub struct Graph {
    gpu: &'static Gpu,
    handle: CUgraphExec,
}

// SAFETY: the driver lets any one thread at a time use a graph.
unsafe impl Send for Graph {}

impl Graph {
    /// Records what `launch` puts into the stream, and runs none of it. Those very commands must have run before, so
    /// that nothing is left to compile, to time or to allocate.
    pub fn record(queue: &mut Queue, launch: impl FnOnce(&mut Queue) -> Result<()>) -> Result<Self> {
        /// Ends the recording even if `launch` panics.
        struct Recording(&'static Gpu, sys::CUgraph);
        impl Recording {
            fn end(&mut self) -> Result<()> {
                // SAFETY: it only writes the handle. Without a recording it fails, and changes nothing.
                Ok(self
                    .0
                    .call("recording a graph", |cu| unsafe { (cu.cuStreamEndCapture)(self.0.stream(), &mut self.1) })?)
            }
        }
        impl Drop for Recording {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    let _ = self.end();
                }
                if !self.1.is_null() {
                    // SAFETY: nothing else has the handle, and an instance does not need its graph.
                    let _ = self.0.call("freeing a graph", |cu| unsafe { (cu.cuGraphDestroy)(self.1) });
                }
            }
        }

        let (gpu, mut handle) = (queue.gpu(), null_mut());
        let recording = gpu.recording(|| -> Result<_> {
            let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
            // SAFETY: the stream lives as long as the process.
            gpu.call("recording a graph", |cu| unsafe { (cu.cuStreamBeginCapture_v2)(gpu.stream(), mode) })?;
            let mut recording = Recording(gpu, null_mut());
            launch(queue).and(recording.end()).map(|()| recording)
        })?;
        // SAFETY: the graph is whole, and only the handle is written.
        call_insisting(gpu, "preparing a graph", |cu| unsafe {
            (cu.cuGraphInstantiateWithFlags)(&mut handle, recording.1, 0)
        })?;
        Ok(Self { gpu, handle })
    }

    /// The memory at the recorded addresses must be what the commands may use now.
    pub fn launch(&self, _: &mut Queue) -> Result<()> {
        // SAFETY: the handle lives until this value is dropped.
        call_insisting(self.gpu, "launching a graph", |cu| unsafe {
            (cu.cuGraphLaunch)(self.handle, self.gpu.stream())
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _ = self.gpu.synchronize();
        // SAFETY: nothing else has the handle, and its last launch has ended.
        let _ = self.gpu.call("freeing a graph", |cu| unsafe { (cu.cuGraphExecDestroy)(self.handle) });
    }
}
