//! The activations that take longer than their memory does.

use crate::elementwise::for_chunks;
use crate::simd::{Simd, map_vectors};

#[derive(Clone, Copy)]
pub enum Curve<'a, T> {
    Gelu,
    /// The GELU's slope, times these gradients of its output.
    GeluGradient(&'a [T]),
    SoftRelu,
}

pub(crate) fn activate<S: Simd>(s: S, curve: Curve<'_, S::T>, x: &[S::T], y: &mut [S::T]) {
    for_chunks(y, |start, y| {
        let x = &x[start..];
        s.vectorize(
            #[inline(always)]
            move || match curve {
                Curve::Gelu => map_vectors(
                    s,
                    [x],
                    [y],
                    #[inline(always)]
                    |[x], _| [x.gelu()],
                ),
                Curve::GeluGradient(dy) => map_vectors(
                    s,
                    [x, &dy[start..]],
                    [y],
                    #[inline(always)]
                    |[x, dy], _| [dy * x.gelu_slope()],
                ),
                Curve::SoftRelu => map_vectors(
                    s,
                    [x],
                    [y],
                    #[inline(always)]
                    |[x], _| [x.soft_relu()],
                ),
            },
        );
    });
}
