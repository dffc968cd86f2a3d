//! Brings an array's values to the host, and back.

use mxrs_base::Result;
use mxrs_cuda::device::{Device, Memory};
use mxrs_engine::Engine;
use mxrs_storage::{Buffer, Context, Element, View};

use crate::array::Array;

impl Array {
    /// The values in row-major order. Fails unless `T` is the array's data type.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Self::read_all(&[self], |views| Ok(views[0].values()?.to_vec()))
    }

    /// Waits for several arrays, and lends their values to `read`, which must not wait for other arrays.
    /// Those on a GPU are copied to the host for it.
    pub fn read_all<R>(arrays: &[&Self], read: impl FnOnce(&[View<'_>]) -> Result<R>) -> Result<R> {
        Engine::global()?.read(arrays.iter().map(|array| array.var()), || {
            let arrays: Vec<_> = arrays.iter().copied().map(fetched).collect::<Result<_>>()?;
            let guards: Vec<_> = arrays.iter().map(Self::lock_shared).collect();
            let views = arrays.iter().zip(&guards).map(|(array, bytes)| View::new(array.spec(), &bytes[array.range()]));
            read(&views.collect::<Result<Vec<_>, _>>()?)
        })?
    }
}

pub(crate) fn memory_of<'a>(array: &Array, buffer: &'a Buffer) -> Memory<'a> {
    Memory::of(buffer).part(array.range().start, array.range().len())
}

pub(crate) fn upload(from: &Array, to: &Array) -> Result<()> {
    Device::of(to.context())?.queue().upload(&from.lock_shared()[from.range()], memory_of(to, &to.lock_shared()))
}

pub(crate) fn download(from: &Array, to: &Array) -> Result<()> {
    Device::of(from.context())?
        .queue()
        .download(memory_of(from, &from.lock_shared()), &mut to.lock_exclusive()[to.range()])
}

/// The array itself if it is in host memory, and otherwise a copy that is. The caller must hold its variable.
pub(crate) fn fetched(array: &Array) -> Result<Array> {
    if !array.context().is_gpu() {
        return Ok(array.clone());
    }
    let copy = Array::allocate(array.spec().clone(), Context::default())?;
    download(array, &copy).map(|()| copy)
}
