//! Lists of devices, and batches parted among them.

use std::ops::Range;

use mxrs_autograd::internal::untraced;
use mxrs_autograd::{Array, Context, DType, NDArray, Result, op};
use mxrs_base::{bail, ensure};

/// One device or several. A [`Context`] converts to it, and so does an array, a slice or a vector of them.
#[derive(Clone, Debug)]
pub struct Contexts(Vec<Context>);

impl Contexts {
    /// One at least, each once, and all of them usable.
    pub(crate) fn checked(contexts: impl Into<Self>) -> Result<Vec<Context>> {
        let Self(contexts) = contexts.into();
        ensure!(!contexts.is_empty(), "the list of devices is empty");
        for (at, context) in contexts.iter().enumerate() {
            ensure!(!contexts[..at].contains(context), "the list of devices has {context} twice");
            context.check()?;
        }
        Ok(contexts)
    }
}

impl From<Context> for Contexts {
    fn from(context: Context) -> Self {
        Self(vec![context])
    }
}

macro_rules! from_lists {
    ($($(const $len:ident:)? [$list:ty]),*) => {$(
        impl$(<const $len: usize>)? From<$list> for Contexts {
            fn from(contexts: $list) -> Self {
                Self(contexts.to_vec())
            }
        }
    )*};
}

from_lists!([&[Context]], [Vec<Context>], [&Vec<Context>], const N: [[Context; N]], const N: [&[Context; N]]);

/// Cuts a batch along its first axis, and puts one part on each device.
///
/// The parts' lengths differ by one at most. If there are fewer samples than devices, the last devices get no part.
pub fn split_and_load(batch: &NDArray, contexts: impl Into<Contexts>) -> Result<Vec<NDArray>> {
    split_and_load_along(batch, contexts, 0)
}

/// [`split_and_load`] for a batch whose samples lie along another axis.
pub fn split_and_load_along(batch: &NDArray, contexts: impl Into<Contexts>, axis: usize) -> Result<Vec<NDArray>> {
    let (contexts, shape) = (Contexts::checked(contexts)?, batch.shape());
    let Some(&samples @ 1..) = shape.get(axis) else {
        bail!("a batch of shape {shape} has no samples along axis {axis} to split");
    };
    let part = |(index, &context): (usize, &Context)| {
        let Range { start, end } = share(samples, index, contexts.len());
        let cut = op::SliceAxis::new(axis as isize, start as isize, Some(end as isize));
        if axis == 0 { batch.slice(start..end) } else { batch.apply(cut, &[]) }?.as_in_context(context)
    };
    contexts.iter().enumerate().take(samples).map(part).collect()
}

/// One of `parts` consecutive ranges that cover `0..len`. The longer ones come first.
pub(crate) fn share(len: usize, part: usize, parts: usize) -> Range<usize> {
    let start = |part: usize| len / parts * part + part.min(len % parts);
    start(part)..start(part + 1)
}

/// The array on each of the devices. It is itself the one on its own.
pub(crate) fn replicate(array: &NDArray, contexts: &[Context]) -> Result<Vec<NDArray>> {
    untraced(|| contexts.iter().map(|&context| array.as_in_context(context)).collect())
}

/// A parameter's replicas, which share memory with nothing else. The array itself is used if it can be.
pub(crate) fn take_over(array: Array, dtype: DType, contexts: &[Context]) -> Result<Vec<NDArray>> {
    let stays = array.dtype() == dtype && contexts.contains(&array.context());
    let array = NDArray::from(if stays { array.into_unshared()? } else { array });
    replicate(&conform(&array, dtype, array.context())?, contexts)
}

/// The array in this data type and on this device. It is the same array if it already is.
pub(crate) fn conform(array: &NDArray, dtype: DType, context: Context) -> Result<NDArray> {
    untraced(|| {
        let cast = if array.dtype() == dtype { array.clone() } else { array.astype(dtype)? };
        cast.as_in_context(context)
    })
}
