//! The methods of an array on the `Result` of one.

use mxrs_ops::{Op, Result};
use mxrs_storage::{DType, Element};

use crate::ndarray::NDArray;
use crate::operand::{Operand, Whole};
use crate::slicing::Index;

mod sealed {
    use super::*;

    pub trait Pending: Sized {
        fn into_result(self) -> Result<NDArray>;
    }

    impl Pending for Result<NDArray> {
        fn into_result(self) -> Self {
            self
        }
    }
}

impl Chained for Result<NDArray> {}

macro_rules! chained {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        /// Passes an error on through further calls, so that a formula needs one `?`.
        ///
        /// ```
        /// use mxrs_autograd::{Chained, Context, NDArray};
        ///
        /// let x = NDArray::linspace(0.0, 1.0, 2, Context::cpu(0))?;
        /// assert_eq!((&x + &x * 2 - &x).times(0.5).square().sum().to_scalar::<f32>()?, 1.0);
        /// # Ok::<(), mxrs_autograd::Error>(())
        /// ```
        ///
        /// Rust lets only the standard library define `*` between a `Result` and a number or another `Result`, so those
        /// take [`times`](Self::times) and its kin.
        pub trait Chained: sealed::Pending {
            /// `self + other`
            fn plus(self, other: impl Operand) -> Result<NDArray> {
                self.into_result()? + other
            }

            /// `self - other`
            fn minus(self, other: impl Operand) -> Result<NDArray> {
                self.into_result()? - other
            }

            /// `self * other`
            fn times(self, other: impl Operand) -> Result<NDArray> {
                self.into_result()? * other
            }

            /// `self / other`
            fn over(self, other: impl Operand) -> Result<NDArray> {
                self.into_result()? / other
            }

            /// See [`NDArray::to_vec`].
            #[allow(clippy::wrong_self_convention, reason = "the array's name for it")]
            fn to_vec<T: Element>(self) -> Result<Vec<T>> {
                self.into_result()?.to_vec()
            }

            /// See [`NDArray::to_scalar`].
            #[allow(clippy::wrong_self_convention, reason = "the array's name for it")]
            fn to_scalar<T: Element>(self) -> Result<T> {
                self.into_result()?.to_scalar()
            }

            /// See [`NDArray::backward`].
            fn backward(self) -> Result<()> {
                self.into_result()?.backward()
            }

            $(
                #[doc = concat!("See [`NDArray::", stringify!($name), "`].")]
                fn $name(self, $($argument: $type),*) -> Result<NDArray> {
                    self.into_result()?.$name($($argument),*)
                }
            )*
        }
    };
}

chained! {
    abs(); exp(); log(); relu(); sigmoid(); sqrt(); square(); tanh(); log1p(); expm1(); sin(); cos(); erf(); rsqrt();
    reciprocal(); sign(); floor(); ceil(); round(); logical_not(); zeros_like(); ones_like(); copy(); flatten(); max();
    min(); norm(); sum(); prod(); mean(); var(); isnan(); detach(); expand_dims(axis: isize); squeeze(axis: isize);
    argmax(axis: isize); argmin(axis: isize); sort(axis: isize); argsort(axis: isize); softmax(axis: isize);
    log_softmax(axis: isize); cumsum(axis: isize); reverse(axis: isize); logsumexp(axis: isize);
    transpose(axes: impl Into<Vec<isize>>); max_axes(axes: impl Into<Vec<isize>>);
    min_axes(axes: impl Into<Vec<isize>>); norm_axes(axes: impl Into<Vec<isize>>);
    sum_axes(axes: impl Into<Vec<isize>>); mean_axes(axes: impl Into<Vec<isize>>);
    var_axes(axes: impl Into<Vec<isize>>); power(other: impl Operand); modulo(other: impl Operand);
    maximum(other: impl Operand); minimum(other: impl Operand); equal(other: impl Operand);
    not_equal(other: impl Operand); greater(other: impl Operand); greater_equal(other: impl Operand);
    lesser(other: impl Operand); lesser_equal(other: impl Operand); logical_and(other: impl Operand);
    logical_or(other: impl Operand); logical_xor(other: impl Operand); dot(other: &NDArray); batch_dot(other: &NDArray);
    matmul(other: &NDArray); reshape_like(other: &NDArray); broadcast_like(other: &NDArray); tril(k: isize);
    triu(k: isize); astype(dtype: DType); reshape(shape: impl IntoIterator<Item: Whole>);
    swapaxes(first: isize, second: isize); broadcast_to(shape: impl Into<Vec<usize>>);
    tile(times: impl Into<Vec<usize>>); repeat(times: usize, axis: isize); clip(low: f64, high: f64);
    at(index: impl Index); take(indices: &NDArray, axis: isize); pick(indices: &NDArray, axis: isize);
    one_hot(depth: usize); select(then: &NDArray, otherwise: &NDArray);
    pad(widths: impl IntoIterator<Item = (usize, usize)>, value: f64); apply(op: impl Into<Op>, others: &[&NDArray]);
}
