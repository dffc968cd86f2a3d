//! Short names for the operators that are used most. [`NDArray::apply`] takes all the others.

use mxrs_base::bail;
use mxrs_ops::{Op, Result, op};
use mxrs_storage::DType;

use crate::ndarray::NDArray;
use crate::operand::Whole;
use crate::operand::sealed::Whole as _;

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
    /// `log(1 + x)` of each element, which is accurate near zero.
    log1p() = op::Unary::Log1p;
    /// `exp(x) - 1` of each element, which is accurate near zero.
    expm1() = op::Unary::Expm1;
    /// The sine of each element.
    sin() = op::Unary::Sin;
    /// The cosine of each element.
    cos() = op::Unary::Cos;
    /// The error function of each element.
    erf() = op::Unary::Erf;
    /// One over the square root of each element.
    rsqrt() = op::Unary::Rsqrt;
    /// One over each element.
    reciprocal() = op::Unary::Reciprocal;
    /// -1, 0 or 1 for each element.
    sign() = op::Unary::Sign;
    /// Each element, rounded down.
    floor() = op::Unary::Floor;
    /// Each element, rounded up.
    ceil() = op::Unary::Ceil;
    /// Each element, rounded to the nearest whole number. Halves go away from zero.
    round() = op::Unary::Round;
    /// One where an element is zero, and zero elsewhere.
    logical_not() = op::Unary::LogicalNot;
    /// Zeros in the same shape and data type.
    zeros_like() = op::Like::Zeros;
    /// Ones in the same shape and data type.
    ones_like() = op::Like::Ones;
    /// Random values from a normal distribution, in the same shape and data type. An export draws them for any batch.
    normal_like(mean: f64, deviation: f64) = op::Random::like(op::Distribution::Normal, &[mean, deviation]);
    /// Random values from `low` up to but not including `high`, in the same shape and data type.
    uniform_like(low: f64, high: f64) = op::Random::like(op::Distribution::Uniform, &[low, high]);
    /// A copy in another data type.
    astype(dtype: DType) = op::Cast::new(dtype);
    /// A copy on the same device, which can be written to.
    copy() = op::Identity::new();
    /// A view in another shape, where 0 keeps an axis and -1 takes what is left over. See [`op::Reshape`] for more.
    reshape(shape: impl IntoIterator<Item: Whole>) =
        op::Reshape::new().shape(Vec::from_iter(shape.into_iter().map(|len| len.signed())));
    /// A view with every axis but the first merged.
    flatten() = op::Flatten::new();
    /// A copy with its axes in this order.
    transpose(axes: impl Into<Vec<isize>>) = op::Transpose::new().axes(axes.into());
    /// A view with one more axis, of length one.
    expand_dims(axis: isize) = op::ExpandDims::new(axis);
    /// A view without an axis of length one.
    squeeze(axis: isize) = op::Squeeze::new().axis(Some(vec![axis]));
    /// A copy with two axes exchanged.
    swapaxes(first: isize, second: isize) = op::SwapAxis::new().dim1(first).dim2(second);
    /// A copy with its axes of length one repeated to fill a shape, where 0 keeps an axis.
    broadcast_to(shape: impl Into<Vec<usize>>) = op::BroadcastTo::new(shape.into());
    /// The whole array, repeated so many times along each of its last axes.
    tile(times: impl Into<Vec<usize>>) = op::Tile::new(times.into());
    /// Each element, repeated so many times along an axis.
    repeat(times: usize, axis: isize) = op::Repeat::new(times).axis(Some(axis));
    /// A copy of a range along one axis. Negative positions count from the end.
    slice_axis(axis: isize, begin: isize, end: Option<isize>) = op::SliceAxis::new(axis, begin, end);
    /// The largest element, with shape `(1,)`.
    max() = op::Reduce::max();
    /// The largest elements along some axes.
    max_axes(axes: impl Into<Vec<isize>>) = op::Reduce::max().axis(axes.into());
    /// The smallest element, with shape `(1,)`.
    min() = op::Reduce::min();
    /// The smallest elements along some axes.
    min_axes(axes: impl Into<Vec<isize>>) = op::Reduce::min().axis(axes.into());
    /// The Euclidean length of all the elements, with shape `(1,)`.
    norm() = op::Norm::new();
    /// The Euclidean lengths along some axes.
    norm_axes(axes: impl Into<Vec<isize>>) = op::Norm::new().axis(axes.into());
    /// The index of the first largest element along an axis, in this array's data type.
    argmax(axis: isize) = op::ArgExtreme::max().axis(Some(axis));
    /// The index of the first smallest element along an axis, in this array's data type.
    argmin(axis: isize) = op::ArgExtreme::min().axis(Some(axis));
    /// A copy in ascending order along an axis.
    sort(axis: isize) = op::Sort::new().axis(Some(axis));
    /// The indices that put it in ascending order along an axis, in float32.
    argsort(axis: isize) = op::Argsort::new().axis(Some(axis));
    /// The softmax along an axis.
    softmax(axis: isize) = op::Softmax::new().axis(axis);
    /// The logarithm of the softmax along an axis.
    log_softmax(axis: isize) = op::Softmax::new().axis(axis).log();
}

