//! The process: errors, features, devices, seeds and modes.

use std::cell::Cell;
use std::ffi::CStr;

use mxrs_storage::Pool;
use mxrs_storage::cuda::Gpu;

use super::prelude::*;
use crate::{kvstore, numpy_shapes};

#[unsafe(no_mangle)]
extern "C" fn MXGetLastError() -> Text {
    last_error()
}

#[unsafe(no_mangle)]
extern "C" fn MXGetVersion(version: Out<c_int>) -> Status {
    guard(|| version.set(10901))
}

/// MXNet's `LibFeature`.
#[repr(C)]
struct Feature(Text, bool);

/// Programs ask for these by name, and an unknown one is an error.
const ABSENT_FEATURES: [&CStr; 28] = [
    c"NCCL",
    c"CUDA_RTC",
    c"TENSORRT",
    c"CPU_SSE",
    c"CPU_SSE2",
    c"CPU_SSE3",
    c"CPU_SSE4_1",
    c"CPU_SSE4_2",
    c"CPU_SSE4A",
    c"CPU_AVX",
    c"CPU_AVX2",
    c"OPENMP",
    c"SSE",
    c"F16C",
    c"JEMALLOC",
    c"BLAS_OPEN",
    c"BLAS_ATLAS",
    c"BLAS_MKL",
    c"BLAS_APPLE",
    c"LAPACK",
    c"MKLDNN",
    c"CAFFE",
    c"PROFILER",
    c"CXX14",
    c"INT64_TENSOR_SIZE",
    c"SIGNAL_HANDLER",
    c"DEBUG",
    c"TVM_OP",
];

#[unsafe(no_mangle)]
extern "C" fn MXLibInfoFeatures(features: Out<List<Feature>>, count: Out<usize>) -> Status {
    guard(|| {
        static ALL: std::sync::LazyLock<Vec<Feature>> = std::sync::LazyLock::new(|| {
            // Asking the driver for GPUs would keep a forked child from using them.
            let own = [
                (c"MXRS", true),
                (c"OPENCV", true),
                (c"CUDA", false),
                (c"CUDNN", false),
                (c"DIST_KVSTORE", cfg!(feature = "mpi")),
            ];
            let all = own.into_iter().chain(ABSENT_FEATURES.map(|name| (name, false)));
            all.map(|(name, is_enabled)| Feature(Text::of(name), is_enabled)).collect()
        });
        count.set(ALL.len())?;
        features.set(List::of(&ALL))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNotifyShutdown() -> Status {
    guard(|| {
        // A failure that nothing has read is no reason to spoil the exit.
        let _ = mxrs_ops::wait_all();
        callbacks::forget_front_end();
        kvstore::leave_job();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitAll() -> Status {
    guard(mxrs_ops::wait_all)
}

#[unsafe(no_mangle)]
extern "C" fn MXRandomSeed(seed: c_int) -> Status {
    guard(|| {
        mxrs_ops::random::seed(seed.cast_unsigned().into());
        Ok(())
    })
}

/// All devices draw from one sequence of streams.
#[unsafe(no_mangle)]
extern "C" fn MXRandomSeedContext(seed: c_int, _kind: c_int, _id: c_int) -> Status {
    MXRandomSeed(seed)
}

#[unsafe(no_mangle)]
extern "C" fn MXGetGPUCount(count: Out<c_int>) -> Status {
    guard(|| count.set_count(Gpu::count() as usize))
}

#[unsafe(no_mangle)]
extern "C" fn MXStorageEmptyCache(kind: c_int, id: c_int) -> Status {
    guard(|| Device::new(kind, id).map(|device| Pool::of(device.context()).empty_cache()))
}

#[unsafe(no_mangle)]
extern "C" fn MXIsNumpyShape(setting: Out<c_int>) -> Status {
    guard(|| setting.set(numpy_shapes::setting()))
}

#[unsafe(no_mangle)]
extern "C" fn MXSetIsNumpyShape(setting: c_int, before: Out<c_int>) -> Status {
    guard(|| before.set(numpy_shapes::set(setting)?))
}

/// The engine runs tiny jobs on the calling thread, so it has no use for bulks.
#[unsafe(no_mangle)]
extern "C" fn MXEngineSetBulkSize(size: c_int, before: Out<c_int>) -> Status {
    thread_local! {
        static SIZE: Cell<c_int> = const { Cell::new(0) };
    }
    guard(|| before.set(SIZE.replace(size)))
}

#[unsafe(no_mangle)]
extern "C" fn MXGetEnv(name: Text, value: Out<Text>) -> Status {
    guard(|| value.set(std::env::var(name.read()?).map_or(Text::NULL, |value| lend_text(&value))))
}

#[unsafe(no_mangle)]
extern "C" fn MXSetEnv(name: Text, value: Text) -> Status {
    guard(|| set_variable(name.read()?, value.optional()?))
}

/// MXNet 1.9.1 has two packed functions, for which Python can call operators.
#[unsafe(no_mangle)]
extern "C" fn MXNetFuncListGlobalNames(count: Out<c_int>, names: Out<List<Text>>) -> Status {
    guard(|| count.set(0).and(names.set(List::NULL)))
}

/// Operators have taken the place of all these functions.
#[unsafe(no_mangle)]
extern "C" fn MXListFunctions(count: Out<c_uint>, functions: Out<List<Opaque>>) -> Status {
    guard(|| count.set(0).and(functions.set(List::NULL)))
}
