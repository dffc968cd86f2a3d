//! A reader that knows how much is left, so that every claim is checked before memory is taken for it.

use std::io::Read;

use super::errors::{cannot_read, invalid};
use crate::error::Result;

pub(super) struct Source<R> {
    reader: R,
    left: u64,
}

impl<R: Read> Source<R> {
    pub(super) fn new(reader: R, length: u64) -> Self {
        Self { reader, left: length }
    }

    pub(super) fn left(&self) -> u64 {
        self.left
    }

    pub(super) fn require(&self, bytes: u64) -> Result<()> {
        if bytes > self.left {
            let left = self.left;
            return Err(invalid(format!("the file is cut off or damaged: {bytes} bytes are needed and {left} remain")));
        }
        Ok(())
    }

    pub(super) fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.require(bytes.len() as u64)?;
        self.left -= bytes.len() as u64;
        self.reader.read_exact(bytes).map_err(cannot_read)
    }

    pub(super) fn bytes(&mut self, count: u64) -> Result<Vec<u8>> {
        self.require(count)?;
        let mut bytes = vec![0; count as usize];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn fixed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32> {
        self.fixed().map(u32::from_le_bytes)
    }

    pub(super) fn i32(&mut self) -> Result<i32> {
        self.fixed().map(i32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64> {
        self.fixed().map(u64::from_le_bytes)
    }

    pub(super) fn i64(&mut self) -> Result<i64> {
        self.fixed().map(i64::from_le_bytes)
    }
}
