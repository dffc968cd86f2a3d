//! The matrices that attention multiplies, where they lie and as the micro-kernel reads them.

use std::ops::Range;

use mxrs_base::geometry::Selection;
use mxrs_base::number::Float;

use crate::matmul::{BoundEpilogue, Product, Repeat, Row, Rows, Run, Start, TwoRows, multiply, multiply_pairs};
use crate::memory::Disjoint;
use crate::simd::Simd;
use crate::tensor::product::{copy_rows, copy_transposed};

/// A batch of matrices within an array. The last two axes of the selection are their rows and their columns.
#[derive(Clone, Debug)]
pub struct Matrices(Selection);

impl Matrices {
    /// `None` unless the selection ends in such matrices, goes forward, and is dense along one of their axes.
    pub fn new(selection: Selection, (rows, columns): (usize, usize)) -> Option<Self> {
        let [.., down, across] = selection.axes[..] else { return None };
        let is_forward = selection.axes.iter().all(|&(_, stride)| stride >= 0);
        ((down.0, across.0) == (rows, columns) && is_forward && (down.1 == 1 || across.1 == 1))
            .then_some(Self(selection))
    }

    /// The length and the stride of their rows' axis, and of their columns'.
    pub(super) fn sides(&self) -> [(usize, usize); 2] {
        [2, 1].map(|back| self.0.axes[self.0.axes.len() - back]).map(|(len, stride)| (len, stride as usize))
    }

    pub fn has_dense_rows(&self) -> bool {
        self.sides()[1].1 == 1
    }

    fn batch(&self) -> &[(usize, isize)] {
        &self.0.axes[..self.0.axes.len() - 2]
    }

    pub(super) fn count(&self) -> usize {
        self.batch().iter().map(|axis| axis.0).product()
    }

    pub(super) fn start(&self, item: usize) -> usize {
        let step = |(rest, at), &(len, stride): &(usize, isize)| (rest / len, at + rest % len * stride as usize);
        self.batch().iter().rev().fold((item, self.0.first), step).1
    }

    pub fn has_dense_columns(&self) -> bool {
        self.sides()[0].1 == 1
    }

    /// Whether they have each element of an array of this size once.
    pub fn make_up(&self, size: usize) -> bool {
        self.0.sorted().1.is_whole(size)
    }

    pub(super) fn get<'a, T>(&self, array: &'a [T], item: usize) -> Matrix<'a, T> {
        Matrix { values: &array[self.start(item)..], sides: self.sides() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Matrix<'a, T> {
    pub(super) values: &'a [T],
    /// As for [`Matrices::sides`].
    pub(super) sides: [(usize, usize); 2],
}

impl<'a, T: Float> Matrix<'a, T> {
    /// With dense rows that lie `pitch` apart.
    pub(super) fn new(values: &'a [T], (rows, columns): (usize, usize), pitch: usize) -> Self {
        Self { values, sides: [(rows, pitch), (columns, 1)] }
    }

    pub(super) fn transposed(self) -> Self {
        Self { sides: [self.sides[1], self.sides[0]], ..self }
    }

    pub(super) fn rows(self, rows: &Range<usize>) -> Self {
        let [(_, down), across] = self.sides;
        Self { values: &self.values[rows.start * down..], sides: [(rows.len(), down), across] }
    }

    /// Lays it out, times `scale`, as the micro-kernel's panels.
    pub(super) fn pack<S: Simd<T = T>>(self, s: S, scale: f64, panels: &mut [T]) {
        let [(depth, down), (columns, across)] = self.sides;
        for first in (0..columns).step_by(S::PANEL) {
            let (width, source) = (S::PANEL.min(columns - first), &self.values[first * across..]);
            let panel = (&mut panels[first * depth..], width.next_multiple_of(S::LANES));
            match across {
                1 => copy_rows(s, (depth, width), (source, down), panel, scale),
                _ => copy_transposed(s, (width, depth), (source, across), panel, scale),
            }
        }
    }

    /// The same as pairs of bfloat16, each of two rows. `spare` has room for one panel of numbers.
    pub(super) fn pack_pairs<S: Simd<T = T>>(self, s: S, scale: f64, panels: &mut [T], spare: &mut [T]) {
        let [(depth, _), (columns, _)] = self.sides;
        for first in (0..columns).step_by(S::PANEL) {
            let own = first..columns.min(first + S::PANEL);
            let width = own.len().next_multiple_of(S::LANES);
            self.transposed().rows(&own).transposed().pack(s, scale, spare);
            let pairs = &mut panels[first * depth.div_ceil(2)..];
            s.with_pairs(TwoRows { rows: &spare[..depth * width], width, pairs });
        }
    }
}

/// One thread's way to the micro-kernel.
#[derive(Default)]
pub(super) struct Multiplier {
    rows: Rows,
}

/// A matrix that has been packed, of numbers or of pairs.
#[derive(Clone, Copy)]
pub(super) struct Panels<'a, T> {
    pub(super) values: &'a [T],
    pub(super) columns: usize,
    pub(super) are_pairs: bool,
}

impl Multiplier {
    /// Writes the product to rows of `c` that lie `pitch` apart, or adds it to them.
    ///
    /// # Safety
    /// No other thread may use the results' places in `c`.
    pub(super) unsafe fn multiply<S: Simd>(
        &mut self,
        s: S,
        (a, b): (Matrix<'_, S::T>, Panels<'_, S::T>),
        (c, pitch): (Disjoint<'_, S::T>, usize),
        start: Start<'_, S::T>,
    ) {
        let ([(rows, down), (depth, step)], whole, rest) = (a.sides, b.columns / S::PANEL, b.columns % S::PANEL);
        self.rows.space_evenly(rows, Row { a: down, c: pitch });
        for (first, count, columns) in [(0, whole, S::PANEL), (whole * S::PANEL, rest.min(1), rest)] {
            if count > 0 {
                let product = Product {
                    a: a.values,
                    rows: &self.rows,
                    runs: &[Run { a: 0, len: depth }],
                    step,
                    b: &b.values[first * depth..],
                    b_is_cached: true,
                    columns,
                    c: c.skip(first),
                    start,
                    epilogue: BoundEpilogue::default(),
                    upcoming: Default::default(),
                    repeat: Repeat { count, a: 0, b: depth * S::PANEL, c: S::PANEL },
                };
                // SAFETY: the caller's promise.
                unsafe {
                    if size_of::<S::T>() == 4 && b.are_pairs {
                        multiply_pairs(s, &product)
                    } else {
                        multiply(s, &product)
                    }
                };
            }
        }
    }
}
