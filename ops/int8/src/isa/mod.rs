//! The small vector interface that the kernels are written against.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::NeonDot;
pub(crate) use portable::Portable;
#[cfg(test)]
pub(crate) use portable::Twin;
#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512Vnni, has_one_multiplier};

/// An instruction set, with lanes of 32 bits. Holding a value proves that the processor has it.
///
/// The methods compile to single instructions only inside [`vectorize`](Self::vectorize), so every function and
/// closure between that call and them is `#[inline(always)]`. Those that take pointers use a whole vector there.
pub(crate) trait Isa: Copy + Send + Sync + 'static {
    type Ints: Copy;
    type Floats: Copy;
    const LANES: usize;
    /// The micro-kernel's tile: 4 or 6 rows, and 2 or 4 vectors.
    const TILE: (usize, usize);
    /// What [`dot`](Self::dot) takes from each level.
    const LEVEL_BIAS: i32 = 0;
    /// Whether `dot` first sums two products in 16 bits. Neighbouring weights must then be [paired](crate::Filter).
    const SUMS_PAIRS: bool = false;
    /// If a tile's last vector goes by [`dot_short`](Self::dot_short), how many steps a short sum can take.
    const SHORT_STEPS: Option<usize> = None;

    /// Calls `kernel` in a function that is compiled for this instruction set.
    fn vectorize<R>(self, kernel: impl FnOnce() -> R) -> R;

    fn splat(self, value: i32) -> Self::Ints;
    /// Adds to each lane the four products of its unsigned bytes in `levels` and its signed ones in `weights`.
    fn dot(self, sum: Self::Ints, levels: Self::Ints, weights: Self::Ints) -> Self::Ints;
    /// Adds the product of a [widened](Self::widen) level and a weight that is in the low 16 bits of its lane.
    fn tap(self, sum: Self::Ints, level: Self::Ints, weight: Self::Ints) -> Self::Ints;
    fn to_floats(self, ints: Self::Ints) -> Self::Floats;

    fn splat_float(self, value: f32) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// `b` if either is a NaN.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `b` if either is a NaN.
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;

    /// Like `dot`, with one multiplication less. A short sum is two vectors, which start at zero.
    fn dot_short(self, _short: [Self::Ints; 2], _levels: Self::Ints, _weights: Self::Ints) -> [Self::Ints; 2] {
        unreachable!("only with SHORT_STEPS")
    }

    fn add_short(self, _sum: Self::Ints, _short: [Self::Ints; 2]) -> Self::Ints {
        unreachable!("only with SHORT_STEPS")
    }

    /// The least lane of the first, the greatest of the second, and the sum of the third's.
    #[inline(always)]
    fn fold_lanes(self, vectors: [Self::Floats; 3]) -> [f32; 3] {
        let mut lanes = [[0.0; MOST_LANES]; 3];
        for (vector, lanes) in vectors.into_iter().zip(&mut lanes) {
            // SAFETY: no vector has more lanes.
            unsafe { self.store_floats(vector, lanes.as_mut_ptr()) }
        }
        let [firsts, seconds, thirds] = lanes;
        (1..Self::LANES).fold([firsts[0], seconds[0], thirds[0]], |[least, most, sum], at| {
            let (first, second) = (firsts[at], seconds[at]);
            [if first < least { first } else { least }, if second > most { second } else { most }, sum + thirds[at]]
        })
    }

    /// A byte for each lane.
    unsafe fn widen(self, bytes: *const u8) -> Self::Ints;
    /// Rounds values from 0 to 255, with ties to even, and stores a byte for each.
    unsafe fn narrow(self, levels: Self::Floats, bytes: *mut u8);

    #[inline(always)]
    unsafe fn narrow_two(self, [a, b]: [Self::Floats; 2], bytes: *mut u8) {
        // SAFETY: the caller has room for two vectors.
        unsafe {
            self.narrow(a, bytes);
            self.narrow(b, bytes.add(Self::LANES));
        }
    }

    #[inline(always)]
    unsafe fn narrow_four(self, [a, b, c, d]: [Self::Floats; 4], bytes: *mut u8) {
        // SAFETY: the caller has room for four vectors.
        unsafe {
            self.narrow_two([a, b], bytes);
            self.narrow_two([c, d], bytes.add(2 * Self::LANES));
        }
    }

    #[inline(always)]
    unsafe fn load(self, ints: *const i32) -> Self::Ints {
        // SAFETY: the caller has a whole vector there.
        unsafe { ints.cast::<Self::Ints>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn load_floats(self, floats: *const f32) -> Self::Floats {
        // SAFETY: as for `load`.
        unsafe { floats.cast::<Self::Floats>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store_floats(self, vector: Self::Floats, floats: *mut f32) {
        // SAFETY: as for `load`.
        unsafe { floats.cast::<Self::Floats>().write_unaligned(vector) }
    }

    // These use only the first `lanes` elements.

    #[inline(always)]
    unsafe fn widen_part(self, bytes: *const u8, lanes: usize) -> Self::Ints {
        // SAFETY: the caller has so many there, and the copy has a whole vector.
        unsafe { if lanes == Self::LANES { self.widen(bytes) } else { self.widen(padded(bytes, lanes).as_ptr()) } }
    }

    #[inline(always)]
    unsafe fn load_part(self, ints: *const i32, lanes: usize) -> Self::Ints {
        // SAFETY: as for `widen_part`.
        unsafe { if lanes == Self::LANES { self.load(ints) } else { self.load(padded(ints, lanes).as_ptr()) } }
    }

    #[inline(always)]
    unsafe fn load_floats_part(self, floats: *const f32, lanes: usize) -> Self::Floats {
        // SAFETY: as for `widen_part`.
        unsafe {
            if lanes == Self::LANES {
                self.load_floats(floats)
            } else {
                self.load_floats(padded(floats, lanes).as_ptr())
            }
        }
    }

    #[inline(always)]
    unsafe fn narrow_part(self, levels: Self::Floats, bytes: *mut u8, lanes: usize) {
        // SAFETY: as for `widen_part`.
        unsafe {
            if lanes == Self::LANES {
                return self.narrow(levels, bytes);
            }
            let mut all = [0; MOST_LANES];
            self.narrow(levels, all.as_mut_ptr());
            bytes.copy_from_nonoverlapping(all.as_ptr(), lanes);
        }
    }

    #[inline(always)]
    unsafe fn store_floats_part(self, vector: Self::Floats, floats: *mut f32, lanes: usize) {
        // SAFETY: as for `widen_part`.
        unsafe {
            if lanes == Self::LANES {
                return self.store_floats(vector, floats);
            }
            let mut all = [0.0; MOST_LANES];
            self.store_floats(vector, all.as_mut_ptr());
            floats.copy_from_nonoverlapping(all.as_ptr(), lanes);
        }
    }
}

pub(crate) const MOST_LANES: usize = 16;

/// # Safety
/// `values` has so many `lanes`.
#[inline(always)]
unsafe fn padded<T: Copy + Default>(values: *const T, lanes: usize) -> [T; MOST_LANES] {
    let mut all = [T::default(); MOST_LANES];
    // SAFETY: the caller's promise.
    all[..lanes].copy_from_slice(unsafe { std::slice::from_raw_parts(values, lanes) });
    all
}
