//! Windows of any shape, a pixel at a time.

use super::{Fold, Lanes, Line, Link, Pixel, Reach, Windows};
use crate::simd::{Simd, for_vectors};

/// Four vectors at a time share the address arithmetic and hide each other's latency.
const GROUP: usize = 4;

pub(super) fn fill_line<S: Simd>(
    s: S,
    (windows, columns): (&Windows, &Reach),
    fold: &impl Fold<S>,
    line: &Line<'_, S::T>,
    out: &mut [S::T],
) {
    let channels = windows.channels;
    let source_line = windows.width.ends(windows.direction).0 * channels;
    let grouped = channels - channels % (GROUP * S::LANES);
    s.vectorize(
        #[inline(always)]
        || {
            for (column, out) in out.chunks_exact_mut(channels).enumerate() {
                let pixel = Pixel { row: line.row, column };
                let links = (line.down, columns.of(column));
                let window = Window { source: line.source, source_line, channels, links, pixel };
                for channel in (0..grouped).step_by(GROUP * S::LANES) {
                    window.fold::<S, GROUP>(s, fold, Lanes { channel, count: S::LANES }, out);
                }
                for_vectors::<S>(
                    channels - grouped,
                    #[inline(always)]
                    |at, count| window.fold::<S, 1>(s, fold, Lanes { channel: grouped + at, count }, out),
                );
            }
        },
    );
}

struct Window<'a, T> {
    source: &'a [T],
    source_line: usize,
    channels: usize,
    links: (&'a [Link], &'a [Link]),
    pixel: Pixel,
}

impl<T: Copy> Window<'_, T> {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
    fn fold<S: Simd<T = T>, const N: usize>(&self, s: S, fold: &impl Fold<S>, first: Lanes, out: &mut [T]) {
        let lanes = |vector: usize| Lanes { channel: first.channel + vector * S::LANES, ..first };
        let len = (N - 1) * S::LANES + first.count;
        let mut folded = [s.zero(); N];
        for vector in 0..N {
            folded[vector] = fold.start(s, lanes(vector));
        }
        for &down in self.links.0 {
            let line = down.at * self.source_line + first.channel;
            for &across in self.links.1 {
                let values = &self.source[line + across.at * self.channels..][..len];
                for vector in 0..N {
                    let value = fold.read(s, s.load(&values[vector * S::LANES..]), lanes(vector));
                    folded[vector] = fold.step(s, folded[vector], value, fold.weight(s, (down, across), lanes(vector)));
                }
            }
        }
        let out = &mut out[first.channel..][..len];
        for vector in 0..N {
            s.store(fold.finish(s, folded[vector], self.pixel, lanes(vector)), &mut out[vector * S::LANES..]);
        }
    }
}
