//! Memory as the system hands it out.

use std::ops::DerefMut;
use std::panic::{RefUnwindSafe, UnwindSafe};

use bytemuck::{Pod, Zeroable};
use memmap2::{MmapMut, MmapOptions};

use crate::context::Context;
use crate::cuda::{DeviceMemory, Gpu};
use crate::spare;

/// From this size on a block is mapped by itself, so that freeing it really shrinks the process. AddressSanitizer
/// guards only the ends of the heap's blocks.
const MAPPED_FROM: usize = if cfg!(asan) { usize::MAX } else { 128 << 10 };
const HUGE_PAGE: usize = 2 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct CacheLine([u8; 64]);

/// What a block is for, which decides the size of its pages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Kernels go over it again and again, so it gets huge pages.
    Work,
    /// A file is about to be read into it. A virtual machine that returns idle memory to its host takes five times as
    /// long to supply huge pages as small ones, which would be most of a program's start.
    Load,
}

impl Purpose {
    /// Whether a block of this size is as good for any work as a new one would be.
    pub(crate) fn is_worth_keeping(self, bytes: usize) -> bool {
        self == Self::Work || bytes < HUGE_PAGE
    }
}

/// Host memory that something other than a pool has provided, and gets back when this is dropped.
pub trait Foreign: DerefMut<Target = [u8]> + Send + Sync + UnwindSafe + RefUnwindSafe + 'static {}

impl<T: DerefMut<Target = [u8]> + Send + Sync + UnwindSafe + RefUnwindSafe + 'static> Foreign for T {}

/// Bytes that start on a cache line, unless they are foreign. Those of the host are initialised.
pub(crate) enum Block {
    Heap(Box<[CacheLine]>),
    Mapped(MmapMut, Purpose),
    Device(DeviceMemory),
    Foreign(Box<dyn Foreign>),
}

impl Block {
    pub(crate) fn allocate(context: Context, bytes: usize, purpose: Purpose) -> Option<Self> {
        if context.is_gpu() {
            return DeviceMemory::allocate(Gpu::of(context).ok()?, bytes).map(Self::Device);
        }
        if bytes < MAPPED_FROM {
            let lines = bytes.div_ceil(size_of::<CacheLine>());
            return bytemuck::allocation::try_zeroed_slice_box(lines).ok().map(Self::Heap);
        }
        if !spare::leaves_enough(bytes) {
            return None;
        }
        if purpose == Purpose::Load {
            return MmapOptions::new().len(bytes).populate().map_anon().ok().map(|map| Self::Mapped(map, purpose));
        }
        let map = MmapMut::map_anon(bytes).ok()?;
        if bytes >= HUGE_PAGE {
            // Only a hint: huge pages save page faults and TLB misses where the system has them.
            #[cfg(target_os = "linux")]
            let _ = map.advise(memmap2::Advice::HugePage);
        }
        Some(Self::Mapped(map, purpose))
    }

    pub(crate) fn is_worth_keeping(&self) -> bool {
        !matches!(self, Self::Mapped(map, purpose) if !purpose.is_worth_keeping(map.len()))
    }

    /// Empty on a device.
    pub(crate) fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(lines) => bytemuck::cast_slice(lines),
            Self::Mapped(map, _) => map,
            Self::Device(_) => &[],
            Self::Foreign(memory) => memory,
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(lines) => bytemuck::cast_slice_mut(lines),
            Self::Mapped(map, _) => map,
            Self::Device(_) => &mut [],
            Self::Foreign(memory) => memory,
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        if let Self::Device(memory) = self { memory.bytes() } else { self.bytes().len() }
    }
}

impl Default for Block {
    fn default() -> Self {
        Self::Heap(Box::default())
    }
}
