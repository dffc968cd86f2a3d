//! Making arrays, views of them, and what can be asked about one.

use mxrs_autograd::op;
use mxrs_ops::Array;
use mxrs_storage::{Context, DType, Shape, Spec, StorageType};

use super::prelude::*;
use crate::numpy_shapes;
use crate::sparse::{Sparse, code_of, stype_of};
use crate::tensor::reshaped;

pub fn shape_of(lengths: &[impl Count]) -> Result<Shape> {
    lengths.iter().map(|len| len.count()).collect()
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateNone(out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(Value { is_placeholder: true, ..Array::empty([0], DType::F32, Context::default())?.into() }))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateEx(
    shape: List<c_uint>,
    rank: c_uint,
    kind: c_int,
    id: c_int,
    delays: c_int,
    dtype: c_int,
    out: Out<Handle<Tensor>>,
) -> Status {
    guard(|| {
        let (shape, dtype, device) = (shape_of(shape.items(rank)?)?, dtype_of(dtype)?, Device::new(kind, id)?);
        // A front end delays the allocation only of an array that it is about to overwrite.
        match delays {
            0 => out.give(Value::zeros(shape, dtype, device, StorageType::Dense)?),
            _ => out.give(Value::empty(Spec::new(shape, dtype)?, device)?),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayCreateSparseEx(
    stype: c_int,
    shape: List<c_uint>,
    rank: c_uint,
    kind: c_int,
    id: c_int,
    _delays: c_int,
    dtype: c_int,
    _parts: c_uint,
    _part_types: Opaque,
    _part_ranks: Opaque,
    _part_shapes: Opaque,
    out: Out<Handle<Tensor>>,
) -> Status {
    guard(|| {
        let spec = Spec::new(shape_of(shape.items(rank)?)?, dtype_of(dtype)?)?;
        mxrs_storage::SparseHostArray::check_dense_size(&spec)?;
        out.give(Value::zeros(spec.shape(), spec.dtype(), Device::new(kind, id)?, stype_of(stype)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayFree(tensor: Owned<Tensor>) -> Status {
    guard(|| tensor.free())
}

#[unsafe(no_mangle)]
extern "C" fn MXShallowCopyNDArray(tensor: Handle<Tensor>, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(tensor.get()?.value()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetShapeEx(tensor: Handle<Tensor>, rank: Out<c_int>, lengths: Out<List<c_int>>) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        let shape = if value.is_placeholder { &[] } else { &value.array.shape()[..] };
        let too_long =
            |_| Error::Invalid(format!("an axis of shape {} is too long for the C API", value.array.shape()));
        lengths.set(lend(shape.iter().map(|&len| len.try_into().map_err(too_long)).collect::<Result<_>>()?))?;
        if value.is_placeholder && numpy_shapes::are_on() { rank.set(-1) } else { rank.set_count(shape.len()) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetDType(tensor: Handle<Tensor>, dtype: Out<c_int>) -> Status {
    guard(|| dtype.set(tensor.get()?.value().spec().dtype().code()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetStorageType(tensor: Handle<Tensor>, stype: Out<c_int>) -> Status {
    guard(|| stype.set(code_of(tensor.get()?.value().stype())))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetContext(tensor: Handle<Tensor>, kind: Out<c_int>, id: Out<c_int>) -> Status {
    guard(|| {
        let codes = tensor.get()?.value().device.codes();
        kind.set(codes[0]).and(id.set(codes[1]))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitToRead(tensor: Handle<Tensor>) -> Status {
    guard(|| tensor.get()?.value().array.wait())
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayWaitToWrite(tensor: Handle<Tensor>) -> Status {
    guard(|| tensor.get()?.value().array.wait())
}

fn check_size(spec: &Spec, size: usize) -> Result<()> {
    ensure!(spec.size() == size, "an array of {spec} does not have {size} elements");
    Ok(())
}

/// Copies `size` elements of the array's own data type.
pub fn copy_out(array: &Array, bytes: ListMut<u8>, size: usize) -> Result<()> {
    check_size(array.spec(), size)?;
    Array::read_all(&[array], |views| bytes.fill(views[0].bytes()))
}

/// An array of `size` elements from the caller's memory.
pub fn copy_in(spec: &Spec, bytes: &List<u8>, size: usize) -> Result<Array> {
    check_size(spec, size)?;
    let mut buffer = mxrs_storage::Buffer::new(Context::default(), spec.bytes())?;
    // The caller's memory need not be aligned.
    buffer.copy_from_slice(bytes.items(spec.bytes())?);
    Ok(mxrs_storage::HostArray::new(spec.clone(), buffer)?.into())
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyFromCPU(tensor: Handle<Tensor>, bytes: List<u8>, size: usize) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        value.memory()?.assign(&copy_in(value.spec(), &bytes, size)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyToCPU(tensor: Handle<Tensor>, bytes: ListMut<u8>, size: usize) -> Status {
    guard(|| copy_out(tensor.get()?.value().operand()?.array()?, bytes, size))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySlice(tensor: Handle<Tensor>, begin: c_uint, end: c_uint, out: Out<Handle<Tensor>>) -> Status {
    guard(|| out.give(tensor.get()?.value().view(|array| array.slice(begin as usize..end as usize))?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayAt(tensor: Handle<Tensor>, index: c_uint, out: Out<Handle<Tensor>>) -> Status {
    guard(|| {
        out.give(tensor.get()?.value().view(|array| {
            let row = array.slice(index as usize..index as usize + 1)?;
            let is_kept = row.shape().len() == 1 && !numpy_shapes::are_on();
            if is_kept { Ok(row) } else { reshaped(&row, &row.shape()[1..]) }
        })?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayReshape64(
    tensor: Handle<Tensor>,
    rank: c_int,
    codes: List<i64>,
    reverses: bool,
    out: Out<Handle<Tensor>>,
) -> Status {
    guard(|| {
        let codes: Vec<_> = codes.items(rank)?.iter().map(|&code| code as isize).collect();
        out.give(tensor.get()?.value().view(|array| {
            let size = array.spec().size();
            let is_plain = !codes.is_empty() && codes.iter().all(|&code| code > 0);
            match shape_of(&codes) {
                // MXNet lets a view take only the start of the memory.
                Ok(part) if is_plain && part.size() < size && !mxrs_autograd::is_recording() => {
                    reshaped(&array.reshape([-1])?.slice(0..part.size())?, &part)
                }
                _ if codes.is_empty() || (size == 0 && numpy_shapes::are_on()) => reshaped(array, &codes),
                _ => array.apply(op::Reshape::new().shape(codes.clone()).reverse(reverses), &[]),
            }
        })?)
    })
}

fn sparse_of(value: &Value) -> Result<&Sparse> {
    value.sparse.as_deref().ok_or_else(|| Error::Invalid("the array is not sparse".into()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCopyFromNDArray(target: Handle<Tensor>, source: Handle<Tensor>, part: c_int) -> Status {
    guard(|| {
        let (target, source) = (target.get()?.value(), source.get()?.value());
        sparse_of(&target)?.give(&target.array, part.try_into().ok(), source.memory()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySyncCheckFormat(tensor: Handle<Tensor>, _is_thorough: bool) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        value.sparse.iter().try_for_each(|sparse| sparse.check_format(&value.array))
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetAuxType(_tensor: Handle<Tensor>, _part: c_uint, dtype: Out<c_int>) -> Status {
    guard(|| dtype.set(DType::I64.code()))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetAuxNDArray(tensor: Handle<Tensor>, part: c_uint, out: Out<Handle<Tensor>>) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        out.give(sparse_of(&value)?.part(&value.array, Some(part as usize))?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayGetDataNDArray(tensor: Handle<Tensor>, out: Out<Handle<Tensor>>) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        out.give(sparse_of(&value)?.part(&value.array, None)?)
    })
}
