//! The two orders in which images are stored, and vectorised transposition between them.

use mxrs_base::Result;
use mxrs_base::geometry::Layout;
use mxrs_base::number::Float;
use mxrs_engine::parallel_for;
use mxrs_storage::Context;

use super::memory::{Disjoint, Workspace};
use super::simd::{MAX_LANES, Simd, prefetch};

/// Transposes a matrix in square blocks of vectors.
///
/// `load(row, column, count)` gives `count` elements of a row, and `store(column, row, count, vector)` takes `count`
/// elements of a column.
#[inline(always)]
pub(crate) fn transpose_with<S: Simd>(
    s: S,
    (rows, columns): (usize, usize),
    load: impl Fn(usize, usize, usize) -> S::V,
    mut store: impl FnMut(usize, usize, usize, S::V),
) {
    for column in (0..columns).step_by(S::LANES) {
        for row in (0..rows).step_by(S::LANES) {
            let size = ((rows - row).min(S::LANES), (columns - column).min(S::LANES));
            if size == (S::LANES, S::LANES) {
                transpose_block(s, (row, column), (S::LANES, S::LANES), &load, &mut store);
            } else {
                transpose_block(s, (row, column), size, &load, &mut store);
            }
        }
    }
}

/// As [`transpose_with`], for `rows` of `matrix` that lie `pitch` apart and are not in the cache.
///
/// It reads few rows at a time, as the processor's prefetcher needs, and fetches the next ones meanwhile.
#[inline(always)]
pub(crate) fn transpose_from<S: Simd>(
    s: S,
    (rows, columns): (usize, usize),
    (matrix, pitch): (&[S::T], usize),
    mut store: impl FnMut(usize, usize, usize, S::V),
) {
    for first in (0..rows).step_by(S::LANES) {
        transpose_with(
            s,
            ((rows - first).min(S::LANES), columns),
            #[inline(always)]
            |row, column, count| {
                let values = &matrix[(first + row) * pitch + column..][..count];
                prefetch::<false>(values.as_ptr().wrapping_add(S::LANES * pitch).cast());
                s.load(values)
            },
            #[inline(always)]
            |column, _, count, vector| store(column, first, count, vector),
        );
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the block in registers")]
fn transpose_block<S: Simd>(
    s: S,
    (row, column): (usize, usize),
    (rows, columns): (usize, usize),
    load: &impl Fn(usize, usize, usize) -> S::V,
    store: &mut impl FnMut(usize, usize, usize, S::V),
) {
    let mut block = [s.zero(); MAX_LANES];
    for index in 0..S::LANES {
        if index < rows {
            block[index] = load(row + index, column, columns);
        }
    }
    s.transpose_square(&mut block);
    for index in 0..S::LANES {
        if index < columns {
            store(column + index, row, rows, block[index]);
        }
    }
}

/// The part of [`Kernels`](crate::Kernels) that other kernels are built on.
pub trait Transposes<T> {
    /// Transposes each of the matrices of these rows and columns that `source` holds.
    fn transpose(&self, source: &[T], size: (usize, usize), target: &mut [T]);
}

impl<T, S: Simd<T = T>> Transposes<T> for S {
    fn transpose(&self, source: &[T], size: (usize, usize), target: &mut [T]) {
        transpose(*self, source, size, target);
    }
}

#[inline(never)]
pub(crate) fn transpose<S: Simd>(s: S, source: &[S::T], (rows, columns): (usize, usize), target: &mut [S::T]) {
    const SIDE: usize = 128;
    let (down, across) = (rows.div_ceil(SIDE), columns.div_ceil(SIDE));
    let target = Disjoint::new(target);
    parallel_for(source.len() / (rows * columns) * down * across, |task| {
        let matrix = task / (down * across) * rows * columns;
        let (top, left) = (task / across % down * SIDE, task % across * SIDE);
        let (source, target) = (&source[matrix + top * columns + left..], target.skip(matrix + left * rows + top));
        s.vectorize(
            #[inline(always)]
            || {
                transpose_with(
                    s,
                    (SIDE.min(rows - top), SIDE.min(columns - left)),
                    #[inline(always)]
                    |row, column, count| s.load(&source[row * columns + column..][..count]),
                    #[inline(always)]
                    // SAFETY: each task writes the image of its own square.
                    |column, row, count, vector| s.store(vector, unsafe { target.slice(column * rows + row, count) }),
                )
            },
        );
    });
}

/// A batch of images in either layout.
#[derive(Clone, Copy)]
pub struct Stored<Values> {
    pub(crate) values: Values,
    pub(crate) layout: Layout,
}

impl<Values> Stored<Values> {
    pub fn new(layout: Layout, values: Values) -> Self {
        Self { values, layout }
    }
}

/// The pixels of one image, unless the images are stored as they would be with their channels last.
fn pixels_to_move(layout: Layout, (batch, channels): (usize, usize), len: usize) -> Option<usize> {
    Some(len / (batch * channels)).filter(|&pixels| layout == Layout::ChannelsFirst && channels > 1 && pixels > 1)
}

/// A channels-last copy of `batch` images of `channels`, if they need one.
pub fn channels_last_copy<T: Float>(
    kernels: &(impl Transposes<T> + ?Sized),
    context: Context,
    (batch, channels): (usize, usize),
    Stored { values, layout }: Stored<&[T]>,
) -> Result<Option<Workspace<T>>> {
    let Some(pixels) = pixels_to_move(layout, (batch, channels), values.len()) else { return Ok(None) };
    let mut copy = Workspace::new(context, values.len())?;
    kernels.transpose(values, (channels, pixels), &mut copy);
    Ok(Some(copy))
}

/// Fills images in any layout from a kernel that writes them channels last.
pub fn write_channels_last<T: Float>(
    kernels: &(impl Transposes<T> + ?Sized),
    context: Context,
    (batch, channels): (usize, usize),
    Stored { values, layout }: Stored<&mut [T]>,
    kernel: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<()> {
    let Some(pixels) = pixels_to_move(layout, (batch, channels), values.len()) else { return kernel(values) };
    let mut result = Workspace::new(context, values.len())?;
    kernel(&mut result)?;
    kernels.transpose(&result, (pixels, channels), values);
    Ok(())
}

/// Lets a kernel that knows only channels-last work on `batch` images of `channels` in any layout.
pub fn through_channels_last<T: Float, const N: usize>(
    kernels: &(impl Transposes<T> + ?Sized),
    context: Context,
    sizes: (usize, usize),
    sources: [Stored<&[T]>; N],
    target: Stored<&mut [T]>,
    kernel: impl FnOnce([&[T]; N], &mut [T]) -> Result<()>,
) -> Result<()> {
    let mut copies = [const { None }; N];
    for (copy, source) in copies.iter_mut().zip(sources) {
        *copy = channels_last_copy(kernels, context, sizes, source)?;
    }
    write_channels_last(kernels, context, sizes, target, |target| {
        kernel(std::array::from_fn(|index| copies[index].as_deref().unwrap_or(sources[index].values)), target)
    })
}

#[cfg(test)]
mod tests;
