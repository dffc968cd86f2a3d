//! The activations that take longer than their memory does.

use mxrs_base::epilogue::Gating;

use crate::elementwise::for_chunks;
use crate::simd::{ABREAST, MAX_LANES, Simd, Vector, map_vectors, with_abreast};

#[derive(Clone, Copy)]
pub enum Curve<'a, T> {
    Gated(Gating),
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
                Curve::Gated(gating) => gate(s, gating, Some(x), y),
                Curve::GeluGradient(dy) => map_vectors::<S, ABREAST, _, _>(
                    s,
                    [x, &dy[start..]],
                    [y],
                    #[inline(always)]
                    |[x, dy]| [dy * x.gelu_slope()],
                ),
                Curve::SoftRelu => map_vectors::<S, ABREAST, _, _>(
                    s,
                    [x],
                    [y],
                    #[inline(always)]
                    |[x]| [x.soft_relu()],
                ),
            },
        );
    });
}

/// Without `x`, it reads `y`.
pub(crate) fn gate<S: Simd>(s: S, gating: Gating, x: Option<&[S::T]>, y: &mut [S::T]) {
    with_abreast!(ABREAST, N => gate_abreast::<S, N>(s, gating, x, y));
}

fn gate_abreast<S: Simd, const N: usize>(s: S, gating: Gating, x: Option<&[S::T]>, y: &mut [S::T]) {
    let (group, mut spare) = (N * S::LANES, [S::T::default(); 2 * ABREAST * MAX_LANES]);
    s.vectorize(
        #[inline(always)]
        move || {
            for (start, y) in (0..).step_by(group).zip(y.chunks_mut(group)) {
                let (len, mut values) = (y.len(), [s.zero(); N]);
                let mut x = x.map_or(&*y, |x| &x[start..][..len]);
                if len < group {
                    spare[..len].copy_from_slice(x);
                    x = &spare;
                }
                for (value, x) in values.iter_mut().zip(x[..group].chunks_exact(S::LANES)) {
                    *value = s.load(x);
                }
                let results = if len < group { &mut spare[..group] } else { &mut y[..group] };
                for (value, y) in Vector(s, values).gated(gating).1.into_iter().zip(results.chunks_exact_mut(S::LANES))
                {
                    s.store(value, y);
                }
                if len < group {
                    y.copy_from_slice(&spare[..len]);
                }
            }
        },
    );
}
