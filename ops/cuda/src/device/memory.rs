use std::marker::PhantomData;

use mxrs_storage::Buffer;

/// Bytes of a buffer on a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Memory<'a> {
    address: u64,
    len: usize,
    buffer: PhantomData<&'a Buffer>,
}

impl<'a> Memory<'a> {
    /// All of a buffer. Of one in host memory it is nothing.
    pub fn of(buffer: &'a Buffer) -> Self {
        let (address, len) = buffer.device_address().map_or((0, 0), |address| (address, buffer.size()));
        Self { address, len, buffer: PhantomData }
    }

    pub fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset.checked_add(len).is_some_and(|end| end <= self.len), "{len} bytes at {offset} leave {self:?}");
        Self { address: self.address + offset as u64, len, ..self }
    }

    /// Where it starts.
    pub fn address(self) -> u64 {
        self.address
    }

    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(self) -> usize {
        self.len
    }
}
