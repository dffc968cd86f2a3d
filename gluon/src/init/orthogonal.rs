//! Random matrices with orthonormal rows or columns.

use mxrs_autograd::{Context, DType, NDArray, Result, Shape, Spec};
use mxrs_base::{bail, ensure};

use super::{Initializer, Normal, Uniform};

/// Rows that stay in the cache while all the finished ones pass by.
const ROWS_AT_ONCE: usize = 16;

/// A weight whose rows, or else whose columns if those are fewer, are orthogonal and have one length.
///
/// A row is all the axes after the first.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Orthogonal {
    scale: f64,
    gaussian: bool,
}

/// From uniform draws, with a scale of 1.414.
impl Default for Orthogonal {
    fn default() -> Self {
        Self { scale: 1.414, gaussian: false }
    }
}

impl Orthogonal {
    /// With MXNet's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The length of each row or column.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale, ..self }
    }

    /// Starts from normal draws, which makes every orthogonal matrix equally likely.
    pub fn gaussian(self, gaussian: bool) -> Self {
        Self { gaussian, ..self }
    }
}

impl Initializer for Orthogonal {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        ensure!(dtype.is_float(), "Orthogonal gives floating-point numbers, not {dtype}");
        ensure!(self.scale.is_finite(), "Orthogonal cannot have a scale of {}", self.scale);
        let (size @ 1.., Some(&rows)) = (Spec::new(shape, dtype)?.size(), shape.first()) else {
            bail!("Orthogonal needs a weight with axes and elements, not {shape}");
        };
        let columns = size / rows;
        let wide = Shape::from([rows.min(columns), rows.max(columns)]);
        let source: &dyn Initializer = if self.gaussian { &Normal::new(1.0) } else { &Uniform::new(1.0) };
        let mut values = source.initialize(&wide, DType::F64, context)?.to_vec()?;
        orthonormalize(&mut values, wide[1]);
        let matrix = NDArray::from_slice(&values, wide, context)?;
        let matrix = if rows > columns { matrix.transpose([1, 0])? } else { matrix };
        Ok((matrix * self.scale)?.astype(dtype)?.array()?.reshape(shape)?.into())
    }
}

/// The modified Gram-Schmidt process. Random rows are far enough from dependent for one round in f64.
fn orthonormalize(rows: &mut [f64], len: usize) {
    let mut finished: Vec<&[f64]> = Vec::new();
    for block in rows.chunks_mut(len * ROWS_AT_ONCE) {
        let before = finished.len();
        for unit in &finished {
            block.chunks_mut(len).for_each(|row| remove_along(unit, row));
        }
        for row in block.chunks_mut(len) {
            finished[before..].iter().for_each(|unit| remove_along(unit, row));
            let length = dot(row, row).sqrt().max(f64::MIN_POSITIVE);
            row.iter_mut().for_each(|value| *value /= length);
            finished.push(row);
        }
    }
}

fn remove_along(unit: &[f64], row: &mut [f64]) {
    let along = dot(unit, row);
    row.iter_mut().zip(unit).for_each(|(value, unit)| *value -= along * unit);
}

/// Several running sums let the compiler vectorise it.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}
