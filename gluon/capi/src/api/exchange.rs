//! Arrays that go to other libraries and other processes.

use super::prelude::*;

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayToDLPack(tensor: Handle<Tensor>, out: Out<dlpack::Tensor>) -> Status {
    guard(|| out.set(dlpack::Tensor::lending(tensor.get()?.value().memory()?)?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFromDLPack(tensor: dlpack::Tensor, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(tensor.into_array()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFromDLPackEx(tensor: dlpack::Tensor, _is_transient: bool, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(tensor.into_array()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCallDLPackDeleter(tensor: dlpack::Tensor) -> Status {
    guard(|| {
        tensor.free();
        Ok(())
    })
}

/// The other process gets the values as they are now.
#[cfg(unix)]
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetSharedMemHandle(
    tensor: Handle<Tensor>,
    process: Out<c_int>,
    descriptor: Out<c_int>,
) -> Status {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    guard(|| {
        let (value, mut file) = (tensor.get()?.value(), shared_memory::create()?);
        mxrs_ops::Array::read_all(&[value.memory()?], |views| Ok(file.write_all(views[0].bytes())?))?;
        process.set(std::process::id().cast_signed()).and(descriptor.set(file.as_raw_fd()))?;
        tensor.get()?.set(Value { _shared: Some(file.into()), ..value });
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
    use std::os::unix::fs::FileExt;

    use mxrs_storage::{Buffer, HostArray, Spec};
    guard(|| {
        let (file, spec) =
            (descriptor.into_file()?, Spec::new(super::arrays::shape_of(shape.items(rank)?)?, dtype_of(dtype)?)?);
        let mut buffer = Buffer::new(Device::SHARED.context(), spec.bytes())?;
        file.read_exact_at(&mut buffer, 0)?;
        out.give(Value { device: Device::SHARED, ..mxrs_ops::Array::from(HostArray::new(spec, buffer)?).into() })
    })
}
