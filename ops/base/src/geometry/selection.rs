//! Elements at even steps: what permuting, slicing, reversing and repeating an array all read.

use std::cmp::Reverse;

use mxrs_storage::Shape;
use smallvec::SmallVec;

/// Some of a dense array's elements, in the order of nested loops.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The place of the first.
    pub first: usize,
    /// Each loop's length and stride, outermost first. A stride of zero repeats elements.
    pub axes: Vec<(usize, isize)>,
}

impl Selection {
    /// All of an array, in its own order.
    pub fn whole(shape: &[usize]) -> Self {
        Self { first: 0, axes: shape.iter().zip(dense(shape)).map(|(&len, stride)| (len, stride as isize)).collect() }
    }

    pub fn shape(&self) -> Shape {
        self.axes.iter().map(|axis| axis.0).collect()
    }

    /// Whether it is all of an array of `size` elements, in their own order.
    pub fn is_whole(&self, size: usize) -> bool {
        let mut moving = self.axes.iter().rev().filter(|(len, _)| *len != 1);
        let reached = moving.try_fold(1, |inner, &(len, step)| (step == inner as isize).then_some(inner * len));
        self.first == 0 && reached == Some(size)
    }

    pub fn permuted(&self, order: &[usize]) -> Self {
        Self { first: self.first, axes: order.iter().map(|&axis| self.axes[axis]).collect() }
    }

    /// Keeps `len` positions of an axis, `step` apart from `begin` on.
    pub fn narrow(&mut self, axis: usize, begin: usize, len: usize, step: isize) {
        let stride = self.axes[axis].1;
        self.first = self.first.wrapping_add_signed(if len > 0 { begin as isize * stride } else { 0 });
        self.axes[axis] = (len, if len > 1 { stride * step } else { stride });
    }

    pub fn reverse(&mut self, axis: usize) {
        let len = self.axes[axis].0;
        self.narrow(axis, len.saturating_sub(1), len, -1);
    }

    /// What `next` selects from the result of this one, if loops can say that. It may cut an axis of `next` in parts.
    pub fn then(&self, next: &Self) -> Option<Self> {
        // A place in the result is a number with a digit for each of these loops, the innermost first.
        let mut loops = Vec::<(usize, isize)>::new();
        for &(len, stride) in self.axes.iter().rev().filter(|(len, _)| *len != 1) {
            match loops.last_mut() {
                _ if len == 0 => return None,
                Some(inner) if inner.0 as isize * inner.1 == stride => inner.0 *= len,
                _ => loops.push((len, stride)),
            }
        }
        let (mut rest, mut first, mut highest_digits) = (next.first, self.first, Vec::new());
        for &(len, stride) in &loops {
            highest_digits.push(rest % len);
            (first, rest) = (first.wrapping_add_signed((rest % len) as isize * stride), rest / len);
        }
        let mut axes = Vec::new();
        for &(mut len, stride) in next.axes.iter().rev() {
            if len <= 1 || stride == 0 {
                axes.push((len, 0));
                continue;
            }
            let mut step = usize::try_from(stride).ok()?;
            for (&(base, stride), highest) in loops.iter().zip(&mut highest_digits) {
                if len == 1 || step.is_multiple_of(base) {
                    step /= base;
                    continue;
                }
                let goes_round = (len - 1) * step >= base;
                let own = if goes_round { base / step } else { len };
                *highest += own.checked_sub(1)? * step;
                if *highest >= base || goes_round && (own * step != base || !len.is_multiple_of(own)) {
                    return None;
                }
                axes.push((own, step as isize * stride));
                (len, step) = (len / own, 1);
            }
            (len == 1).then_some(())?;
        }
        axes.reverse();
        Some(Self { first, axes })
    }

    /// For one that repeats nothing: what puts the selected elements in their old order, and their places then.
    pub fn sorted(&self) -> (Self, Self) {
        let (mut sorting, mut places) = (Self::whole(&self.shape()), self.clone());
        let mut order: Vec<_> = (0..self.axes.len()).collect();
        for &axis in order.iter().filter(|&&axis| self.axes[axis].1 < 0) {
            sorting.reverse(axis);
            places.reverse(axis);
        }
        order.sort_by_key(|&axis| Reverse(places.axes[axis].1));
        (sorting.permuted(&order), places.permuted(&order))
    }
}

/// The strides of a dense array.
pub fn dense(shape: &[usize]) -> SmallVec<[usize; 4]> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}
