//! What arithmetic takes beside an array, and what shapes and indices are made of.

use mxrs_base::ensure;
use mxrs_ops::Result;

use crate::ndarray::NDArray;

pub(crate) mod sealed {
    use super::*;

    pub enum Value {
        Array(NDArray),
        Number(f64),
    }

    pub trait Operand {
        fn value(self) -> Result<Value>;
    }

    pub trait Whole: Copy {
        /// One that is out of range becomes the nearest, which no array is long enough for.
        fn signed(self) -> isize;
    }
}

use sealed::Value;

/// An array, the `Result` of one, or a number of any type.
pub trait Operand: sealed::Operand {}

impl<T: sealed::Operand> Operand for T {}

/// A length or a position: a `usize`, an `isize`, an `i32`, a `u32` or an `i64`.
pub trait Whole: sealed::Whole {}

impl<T: sealed::Whole> Whole for T {}

impl sealed::Operand for NDArray {
    fn value(self) -> Result<Value> {
        Ok(Value::Array(self))
    }
}

impl sealed::Operand for &NDArray {
    fn value(self) -> Result<Value> {
        Ok(Value::Array(self.clone()))
    }
}

impl sealed::Operand for Result<NDArray> {
    fn value(self) -> Result<Value> {
        self.map(Value::Array)
    }
}

macro_rules! numbers {
    (exact $($exact:ty),*; long $($long:ty),*; whole $($whole:ty),*) => {
        $(impl sealed::Operand for $exact {
            fn value(self) -> Result<Value> {
                Ok(Value::Number(self.into()))
            }
        })*

        $(impl sealed::Operand for $long {
            fn value(self) -> Result<Value> {
                ensure!(self as f64 as i128 == self as i128, "{self} has too many digits for a number; use an array");
                Ok(Value::Number(self as f64))
            }
        })*

        $(impl sealed::Whole for $whole {
            fn signed(self) -> isize {
                (self as i128).clamp(isize::MIN as i128, isize::MAX as i128) as isize
            }
        })*
    };
}

numbers!(exact f64, f32, i8, u8, i16, u16, i32, u32; long i64, u64, isize, usize; whole usize, isize, i32, u32, i64);

impl<T: sealed::Whole> sealed::Whole for &T {
    fn signed(self) -> isize {
        (*self).signed()
    }
}
