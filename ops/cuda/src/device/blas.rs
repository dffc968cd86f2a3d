//! Matrix products, by cuBLAS.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use cudarc::cublas::sys::{
    cublasComputeType_t as Compute, cublasGemmAlgo_t as Algorithm, cublasMath_t as Math,
    cublasOperation_t as Operation, cublasStatus_t as Status, cudaDataType_t as Type,
};
use cudarc::driver::sys::CUstream;
use mxrs_base::Result;
use mxrs_storage::cuda::{DeviceMemory, Gpu, guard_exit};
use mxrs_storage::{DType, cuda_functions};

use super::library::{factor, insisting, outcome};
use crate::work::Gemm;

/// What cuBLAS's manual recommends for the largest GPUs. With it, a product allocates nothing, as a graph needs.
const WORKSPACE_BYTES: usize = 32 << 20;

type Handle = *mut c_void;
type Factor = *const u64;

cuda_functions! {
    Cublas {
        cublasGetStatusString(u32) -> *const c_char;
        cublasCreate_v2(*mut Handle) -> u32;
        cublasSetStream_v2(Handle, CUstream) -> u32;
        cublasSetMathMode(Handle, Math) -> u32;
        cublasSetWorkspace_v2(Handle, u64, usize) -> u32;
        cublasGemmEx(
            Handle, Operation, Operation, c_int, c_int, c_int,
            Factor, u64, Type, c_int, u64, Type, c_int, Factor, u64, Type, c_int, Compute, Algorithm,
        ) -> u32;
        cublasGemmStridedBatchedEx(
            Handle, Operation, Operation, c_int, c_int, c_int,
            Factor, u64, Type, c_int, i64, u64, Type, c_int, i64, Factor, u64, Type, c_int, i64, c_int, Compute, Algorithm,
        ) -> u32;
    }
}

/// A handle that works in a GPU's stream. It is never destroyed.
pub(super) struct Blas {
    gpu: &'static Gpu,
    api: Cublas,
    handle: Handle,
    _workspace: DeviceMemory,
}

impl Blas {
    pub(super) fn new(gpu: &'static Gpu) -> Result<Self> {
        let api = Cublas::load(&gpu.libraries().cublas).map_err(|reason| gpu.failure(reason))?;
        let (workspace, mut handle) = (DeviceMemory::outside_pool(gpu, WORKSPACE_BYTES)?, null_mut());
        let checked = |status| outcome(status, api.cublasGetStatusString);
        // SAFETY: it only writes the handle.
        let created = insisting(gpu, |_| true, |_| unsafe { (api.cublasCreate_v2)(&mut handle) })?;
        // SAFETY: the stream and the workspace outlive the handle's use. Setting the stream resets the workspace, so
        // it comes first.
        let started = gpu.enter(|_| unsafe {
            checked(created)?;
            // Otherwise the parts of a long sum of float16 may be added up in float16.
            checked((api.cublasSetMathMode)(handle, Math::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))?;
            checked((api.cublasSetStream_v2)(handle, gpu.stream()))?;
            checked((api.cublasSetWorkspace_v2)(handle, workspace.address(), WORKSPACE_BYTES))
        });
        guard_exit();
        started?.map_err(|reason| {
            gpu.failure(format!("cuBLAS does not start ({reason}); the GPU may be short of memory"))
        })?;
        Ok(Self { gpu, api, handle, _workspace: workspace })
    }

    /// # Safety
    /// The addresses must be those of the matrices that `gemm` describes.
    pub(super) unsafe fn multiply(&self, gemm: &Gemm, [a, b, c]: [u64; 3]) -> Result<()> {
        let (Self { api, handle, .. }, Gemm { m, n, k, batch, stored: [of_a, of_b, of_c], dtype, .. }) = (self, *gemm);
        let (stored, compute) = match dtype {
            DType::F64 => (Type::CUDA_R_64F, Compute::CUBLAS_COMPUTE_64F),
            DType::F16 => (Type::CUDA_R_16F, Compute::CUBLAS_COMPUTE_32F),
            DType::BF16 => (Type::CUDA_R_16BF, Compute::CUBLAS_COMPUTE_32F),
            _ if gemm.tf32 => (Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F_FAST_TF32),
            DType::F32 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => {
                (Type::CUDA_R_32F, Compute::CUBLAS_COMPUTE_32F)
            }
        };
        let [op_a, op_b] =
            [of_a, of_b].map(|it| if it.transposed { Operation::CUBLAS_OP_T } else { Operation::CUBLAS_OP_N });
        let ([alpha, beta], any) =
            ([gemm.alpha, gemm.beta].map(|value| factor(value, dtype)), Algorithm::CUBLAS_GEMM_DEFAULT);
        // A kernel that finds no room to load has several statuses, but what adds to C must not have begun.
        let may_be_shortage = |status| gemm.beta == 0.0 || status == Status::CUBLAS_STATUS_ALLOC_FAILED as u32;
        // SAFETY: the caller's promise. The factors are read before the call returns.
        #[rustfmt::skip]
        let status = insisting(self.gpu, may_be_shortage, |_| unsafe {
            if batch == 1 {
                return (api.cublasGemmEx)(
                    *handle, op_a, op_b, m, n, k,
                    &alpha, a, stored, of_a.leading, b, stored, of_b.leading,
                    &beta, c, stored, of_c.leading, compute, any,
                );
            }
            (api.cublasGemmStridedBatchedEx)(
                *handle, op_a, op_b, m, n, k,
                &alpha, a, stored, of_a.leading, of_a.stride, b, stored, of_b.leading, of_b.stride,
                &beta, c, stored, of_c.leading, of_c.stride, batch, compute, any,
            )
        })?;
        let failure = |reason| self.gpu.failure(format!("a product failed in cuBLAS ({reason})"));
        Ok(outcome(status, api.cublasGetStatusString).map_err(failure)?)
    }
}
