//! The last step of every kernel: scales each column, adds a residual, clamps, and stores floats or levels.

use mxrs_base::epilogue::Clamp;
use mxrs_cpu::memory::Disjoint;

use crate::grid::Grid;
use crate::isa::{Isa, MOST_LANES};

/// The most columns that are finished at once.
pub(crate) const BLOCK: usize = 64;

#[derive(Clone, Copy)]
pub enum Values<'a> {
    Floats(&'a [f32]),
    Levels(&'a [u8], Grid),
}

/// A level is the nearest to its value, and the lowest for a NaN.
pub enum Target<'a> {
    Floats(&'a mut [f32]),
    Levels(&'a mut [u8], Grid),
}

/// What happens to each value before it is stored, in this order.
#[derive(Clone, Copy, Default)]
pub struct Ending<'a> {
    pub gelu: bool,
    /// Laid out as the target is.
    pub residual: Option<Values<'a>>,
    pub clamp: Option<Clamp<f32>>,
}

/// Where rows of at most [`BLOCK`] columns come from.
#[derive(Clone, Copy)]
pub(crate) enum Rows<'a> {
    Sums(&'a [i32]),
    /// With a grid for each row, whose zero counts for each column's sum of weights.
    SumsOnGrids(&'a [i32], &'a [Grid]),
    /// The scale is the columns' to apply.
    Values(Values<'a>),
}

#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub(crate) source: Rows<'a>,
    /// From one row of the source to the next.
    pub(crate) pitch: usize,
    pub(crate) rows: usize,
    /// Where it starts in the target.
    pub(crate) at: usize,
}

/// The constants of a block's columns.
#[repr(align(64))]
pub(crate) struct Columns {
    scales: [f32; BLOCK],
    shifts: [f32; BLOCK],
    pub(crate) sums: [f32; BLOCK],
    count: usize,
}

#[derive(Clone, Copy)]
enum Shared<'a> {
    Floats(Disjoint<'a, f32>),
    Levels(Disjoint<'a, u8>),
}

/// An ending, in the units of its target.
#[derive(Clone, Copy)]
pub(crate) struct Finish<'a> {
    target: Shared<'a>,
    pitch: usize,
    /// From a value to the target's units, with the residual's zero taken off.
    factor: f32,
    offset: f32,
    gelu: bool,
    residual: Option<Values<'a>>,
    clamp: Clamp<f32>,
}

/// Where one row is read and written. Each is for floats, sums or levels, as the block and the ending say.
#[derive(Clone, Copy)]
struct Places {
    source: *const u8,
    residual: *const u8,
    target: *mut u8,
}

impl Columns {
    /// The scales, the shifts and the sums from `column` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
    fn vectors<S: Isa, const N: usize>(&self, s: S, column: usize) -> [[S::Floats; N]; 3] {
        let (mut vectors, all) = ([[s.splat_float(0.0); N]; 3], [&self.scales, &self.shifts, &self.sums]);
        for kind in 0..3 {
            for vector in 0..N {
                // SAFETY: the slice is a whole vector.
                vectors[kind][vector] =
                    unsafe { s.load_floats(all[kind][column + vector * S::LANES..][..S::LANES].as_ptr()) };
            }
        }
        vectors
    }
}

impl Values<'_> {
    pub(crate) fn scale(&self) -> f32 {
        if let Self::Levels(_, grid) = self { grid.scale } else { 1.0 }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Floats(floats) => floats.len(),
            Self::Levels(levels, _) => levels.len(),
        }
    }

    pub(crate) fn skip(self, start: usize) -> Self {
        match self {
            Self::Floats(floats) => Self::Floats(&floats[start..]),
            Self::Levels(levels, grid) => Self::Levels(&levels[start..], grid),
        }
    }

    /// Where the first `len` are, and the size of each.
    fn span(self, len: usize) -> (*const u8, usize) {
        match self {
            Self::Floats(floats) => (floats[..len].as_ptr().cast(), 4),
            Self::Levels(levels, _) => (levels[..len].as_ptr(), 1),
        }
    }
}

