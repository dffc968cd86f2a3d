//! The list of commands, and the memory that they share.

use std::sync::Arc;

use bytemuck::Pod;
use mxrs_base::Result;
use mxrs_storage::DType;

use super::convolution::Convolution;
use super::kernel::Dispatch;
use super::product::Gemm;
use super::tensor::{Home, Place, Tensor};

/// What every operand, and every piece of scratch memory, starts on a multiple of.
pub const ALIGNMENT: usize = 16;

const SCRATCH_ALIGNMENT: usize = 256;

/// No kernel reports this, which is a NaN.
pub const NO_FAULT: u64 = u64::MAX;

pub enum Command {
    Dispatch(Dispatch),
    Copy {
        from: Place,
        to: Place,
        bytes: usize,
    },
    Zero {
        at: Place,
        bytes: usize,
    },
    /// The places are those of cuBLAS's A, B and C.
    Multiply(Gemm, [Place; 3]),
    /// The places are those of the input, the weights and the output, whichever the pass writes.
    Convolve {
        problem: Convolution,
        places: [Place; 3],
        direct: Dispatch,
    },
}

/// Says what is wrong with a value that a kernel reported.
pub type Complaint = Arc<dyn Fn(f64) -> String + Send + Sync>;

/// The commands that compute one operator's outputs.
#[derive(Default)]
pub struct Work {
    pub commands: Vec<Command>,
    pub scratch_bytes: usize,
    /// Bytes that are sent to the GPU before each run.
    pub notes: Vec<u8>,
    /// Where in the notes the random stream goes.
    pub stream_at: Option<usize>,
    /// Where in the notes kernels report bad values.
    pub checks: Vec<(usize, Complaint)>,
    pub needs_host: bool,
    /// Says that the operator which is being added has no kernels of its own.
    pub goes_by_definition: bool,
    pub(crate) tf32: bool,
}

impl Work {
    pub fn new(tf32: bool) -> Self {
        Self { tf32, ..Self::default() }
    }

    /// Whether the operator has no kernels for these inputs, and runs on copies in host memory.
    pub fn needs_host(&self) -> bool {
        self.needs_host
    }

    pub fn through_host() -> Self {
        Self { needs_host: true, ..Self::default() }
    }

    /// Has the operator run as its view, its expression or its expansion, or else through the host.
    pub fn go_by_definition(&mut self) -> Result<()> {
        self.goes_by_definition = true;
        Ok(())
    }

    pub fn go_through_host(&mut self) -> Result<()> {
        self.needs_host = true;
        Ok(())
    }

    /// Memory that lasts until the operator is done.
    pub fn scratch(&mut self, shape: &[usize], dtype: DType) -> Tensor {
        let tensor = Tensor::dense(Home::Scratch, self.scratch_bytes, shape, dtype);
        let bytes = tensor.size().saturating_mul(dtype.size()).saturating_add(SCRATCH_ALIGNMENT - 1);
        self.scratch_bytes = self.scratch_bytes.saturating_add(bytes - bytes % SCRATCH_ALIGNMENT);
        tensor
    }

    /// Puts a few values where kernels can read them.
    pub(crate) fn note<T: Pod>(&mut self, values: &[T]) -> Place {
        let offset = self.notes.len();
        self.notes.extend_from_slice(bytemuck::cast_slice(values));
        self.notes.resize(self.notes.len().next_multiple_of(ALIGNMENT), 0);
        Place { home: Home::Notes, offset }
    }

    pub(super) fn stream(&mut self) -> Place {
        let offset = self.stream_at.unwrap_or_else(|| self.note(&[0u64; 2]).offset);
        Place { home: Home::Notes, offset: *self.stream_at.insert(offset) }
    }

    pub(super) fn fault(&mut self, complaint: Complaint) -> Place {
        let place = self.note(&[NO_FAULT]);
        self.checks.push((place.offset, complaint));
        place
    }

    pub(crate) fn dispatch(&mut self, dispatch: Dispatch) {
        self.needs_host |= !dispatch.fits();
        self.commands.push(Command::Dispatch(dispatch));
    }
}
