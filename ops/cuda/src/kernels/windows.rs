//! The definitions and arguments of `windows.cuh`.

use mxrs_base::geometry::Axis;
use mxrs_storage::DType;

use crate::work::{Kernel, Template};

/// Images of one axis get a second.
pub(super) fn at_least_two(axes: &[Axis]) -> Vec<Axis> {
    std::iter::repeat_n(Axis::pointwise(1), 2usize.saturating_sub(axes.len())).chain(axes.iter().copied()).collect()
}

/// `largest` is the most elements that one of its arrays has.
pub(super) fn kernel(
    (template, entry): (Template, &'static str),
    axes: &[Axis],
    channels_last: bool,
    dtype: DType,
    largest: usize,
) -> Kernel {
    let reach = |axis: &Axis| (axis.output * axis.stride).max(axis.input + 2 * axis.pad).saturating_add(axis.extent());
    Kernel::new(template, entry, dtype, axes.iter().map(reach).fold(largest, usize::max))
        .storing("S", dtype)
        .define("AXES", axes.len())
        .define("CHANNELS_LAST", channels_last)
        .define("DILATED", axes.iter().any(|axis| axis.dilate > 1))
}

/// An `Images`.
pub(super) fn images(channels: usize, axes: &[Axis], len: fn(&Axis) -> usize) -> impl Iterator<Item = usize> {
    [channels].into_iter().chain(axes.iter().map(len))
}

/// A `Window`.
pub(super) fn window(axes: &[Axis]) -> impl Iterator<Item = usize> {
    let fields: [fn(&Axis) -> usize; 4] = [|it| it.kernel, |it| it.stride, |it| it.pad, |it| it.dilate];
    fields.into_iter().flat_map(|field| axes.iter().map(field))
}
