//! Linear maps that treat each axis of an image by itself: padding, cropping, and the ways to resize.

use mxrs_base::geometry::{Direction, Stretch, Taps};
use mxrs_base::number::Float;
use mxrs_engine::parallel_chunks;

use super::rows::{add_scaled, for_rows, rows_per_task};

/// Sets `out` to a weighted sum of the runs of `source` that start at the terms' places, or without any to `fill`.
fn mix<T: Float>(mut terms: impl Iterator<Item = (usize, T)>, fill: T, source: &[T], out: &mut [T]) {
    let Some((at, weight)) = terms.next() else { return out.fill(fill) };
    out.iter_mut().zip(&source[at..]).for_each(|(out, &value)| *out = value * weight);
    terms.for_each(|(at, weight)| add_scaled(weight, &source[at..], out));
}

/// Each pair of a tap along an outer axis and one along an inner axis, whose source has `inner_len` places.
fn pairs<'a, T: Float>(
    outer: &'a [(usize, T)],
    (inner, inner_len): (&'a [(usize, T)], usize),
) -> impl Iterator<Item = (usize, T)> + Clone + 'a {
    outer.iter().flat_map(move |&(a, first)| inner.iter().map(move |&(b, second)| (a * inner_len + b, first * second)))
}

fn resample_line<T: Float>(taps: &Taps<T>, fill: T, source: &[T], line: &mut [T]) {
    if !taps.copied.is_empty() {
        let first = taps.of(taps.copied.start)[0].0;
        line[taps.copied.clone()].copy_from_slice(&source[first..][..taps.copied.len()]);
    }
    for places in [0..taps.copied.start, taps.copied.end..line.len()] {
        for place in places {
            let terms = taps.of(place).iter().map(|&(at, weight)| source[at] * weight);
            line[place] = terms.reduce(|sum, term| sum + term).unwrap_or(fill);
        }
    }
}

/// [`resample_line`] for pixels of any width, with zeros where it reads nothing.
fn stretch<T: Float>(taps: &Taps<T>, channels: usize, source: &[T], line: &mut [T]) {
    if channels == 1 {
        return resample_line(taps, T::zero(), source, line);
    }
    for (place, out) in line.chunks_exact_mut(channels).enumerate() {
        mix(taps.of(place).iter().map(|&(at, weight)| (at * channels, weight)), T::zero(), source, out);
    }
}

/// Maps volumes whose elements are `channels` wide along their three axes, or going backward applies the transposed
/// map. What reads nothing becomes `fill`.
pub fn resample<T: Float>(
    (axes, channels): (&[Stretch; 3], usize),
    (direction, fill): (Direction, T),
    source: &[T],
    target: &mut [T],
) {
    let [deep, down, across] = axes.each_ref().map(|axis| Taps::<T>::new(axis, direction));
    let (source_line, line_len) = (across.source_len * channels, across.len() * channels);
    // Where the source's lines that a line of the target reads start.
    let lines_for = |line: usize| {
        let first = line / down.len() / deep.len() * deep.source_len * down.source_len;
        pairs(deep.of(line / down.len() % deep.len()), (down.of(line % down.len()), down.source_len))
            .map(move |(at, weight)| ((first + at) * source_line, weight))
    };
    let per_task = rows_per_task(line_len.max(source_line));
    // Going along a line is the slow part, so an image that is blown up has that done to its few lines first.
    if down.len() > down.source_len && down.taps.len() > down.len() && deep.source_len == 1 && fill == T::zero() {
        let per_task = per_task.max(2 * down.len() / down.source_len);
        return parallel_chunks(target, per_task * line_len, |task, lines| {
            let (mut starts, mut stretched, mut terms) = (Vec::new(), Vec::new(), Vec::new());
            for (line, out) in (task * per_task..).zip(lines.chunks_exact_mut(line_len)) {
                for (start, weight) in lines_for(line) {
                    let index = starts.iter().rposition(|&known| known == start).unwrap_or_else(|| {
                        stretched.resize((starts.len() + 1) * line_len, fill);
                        stretch(&across, channels, &source[start..], &mut stretched[starts.len() * line_len..]);
                        starts.push(start);
                        starts.len() - 1
                    });
                    terms.push((index * line_len, weight));
                }
                mix(terms.drain(..), fill, &stretched, out);
            }
        });
    }
    if channels > 1 {
        return for_rows(target, line_len, |line, out| {
            let lines: Vec<_> = lines_for(line).collect();
            for (column, out) in out.chunks_exact_mut(channels).enumerate() {
                let pixels = across.of(column).iter().flat_map(|&(at, first)| {
                    lines.iter().map(move |&(start, second)| (start + at * channels, first * second))
                });
                mix(pixels, fill, source, out);
            }
        });
    }
    parallel_chunks(target, per_task * line_len, |task, lines| {
        let mut mixed = vec![fill; source_line];
        for (line, out) in (task * per_task..).zip(lines.chunks_exact_mut(line_len)) {
            let mut terms = lines_for(line);
            match (terms.next(), terms.next()) {
                (None, _) => out.fill(fill),
                (Some((at, weight)), None) if weight == T::one() => resample_line(&across, fill, &source[at..], out),
                _ => {
                    mix(lines_for(line), fill, source, &mut mixed);
                    resample_line(&across, fill, &mixed, out);
                }
            }
        }
    });
}
