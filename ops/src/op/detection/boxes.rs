//! The arithmetic of boxes, and the ranking, suppression and matching that several operators share.

use std::array::from_fn;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use mxrs_engine::parallel_chunks;

use crate::op::prelude::*;

choice! {
    /// How four numbers stand for a box.
    BoxFormat {
        /// Left, top, right and bottom.
        Corner = "corner",
        /// The centre's x and y, the width and the height.
        Center = "center",
    }
}

/// Left, top, right and bottom.
#[derive(Clone, Copy, Default)]
pub(super) struct Rect<T>(pub(super) [T; 4]);

pub(super) fn half<T: Float>(x: T) -> T {
    x * T::from_f64(0.5)
}

impl<T: Float> Rect<T> {
    /// From the first four `values`.
    pub(super) fn read(values: &[T], format: BoxFormat) -> Self {
        let [a, b, c, d] = from_fn(|at| values[at]);
        match format {
            BoxFormat::Corner => Self([a, b, c, d]),
            BoxFormat::Center => Self([a - half(c), b - half(d), a + half(c), b + half(d)]),
        }
    }

    /// The box with this index in a list of corners.
    pub(super) fn at(corners: &[T], index: usize) -> Self {
        Self::read(&corners[4 * index..], BoxFormat::Corner)
    }

    pub(super) fn written(self, format: BoxFormat) -> [T; 4] {
        let [left, top, right, bottom] = self.0;
        match format {
            BoxFormat::Corner => self.0,
            BoxFormat::Center => [half(left + right), half(top + bottom), right - left, bottom - top],
        }
    }

    #[inline(always)]
    fn area(self) -> T {
        let [left, top, right, bottom] = self.0;
        (right - left).max(T::zero()) * (bottom - top).max(T::zero())
    }

    /// The area that two boxes share, over the area that they cover.
    #[inline(always)]
    pub(super) fn iou(self, other: Self) -> T {
        let ([a, b, c, d], [e, f, g, h]) = (self.0, other.0);
        let shared = Self([a.max(e), b.max(f), c.min(g), d.min(h)]).area();
        if shared > T::zero() { shared / (self.area() + other.area() - shared) } else { T::zero() }
    }

    /// How far `target`'s centre is from this one's, in this one's sides, and the logarithms of their sides' ratios.
    pub(super) fn offsets_to(self, target: Self) -> [T; 4] {
        let ([x, y, width, height], to) = (self.written(BoxFormat::Center), target.written(BoxFormat::Center));
        [(to[0] - x) / width, (to[1] - y) / height, (to[2] / width).ln(), (to[3] / height).ln()]
    }

    /// The inverse of [`offsets_to`](Self::offsets_to).
    pub(super) fn moved_by(self, [across, down, wider, taller]: [T; 4]) -> Self {
        let [x, y, width, height] = self.written(BoxFormat::Center);
        Self::read(
            &[x + across * width, y + down * height, width * wider.exp(), height * taller.exp()],
            BoxFormat::Center,
        )
    }

    /// Within an image that reaches from zero to these edges.
    pub(super) fn clipped(self, edges: [T; 2]) -> Self {
        Self(from_fn(|at| self.0[at].at_most(edges[at % 2]).at_least(T::zero())))
    }
}

/// The `most` best `candidates`, from the highest score down. Equal ones keep their order, and NaNs come last.
pub(super) fn ranked<T: Float>(
    candidates: impl Iterator<Item = usize>,
    most: usize,
    score: impl Fn(usize) -> T,
) -> Vec<usize> {
    let scored = candidates.enumerate().map(|(place, at)| (score(at).max(T::neg_infinity()), place, at));
    let mut scored: Vec<_> = scored.collect();
    let order = |a: &(T, usize, usize), b: &(T, usize, usize)| {
        b.0.partial_cmp(&a.0).unwrap_or(Ordering::Equal).then(a.1.cmp(&b.1))
    };
    if most < scored.len() {
        scored.select_nth_unstable_by(most, order);
        scored.truncate(most);
    }
    scored.sort_unstable_by(order);
    scored.into_iter().map(|(.., at)| at).collect()
}

