//! The kernels behind one table for each instruction set, so that they are compiled here and nowhere else.

use mxrs_base::Result;
use mxrs_base::geometry::Divisor;
use mxrs_storage::Context;

use crate::conv::Convolution;
use crate::finish::{Ending, Target, Values};
use crate::grid::Grid;
use crate::isa::{self, Isa};
use crate::pool::Pooling;
use crate::weights::Filter;

/// What this processor can run, fastest first, each with the f32 instruction set that it needs.
pub(crate) fn available() -> impl Iterator<Item = (&'static str, &'static dyn Kernels)> {
    let all: [(_, Option<&dyn Kernels>); _] = [
        #[cfg(target_arch = "x86_64")]
        ("avx512", isa::Avx512Vnni::detect().map(|it| it as _)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", isa::Avx2::<true>::detect().map(|it| it as _)),
        #[cfg(target_arch = "x86_64")]
        (
            "avx2",
            isa::Avx2::<false, true>::detect().filter(|_| cfg!(test) || isa::has_one_multiplier()).map(|it| it as _),
        ),
        #[cfg(target_arch = "x86_64")]
        ("avx2", isa::Avx2::<false>::detect().map(|it| it as _)),
        #[cfg(target_arch = "aarch64")]
        ("portable", isa::NeonDot::detect().map(|it| it as _)),
        ("portable", Some(&isa::Portable)),
    ];
    all.into_iter().filter_map(|(name, kernels)| Some((name, kernels?)))
}

/// The best kernels that the [instruction set](mxrs_cpu::instruction_set) of this process allows.
pub fn kernels() -> Result<&'static dyn Kernels> {
    let most = mxrs_cpu::instruction_set()?;
    let mut allowed = available().filter(|&(needed, _)| needed == most || most == "avx512");
    Ok(allowed.next().map_or(&isa::Portable, |(_, kernels)| kernels))
}

/// What one instruction set does.
pub trait Kernels: Sync {
    /// How many lanes [`pack`](Self::pack) gives.
    fn packed_len(&self, filter: &Filter) -> usize;

    /// Also gives the sum of each filter's weights.
    fn pack(&self, filter: &Filter, weights: &[i8], packed: &mut [i32], sums: &mut [f32]) -> Result<()>;

    fn convolve(&self, context: Context, convolution: &Convolution<'_>, target: Target<'_>) -> Result<()>;

    /// `affine` has a factor and an addend for each channel, and those come last.
    fn convert(&self, source: Values<'_>, affine: Option<&[(f32, f32)]>, ending: Ending<'_>, target: Target<'_>);

    /// Rounds each of as many equal parts as there are `grids` to one that spans it.
    fn quantize_parts(&self, x: &[f32], levels: &mut [u8], grids: &mut [Grid]);

    fn max_pool(&self, pooling: &Pooling, x: &[u8], y: &mut [u8]);

    fn average_pool(&self, pooling: &Pooling, divisor: Divisor, x: (&[u8], Grid), target: Target<'_>);
}

impl<S: Isa> Kernels for S {
    fn packed_len(&self, filter: &Filter) -> usize {
        filter.packed_len::<S>()
    }

    fn pack(&self, filter: &Filter, weights: &[i8], packed: &mut [i32], sums: &mut [f32]) -> Result<()> {
        filter.pack::<S>(weights, packed, sums)
    }

    fn convolve(&self, context: Context, convolution: &Convolution<'_>, target: Target<'_>) -> Result<()> {
        convolution.run(*self, context, target)
    }

    fn convert(&self, source: Values<'_>, affine: Option<&[(f32, f32)]>, ending: Ending<'_>, target: Target<'_>) {
        crate::convert::convert(*self, source, affine, ending, target);
    }

    fn quantize_parts(&self, x: &[f32], levels: &mut [u8], grids: &mut [Grid]) {
        crate::convert::quantize_parts(*self, x, levels, grids);
    }

    fn max_pool(&self, pooling: &Pooling, x: &[u8], y: &mut [u8]) {
        pooling.max(*self, x, y);
    }

    fn average_pool(&self, pooling: &Pooling, divisor: Divisor, x: (&[u8], Grid), target: Target<'_>) {
        pooling.average(*self, divisor, x, target);
    }
}
