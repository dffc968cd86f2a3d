//! Convolutions, by cuDNN.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use cudarc::cudnn::sys::{
    cudnnConvolutionMode_t as Mode, cudnnDataType_t as Type, cudnnMathType_t as Math, cudnnTensorFormat_t as Format,
};
use cudarc::driver::sys::CUstream;
use mxrs_base::Result;
use mxrs_storage::cuda::{Gpu, guard_exit};
use mxrs_storage::{DType, cuda_functions};

use super::library::{factor, insisting, outcome};
use crate::work::{Convolution, Descriptors, Pass};

type Handle = *mut c_void;
type Descriptor = *mut c_void;
type Ints = *const c_int;
type Factor = *const u64;

cuda_functions! {
    Cudnn {
        cudnnGetVersion() -> usize;
        cudnnGetErrorString(u32) -> *const c_char;
        cudnnCreate(*mut Handle) -> u32;
        cudnnSetStream(Handle, CUstream) -> u32;
        cudnnCreateTensorDescriptor(*mut Descriptor) -> u32;
        cudnnCreateFilterDescriptor(*mut Descriptor) -> u32;
        cudnnCreateConvolutionDescriptor(*mut Descriptor) -> u32;
        cudnnSetTensorNdDescriptor(Descriptor, Type, c_int, Ints, Ints) -> u32;
        cudnnSetFilterNdDescriptor(Descriptor, Type, Format, c_int, Ints) -> u32;
        cudnnSetConvolutionNdDescriptor(Descriptor, c_int, Ints, Ints, Ints, Mode, Type) -> u32;
        cudnnSetConvolutionGroupCount(Descriptor, c_int) -> u32;
        cudnnSetConvolutionMathType(Descriptor, Math) -> u32;
        // Each pass takes the two arrays that it reads, the window, and the array that it writes.
        cudnnGetConvolutionForwardWorkspaceSize(Handle, Descriptor, Descriptor, Descriptor, Descriptor, u32, *mut usize) -> u32;
        cudnnGetConvolutionBackwardDataWorkspaceSize(Handle, Descriptor, Descriptor, Descriptor, Descriptor, u32, *mut usize) -> u32;
        cudnnGetConvolutionBackwardFilterWorkspaceSize(Handle, Descriptor, Descriptor, Descriptor, Descriptor, u32, *mut usize) -> u32;
        cudnnConvolutionForward(Handle, Factor, Descriptor, u64, Descriptor, u64, Descriptor, u32, u64, usize, Factor, Descriptor, u64) -> u32;
        cudnnConvolutionBackwardData(Handle, Factor, Descriptor, u64, Descriptor, u64, Descriptor, u32, u64, usize, Factor, Descriptor, u64) -> u32;
        cudnnConvolutionBackwardFilter(Handle, Factor, Descriptor, u64, Descriptor, u64, Descriptor, u32, u64, usize, Factor, Descriptor, u64) -> u32;
    }
}

/// A handle that works in a GPU's stream, and one set of descriptors that each call sets anew. None is ever destroyed.
pub(super) struct Dnn {
    gpu: &'static Gpu,
    api: Cudnn,
    handle: Handle,
    /// Of the input, the weights and the output.
    arrays: [Descriptor; 3],
    window: Descriptor,
}

/// Which of the input, the weights and the output a pass reads, and then the one that it writes.
fn order(pass: Pass) -> [usize; 3] {
    match pass {
        Pass::Output => [0, 1, 2],
        Pass::Input => [1, 2, 0],
        Pass::Weights => [0, 2, 1],
    }
}

/// Whether a status says only that an algorithm is not for a shape: cuDNN 8's one, or one of cuDNN 9's. Its others of
/// that family mean a missing part, or a driver or a GPU that does not suit it.
fn is_not_for_shape(status: u32) -> bool {
    matches!(status, 9 | 3000..=3004 | 3010..=3012)
}