impl<'a> Finish<'a> {
    /// `pitch` is from one row of the target, and of a residual, to the next.
    pub(crate) fn new(Ending { gelu, residual, clamp }: Ending<'a>, target: Target<'a>, pitch: usize) -> Self {
        let mut clamp = clamp.unwrap_or(Clamp::unbounded());
        let (target, factor, mut offset) = match target {
            Target::Floats(floats) => (Shared::Floats(Disjoint::new(floats)), 1.0, 0.0),
            Target::Levels(levels, Grid { scale, zero }) => {
                clamp = Clamp { drops_nan: true, ..clamp.map(|bound| (bound / scale + zero).clamp(0.0, 255.0)) };
                (Shared::Levels(Disjoint::new(levels)), scale.recip(), zero)
            }
        };
        if let Some(Values::Levels(_, grid)) = residual {
            offset -= grid.zero * grid.scale * factor;
        }
        Self { target, pitch, factor, offset, gelu, residual, clamp }
    }

    /// `affine` gives each of `count` columns its factor and its addend.
    #[inline(always)]
    pub(crate) fn columns(&self, count: usize, affine: impl Iterator<Item = (f32, f32)>) -> Columns {
        let mut columns = Columns { scales: [0.0; BLOCK], shifts: [0.0; BLOCK], sums: [0.0; BLOCK], count };
        let (factor, offset) = if self.gelu { (1.0, 0.0) } else { (self.factor, self.offset) };
        for ((scale, shift), given) in columns.scales[..count].iter_mut().zip(&mut columns.shifts).zip(affine) {
            (*scale, *shift) = (given.0 * factor, given.1 * factor + offset);
        }
        columns
    }

    /// # Safety
    /// No other thread may use the block's place in the target.
    pub(crate) unsafe fn block<S: Isa>(&self, s: S, block: Block<'_>, columns: &Columns) {
        let (Some(last), count) = (block.rows.checked_sub(1), columns.count) else { return };
        let (read, written) = (last * block.pitch + count, last * self.pitch + count);
        let source = match block.source {
            Rows::Sums(sums) | Rows::SumsOnGrids(sums, _) => (sums[..read].as_ptr().cast(), 4),
            Rows::Values(values) => values.span(read),
        };
        let residual = self.residual.map_or((std::ptr::null(), 0), |residual| residual.skip(block.at).span(written));
        let target = match self.target {
            Shared::Floats(floats) => (floats.place(block.at, written).cast::<u8>(), 4),
            Shared::Levels(levels) => (levels.place(block.at, written), 1),
        };
        let (this, pitch) = (*self, self.pitch);
        s.vectorize(
            #[inline(always)]
            // SAFETY: the spans above cover `count` columns of every row, and a vector that is not whole is a copy.
            move || unsafe {
                let (mut column, whole) = (0, count / S::LANES * S::LANES);
                let places = |row: usize, column: usize| Places {
                    source: source.0.add((row * block.pitch + column) * source.1),
                    residual: residual.0.wrapping_add((row * pitch + column) * residual.1),
                    target: target.0.add((row * pitch + column) * target.1),
                };
                macro_rules! whole_vectors {
                    ($count:literal, $this:expr, $source:expr) => {{
                        let constants = columns.vectors::<S, $count>(s, column);
                        for row in 0..block.rows {
                            $this.vectors::<S, $count>(s, ($source, row), &constants, places(row, column));
                        }
                        column += $count * S::LANES;
                    }};
                }
                // What lies between two convolutions gets loops of its own, in which nothing is left to decide.
                macro_rules! for_each_kind {
                    ($count:literal) => {
                        match (block.source, this.gelu, this.residual, this.target) {
                            (source @ Rows::Sums(_), false, None, Shared::Levels(_)) => {
                                whole_vectors!($count, this, source)
                            }
                            (source @ Rows::Sums(_), false, Some(Values::Levels(..)), Shared::Levels(_)) => {
                                whole_vectors!($count, this, source)
                            }
                            (source, ..) => whole_vectors!($count, this, source),
                        }
                    };
                }
                while column + 4 * S::LANES <= count {
                    for_each_kind!(4);
                }
                if column + 2 * S::LANES <= count {
                    for_each_kind!(2);
                }
                let mut spare = [[0u8; 4 * MOST_LANES]; 3];
                let [read, added, written] = spare.each_mut().map(|bytes| bytes.as_mut_ptr());
                let copies = Places { source: read, residual: added, target: written };
                while column < count {
                    let constants = columns.vectors::<S, 1>(s, column);
                    for row in 0..block.rows {
                        let (own, rest) = (places(row, column), count - whole);
                        if column == whole {
                            copy_ragged(own.source, read, rest * source.1);
                            copy_ragged(own.residual, added, rest * residual.1);
                        }
                        let places = if column == whole { copies } else { own };
                        this.vectors::<S, 1>(s, (block.source, row), &constants, places);
                        if column == whole {
                            copy_ragged(copies.target, own.target, rest * target.1);
                        }
                    }
                    column += S::LANES;
                }
            },
        );
    }

