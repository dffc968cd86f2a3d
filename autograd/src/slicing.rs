//! NumPy's indexing by positions and ranges, on any axes.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use mxrs_base::ensure;
use mxrs_ops::{Result, op};

use crate::ndarray::NDArray;
use crate::operand::sealed::Value;
use crate::operand::{Operand, Whole};

/// What an index takes along one axis. It comes from a whole number or a range, which count from the end if they are
/// negative.
#[derive(Clone, Copy, Debug)]
pub struct AxisIndex {
    begin: Option<isize>,
    end: Option<isize>,
    step: isize,
    /// Whether it is one position, whose axis the result lacks.
    is_position: bool,
}

impl AxisIndex {
    /// Every so many positions of a range, as NumPy's `begin:end:step`. A negative step goes from `begin` backwards.
    pub fn step(range: impl Into<Self>, step: isize) -> Self {
        Self { step, ..range.into() }
    }

    fn between(begin: Option<isize>, end: Option<isize>) -> Self {
        Self { begin, end, step: 1, is_position: false }
    }

    fn through(begin: Option<isize>, last: isize) -> Self {
        Self::between(begin, last.checked_add(1).filter(|&end| end != 0))
    }
}

impl From<RangeFull> for AxisIndex {
    fn from(_: RangeFull) -> Self {
        Self::between(None, None)
    }
}

macro_rules! axis_indices {
    ($($type:ty: |$it:ident| $index:expr;)*) => {$(
        impl<T: Whole> From<$type> for AxisIndex {
            fn from($it: $type) -> Self {
                $index
            }
        }
    )*};
}

axis_indices! {
    T: |at| Self { is_position: true, ..Self::through(Some(at.signed()), at.signed()) };
    Range<T>: |it| Self::between(Some(it.start.signed()), Some(it.end.signed()));
    RangeFrom<T>: |it| Self::between(Some(it.start.signed()), None);
    RangeTo<T>: |it| Self::between(None, Some(it.end.signed()));
    RangeInclusive<T>: |it| Self::through(Some(it.start().signed()), it.end().signed());
    RangeToInclusive<T>: |it| Self::through(None, it.end.signed());
}

/// One [`AxisIndex`] for the first axis, or a tuple or a vector of them for the first few.
pub trait Index {
    /// What it takes along each of those.
    fn axes(self) -> Vec<AxisIndex>;
}

impl<T: Into<AxisIndex>> Index for T {
    fn axes(self) -> Vec<AxisIndex> {
        vec![self.into()]
    }
}

impl Index for Vec<AxisIndex> {
    fn axes(self) -> Self {
        self
    }
}

macro_rules! tuples {
    ($(($($type:ident $field:tt),*))*) => {$(
        impl<$($type: Into<AxisIndex>),*> Index for ($($type,)*) {
            fn axes(self) -> Vec<AxisIndex> {
                vec![$(self.$field.into()),*]
            }
        }
    )*};
}

tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));

impl NDArray {
    /// A copy of the part that NumPy's `x[index]` gives. One element has the shape `(1,)`.
    ///
    /// ```
    /// use mxrs_autograd::{AxisIndex, Chained, Context, NDArray};
    ///
    /// let x = NDArray::arange(0.0, 6.0, 1.0, Context::cpu(0)).reshape([2, 3])?;
    /// assert_eq!(x.at((.., -1)).to_vec::<f32>()?, [2.0, 5.0]);
    /// assert_eq!(x.at((0, AxisIndex::step(.., -2))).to_vec::<f32>()?, [2.0, 0.0]);
    /// x.set((.., 1..), 9)?;
    /// assert_eq!(x.to_vec::<f32>()?, [0.0, 9.0, 9.0, 3.0, 9.0, 9.0]);
    /// # Ok::<(), mxrs_autograd::Error>(())
    /// ```
    pub fn at(&self, index: impl Index) -> Result<Self> {
        self.part(&index.axes())
    }

    /// Overwrites a part, as NumPy's `x[index] = value` does. An array is broadcast, and must have the same data type.
    pub fn set(&self, index: impl Index, value: impl Operand) -> Result<()> {
        self.overwrite(&index.axes(), value.value()?)
    }

