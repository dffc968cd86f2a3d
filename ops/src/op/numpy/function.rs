//! The typed view of those NumPy operators that other formats have too.

use crate::op::{Arithmetic, PadMode, ScalarKind, Unary};

/// What a [`Composite`](super::Composite) computes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the arguments of NumPy's functions")]
pub enum NumpyFunction {
    /// A function of each element, in floating point.
    Fractional(Unary),
    /// A function of two arrays.
    Binary(Arithmetic),
    /// A function of an array and a number.
    Scalar(ScalarKind, f64),
    /// `transpose`
    Transpose,
    /// `to_tensor`, which also divides by 255.
    ToTensor,
    /// `mish`
    Mish,
    /// `log_sigmoid`
    LogSigmoid,
    /// `masked_softmax` and `masked_log_softmax`
    MaskedSoftmax { axis: isize, temperature: Option<f64>, log: bool },
    /// `broadcast_to`
    BroadcastTo,
    /// `full_like`
    FullLike(f64),
    /// `where`. What is not a number is an input.
    Where { then: Option<f64>, otherwise: Option<f64> },
    /// `triu` and `tril`
    Triangle { upper: bool, k: isize },
    /// `pad`, with two widths for each axis.
    Pad { widths: Vec<usize>, mode: PadMode, value: f64 },
    /// `matmul`
    Matmul,
    /// `dot`
    Dot,
    /// `tensordot`, along these axes of each input.
    Tensordot([Vec<isize>; 2]),
    /// `einsum`
    Einsum(String),
}
