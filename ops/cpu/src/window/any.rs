//! Windows of any shape, a pixel at a time.

use super::{Fold, Lanes, Line, Link, Part, Pixel, Reach, Windows};
use crate::simd::{Simd, for_vectors};

/// Four vectors at a time share the address arithmetic and hide each other's latency.
const GROUP: usize = 4;

pub(super) fn fill_line<S: Simd>(
    s: S,
    (windows, columns): (&Windows, &Reach),
    fold: &impl Fold<S>,
    line: &Line<'_, S::T>,
    part: &Part<'_, S::T>,
) {
    let (channels, (source_width, width)) = (windows.channels, windows.width.ends(windows.direction));
    let (source_line, own) = (source_width * channels, &part.channels);
    let grouped = own.len() - own.len() % (GROUP * S::LANES);
    s.vectorize(
        #[inline(always)]
        || {
            for column in 0..width {
                // SAFETY: these channels are the part's.
                let out = unsafe { part.values.slice(column * channels + own.start, own.len()) };
                let pixel = Pixel { row: line.row, column };
                let links = (line.down, columns.of(column));
                let window = Window { source: line.source, source_line, channels, links, pixel };
                for at in (0..grouped).step_by(GROUP * S::LANES) {
                    window.fold::<S, GROUP>(
                        s,
                        fold,
                        Lanes { channel: own.start + at, count: S::LANES },
                        &mut out[at..],
                    );
                }
                for_vectors::<S>(
                    own.len() - grouped,
                    #[inline(always)]
                    |at, count| {
                        let lanes = Lanes { channel: own.start + grouped + at, count };
                        window.fold::<S, 1>(s, fold, lanes, &mut out[grouped + at..])
                    },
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
        let out = &mut out[..len];
        for vector in 0..N {
            s.store(fold.finish(s, folded[vector], self.pixel, lanes(vector)), &mut out[vector * S::LANES..]);
        }
    }
}
