//! The innermost loop: a few pixels by a few vectors of sums, held in registers.

use mxrs_cpu::prefetch;

use crate::finish::{BLOCK, Sink};
use crate::isa::Isa;

/// The pixels that go through all of a block's panels at once, while they are in the first cache.
pub(super) const CHUNK: usize = 48;

/// A stretch of a window. Each step takes four bytes.
pub(super) struct Run {
    pub(super) start: usize,
    pub(super) steps: usize,
}

impl Run {
    /// In parts that a [short sum](Isa::dot_short) can take.
    pub(super) fn parts<S: Isa>(self) -> impl Iterator<Item = Self> {
        let most = S::SHORT_STEPS.unwrap_or(usize::MAX);
        let part = move |done| Self { start: self.start + 4 * done, steps: most.min(self.steps - done) };
        (0..self.steps).step_by(most).map(part)
    }
}

/// One block of filters on a band's source.
pub(super) struct Product<'a> {
    pub(super) levels: &'a [u8],
    pub(super) runs: &'a [Run],
    pub(super) weights: &'a [i32],
    /// What each column's sums start from.
    pub(super) start: [i32; BLOCK],
    pub(super) vectors: usize,
    /// It has a row for each window, and these vectors' columns. They are this thread's alone.
    pub(super) sink: Sink<'a>,
}

/// Fetches the next block's weights into the cache, a few bytes in each step of this one's.
pub(super) struct Ahead {
    address: *const u8,
    stride: usize,
}

impl Ahead {
    pub(super) fn over<S: Isa>(next: &[i32], pixels: usize, vectors: usize) -> Self {
        let stride = (4 * S::LANES * S::TILE.1.min(vectors)).div_ceil(pixels.div_ceil(S::TILE.0));
        Self { address: next.as_ptr().cast(), stride: stride.min(64) }
    }
}

impl Product<'_> {
    /// The windows' starts ascend.
    ///
    /// # Safety
    /// The sink is as its field says.
    pub(super) unsafe fn compute<S: Isa>(&self, s: S, starts: &[usize], ahead: &mut Ahead) {
        let (steps, reach) = self
            .runs
            .iter()
            .fold((0, 0), |(steps, reach), run| (steps + run.steps, reach.max(run.start + 4 * run.steps)));
        debug_assert!(starts.is_sorted());
        assert!(starts.last().is_some_and(|last| last + reach <= self.levels.len()));
        assert!(self.weights.len() == steps * self.vectors * S::LANES && self.vectors * S::LANES <= BLOCK);
        let chunk = if self.vectors > S::TILE.1 { CHUNK } else { starts.len() };
        for (row, starts) in (0..).step_by(chunk).zip(starts.chunks(chunk)) {
            for first in (0..self.vectors).step_by(S::TILE.1) {
                let panel = (&self.weights[first * S::LANES * steps..], (row, first * S::LANES));
                // SAFETY: the assertions above, and the caller's promise.
                unsafe {
                    match S::TILE.1.min(self.vectors - first) {
                        4 if const { S::TILE.1 == 4 } => self.panel::<S, 4>(s, starts, ahead, panel),
                        3 if const { S::TILE.1 == 4 } => self.panel::<S, 3>(s, starts, ahead, panel),
                        2 => self.panel::<S, 2>(s, starts, ahead, panel),
                        _ => self.panel::<S, 1>(s, starts, ahead, panel),
                    }
                }
            }
        }
    }

    /// # Safety
    /// Every window lies in the levels, the weights have `VECTORS` for each step, and the sink has the results' place
    /// from this row and column on.
    unsafe fn panel<S: Isa, const VECTORS: usize>(
        &self,
        s: S,
        starts: &[usize],
        ahead: &mut Ahead,
        (weights, (row, column)): (&[i32], (usize, usize)),
    ) {
        s.vectorize(
            #[inline(always)]
            // SAFETY: the caller's promise.
            move || unsafe {
                let mut done = 0;
                while done < starts.len() {
                    let (starts, corner) = (&starts[done..], (row + done, column));
                    // A few rows that are left go one by one. More take a whole tile, which repeats the last.
                    done += if 2 * starts.len() < S::TILE.0 {
                        self.tile::<S, 1, VECTORS>(s, (starts, weights.as_ptr(), corner), ahead)
                    } else if const { S::TILE.0 == 4 } {
                        self.tile::<S, 4, VECTORS>(s, (starts, weights.as_ptr(), corner), ahead)
                    } else {
                        self.tile::<S, 6, VECTORS>(s, (starts, weights.as_ptr(), corner), ahead)
                    };
                }
            },
        );
    }

    /// # Safety
    /// As for [`panel`](Self::panel).
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
    unsafe fn tile<S: Isa, const ROWS: usize, const VECTORS: usize>(
        &self,
        s: S,
        (starts, mut weights, corner): (&[usize], *const i32, (usize, usize)),
        ahead: &mut Ahead,
    ) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            let (mut sums, mut windows) = ([[s.splat(0); VECTORS]; ROWS], [self.levels.as_ptr(); ROWS]);
            for row in 0..ROWS {
                windows[row] = windows[row].add(starts[row.min(starts.len() - 1)]);
                for vector in 0..VECTORS {
                    sums[row][vector] = s.load(self.start.as_ptr().add(corner.1 + vector * S::LANES));
                }
            }
            self.sink.prefetch::<S, ROWS, VECTORS>(corner);
            let (mut upcoming, stride) = (ahead.address, ahead.stride);
            let (mut shorts, mut short_steps) = ([[s.splat(0); 2]; ROWS], 0);
            macro_rules! carry_shorts {
                () => {
                    for row in 0..ROWS {
                        sums[row][VECTORS - 1] = s.add_short(sums[row][VECTORS - 1], shorts[row]);
                    }
                };
            }
            for run in self.runs {
                if let Some(most) = S::SHORT_STEPS {
                    if short_steps + run.steps > most {
                        carry_shorts!();
                        (shorts, short_steps) = ([[s.splat(0); 2]; ROWS], 0);
                    }
                    short_steps += run.steps;
                }
                let (mut at, end) = (run.start, weights.add(run.steps * VECTORS * S::LANES));
                while weights != end {
                    let mut factors = [s.splat(0); VECTORS];
                    for vector in 0..VECTORS {
                        factors[vector] = s.load(weights.add(vector * S::LANES));
                    }
                    prefetch::<false>(upcoming);
                    for row in 0..ROWS {
                        let levels = s.splat(windows[row].add(at).cast::<i32>().read_unaligned());
                        for vector in 0..VECTORS {
                            if const { S::SHORT_STEPS.is_some() } && vector == VECTORS - 1 {
                                shorts[row] = s.dot_short(shorts[row], levels, factors[vector]);
                            } else {
                                sums[row][vector] = s.dot(sums[row][vector], levels, factors[vector]);
                            }
                        }
                    }
                    (at, weights, upcoming) = (at + 4, weights.add(VECTORS * S::LANES), upcoming.wrapping_add(stride));
                }
            }
            if const { S::SHORT_STEPS.is_some() } {
                carry_shorts!();
            }
            ahead.address = upcoming;
            self.sink.tile(s, sums, corner, ROWS.min(starts.len()));
        }
        ROWS
    }
}
