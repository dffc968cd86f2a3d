//! Arrays that go to other libraries and other processes.

use super::prelude::*;

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayToDLPack(tensor: Handle<Tensor>, out: Out<dlpack::Tensor>) -> Status {
    guard(|| out.set(dlpack::Tensor::lending(tensor.get()?.value().memory()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFromDLPack(tensor: dlpack::Tensor, out: Out<Handle<Tensor>>) -> Status {
    MXNDArrayFromDLPackEx(tensor, false, out)
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFromDLPackEx(tensor: dlpack::Tensor, is_transient: bool, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(tensor.into_array(is_transient)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCallDLPackDeleter(tensor: dlpack::Tensor) -> Status {
    guard(|| {
        tensor.free();
        Ok(())
    })
}

/// For an array that is not in shared memory, or is only a view of some, the other process gets a copy.
#[cfg(unix)]
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetSharedMemHandle(
    tensor: Handle<Tensor>,
    process: Out<c_int>,
    descriptor: Out<c_int>,
) -> Status {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::sync::Arc;
    guard(|| {
        let value = tensor.get()?.value();
        let copy = || -> Result<_> {
            let mut file = shared_memory::create(0)?;
            mxrs_ops::Array::read_all(&[value.memory()?], |views| Ok(file.write_all(views[0].bytes())?))?;
            Ok(Arc::new(file))
        };
        let file = value.shared.clone().map_or_else(copy, |file| value.array.wait().map(|()| file))?;
        process.set(std::process::id().cast_signed()).and(descriptor.set(file.as_raw_fd()))?;
        // It stays open until the caller has passed it on.
        lend(vec![file]);
        Ok(())
    })
}

#[cfg(unix)]
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateFromSharedMemEx(
    _process: c_int,
    descriptor: shared_memory::Descriptor,
    shape: List<c_int>,
    rank: c_int,
    dtype: c_int,
    out: Out<Handle<Tensor>>,
) -> Status {
    guard(|| {
        let file = descriptor.into_file()?;
        let spec = mxrs_storage::Spec::new(super::arrays::shape_of(shape.items(rank)?)?, dtype_of(dtype)?)?;
        out.give(Value::mapping(file, spec)?)
    })
}
