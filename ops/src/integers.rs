//! Which numbers the integer types hold.

use std::ops::RangeInclusive;

use mxrs_base::{Result, ensure};
use mxrs_storage::DType;

/// The values of an integer type, or of bool. A floating-point type has `None`.
pub fn integer_range(dtype: DType) -> Option<RangeInclusive<i64>> {
    Some(match dtype {
        DType::Bool => 0..=1,
        DType::U8 => 0..=u8::MAX.into(),
        DType::I8 => i8::MIN.into()..=i8::MAX.into(),
        DType::I32 => i32::MIN.into()..=i32::MAX.into(),
        DType::I64 => i64::MIN..=i64::MAX,
        DType::F32 | DType::F64 | DType::F16 | DType::BF16 => return None,
    })
}

/// Whether an element of this type can be `number`, but for the rounding of floats.
pub fn holds(dtype: DType, number: f64) -> bool {
    let is_within = |range: RangeInclusive<i64>| i64::try_from(number as i128).is_ok_and(|it| range.contains(&it));
    integer_range(dtype).is_none_or(|range| number.fract() == 0.0 && is_within(range))
}

/// Refuses a value that filling an array would cut. For bool, any number but zero is true.
pub fn check_filling(dtype: DType, value: f64) -> Result<()> {
    ensure!(dtype == DType::Bool || holds(dtype, value), "an array of {dtype} cannot hold {value}");
    Ok(())
}
