//! A GPU's memory, as the driver hands it out.

use super::driver::Api;
use super::gpu::Gpu;

/// Bytes on a GPU, aligned to 256. Dropping them waits for its work.
pub struct DeviceMemory {
    gpu: &'static Gpu,
    address: u64,
    bytes: usize,
}

impl DeviceMemory {
    pub(crate) fn allocate(gpu: &'static Gpu, bytes: usize) -> Option<Self> {
        let mut address = 0;
        // SAFETY: it only writes the address.
        let allocate = |cu: &Api| unsafe { (cu.cuMemAlloc_v2)(&mut address, bytes.max(1)) };
        gpu.unrecorded(|| gpu.call("allocating", allocate)).ok().map(|()| Self { gpu, address, bytes })
    }

    /// Where it starts.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its length.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // After a failure the GPU runs nothing more, so the memory is as good as unused.
        let _ = self.gpu.synchronize();
        // SAFETY: this value owns the memory, and no work that uses it is left.
        let _ = self.gpu.unrecorded(|| self.gpu.call("freeing", |cu| unsafe { (cu.cuMemFree_v2)(self.address) }));
    }
}
