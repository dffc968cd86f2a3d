//! The checks and small inferences that operators share.

use std::ops::Range;

use mxrs_base::geometry::Channels;
pub(crate) use mxrs_base::geometry::axis_of;
use mxrs_base::{Result, bail, ensure};
use mxrs_storage::{DType, Shape, Spec};
use smallvec::smallvec;

use crate::operator::{Operator, Specs};

/// The largest kernel, stride, padding or dilation, which keeps the arithmetic on windows far from overflow.
const WINDOW_LIMIT: usize = 1 << 20;

/// One output.
pub(crate) fn output(shape: impl Into<Shape>, dtype: DType) -> Result<Specs> {
    Ok(smallvec![Spec::new(shape, dtype)?])
}

/// One output like the first input.
pub(crate) fn like_first(inputs: &[&Spec]) -> Result<Specs> {
    Ok(smallvec![inputs[0].clone()])
}

/// The data type that all the inputs have.
pub(crate) fn same_dtype(inputs: &[&Spec]) -> Result<DType> {
    let dtype = inputs[0].dtype();
    if let Some(other) = inputs.iter().find(|input| input.dtype() != dtype) {
        bail!("it cannot mix {dtype} and {}; cast one of them", other.dtype());
    }
    Ok(dtype)
}

pub(crate) fn same_number(inputs: &[&Spec]) -> Result<DType> {
    let dtype = same_dtype(inputs)?;
    ensure!(dtype != DType::Bool, "it takes numbers, not bool; cast the input");
    Ok(dtype)
}

pub(crate) fn same_float(inputs: &[&Spec]) -> Result<DType> {
    let dtype = same_dtype(inputs)?;
    ensure!(dtype.is_float(), "it takes floating-point numbers, not {dtype}; cast the input");
    Ok(dtype)
}

pub(crate) fn same_shape(inputs: &[&Spec]) -> Result<()> {
    ensure!(inputs.iter().all(|input| input.shape() == inputs[0].shape()), "its inputs must have one shape");
    Ok(())
}

pub(crate) fn not_empty(shape: &Shape) -> Result<()> {
    ensure!(shape.size() > 0, "its input of shape {shape} has no elements");
    Ok(())
}

/// Checks that only the batch, whose axes these are, may be empty.
pub(crate) fn items_not_empty(shape: &Shape, batch: Range<usize>) -> Result<()> {
    let is_empty = shape.iter().enumerate().any(|(axis, &len)| len == 0 && !batch.contains(&axis));
    ensure!(!is_empty, "its input of shape {shape} has no elements, and only a batch may be empty");
    Ok(())
}

/// An array as lines along an axis, or as one line of all its elements.
pub(crate) fn along(axis: Option<isize>, shape: &Shape) -> Result<Channels> {
    let Some(axis) = axis else { return Ok(Channels { outer: 1, count: shape.size(), inner: 1 }) };
    Ok(Channels::around(shape, axis_of(axis, shape)?))
}

/// Where an axis is inserted into `shape`. Negative numbers count from the end of the longer shape.
pub(crate) fn new_axis_of(axis: isize, shape: &[usize]) -> Result<usize> {
    axis_of(axis, &[shape, &[1]].concat())
}

/// Whether each axis of `shape` is among `axes`.
pub(crate) fn named_axes(axes: &[isize], shape: &[usize]) -> Result<Vec<bool>> {
    let mut named = vec![false; shape.len()];
    for &axis in axes {
        ensure!(!std::mem::replace(&mut named[axis_of(axis, shape)?], true), "it names axis {axis} twice");
    }
    Ok(named)
}

/// `shape` less some axes, or `(1,)` if that leaves none.
pub(crate) fn without_axes(shape: &[usize], dropped: impl Fn(usize) -> bool) -> Shape {
    let kept: Shape = (0..shape.len()).filter(|&axis| !dropped(axis)).map(|axis| shape[axis]).collect();
    if kept.is_empty() { [1].into() } else { kept }
}

/// A range within `0..len`, where negative positions count from the end.
pub(crate) fn range_of(begin: isize, end: Option<isize>, len: usize) -> Option<Range<usize>> {
    let position = |at: isize| if at < 0 { len.checked_sub(at.unsigned_abs()) } else { Some(at as usize) };
    let (begin, end) = (position(begin)?, end.map_or(Some(len), position)?);
    (begin <= end && end <= len).then_some(begin..end)
}

/// Checks that `dtype` holds every index below `len` exactly.
pub(crate) fn holds_indices(dtype: DType, len: usize) -> Result<()> {
    let largest: u64 = match dtype {
        DType::Bool => 1,
        DType::I8 => i8::MAX as u64,
        DType::U8 => u8::MAX.into(),
        DType::BF16 => 1 << 8,
        DType::F16 => 1 << 11,
        DType::F32 => 1 << 24,
        DType::I32 => i32::MAX as u64,
        DType::F64 | DType::I64 => 1 << 53,
    };
    ensure!(len as u64 <= largest + 1, "{dtype} cannot hold the indices of {len} elements; use a wider data type");
    Ok(())
}

/// Checks a number of outputs. The limit keeps a file from asking for any number of empty ones.
pub(crate) fn some_outputs(count: usize) -> Result<()> {
    const LIMIT: usize = 1 << 16;
    ensure!((1..=LIMIT).contains(&count), "it must have from 1 to {LIMIT} outputs, not {count}");
    Ok(())
}

/// Checks the attribute `dtype` of an operator that computes numbers.
pub(crate) fn number_dtype(dtype: DType) -> Result<DType> {
    ensure!(dtype != DType::Bool, "its dtype must not be bool");
    Ok(dtype)
}

/// Checks the attribute `num_args`.
pub(crate) fn some_inputs(count: usize) -> Result<()> {
    ensure!(count > 0, "it needs at least one input");
    Ok(())
}

/// Checks one of a window's attributes: empty for the default, or a value of at least `least` for each axis.
pub(crate) fn window_attribute(name: &str, values: &[usize], axes: usize, least: usize) -> Result<()> {
    let shown = Shape::from(values);
    ensure!(values.is_empty() || values.len() == axes, "its {name} {shown} must have {axes} values, as its kernel has");
    let in_range = values.iter().all(|value| (least..=WINDOW_LIMIT).contains(value));
    ensure!(in_range, "its {name} {shown} must have values from {least} to {WINDOW_LIMIT}");
    Ok(())
}

/// Where an axis of an NCHW array is in NHWC.
pub(crate) fn channels_last_axis(axis: isize) -> Option<isize> {
    Some([0, 3, 1, 2][axis_of(axis, &[0; 4]).ok()?])
}

/// Checks that the inputs after the first have exactly the operator's [weight shapes](Operator::weight_shapes).
pub(crate) fn check_weights(op: &dyn Operator, inputs: &[&Spec]) -> Result<()> {
    let weights = inputs.iter().zip(op.ports().inputs).skip(1);
    for ((weight, name), shape) in weights.zip(op.weight_shapes(inputs[0].shape())?) {
        ensure!(*weight.shape() == shape, "its {name} must have shape {shape}, not {}", weight.shape());
    }
    Ok(())
}

pub(crate) fn only_f32(inputs: &[&Spec]) -> Result<()> {
    let dtype = same_dtype(inputs)?;
    ensure!(dtype == DType::F32, "it takes float32, not {dtype}; cast the input");
    Ok(())
}
