//! Arrays in files and in pickles.

use mxrs_ops::{Array, SparseArray};
use mxrs_storage::Context;
use mxrs_storage::file::{ArrayFile, Stored, StoredView, mxnet};

use super::prelude::*;
use crate::numpy_shapes;

pub fn loaded(stored: Stored) -> Result<Value> {
    match stored {
        Stored::Dense(array) => Ok(Array::from(array).into()),
        Stored::Sparse(array) => {
            let (stype, parts) = (array.stype(), SparseArray::from(array));
            let value = Value::from(parts.to_dense(Context::default())?).stored_as(stype);
            value.sparse.iter().try_for_each(|sparse| sparse.remember(&value.array, Ok(parts.clone())))?;
            Ok(value)
        }
    }
}

/// Waits for the arrays, and lends them to `write` as a file holds them.
fn write_out<R>(values: &[Value], write: impl FnOnce(&[StoredView<'_>]) -> mxrs_storage::Result<R>) -> Result<R> {
    let parts = |value: &Value| value.sparse.as_ref().map(|sparse| sparse.parts(&value.array)).transpose();
    let parts: Vec<_> = values.iter().map(parts).collect::<Result<_>>()?;
    Array::read_all(&values.iter().map(Value::memory).collect::<Result<Vec<_>>>()?, |views| {
        let stored =
            views.iter().zip(&parts).map(|(&dense, parts)| parts.as_ref().map_or(dense.into(), |it| it.host().into()));
        Ok(write(&stored.collect::<Vec<_>>())?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySave(path: Text, count: c_uint, tensors: Tensors, names: List<Text>) -> Status {
    guard(|| {
        let (path, names) = (path.read()?, (!names.is_null()).then(|| names.texts(count)).transpose()?);
        write_out(&values(&tensors, count)?, |arrays| {
            mxnet::save(path.as_ref(), arrays, names.as_deref(), numpy_shapes::are_on())
        })
    })
}

fn hand_over(
    file: ArrayFile,
    [count, name_count]: [Out<c_uint>; 2],
    tensors: Out<Tensors>,
    names: Out<List<Text>>,
) -> Result<()> {
    let is_list = file.is_list();
    let (mut keys, arrays): (Vec<_>, Vec<_>) = file.into_arrays().into_iter().unzip();
    keys.retain(|_| !is_list);
    count.set_count(arrays.len())?;
    name_count.set_count(keys.len())?;
    names.set(lend_texts(keys))?;
    tensors.set(lend_tensors(arrays.into_iter().map(loaded).collect::<Result<Vec<_>>>()?))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayLoad(
    path: Text,
    count: Out<c_uint>,
    tensors: Out<Tensors>,
    name_count: Out<c_uint>,
    names: Out<List<Text>>,
) -> Status {
    guard(|| hand_over(ArrayFile::load(path.read()?)?, [count, name_count], tensors, names))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArrayLoadFromBuffer(
    bytes: List<u8>,
    len: usize,
    count: Out<c_uint>,
    tensors: Out<Tensors>,
    name_count: Out<c_uint>,
    names: Out<List<Text>>,
) -> Status {
    guard(|| hand_over(ArrayFile::from_params(bytes.items(len)?)?, [count, name_count], tensors, names))
}

#[unsafe(no_mangle)]
extern "C" fn MXNDArraySaveRawBytes(tensor: Handle<Tensor>, len: Out<usize>, out: Out<List<u8>>) -> Status {
    guard(|| {
        let value = tensor.get()?.value();
        let bytes = write_out(std::slice::from_ref(&value), |arrays| {
            mxnet::encode(arrays[0], value.device.codes(), numpy_shapes::are_on())
        })?;
        len.set(bytes.len()).and(out.set(lend(bytes)))
    })
}

/// A pickle goes back to its device, unless that is a GPU which this machine lacks.
#[unsafe(no_mangle)]
extern "C" fn MXNDArrayLoadFromRawBytes(bytes: List<u8>, len: usize, out: Out<Handle<Tensor>>) -> Status {
    guard(|| {
        let (stored, [kind, id]) = mxnet::decode(bytes.items(len)?)?;
        let value = loaded(stored)?;
        match Device::new(kind, id).ok().filter(|device| *device != value.device && device.context().check().is_ok()) {
            Some(device) => {
                out.give(Value { device, ..value.memory()?.copy_to(device.context())?.into() }.stored_as(value.stype()))
            }
            None => out.give(value),
        }
    })
}
