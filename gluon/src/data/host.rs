//! Reading and making arrays on the calling thread. An engine job for each sample would wait behind the training.

use mxrs_autograd::{Array, Context, DType, Element, NDArray, Result, Shape, Spec};
use mxrs_base::number::{Number, typed, typed_mut, with_stored};
use mxrs_storage::{Buffer, HostArray, View, ViewMut};

/// Lends an array's values to `read`, which must not wait for other arrays.
pub(super) fn read<R>(array: &NDArray, read: impl FnOnce(View<'_>) -> Result<R>) -> Result<R> {
    Array::read_all(&[array.array()?], |views| read(views[0]))
}

/// An array on `cpu(0)`, every byte of which `fill` must write.
pub(super) fn make_raw(spec: Spec, fill: impl FnOnce(ViewMut<'_>) -> Result<()>) -> Result<NDArray> {
    let mut buffer = Buffer::new(Context::default(), spec.bytes())?;
    if spec.bytes() > 0 {
        fill(ViewMut::new(&spec, &mut buffer)?)?;
    }
    Ok(Array::from(HostArray::new(spec, buffer)?).into())
}

/// An array on `cpu(0)`, every value of which `fill` must write. It is not called for an empty array.
pub(super) fn make<T: Element>(shape: impl Into<Shape>, fill: impl FnOnce(&mut [T])) -> Result<NDArray> {
    make_raw(Spec::new(shape, T::DTYPE)?, |mut view| Ok(view.values().map(fill)?))
}

/// [`make`] for a data type that is stored as `T`, as bool is as u8.
pub(super) fn make_stored<T: Number>(
    shape: impl Into<Shape>,
    dtype: DType,
    fill: impl FnOnce(&mut [T]),
) -> Result<NDArray> {
    make_raw(Spec::new(shape, dtype)?, |mut view| {
        fill(typed_mut(view.bytes()));
        Ok(())
    })
}

/// An array on `cpu(0)` with no axes.
pub(super) fn scalar<T: Element>(value: T) -> Result<NDArray> {
    NDArray::from_slice(&[value], [], Context::default())
}

/// The same values in another data type, as MXNet casts: a float is cut towards zero, and an integer that does not fit
/// wraps round.
pub(super) fn cast(array: &NDArray, dtype: DType) -> Result<NDArray> {
    fn convert<A: Number, B: Number>(values: &[A], cast: &mut [B]) {
        cast.iter_mut().zip(values).for_each(|(cast, &value)| *cast = value.convert());
    }
    fn to_truths<A: Number>(values: &[A], cast: &mut [u8]) {
        cast.iter_mut().zip(values).for_each(|(cast, &value)| *cast = value.is_true().into());
    }
    read(array, |view| {
        make_raw(Spec::new(view.shape(), dtype)?, |mut cast| {
            with_stored!(view.dtype(), A => match dtype == DType::Bool {
                true => to_truths::<A>(typed(view.bytes()), cast.bytes()),
                false => with_stored!(dtype, B => convert::<A, B>(typed(view.bytes()), typed_mut(cast.bytes()))),
            });
            Ok(())
        })
    })
}
