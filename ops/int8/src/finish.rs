//! The last step of every kernel: scales each column, adds a residual, clamps, and stores floats or levels.

use std::hint::black_box;
use std::mem::MaybeUninit;

use mxrs_base::epilogue::Clamp;
use mxrs_cpu::memory::Disjoint;
use mxrs_cpu::prefetch;

use crate::grid::Grid;
use crate::isa::Isa;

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
    /// With a grid for each row.
    Sums(&'a [i32], &'a [Grid]),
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

    /// The place of so many `rows` of these columns, from element `at` of the target on.
    pub(crate) fn sink(&self, (at, rows): (usize, usize), columns: &'a Columns, grids: Option<&'a [Grid]>) -> Sink<'a> {
        let written = rows.checked_sub(1).map_or(0, |last| last * self.pitch + columns.count);
        let residual = self.residual.map_or((std::ptr::null(), 0), |residual| residual.skip(at).span(written));
        let target = match self.target {
            Shared::Floats(floats) => (floats.place(at, written).cast::<u8>(), 4),
            Shared::Levels(levels) => (levels.place(at, written), 1),
        };
        let Self { pitch, factor, offset, gelu, clamp, .. } = *self;
        let residual_factor = factor * self.residual.map_or(0.0, |residual| residual.scale());
        let is_plain = target.1 == 1 && residual.1 <= 1 && !gelu && grids.is_none();
        Sink { columns, grids, target, residual, pitch, factor, offset, residual_factor, gelu, clamp, is_plain }
    }

    /// # Safety
    /// No other thread may use the block's place in the target.
    pub(crate) unsafe fn block<S: Isa>(&self, s: S, Block { source, pitch, rows, at }: Block<'_>, columns: &Columns) {
        let (Some(last), count) = (rows.checked_sub(1), columns.count) else { return };
        let (start, grids) = match source {
            Rows::Sums(sums, grids) => (sums[..last * pitch + count].as_ptr().cast(), Some(grids)),
            Rows::Values(values) => (values.span(last * pitch + count).0, None),
        };
        let sink = self.sink((at, rows), columns, grids);
        s.vectorize(
            #[inline(always)]
            // SAFETY: the span above, and the sink, cover `count` columns of every row.
            move || unsafe {
                let mut column = 0;
                macro_rules! for_rows {
                    ($vectors:literal, $lanes:expr) => {{
                        for row in 0..rows {
                            let mut x = [s.splat_float(0.0); $vectors];
                            for (vector, x) in x.iter_mut().enumerate() {
                                *x = source.read(s, start, row * pitch + column + vector * S::LANES, $lanes);
                            }
                            sink.row::<S, $vectors, false>(s, x, (row, column), $lanes);
                        }
                        column += $vectors * S::LANES;
                    }};
                }
                while column + 4 * S::LANES <= count {
                    for_rows!(4, S::LANES);
                }
                while column < count {
                    for_rows!(1, S::LANES.min(count - column));
                }
            },
        );
    }
}

impl Rows<'_> {
    /// # Safety
    /// `start` is its first element, and it has so many `lanes` from element `at` on.
    #[inline(always)]
    unsafe fn read<S: Isa>(self, s: S, start: *const u8, at: usize, lanes: usize) -> S::Floats {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Sums(..) => s.to_floats(s.load_part(start.cast::<i32>().add(at), lanes)),
                Self::Values(Values::Floats(_)) => s.load_floats_part(start.cast::<f32>().add(at), lanes),
                Self::Values(Values::Levels(_, grid)) => {
                    let levels = s.to_floats(s.widen_part(start.add(at), lanes));
                    s.mul_add(levels, s.splat_float(1.0), s.splat_float(-grid.zero))
                }
            }
        }
    }
}

/// Some rows of a block of columns, whose bounds have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Sink<'a> {
    columns: &'a Columns,
    /// One for each row, whose zero counts for each column's sum of weights.
    grids: Option<&'a [Grid]>,
    /// Where each starts, and the size of its elements. That is zero without a residual.
    target: (*mut u8, usize),
    residual: (*const u8, usize),
    pitch: usize,
    factor: f32,
    offset: f32,
    residual_factor: f32,
    gelu: bool,
    clamp: Clamp<f32>,
    /// Whether it only takes sums on one grid, and perhaps levels, to levels. That is what lies between convolutions.
    is_plain: bool,
}