/// Sums and products of uint8 and int8 are int64, and those of int32 fail if they overflow. Means of integers are
/// floats.
impl NDArray {
    /// The sum of all the elements, with shape `(1,)`.
    pub fn sum(&self) -> Result<Self> {
        self.total(op::Reduce::sum())
    }

    /// The sums along some axes.
    pub fn sum_axes(&self, axes: impl Into<Vec<isize>>) -> Result<Self> {
        self.total(op::Reduce::sum().axis(axes.into()))
    }

    /// The running sums along an axis.
    pub fn cumsum(&self, axis: isize) -> Result<Self> {
        self.total(op::Cumsum::new().axis(Some(axis)))
    }

    /// The product of all the elements, with shape `(1,)`.
    pub fn prod(&self) -> Result<Self> {
        self.total(op::Reduce::prod())
    }

    /// The mean of all the elements, with shape `(1,)`.
    pub fn mean(&self) -> Result<Self> {
        self.in_floats()?.apply(op::Reduce::mean(), &[])
    }

    /// The means along some axes.
    pub fn mean_axes(&self, axes: impl Into<Vec<isize>>) -> Result<Self> {
        self.in_floats()?.apply(op::Reduce::mean().axis(axes.into()), &[])
    }
}

impl NDArray {
    /// Joins arrays along an axis.
    pub fn concat(arrays: &[&Self], axis: isize) -> Result<Self> {
        Self::of_all(op::Concat::new(arrays.len()).dim(axis).into(), arrays)
    }

    /// Joins arrays of one shape along a new axis.
    pub fn stack(arrays: &[&Self], axis: isize) -> Result<Self> {
        Self::of_all(op::Stack::new(arrays.len()).axis(axis).into(), arrays)
    }

    /// The sum of arrays of one shape.
    pub fn add_n(arrays: &[&Self]) -> Result<Self> {
        Self::of_all(op::AddN::new(arrays.len()).into(), arrays)
    }

    pub(crate) fn of_all(op: Op, arrays: &[&Self]) -> Result<Self> {
        let Some((first, others)) = arrays.split_first() else { bail!("{} was given no arrays", op.name()) };
        first.apply(op, others)
    }

    /// A copy with the elements in the opposite order along an axis.
    pub fn reverse(&self, axis: isize) -> Result<Self> {
        // MXNet refuses a negative axis here, and may be given the exported graph.
        let from_start =
            axis.checked_add_unsigned(self.shape().len()).filter(|&from_start| axis < 0 && from_start >= 0);
        self.apply(op::Reverse::new(vec![from_start.unwrap_or(axis)]), &[])
    }

    /// Copies of equal parts along an axis.
    pub fn split(&self, parts: usize, axis: isize) -> Result<Vec<Self>> {
        Self::invoke(op::SliceChannel::new(parts).axis(axis), &[self])
    }

    /// The `k` greatest elements along an axis, greatest first, and their indices in float32. A `k` of 0 takes all.
    pub fn topk(&self, k: usize, axis: isize) -> Result<(Self, Self)> {
        let op = op::TopK::new().k(k.try_into().unwrap_or(isize::MAX)).axis(Some(axis)).ret_typ(op::TopKOutput::Both);
        let mut outputs = Self::invoke(op, &[self])?;
        Ok((outputs.remove(0), outputs.remove(0)))
    }

    /// The matrix product: the sums along this array's last axis and the first of `other`.
    pub fn dot(&self, other: &Self) -> Result<Self> {
        self.apply(op::Dot::new(), &[other])
    }

    /// The product of each pair of matrices, which are the last two axes.
    pub fn batch_dot(&self, other: &Self) -> Result<Self> {
        self.apply(op::BatchDot::new(), &[other])
    }

    /// A view in the shape of `other`.
    pub fn reshape_like(&self, other: &Self) -> Result<Self> {
        self.apply(op::ReshapeLike::new(), &[other])
    }

    /// A copy with its axes of length one repeated to fill the shape of `other`.
    pub fn broadcast_like(&self, other: &Self) -> Result<Self> {
        self.apply(op::BroadcastLike::new(), &[other])
    }

    /// MXNet's `where`: the elements of `then` where this array is not zero, and those of `otherwise` where it is.
    ///
    /// ```
    /// # use mxrs_autograd::NDArray;
    /// # use mxrs_storage::Context;
    /// let x = NDArray::arange(0.0, 4.0, 1.0, Context::cpu(0))?;
    /// let y = x.greater(1.0)?.select(&x.power(2.0)?, &x.reverse(-1)?)?;
    /// assert_eq!(y.to_vec::<f32>()?, [3.0, 2.0, 4.0, 9.0]);
    /// let (greatest, places) = y.topk(2, 0)?;
    /// assert_eq!(greatest.dot(&places)?.to_scalar::<f32>()?, 9.0 * 3.0 + 4.0 * 2.0);
    /// # Ok::<(), mxrs_ops::Error>(())
    /// ```
    #[doc(alias = "where")]
    pub fn select(&self, then: &Self, otherwise: &Self) -> Result<Self> {
        self.apply(op::Where::new(), &[then, otherwise])
    }
}
