//! Prints an array's values as NumPy does.

use std::fmt;

use mxrs_ops::Result;
use mxrs_storage::{DType, Element, View, bf16, f16};

use crate::ndarray::NDArray;

/// An array with more elements shows only the [`EDGE`]s of each axis.
const MOST_IN_FULL: usize = 1000;
const EDGE: usize = 3;

/// Waits for the values and shows them, or the error that is in their place. It takes a precision: `{x:.3}`.
///
/// ```
/// # use mxrs_autograd::{Context, NDArray};
/// let x = NDArray::from_slice(&[1.0f32, 2.5, -3.0, 4.0], [2, 2], Context::cpu(0))?;
/// assert_eq!(format!("{x}"), "[[1, 2.5],\n [-3, 4]]");
/// assert_eq!(format!("{:.1}", NDArray::ones([2000], Context::cpu(0))?), "[1.0, 1.0, 1.0, ..., 1.0, 1.0, 1.0]");
/// # Ok::<(), mxrs_autograd::Error>(())
/// ```
impl fmt::Display for NDArray {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |views: &[View<'_>]| {
            let show = match self.dtype() {
                DType::F64 => text::<f64>,
                DType::F16 => text::<f16>,
                DType::BF16 => text::<bf16>,
                DType::U8 => text::<u8>,
                DType::I8 => text::<i8>,
                DType::I32 => text::<i32>,
                DType::I64 => text::<i64>,
                DType::Bool => text::<bool>,
                DType::F32 => text::<f32>,
            };
            show(views[0], f.precision().filter(|_| self.dtype().is_float()))
        };
        match self.array().and_then(|array| mxrs_ops::Array::read_all(&[array], show)) {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "<{self:?}: {error}>"),
        }
    }
}

fn text<T: Element + fmt::Display>(view: View<'_>, precision: Option<usize>) -> Result<String> {
    let values = view.values::<T>()?;
    let element =
        |at: usize| precision.map_or_else(|| values[at].to_string(), |digits| format!("{:.digits$}", values[at]));
    Ok(if values.is_empty() { "[]".into() } else { nested(view.shape(), 0, 0, &element) })
}

/// The part with this `index` among those that have the axes from `axis` on.
fn nested(shape: &[usize], axis: usize, index: usize, element: &dyn Fn(usize) -> String) -> String {
    let Some(&len) = shape.get(axis) else { return element(index) };
    let part = |at| nested(shape, axis + 1, index * len + at, element);
    let parts: Vec<_> = if len > 2 * EDGE && shape.iter().product::<usize>() > MOST_IN_FULL {
        (0..EDGE).map(part).chain(["...".into()]).chain((len - EDGE..len).map(part)).collect()
    } else {
        (0..len).map(part).collect()
    };
    let between = if axis + 1 == shape.len() { ", ".into() } else { format!(",\n{}", " ".repeat(axis + 1)) };
    format!("[{}]", parts.join(&between))
}
