//! Copies between the host and a GPU, through pinned memory that the GPU can reach by itself.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr::null_mut;

use mxrs_base::Result;
use mxrs_engine::parallel_chunks;
use mxrs_storage::cuda::Gpu;

use super::Memory;
use super::pacing::Event;

const PIECE_BYTES: usize = 4 << 20;
/// Enough for a large batch of images to be on its way while the step before it runs.
const MOST_PIECES: usize = 32;

/// Pinned memory. It is never freed.
struct Piece {
    bytes: *mut c_void,
    /// Passes when the GPU has done with it.
    released: Event,
}

pub(super) struct Staging {
    gpu: &'static Gpu,
    /// In the order of their last use.
    pieces: VecDeque<Piece>,
}

impl Staging {
    pub(super) fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, pieces: VecDeque::new() }
    }

    /// Returns once `from` has been read, and before it has arrived.
    pub(super) fn upload(&mut self, from: &[u8], to: Memory<'_>) -> Result<()> {
        let gpu = self.gpu;
        for (index, from) in from.chunks(PIECE_BYTES).enumerate() {
            let (piece, to) = (self.free_piece()?, to.part(index * PIECE_BYTES, from.len()));
            // SAFETY: the piece is that long and initialised, and nothing else uses it now.
            copy(from, unsafe { std::slice::from_raw_parts_mut(piece.bytes.cast(), from.len()) });
            // SAFETY: both are that long, and the piece is left alone until its event has passed.
            gpu.call("a copy to it", |cu| unsafe {
                (cu.cuMemcpyHtoDAsync_v2)(to.address(), piece.bytes, from.len(), gpu.stream())
            })?;
            piece.released.record()?;
        }
        Ok(())
    }

    /// Waits for the work that is ahead of it in the stream.
    pub(super) fn download(&mut self, from: Memory<'_>, to: &mut [u8]) -> Result<()> {
        let gpu = self.gpu;
        for (index, to) in to.chunks_mut(PIECE_BYTES).enumerate() {
            let (piece, from) = (self.free_piece()?, from.part(index * PIECE_BYTES, to.len()));
            // SAFETY: both are that long, and nothing else uses the piece now.
            gpu.call("a copy from it", |cu| unsafe {
                (cu.cuMemcpyDtoHAsync_v2)(piece.bytes, from.address(), to.len(), gpu.stream())
            })?;
            gpu.synchronize()?;
            // SAFETY: the copy has filled that many bytes.
            copy(unsafe { std::slice::from_raw_parts(piece.bytes.cast(), to.len()) }, to);
        }
        Ok(())
    }

    /// The piece that has been idle longest, or a new one if even that is in use.
    fn free_piece(&mut self) -> Result<&Piece> {
        let is_busy =
            self.pieces.front().map_or(Ok(true), |oldest| oldest.released.has_passed().map(|passed| !passed))?;
        if is_busy && self.pieces.len() < MOST_PIECES {
            let mut bytes = null_mut();
            // SAFETY: it only writes the address.
            match self.gpu.call("pinning host memory", |cu| unsafe { (cu.cuMemHostAlloc)(&mut bytes, PIECE_BYTES, 0) })
            {
                Ok(()) => {
                    // SAFETY: the allocation is that long.
                    unsafe { bytes.write_bytes(0, PIECE_BYTES) };
                    self.pieces.push_front(Piece { bytes, released: Event::new(self.gpu)? });
                }
                Err(error) if self.pieces.is_empty() => return Err(error.into()),
                Err(_) => {}
            }
        }
        self.pieces.rotate_left(1);
        let piece = &self.pieces[self.pieces.len() - 1];
        piece.released.wait().map(|()| piece)
    }
}

/// One core cannot copy as fast as the bus.
fn copy(from: &[u8], to: &mut [u8]) {
    const PART: usize = 16 << 10;
    parallel_chunks(to, PART, |part, to| to.copy_from_slice(&from[part * PART..][..to.len()]));
}
