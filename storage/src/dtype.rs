use std::fmt;
use std::str::FromStr;

use bytemuck::{CheckedBitPattern, NoUninit};
use half::{bf16, f16};

use crate::error::{Error, Result};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that arrays hold.
pub trait Element:
    sealed::Sealed + NoUninit + CheckedBitPattern + Default + PartialOrd + fmt::Debug + Send + Sync
{
    /// The data type of such arrays.
    const DTYPE: DType;
}

macro_rules! dtypes {
    ($($variant:ident = $code:literal, $element:ty, $name:literal;)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl DType {
            /// Every data type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The bytes that one element takes.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$element>(),)* }
            }

            /// NumPy's and MXNet's name, such as `float32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The number that stands for this type in MXNet's files.
            pub const fn code(self) -> i32 {
                match self { $(Self::$variant => $code,)* }
            }
        }

        $(
            impl sealed::Sealed for $element {}

            impl Element for $element {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes! {
    F32 = 0, f32, "float32";
    F64 = 1, f64, "float64";
    F16 = 2, f16, "float16";
    U8 = 3, u8, "uint8";
    I32 = 4, i32, "int32";
    I8 = 5, i8, "int8";
    I64 = 6, i64, "int64";
    Bool = 7, bool, "bool";
    BF16 = 12, bf16, "bfloat16";
}

impl DType {
    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64) || self.is_half()
    }

    /// Whether this is a floating-point type of 16 bits.
    pub const fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    /// The type that it is computed in, which is float32 for those.
    pub const fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    /// The type that has this [`code`](Self::code).
    pub fn from_code(code: i32) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.code() == code)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == text).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            Error::Invalid(format!("{text:?} is not one of the data types {}", names.join(", ")))
        })
    }
}
