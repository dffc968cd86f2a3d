//! Threaded loops over whole arrays, which the compiler vectorises.

use mxrs_base::Result;
use mxrs_base::number::{Float, Number};
use mxrs_engine::parallel_chunks;

use super::simd::{Isa, Simd, with_isa};

/// Elements in one task.
pub const CHUNK: usize = 16 << 10;

/// Calls `body(start, chunk)` on each part of `values`, in parallel.
pub fn for_chunks<T: Send>(values: &mut [T], body: impl Fn(usize, &mut [T]) + Sync) {
    parallel_chunks(values, CHUNK, |index, chunk| body(index * CHUNK, chunk));
}

pub fn copy<T: Copy + Send + Sync>(x: &[T], y: &mut [T]) {
    for_chunks(y, |start, y| y.copy_from_slice(&x[start..][..y.len()]));
}

pub fn map<T: Copy + Sync, U: Send>(x: &[T], y: &mut [U], f: impl Fn(T) -> U + Sync + Copy) {
    for_chunks(y, |start, y| {
        #[allow(clippy::redundant_locals, reason = "a copy cannot alias the output, so its captures stay in registers")]
        let f = f;
        y.iter_mut().zip(&x[start..]).for_each(|(y, &x)| *y = f(x));
    });
}

/// A [`map`] that is compiled for the chosen instruction set, for an `f` that takes longer than the memory does.
///
/// `f` and all that it calls must be `#[inline(always)]`.
pub fn map_vectorized<T: Float>(x: &[T], y: &mut [T], f: impl Fn(T) -> T + Sync + Copy) -> Result<()> {
    if const { size_of::<T>() == size_of::<f64>() } {
        map(x, y, f);
    } else {
        with_isa!(Isa::current()?, s => for_chunks(y, |start, y| s.vectorize(#[inline(always)] move || {
            for (y, &x) in y.iter_mut().zip(&x[start..]) {
                *y = f(x);
            }
        })));
    }
    Ok(())
}

pub fn zip<T: Copy + Send + Sync>(a: &[T], b: &[T], y: &mut [T], f: impl Fn(T, T) -> T + Sync + Copy) {
    for_chunks(y, |start, y| zip_run(&a[start..], &b[start..], y, f));
}

/// [`map_vectorized`] for two inputs.
pub fn zip_vectorized<T: Float>([a, b]: [&[T]; 2], y: &mut [T], f: impl Fn(T, T) -> T + Sync + Copy) -> Result<()> {
    if const { size_of::<T>() == size_of::<f64>() } {
        zip(a, b, y, f);
    } else {
        with_isa!(Isa::current()?, s => for_chunks(y, |start, y| s.vectorize(#[inline(always)] move || {
            for ((y, &a), &b) in y.iter_mut().zip(&a[start..]).zip(&b[start..]) {
                *y = f(a, b);
            }
        })));
    }
    Ok(())
}

pub(crate) fn zip_run<T: Copy>(a: &[T], b: &[T], y: &mut [T], f: impl Fn(T, T) -> T) {
    y.iter_mut().zip(a).zip(b).for_each(|((y, &a), &b)| *y = f(a, b));
}

/// `y += x`
pub fn accumulate<T: Number>(x: &[T], y: &mut [T]) {
    for_chunks(y, |start, y| y.iter_mut().zip(&x[start..]).for_each(|(y, &x)| *y = y.plus(x)));
}
