//! Puts commands into a GPU's stream.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use cudarc::driver::sys::{self, CUfunction};
use mxrs_base::Result;
use mxrs_storage::cuda::{Api, DeviceMemory, Gpu, guard_exit};
use smallvec::SmallVec;

use super::blas::Blas;
use super::dnn::Dnn;
use super::library::call_insisting;
use super::pacing::Pacing;
use super::staging::Staging;
use super::ways::Ways;
use super::{Compiler, Memory, cache};
use crate::work::{Argument, Command, Convolution, Dispatch, Kernel, Place, THREADS};

/// A convolution with its arrays. The addresses are what its commands' places stand for.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub(super) problem: &'a Convolution,
    pub(super) places: [Place; 3],
    pub(super) direct: &'a Dispatch,
    pub(super) address: &'a dyn Fn(Place) -> u64,
}

/// The right to a GPU's stream, and all that its commands need. Libraries start when they are first used.
pub struct Queue {
    gpu: &'static Gpu,
    compiler: Compiler,
    functions: HashMap<Kernel, CUfunction>,
    blas: Option<Blas>,
    dnn: Option<Dnn>,
    pub(super) ways: Ways,
    /// As large as the greediest chosen algorithm needs.
    pub(super) workspace: Option<DeviceMemory>,
    staging: Staging,
    pacing: Pacing,
}

// SAFETY: NVIDIA's handles may be used by any one thread at a time.
unsafe impl Send for Queue {}

impl Queue {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let compiler = gpu
            .enter(|_| Compiler::new(&gpu.libraries().nvrtc, gpu.capability()))?
            .map_err(|reason| gpu.failure(reason))?;
        let (functions, ways, staging, pacing) = (HashMap::new(), Ways::default(), Staging::new(gpu), Pacing::new(gpu));
        Ok(Self { gpu, compiler, functions, blas: None, dnn: None, ways, workspace: None, staging, pacing })
    }

    /// Whose it is.
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    pub fn upload(&mut self, from: &[u8], to: Memory<'_>) -> Result<()> {
        self.staging.upload(from, to)
    }

    pub fn download(&mut self, from: Memory<'_>, to: &mut [u8]) -> Result<()> {
        self.staging.download(from, to)
    }

    /// Copies within the GPU.
    pub fn copy(&mut self, from: Memory<'_>, to: Memory<'_>) -> Result<()> {
        self.copy_bytes(from.address(), to.part(0, from.len()).address(), from.len())
    }

    fn copy_bytes(&mut self, from: u64, to: u64, bytes: usize) -> Result<()> {
        // SAFETY: both callers have checked the lengths.
        let copy = |cu: &Api| unsafe { (cu.cuMemcpyDtoDAsync_v2)(to, from, bytes, self.gpu.stream()) };
        Ok(if bytes == 0 { Ok(()) } else { self.gpu.call("a copy", copy) }?)
    }

    /// Follows each job's last command, and may wait for earlier ones.
    pub fn end_job(&mut self, held_bytes: usize) -> Result<()> {
        self.pacing.count(held_bytes)
    }

    /// `address` must give memory of the sizes that the command's work was planned for. Every tensor's view has been
    /// checked against those, which is what makes the calls here sound.
    pub fn run(&mut self, command: &Command, address: &dyn Fn(Place) -> u64) -> Result<()> {
        let gpu = self.gpu;
        match *command {
            Command::Dispatch(ref dispatch) => self.dispatch(dispatch, address),
            Command::Copy { from, to, bytes } => self.copy_bytes(address(from), address(to), bytes),
            Command::Zero { at, bytes } => {
                // SAFETY: see above.
                Ok(gpu.call("a fill", |cu| unsafe { (cu.cuMemsetD8Async)(address(at), 0, bytes, gpu.stream()) })?)
            }
            Command::Multiply(ref gemm, places) => {
                let blas = started(&mut self.blas, || Blas::new(gpu))?;
                // SAFETY: see above.
                unsafe { blas.multiply(gemm, places.map(address)) }
            }
            Command::Convolve { ref problem, places, ref direct } => {
                self.convolve(Task { problem, places, direct, address })
            }
        }
    }

    pub(super) fn dnn(&mut self) -> Result<&mut Dnn> {
        started(&mut self.dnn, || Dnn::new(self.gpu))
    }

    pub(super) fn dispatch(&mut self, dispatch: &Dispatch, address: &dyn Fn(Place) -> u64) -> Result<()> {
        let (gpu, function, [across, down]) = (self.gpu, self.function(&dispatch.kernel)?, dispatch.grid);
        let word = |argument: &Argument| match *argument {
            Argument::Word(word) => word,
            Argument::Address(place) => address(place),
        };
        let mut words: SmallVec<[_; 64]> = dispatch.arguments.iter().map(word).collect();
        let mut bytes = size_of_val(&words[..]);
        let mut packed: [*mut c_void; 5] = [
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize),
            words.as_mut_ptr().cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize),
            (&raw mut bytes).cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_END_AS_INT as usize),
        ];
        // SAFETY: see `run`. The arguments are copied before the call returns.
        call_insisting(gpu, "launching a kernel", |cu| unsafe {
            (cu.cuLaunchKernel)(
                function,
                across,
                down,
                1,
                THREADS as u32,
                1,
                1,
                0,
                gpu.stream(),
                null_mut(),
                packed.as_mut_ptr(),
            )
        })
    }

    /// Loads a kernel the first time, and compiles it the first time on this machine. It is never unloaded.
    fn function(&mut self, kernel: &Kernel) -> Result<CUfunction> {
        if let Some(&function) = self.functions.get(kernel) {
            return Ok(function);
        }
        let (gpu, source) = (self.gpu, kernel.source());
        let key = format!("{}\n{source}", self.compiler.identity());
        let compile = || -> Result<Vec<u8>> {
            let image = gpu.enter(|_| self.compiler.compile(&source));
            guard_exit();
            Ok(image?.inspect(|image| cache::keep(&key, image)).map_err(|reason| gpu.failure(reason))?)
        };
        let image = cache::recall(&key).map_or_else(compile, Ok)?;
        let (entry, mut module, mut function) =
            (CString::new(kernel.entry).unwrap_or_default(), null_mut(), null_mut());
        // SAFETY: the image is whole, as its digest shows, and the name ends in a zero.
        call_insisting(gpu, "loading a kernel", |cu| unsafe {
            (cu.cuModuleLoadData)(&mut module, image.as_ptr().cast())
        })?;
        // SAFETY: as above.
        call_insisting(gpu, "finding a kernel", |cu| unsafe {
            (cu.cuModuleGetFunction)(&mut function, module, entry.as_ptr())
        })?;
        self.functions.insert(kernel.clone(), function);
        Ok(function)
    }
}

fn started<T>(library: &mut Option<T>, start: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    let started = library.take().map_or_else(start, Ok)?;
    Ok(library.insert(started))
}