impl Dnn {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let api = Cudnn::load(&gpu.libraries().cudnn).map_err(|reason| gpu.failure(reason))?;
        let [mut handle, mut input, mut weights, mut output, mut window] = [null_mut(); 5];
        let checked = |status| outcome(status, api.cudnnGetErrorString);
        // SAFETY: it only writes the handle.
        let created = insisting(gpu, |_| true, |_| unsafe { (api.cudnnCreate)(&mut handle) })?;
        // SAFETY: each call writes only its handle, and the stream lives as long as the process.
        let started = gpu.enter(|_| unsafe {
            checked(created)?;
            checked((api.cudnnSetStream)(handle, gpu.stream()))?;
            checked((api.cudnnCreateTensorDescriptor)(&mut input))?;
            checked((api.cudnnCreateFilterDescriptor)(&mut weights))?;
            checked((api.cudnnCreateTensorDescriptor)(&mut output))?;
            checked((api.cudnnCreateConvolutionDescriptor)(&mut window))
        });
        guard_exit();
        let advice = "it may not suit this GPU, or the GPU may be short of memory";
        started?.map_err(|reason| gpu.failure(format!("cuDNN does not start ({reason}); {advice}")))?;
        Ok(Self { gpu, api, handle, arrays: [input, weights, output], window })
    }

    pub(super) fn version(&self) -> Result<usize> {
        // SAFETY: it has no preconditions.
        Ok(self.gpu.enter(|_| unsafe { (self.api.cudnnGetVersion)() })?)
    }

    /// The error is a status.
    fn describe(&self, problem: &Convolution, descriptors: &Descriptors) -> Result<(), u32> {
        let Self { api, arrays: [x, w, y], window, .. } = self;
        let Descriptors { input, output, filter, window: [pads, strides, dilations], groups } = descriptors;
        // The default math would allow TF32.
        let (stored, summed, math) = match problem.dtype {
            DType::F64 => (Type::CUDNN_DATA_DOUBLE, Type::CUDNN_DATA_DOUBLE, Math::CUDNN_DEFAULT_MATH),
            DType::F16 => (Type::CUDNN_DATA_HALF, Type::CUDNN_DATA_FLOAT, Math::CUDNN_TENSOR_OP_MATH),
            DType::BF16 => (Type::CUDNN_DATA_BFLOAT16, Type::CUDNN_DATA_FLOAT, Math::CUDNN_TENSOR_OP_MATH),
            _ if problem.tf32 => (Type::CUDNN_DATA_FLOAT, Type::CUDNN_DATA_FLOAT, Math::CUDNN_DEFAULT_MATH),
            DType::F32 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => {
                (Type::CUDNN_DATA_FLOAT, Type::CUDNN_DATA_FLOAT, Math::CUDNN_FMA_MATH)
            }
        };
        let format = if problem.channels_last { Format::CUDNN_TENSOR_NHWC } else { Format::CUDNN_TENSOR_NCHW };
        let (rank, checked) = (filter.len() as c_int, |status| if status == 0 { Ok(()) } else { Err(status) });
        let [pads, strides, dilations] = [pads, strides, dilations].map(|ints| ints.as_ptr());
        // SAFETY: the arrays have as many numbers as the calls are told, and are read before they return.
        unsafe {
            for (descriptor, [lengths, strides]) in [(*x, input), (*y, output)] {
                checked((api.cudnnSetTensorNdDescriptor)(
                    descriptor,
                    stored,
                    rank,
                    lengths.as_ptr(),
                    strides.as_ptr(),
                ))?;
            }
            checked((api.cudnnSetFilterNdDescriptor)(*w, stored, format, rank, filter.as_ptr()))?;
            let mode = Mode::CUDNN_CROSS_CORRELATION;
            checked((api.cudnnSetConvolutionNdDescriptor)(*window, rank - 2, pads, strides, dilations, mode, summed))?;
            checked((api.cudnnSetConvolutionGroupCount)(*window, *groups))?;
            checked((api.cudnnSetConvolutionMathType)(*window, math))
        }
    }

    /// Makes a call with the problem's descriptors set. It gives `false` if cuDNN does not take that shape.
    fn attempt(&mut self, problem: &Convolution, mut call: impl FnMut(&Self) -> u32) -> Result<bool> {
        let Some(descriptors) = problem.descriptors() else { return Ok(false) };
        let described = |_: &_| self.describe(problem, &descriptors).err().unwrap_or_else(|| call(self));
        let status = insisting(self.gpu, |status| !is_not_for_shape(status), described)?;
        if status == 0 || is_not_for_shape(status) {
            return Ok(status == 0);
        }
        let advice = "check that it is whole and suits this GPU and driver, and that the GPU has free memory";
        let failure =
            |reason| self.gpu.failure(format!("a convolution failed in cuDNN (error {status}: {reason}); {advice}"));
        Ok(self.gpu.enter(|_| outcome(status, self.api.cudnnGetErrorString))?.map(|()| true).map_err(failure)?)
    }

    /// The scratch memory that an algorithm needs, if it takes this problem.
    pub(super) fn workspace(&mut self, problem: &Convolution, algorithm: u8) -> Result<Option<usize>> {
        let ask = match problem.pass {
            Pass::Output => self.api.cudnnGetConvolutionForwardWorkspaceSize,
            Pass::Input => self.api.cudnnGetConvolutionBackwardDataWorkspaceSize,
            Pass::Weights => self.api.cudnnGetConvolutionBackwardFilterWorkspaceSize,
        };
        let ([first, second, result], mut bytes) = (order(problem.pass).map(|at| self.arrays[at]), 0);
        // SAFETY: the descriptors are set, and only the size is written.
        let ask =
            |dnn: &Self| unsafe { ask(dnn.handle, first, second, dnn.window, result, algorithm.into(), &mut bytes) };
        Ok(self.attempt(problem, ask)?.then_some(bytes))
    }

    /// `false` if the algorithm does not take this problem after all.
    ///
    /// # Safety
    /// The addresses must be those of the problem's input, weights and output, and of that much scratch memory.
    pub(super) unsafe fn convolve(
        &mut self,
        problem: &Convolution,
        algorithm: u8,
        addresses: [u64; 3],
        (scratch, bytes): (u64, usize),
    ) -> Result<bool> {
        let run = match problem.pass {
            Pass::Output => self.api.cudnnConvolutionForward,
            Pass::Input => self.api.cudnnConvolutionBackwardData,
            Pass::Weights => self.api.cudnnConvolutionBackwardFilter,
        };
        let [a, b, c] = order(problem.pass).map(|at| (self.arrays[at], addresses[at]));
        let [one, zero] = [1.0, 0.0].map(|value| factor(value, problem.dtype));
        // SAFETY: the caller's promise. The factors and the descriptors are read before the call returns.
        self.attempt(problem, |dnn| unsafe {
            run(dnn.handle, &one, a.0, a.1, b.0, b.1, dnn.window, algorithm.into(), scratch, bytes, &zero, c.0, c.1)
        })
    }
}
