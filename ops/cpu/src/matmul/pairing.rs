//! Rounds factors to the pairs of bfloat16 that the micro-kernel multiplies.

use mxrs_base::number::Float;

use crate::simd::{PairKernel, Pairs, for_vectors};

/// Rounds `lines` stretches of `len` neighbours each.
pub(crate) struct Neighbours<'a, T> {
    pub(crate) values: &'a [T],
    pub(crate) lines: usize,
    pub(crate) len: usize,
    /// From one stretch to the next, among the values and among the pairs.
    pub(crate) pitches: (usize, usize),
    pub(crate) pairs: &'a mut [T],
}

impl<T: Float> PairKernel<T> for Neighbours<'_, T> {
    fn run<S: Pairs<T = T>>(self, s: S) {
        let Self { values, lines, len, pitches: (from, to), pairs } = self;
        s.vectorize(
            #[inline(always)]
            move || {
                for line in 0..lines {
                    s.narrow(&values[line * from..][..len], &mut pairs[line * to..][..len.div_ceil(2)]);
                }
            },
        );
    }
}

/// Writes pairs over the low halves.
pub(crate) struct Halves<'a, T>(pub(crate) &'a mut [T], pub(crate) &'a [T]);

impl<T: Float> PairKernel<T> for Halves<'_, T> {
    fn run<S: Pairs<T = T>>(self, s: S) {
        let Self(low, high) = self;
        s.vectorize(
            #[inline(always)]
            move || {
                for_vectors::<S>(
                    low.len(),
                    #[inline(always)]
                    |at, lanes| {
                        let low = &mut low[at..][..lanes];
                        s.store(s.pair(s.load(low), s.load(&high[at..][..lanes])), low);
                    },
                );
            },
        );
    }
}

/// Makes one row of each two, and pairs a last one with zeros. Their width is whole vectors.
pub(crate) struct TwoRows<'a, T> {
    pub(crate) rows: &'a [T],
    pub(crate) width: usize,
    pub(crate) pairs: &'a mut [T],
}

impl<T: Float> PairKernel<T> for TwoRows<'_, T> {
    fn run<S: Pairs<T = T>>(self, s: S) {
        let Self { rows, width, pairs } = self;
        s.vectorize(
            #[inline(always)]
            move || {
                for (two, pairs) in rows.chunks(2 * width).zip(pairs.chunks_exact_mut(width)) {
                    for (vector, pairs) in pairs.chunks_exact_mut(S::LANES).enumerate() {
                        let (low, high) = (vector * S::LANES, width + vector * S::LANES);
                        let high = if two.len() > width { s.load(&two[high..][..S::LANES]) } else { s.zero() };
                        s.store(s.pair(s.load(&two[low..][..S::LANES]), high), pairs);
                    }
                }
            },
        );
    }
}