    /// # Safety
    /// The places have `N` vectors.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
    unsafe fn vectors<S: Isa, const N: usize>(
        &self,
        s: S,
        (source, row): (Rows<'_>, usize),
        [scales, shifts, sums]: &[[S::Floats; N]; 3],
        places: Places,
    ) {
        let mut x = [s.splat_float(0.0); N];
        macro_rules! each {
            (|$x:pat_param, $at:ident| $value:expr) => {
                for vector in 0..N {
                    let ($x, $at) = (x[vector], vector * S::LANES);
                    x[vector] = $value;
                }
            };
        }
        // SAFETY: the caller's promise.
        unsafe {
            match source {
                Rows::Sums(_) => each!(|_, at| s.to_floats(s.load(places.source.cast::<i32>().add(at)))),
                Rows::SumsOnGrids(_, grids) => {
                    let (less, scale) = (s.splat_float(-grids[row].zero), s.splat_float(grids[row].scale));
                    each!(|_, at| s.to_floats(s.load(places.source.cast::<i32>().add(at))));
                    each!(|x, at| s.mul(s.mul_add(sums[at / S::LANES], less, x), scale));
                }
                Rows::Values(Values::Floats(_)) => each!(|_, at| s.load_floats(places.source.cast::<f32>().add(at))),
                Rows::Values(Values::Levels(_, grid)) => {
                    let (one, less) = (s.splat_float(1.0), s.splat_float(-grid.zero));
                    each!(|_, at| s.mul_add(s.to_floats(s.widen(places.source.add(at))), one, less));
                }
            }
            each!(|x, at| s.mul_add(x, scales[at / S::LANES], shifts[at / S::LANES]));
            if self.gelu {
                each!(|x, _at| s.mul_add(gelu(s, x), s.splat_float(self.factor), s.splat_float(self.offset)));
            }
            match self.residual {
                None => {}
                Some(Values::Floats(_)) => {
                    let factor = s.splat_float(self.factor);
                    each!(|x, at| s.mul_add(s.load_floats(places.residual.cast::<f32>().add(at)), factor, x));
                }
                Some(Values::Levels(_, grid)) => {
                    let factor = s.splat_float(self.factor * grid.scale);
                    each!(|x, at| s.mul_add(s.to_floats(s.widen(places.residual.add(at))), factor, x));
                }
            }
            let (low, high) = (s.splat_float(self.clamp.low), s.splat_float(self.clamp.high));
            match self.target {
                Shared::Levels(_) => {
                    each!(|x, _at| s.min(s.max(x, low), high));
                    match x[..] {
                        [a, b, c, d] => s.narrow_four([a, b, c, d], places.target),
                        [a, b] => s.narrow_two([a, b], places.target),
                        _ => s.narrow(x[0], places.target),
                    }
                }
                Shared::Floats(_) => {
                    each!(|x, _at| s.min(high, if self.clamp.drops_nan { s.max(x, low) } else { s.max(low, x) }));
                    for vector in 0..N {
                        s.store_floats(x[vector], places.target.cast::<f32>().add(vector * S::LANES));
                    }
                }
            }
        }
    }
}

/// # Safety
/// Both have `len` bytes.
#[inline(always)]
unsafe fn copy_ragged(from: *const u8, to: *mut u8, len: usize) {
    if len > 0 {
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(to, len) }
    }
}

/// Off by less than 2e-4, or that share of a large value, which is far below a step of any grid that holds the result.
#[inline(always)]
fn gelu<S: Isa>(s: S, x: S::Floats) -> S::Floats {
    const REACH: f32 = 4.25;
    /// A minimax fit of `erf(x / √2) / 2x` up to the reach, in `x²`.
    const FIT: [f32; 9] = [
        5.5645214e-11,
        -5.3275033e-09,
        2.255349e-07,
        -5.6262984e-06,
        9.34175e-05,
        -0.0011085545,
        0.009815954,
        -0.06634447,
        0.39890233,
    ];
    let x = s.max(s.splat_float(-REACH), x);
    let near = s.min(s.splat_float(REACH), x);
    let (square, mut sum) = (s.mul(near, near), s.splat_float(FIT[0]));
    for &coefficient in &FIT[1..] {
        sum = s.mul_add(sum, square, s.splat_float(coefficient));
    }
    s.mul(x, s.mul_add(sum, near, s.splat_float(0.5)))
}
