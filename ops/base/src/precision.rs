use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// What the convolutions and dense layers of a float32 model multiply. Its arrays stay float32 either way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// The values as they are.
    #[default]
    F32,
    /// Both factors rounded to bfloat16, with sums in float32. A layer that would gain nothing stays as it is.
    BF16,
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::F32 => "f32",
            Self::BF16 => "bf16",
        })
    }
}

impl FromStr for Precision {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_lowercase().as_str() {
            "f32" | "fp32" | "float32" => Ok(Self::F32),
            "bf16" | "bfloat16" => Ok(Self::BF16),
            "int8" => Err(Error::Invalid("int8 needs a model that has been quantized, as `mxrs quantize` does".into())),
            _ => Err(Error::Invalid(format!("the precision is f32 or bf16, and not {text:?}"))),
        }
    }
}