#[allow(clippy::needless_range_loop, reason = "constant ranges unroll, which keeps the values in registers")]
impl Sink<'_> {
    /// Fetches what [`tile`](Self::tile) will use.
    #[inline(always)]
    pub(crate) fn prefetch<S: Isa, const ROWS: usize, const N: usize>(&self, (first, column): (usize, usize)) {
        for (start, size) in [(self.target.0.cast_const(), self.target.1), self.residual] {
            let (start, pitch) = (start.wrapping_add((first * self.pitch + column) * size), self.pitch * size);
            if size == 1 {
                (0..ROWS).for_each(|row| prefetch::<true>(start.wrapping_add(row * pitch)));
            } else if size == 4 {
                for row in 0..ROWS {
                    for line in 0..(4 * N * S::LANES).div_ceil(64) {
                        prefetch::<true>(start.wrapping_add(row * pitch + 64 * line));
                    }
                }
            }
        }
    }

    /// Finishes so many `rows` of a tile, which has this first row and column.
    ///
    /// # Safety
    /// Those rows are the sink's, each vector has some of its columns, and no other thread uses their place.
    #[inline(always)]
    pub(crate) unsafe fn tile<S: Isa, const ROWS: usize, const N: usize>(
        &self,
        s: S,
        sums: [[S::Ints; N]; ROWS],
        (first, column): (usize, usize),
        rows: usize,
    ) {
        let lanes = S::LANES.min(self.columns.count - column - (N - 1) * S::LANES);
        macro_rules! finish {
            ($sums:expr, $row:expr, $plain:literal, $lanes:expr) => {{
                let mut x = [s.splat_float(0.0); N];
                for vector in 0..N {
                    x[vector] = s.to_floats($sums[vector]);
                }
                // SAFETY: the caller's promise.
                unsafe { self.row::<S, N, $plain>(s, x, (first + $row, column), $lanes) }
            }};
        }
        if self.is_plain && rows == ROWS && lanes == S::LANES {
            // Written out, since the compiler would keep a loop, and the sums in memory.
            macro_rules! each_row {
                ($($row:literal)*) => {$(if let Some(sums) = sums.get($row) { finish!(sums, $row, true, S::LANES) })*};
            }
            const { assert!(ROWS <= 7) };
            each_row!(0 1 2 3 4 5 6);
        } else {
            // A copy may go to memory without taking the sums there while they grow.
            let mut copy = [[MaybeUninit::uninit(); N]; ROWS];
            for row in 0..ROWS {
                for vector in 0..N {
                    copy[row][vector].write(sums[row][vector]);
                }
            }
            for (row, sums) in black_box(&copy)[..rows].iter().enumerate() {
                // SAFETY: all have been written.
                let sums = unsafe { &*std::ptr::from_ref(sums).cast::<[S::Ints; N]>() };
                finish!(sums, row, false, lanes);
            }
        }
    }

    /// The last vector has so many `lanes`.
    ///
    /// # Safety
    /// As for [`tile`](Self::tile).
    #[inline(always)]
    unsafe fn row<S: Isa, const N: usize, const PLAIN: bool>(
        &self,
        s: S,
        mut x: [S::Floats; N],
        (row, column): (usize, usize),
        lanes: usize,
    ) {
        macro_rules! each {
            (|$x:pat_param, $at:pat_param, $lanes:pat_param| $value:expr) => {
                for vector in 0..N {
                    let ($x, $at, $lanes) =
                        (x[vector], vector * S::LANES, if vector + 1 < N { S::LANES } else { lanes });
                    x[vector] = $value;
                }
            };
        }
        let place = row * self.pitch + column;
        // SAFETY: the caller's promise, and the constants fill a whole block.
        unsafe {
            let Columns { scales, shifts, sums, .. } = self.columns;
            let [scales, shifts, sums] = [scales, shifts, sums].map(|all| all.as_ptr().add(column));
            if !PLAIN && let Some(grids) = self.grids {
                let (less, scale) = (s.splat_float(-grids[row].zero), s.splat_float(grids[row].scale));
                each!(|x, at, _| s.mul(s.mul_add(s.load_floats(sums.add(at)), less, x), scale));
            }
            each!(|x, at, _| s.mul_add(x, s.load_floats(scales.add(at)), s.load_floats(shifts.add(at))));
            if !PLAIN && self.gelu {
                each!(|x, _, _| s.mul_add(gelu(s, x), s.splat_float(self.factor), s.splat_float(self.offset)));
            }
            let ((added, size), factor) = (self.residual, s.splat_float(self.residual_factor));
            if size == 1 {
                each!(|x, at, lanes| s.mul_add(s.to_floats(s.widen_part(added.add(place + at), lanes)), factor, x));
            } else if !PLAIN && size == 4 {
                each!(|x, at, lanes| s.mul_add(
                    s.load_floats_part(added.cast::<f32>().add(place + at), lanes),
                    factor,
                    x
                ));
            }
            let (low, high) = (s.splat_float(self.clamp.low), s.splat_float(self.clamp.high));
            if PLAIN || self.target.1 == 1 {
                each!(|x, _, _| s.min(s.max(x, low), high));
                let target = self.target.0.add(place);
                match x[..] {
                    [a, b, c, d] if lanes == S::LANES => s.narrow_four([a, b, c, d], target),
                    [a, b] if lanes == S::LANES => s.narrow_two([a, b], target),
                    _ => each!(|x, at, lanes| {
                        s.narrow_part(x, target.add(at), lanes);
                        x
                    }),
                }
            } else {
                each!(|x, _, _| s.min(high, if self.clamp.drops_nan { s.max(x, low) } else { s.max(low, x) }));
                each!(|x, at, lanes| {
                    s.store_floats_part(x, self.target.0.cast::<f32>().add(place + at), lanes);
                    x
                });
            }
        }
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
