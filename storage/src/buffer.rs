use std::fmt;
use std::ops::{Deref, DerefMut};

use crate::block::{Block, Foreign, Purpose};
use crate::context::Context;
use crate::error::Result;
use crate::poison;
use crate::pool::{Pool, SHARE};

/// Bytes from a device's pool, aligned to 64. They go back to the pool when the buffer is dropped.
///
/// The host cannot read a GPU's memory, so as a slice such a buffer is empty.
pub struct Buffer {
    block: Block,
    len: usize,
    pool: &'static Pool,
    share: usize,
}

impl Buffer {
    /// A buffer whose contents are whatever its memory last held.
    ///
    /// When the system refuses, the pool releases its cache and tries once more.
    pub fn new(context: Context, len: usize) -> Result<Self> {
        Self::for_purpose(context, len, Purpose::Work)
    }

    pub(crate) fn for_purpose(context: Context, len: usize, purpose: Purpose) -> Result<Self> {
        let (pool, share) = (Pool::of(context), SHARE.get());
        let block = pool.take(share, len, purpose)?;
        poison::allow_only(block.bytes(), len);
        Ok(Self { block, len, pool, share })
    }

    /// A buffer on `cpu(0)` that is this very memory, such as another library's array. It counts in no pool, and need
    /// only be aligned for the elements that it is read as.
    pub fn foreign(memory: impl Foreign) -> Self {
        let (len, pool) = (memory.len(), Pool::of(Context::default()));
        Self { block: Block::Foreign(Box::new(memory)), len, pool, share: 0 }
    }

    /// Whether it is [foreign](Self::foreign), so that others may change its bytes at any time.
    pub fn is_foreign(&self) -> bool {
        matches!(self.block, Block::Foreign(_))
    }

    /// The device that holds the bytes.
    pub fn context(&self) -> Context {
        self.pool.context
    }

    /// Its length, on any device.
    pub fn size(&self) -> usize {
        self.len
    }

    /// Where it starts in a GPU's memory, if it is there.
    ///
    /// All work on a GPU goes through one stream. So the pool may hand these bytes out again once the last work on
    /// them is queued, and need not wait until that is done.
    #[doc(hidden)]
    pub fn device_address(&self) -> Option<u64> {
        if let Block::Device(memory) = &self.block { Some(memory.address()) } else { None }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.block.bytes().get(..self.len).unwrap_or_default()
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.block.bytes_mut().get_mut(..self.len).unwrap_or_default()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.is_foreign() {
            return;
        }
        poison::allow_only(self.block.bytes(), 0);
        self.pool.give_back(self.share, std::mem::take(&mut self.block), self.len);
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.len, self.context())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(asan)]
    #[test]
    #[ignore = "the sanitizer must stop it, which `cargo xtask sanitize` checks"]
    fn an_overrun_within_a_block() {
        let buffer = Buffer::new(Context::cpu(2), 100).unwrap();
        std::hint::black_box(std::hint::black_box(buffer.block.bytes())[buffer.len()]);
    }

    #[cfg(not(asan))]
    #[test]
    fn a_large_block_that_a_file_was_read_into_is_exact_and_is_released() {
        let context = Context::cpu(1);
        for (bytes, purpose, kept) in
            [(1 << 20, Purpose::Load, true), (2 << 20, Purpose::Load, false), (2 << 20, Purpose::Work, true)]
        {
            drop(Buffer::for_purpose(context, bytes, purpose).unwrap());
            let (stats, expected) = (Pool::of(context).stats(), if kept { bytes } else { 0 });
            assert_eq!((stats.cached, stats.reserved), (expected, expected), "{bytes} bytes");
            Pool::of(context).empty_cache();
        }
        let odd = Buffer::for_purpose(context, (4 << 20) + 64, Purpose::Load).unwrap();
        assert_eq!(Pool::of(context).stats().reserved, odd.len());
    }
}
