//! The gradient of a depthwise filter. Threads share out the rows, and their sums are added at the end.

use mxrs_base::geometry::{Direction, Geometry};
use mxrs_base::number::Number;
use mxrs_engine::{parallel_chunks, parallelism};

use super::geometry::Traversal;
use crate::memory::even_part;
use crate::norm::{NormalisedLanes, Source};
use crate::simd::{Simd, for_vectors, prefetch};
use crate::window::{Link, Reach};

/// One image of the input, and one row of the output's gradient.
type Images<'a, T> = (Source<'a, T>, &'a [T]);

/// For one column of the kernel: the first output that it reaches the image from, that input, and how many do.
#[derive(Clone, Copy, Default)]
struct Span {
    output: usize,
    input: usize,
    len: usize,
}

pub(super) fn compute<S: Simd>(s: S, geometry: &Geometry, x: Source<'_, S::T>, dy: &[S::T], dw: &mut [S::T]) {
    let Geometry { batch, channels, height, width, .. } = *geometry;
    let (taps, lines) = (geometry.filter().taps(), batch * height.output);
    let [rows, columns] = [height, width].map(|axis| Reach::new(&axis, Direction::Forward));
    let mut spans = vec![Span::default(); width.kernel];
    for output in (0..width.output).rev() {
        for link in columns.of(output) {
            spans[link.tap] = Span { output, input: link.at, len: spans[link.tap].len + 1 };
        }
    }
    let is_usual = [height, width].iter().all(|axis| (axis.kernel, axis.dilate) == (3, 1)) && width.pad == 1;
    let usual_kernel = match width.stride {
        _ if !is_usual || channels < S::LANES => None,
        1 => Some(add_3x3::<S, 1> as fn(S, &Geometry, Images<'_, S::T>, &[Link], &mut [S::T])),
        2 => Some(add_3x3::<S, 2> as _),
        _ => None,
    };

    let tasks = lines.min(4 * parallelism());
    let mut partial = vec![S::T::default(); tasks * taps * channels];
    parallel_chunks(&mut partial, taps * channels, |task, sums| {
        for line in even_part(lines, tasks, task) {
            let x = Source { values: &x.values[line / height.output * height.input * width.input * channels..], ..x };
            let (images, down) = ((x, &dy[line * width.output * channels..]), rows.of(line % height.output));
            match usual_kernel {
                Some(kernel) => kernel(s, geometry, images, down, sums),
                None => add_any(s, (geometry, &spans), images, down, sums),
            }
        }
    });
    for (channel, dw) in dw.chunks_mut(taps).enumerate() {
        for (tap, dw) in dw.iter_mut().enumerate() {
            let parts = partial[tap * channels + channel..].iter().step_by(taps * channels);
            *dw = S::T::from_f64(parts.map(|part| part.as_f64()).sum());
        }
    }
}

/// Adds to `sums` what one row of `dy` gives with the rows of the image `x` that it came from.
fn add_any<S: Simd>(
    s: S,
    (geometry, spans): (&Geometry, &[Span]),
    (source, dy): Images<'_, S::T>,
    down: &[Link],
    sums: &mut [S::T],
) {
    let (Geometry { channels, width, .. }, x) = (*geometry, source.values);
    s.vectorize(
        #[inline(always)]
        || {
            for down in down {
                let x = &x[down.at * width.input * channels..];
                for (tap, &Span { output, input, len }) in (down.tap * width.kernel..).zip(spans) {
                    for_vectors::<S>(
                        channels,
                        #[inline(always)]
                        |channel, count| {
                            let (mut sum, prologue) = (s.zero(), prologue_lanes(s, &source, channel, count));
                            for step in 0..len {
                                let x = read(
                                    s,
                                    &x[(input + step * width.stride) * channels + channel..][..count],
                                    &prologue,
                                );
                                sum = s.mul_add(x, s.load(&dy[(output + step) * channels + channel..][..count]), sum);
                            }
                            let total = &mut sums[tap * channels + channel..][..count];
                            s.store(s.add(sum, s.load(total)), total);
                        },
                    );
                }
            }
        },
    );
}

/// As [`add_any`], for a 3x3 filter with one column of padding. It reads each value once, into nine sums.
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the sums in registers")]
fn add_3x3<S: Simd, const STRIDE: usize>(
    s: S,
    geometry: &Geometry,
    (source, dy): Images<'_, S::T>,
    down: &[Link],
    sums: &mut [S::T],
) {
    let (Geometry { channels, width, .. }, x) = (*geometry, source.values);
    let (Some(last), line) = (down.last(), width.input * channels) else { return };
    // A row of padding reads another row, and its sums are dropped.
    let mut rows = [&x[last.at * line..][..line]; 3];
    down.iter().for_each(|link| rows[link.tap] = &x[link.at * line..][..line]);
    let dy = &dy[..width.output * channels];
    s.vectorize(
        #[inline(always)]
        || {
            let (mut next_x, mut next_dy) = (x.as_ptr().wrapping_add((last.at + 1) * line), dy.as_ptr_range().end);
            for first in (0..channels).step_by(S::LANES) {
                // The last vector overlaps the one before it, whose lanes it must not add again.
                let channel = first.min(channels - S::LANES);
                let prologue = prologue_lanes(s, &source, channel, S::LANES);
                let (mut totals, mut before) = ([[s.zero(); 3]; 3], s.zero());
                let mut head = s.load(&dy[channel..channel + S::LANES]);
                for column in 0..width.output {
                    let at = column * STRIDE * channels + channel;
                    let after =
                        match dy.get((column + 1) * channels + channel..(column + 1) * channels + channel + S::LANES) {
                            Some(next) => s.load(next),
                            None => s.zero(),
                        };
                    for row in 0..3 {
                        let middle = read(s, &rows[row][at..at + S::LANES], &prologue);
                        totals[row][1] = s.mul_add(middle, head, totals[row][1]);
                        if STRIDE == 1 {
                            totals[row][0] = s.mul_add(middle, after, totals[row][0]);
                            totals[row][2] = s.mul_add(middle, before, totals[row][2]);
                        } else if let Some(between) = rows[row].get(at + channels..at + channels + S::LANES) {
                            let between = read(s, between, &prologue);
                            totals[row][0] = s.mul_add(between, after, totals[row][0]);
                            totals[row][2] = s.mul_add(between, head, totals[row][2]);
                        }
                    }
                    for part in 0..STRIDE * STRIDE {
                        prefetch::<false>(next_x.wrapping_add(part * S::LANES).cast());
                    }
                    prefetch::<false>(next_dy.cast());
                    (next_x, next_dy) =
                        (next_x.wrapping_add(STRIDE * STRIDE * S::LANES), next_dy.wrapping_add(S::LANES));
                    (before, head) = (head, after);
                }
                for row in (0..3).filter(|&row| down.iter().any(|link| link.tap == row)) {
                    for tap in 0..3 {
                        let sums = &mut sums[(row * 3 + tap) * channels..][first..channels.min(first + S::LANES)];
                        let own = s.load(&s.lanes(totals[row][tap])[first - channel..]);
                        s.store(s.add(own, s.load(sums)), sums);
                    }
                }
            }
        },
    );
}

#[inline(always)]
#[allow(clippy::manual_map, reason = "a closure that is not inlined would lose the instruction set")]
fn prologue_lanes<S: Simd>(s: S, x: &Source<'_, S::T>, channel: usize, count: usize) -> Option<NormalisedLanes<S>> {
    match &x.prologue {
        Some(prologue) => Some(prologue.lanes(s, channel, count)),
        None => None,
    }
}

#[inline(always)]
fn read<S: Simd>(s: S, values: &[S::T], prologue: &Option<NormalisedLanes<S>>) -> S::V {
    match prologue {
        Some(prologue) => prologue.apply(s, s.load(values)),
        None => s.load(values),
    }
}
