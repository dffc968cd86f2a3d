//! Short names for the operators that are used most. [`NDArray::apply`] takes all the others.

use mxrs_ops::{Error, Result, op};
use mxrs_storage::DType;

use crate::ndarray::NDArray;

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*) = $op:expr;)*) => {
        impl NDArray {$(
            $(#[$doc])*
            pub fn $name(&self, $($argument: $type),*) -> Result<Self> {
                self.apply($op, &[])
            }
        )*}
    };
}

methods! {
    /// The absolute value of each element.
    abs() = op::Unary::Abs;
    /// `e` to the power of each element.
    exp() = op::Unary::Exp;
    /// The natural logarithm of each element.
    log() = op::Unary::Log;
    /// Zero in place of each negative element.
    relu() = op::Unary::Relu;
    /// The logistic function of each element.
    sigmoid() = op::Unary::Sigmoid;
    /// The square root of each element.
    sqrt() = op::Unary::Sqrt;
    /// The square of each element.
    square() = op::Unary::Square;
    /// The hyperbolic tangent of each element.
    tanh() = op::Unary::Tanh;
    /// Each element, kept between two bounds.
    clip(low: f64, high: f64) = op::Clip::new(low, high);
    /// A copy in another data type.
    astype(dtype: DType) = op::Cast::new(dtype);
    /// A copy on the same device.
    copy() = op::Identity::new();
    /// A view in another shape, where 0 keeps an axis and -1 takes what is left over. See [`op::Reshape`] for more.
    reshape(shape: impl Into<Vec<isize>>) = op::Reshape::new().shape(shape.into());
    /// A view with every axis but the first merged.
    flatten() = op::Flatten::new();
    /// A copy with its axes in this order.
    transpose(axes: impl Into<Vec<isize>>) = op::Transpose::new().axes(axes.into());
    /// A copy of a range along one axis. Negative positions count from the end.
    slice_axis(axis: isize, begin: isize, end: Option<isize>) = op::SliceAxis::new(axis, begin, end);
    /// The sum of all the elements, with shape `(1,)`.
    sum() = op::Reduce::sum();
    /// The sums along some axes.
    sum_axes(axes: impl Into<Vec<isize>>) = op::Reduce::sum().axis(axes.into());
    /// The mean of all the elements, with shape `(1,)`.
    mean() = op::Reduce::mean();
    /// The means along some axes.
    mean_axes(axes: impl Into<Vec<isize>>) = op::Reduce::mean().axis(axes.into());
    /// The softmax along an axis.
    softmax(axis: isize) = op::Softmax::new().axis(axis);
    /// The logarithm of the softmax along an axis.
    log_softmax(axis: isize) = op::Softmax::new().axis(axis).log();
}

impl NDArray {
    /// Joins arrays along an axis.
    pub fn concat(arrays: &[&Self], axis: isize) -> Result<Self> {
        let (first, others) =
            arrays.split_first().ok_or_else(|| Error::Invalid("there are no arrays to join".into()))?;
        first.apply(op::Concat::new(arrays.len()).dim(axis), others)
    }
}