/// The first `most` of the ranked boxes whose overlap with no kept one of their class is `too_much`.
pub(super) fn survivors<C, Class: Ord, T: Float>(
    ranked: impl Iterator<Item = (C, Class, Rect<T>)>,
    most: usize,
    too_much: impl Fn(T) -> bool,
) -> Vec<C> {
    let mut classes = BTreeMap::<_, Rects<T>>::new();
    let survivors = ranked.filter_map(|(candidate, class, rect)| {
        let kept = classes.entry(class).or_default();
        (!kept.any_overlap(rect, &too_much)).then(|| kept.push(rect)).map(|()| candidate)
    });
    survivors.take(most).collect()
}

const BLOCK: usize = 16;

/// Boxes in blocks of each edge, so that the compiler vectorises a comparison with all of them.
#[derive(Default)]
struct Rects<T> {
    /// The last is filled up with its first box.
    blocks: Vec<[[T; BLOCK]; 4]>,
    len: usize,
}

impl<T: Float> Rects<T> {
    fn push(&mut self, Rect(edges): Rect<T>) {
        if self.len.is_multiple_of(BLOCK) {
            self.blocks.push(edges.map(|edge| [edge; BLOCK]));
        }
        let (block, place) = (&mut self.blocks[self.len / BLOCK], self.len % BLOCK);
        block.iter_mut().zip(edges).for_each(|(all, edge)| all[place] = edge);
        self.len += 1;
    }

    fn any_overlap(&self, rect: Rect<T>, too_much: impl Fn(T) -> bool) -> bool {
        self.blocks.iter().any(|[left, top, right, bottom]| {
            (0..BLOCK).fold(false, |any, at| any | too_much(Rect([left[at], top[at], right[at], bottom[at]]).iou(rect)))
        })
    }
}

/// Takes the ranked cells of a matrix whose row and column are both still free, and gives those rows and columns.
pub(super) fn match_greedily(ranked: Vec<usize>, rows: usize, columns: usize) -> impl Iterator<Item = (usize, usize)> {
    let (mut taken_rows, mut taken_columns) = (vec![false; rows], vec![false; columns]);
    ranked.into_iter().map(move |cell| (cell / columns, cell % columns)).filter(move |&(row, column)| {
        let free = !taken_rows[row] && !taken_columns[column];
        if free {
            (taken_rows[row], taken_columns[column]) = (true, true);
        }
        free
    })
}

/// Calls `body(item, parts)` in parallel, with each item's equal part of each output.
pub(super) fn for_items<T: Send, const N: usize>(
    items: usize,
    mut outputs: [&mut [T]; N],
    body: impl Fn(usize, [&mut [T]; N]) + Sync,
) {
    let lens = outputs.each_ref().map(|output| output.len() / items);
    let split = |_| from_fn(|at| outputs[at].split_off_mut(..lens[at]).unwrap_or_default());
    let mut parts: Vec<[&mut [T]; N]> = (0..items).map(split).collect();
    parallel_chunks(&mut parts, 1, |item, own| body(item, own[0].each_mut().map(|part| &mut **part)));
}

/// A limit that a negative number, or zero, lifts.
pub(super) fn limit(most: isize) -> usize {
    if most > 0 { most as usize } else { usize::MAX }
}

pub(super) fn check_shape(name: &str, input: &Spec, shape: impl Into<Shape>) -> Result<()> {
    let shape = shape.into();
    ensure!(*input.shape() == shape, "its {name} must have shape {shape}, not {}", input.shape());
    Ok(())
}

/// The lengths of an input that has these `axes`, of which only the first may be empty.
pub(super) fn lengths_of<const N: usize>(name: &str, input: &Spec, axes: [&str; N]) -> Result<[usize; N]> {
    items_not_empty(input.shape(), 0..1)?;
    input.shape()[..].try_into().or_else(|_| bail!("its {name} must have {N} axes: {}", axes.join(", ")))
}

pub(super) fn check_count(name: &str, values: &[f64], count: usize) -> Result<()> {
    ensure!(values.len() == count, "its {name} must be {count} numbers, not {}", values.len());
    Ok(())
}

pub(super) fn check_positive(name: &str, values: &[f64]) -> Result<()> {
    ensure!(!values.is_empty() && values.iter().all(|&value| value > 0.0), "its {name} must be numbers above zero");
    Ok(())
}
