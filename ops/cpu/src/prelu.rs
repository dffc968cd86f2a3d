//! A ReLU with a slope for each channel.

use mxrs_base::geometry::Channels;

use crate::channels::sweep;
use crate::simd::Simd;

pub(crate) fn forward<S: Simd>(s: S, channels: Channels, [x, slopes]: [&[S::T]; 2], y: &mut [S::T]) {
    let [] = sweep(
        s,
        channels,
        [x],
        [slopes],
        [y],
        #[inline(always)]
        |[x], [slope]| ([s.if_greater(x, s.zero(), x, s.mul(x, slope))], []),
    );
}

/// Returns the slopes' gradient.
pub(crate) fn backward<S: Simd>(s: S, channels: Channels, [dy, x, slopes]: [&[S::T]; 3], dx: &mut [S::T]) -> Vec<f64> {
    let [sums] = sweep(
        s,
        channels,
        [dy, x],
        [slopes],
        [dx],
        #[inline(always)]
        |[dy, x], [slope]| {
            ([s.if_greater(x, s.zero(), dy, s.mul(dy, slope))], [s.if_greater(x, s.zero(), s.zero(), s.mul(dy, x))])
        },
    );
    sums
}