    /// A copy with a part [set](Self::set). It can be recorded and hybridized, which a write cannot.
    pub fn with(&self, index: impl Index, value: impl Operand) -> Result<Self> {
        self.replaced(&index.axes(), value.value()?)
    }

    /// Positions are checked, and ranges are cut to fit.
    fn slice_for(&self, axes: &[AxisIndex]) -> Result<op::Slice> {
        let shape = self.spec_for_checks().shape();
        ensure!(axes.len() <= shape.len(), "an array of shape {shape} cannot take an index of {} axes", axes.len());
        for (axis, (index, &len)) in axes.iter().zip(shape).enumerate().filter(|(_, (index, _))| index.is_position) {
            let (at, len) = (index.begin.unwrap_or(0), len as isize);
            ensure!((-len..len).contains(&at), "{at} is no position along axis {axis} of an array of shape {shape}");
            ensure!(index.step == 1, "the position {at} along axis {axis} cannot have a step");
        }
        let each = |field: fn(&AxisIndex) -> Option<isize>| Vec::from_iter(axes.iter().map(field));
        Ok(op::Slice::new(each(|it| it.begin), each(|it| it.end)).step(each(|it| Some(it.step))))
    }

    fn without_positions(&self, axes: &[AxisIndex]) -> Result<Self> {
        let mut dropped = Vec::from_iter((0..).zip(axes).filter(|(_, it)| it.is_position).map(|(axis, _)| axis));
        dropped.truncate(self.spec_for_checks().shape().len().saturating_sub(1));
        if dropped.is_empty() { Ok(self.clone()) } else { self.apply(op::Squeeze::new().axis(Some(dropped)), &[]) }
    }

    fn part(&self, axes: &[AxisIndex]) -> Result<Self> {
        self.apply(self.slice_for(axes)?, &[])?.without_positions(axes)
    }

    /// The value in the shape of this array, which is a slice that still has all its axes.
    fn filled_with(&self, axes: &[AxisIndex], value: Value) -> Result<Self> {
        let part = self.without_positions(axes)?;
        let mut value = match value {
            Value::Array(array) => array,
            Value::Number(number) => Self::full([1], number, self.dtype(), self.context())?,
        };
        let (given, needed) = (value.spec_for_checks().clone(), part.spec_for_checks());
        let mut lengths = given.shape().iter().rev().zip(needed.shape().iter().rev());
        let fits = given.shape().len() <= needed.shape().len() && lengths.all(|(&a, &b)| a == b || a == 1);
        ensure!(fits && given.dtype() == needed.dtype(), "{given} cannot be written to a part that is {needed}");
        for _ in given.shape().len()..needed.shape().len() {
            value = value.expand_dims(0)?;
        }
        value.as_in_context(self.context())?.broadcast_like(&part)?.reshape_like(self)
    }

    fn replaced(&self, axes: &[AxisIndex], value: Value) -> Result<Self> {
        let slice = self.slice_for(axes)?;
        let values = self.apply(slice.clone(), &[])?.filled_with(axes, value)?;
        self.apply(op::SliceAssign::new(slice.begin, slice.end).step(slice.step), &[&values])
    }

    /// Only the rows that the index spans are written.
    fn overwrite(&self, axes: &[AxisIndex], value: Value) -> Result<()> {
        let _checked = self.slice_for(axes)?;
        let Some((&first, others)) = axes.split_first().filter(|(first, _)| first.step == 1) else {
            return self.assign(&self.replaced(axes, value)?);
        };
        let len = self.shape()[0] as isize;
        let row = |at: isize| (if at < 0 { at + len } else { at }).clamp(0, len) as usize;
        let (begin, end) = (row(first.begin.unwrap_or(0)), row(first.end.unwrap_or(len)));
        let rows = if begin < end { self.slice(begin..end)? } else { return self.replaced(axes, value).map(drop) };
        let axes = [&[AxisIndex { begin: Some(0), end: None, ..first }], others].concat();
        rows.assign(&if others.is_empty() { rows.filled_with(&axes, value)? } else { rows.replaced(&axes, value)? })
    }
}
