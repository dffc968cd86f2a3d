//! What the processor offers: the size of its cache, and its peak rate.

use std::hint::black_box;
use std::time::Instant;

use mxrs_base::Result;
use mxrs_engine::fork::Lazy;
use mxrs_engine::{Engine, parallel_for};

use super::simd::{Isa, Simd, with_isa};

/// The size of the largest cache that a core has to itself, within the range that the kernels are tuned for.
pub fn cache_bytes() -> usize {
    static BYTES: Lazy<usize> = Lazy::new(|| reported_cache_bytes().unwrap_or(1 << 20).clamp(512 << 10, 2 << 20));
    *BYTES
}

#[cfg(target_arch = "x86_64")]
fn reported_cache_bytes() -> Option<usize> {
    use std::arch::x86_64::__cpuid;
    const CACHE_LEAF: u32 = 0x8000_0006;
    (__cpuid(0x8000_0000).eax >= CACHE_LEAF).then(|| (__cpuid(CACHE_LEAF).ecx as usize >> 16) << 10)
}

#[cfg(not(target_arch = "x86_64"))]
fn reported_cache_bytes() -> Option<usize> {
    None
}

/// Whether products of bfloat16 are faster than those of f32.
pub fn multiplies_bf16() -> bool {
    Isa::current().is_ok_and(Isa::multiplies_pairs)
}

/// Measures the floating-point operations a second that all threads reach on nothing but multiply-adds.
pub fn peak_flops() -> Result<f64> {
    const TRIALS: usize = 20;
    let (isa, engine) = (Isa::current()?, Engine::global()?);
    let tasks = 16 * engine.threads();
    let trial = |_| {
        let start = Instant::now();
        let lanes = with_isa!(isa, s => multiply_add(s, tasks));
        2.0 * lanes as f64 / start.elapsed().as_secs_f64()
    };
    Ok(engine.read([], || (0..TRIALS).map(trial).fold(0.0, f64::max))?)
}

/// Returns how many it did.
fn multiply_add<S: Simd<T = f32>>(s: S, tasks: usize) -> usize {
    const CHAINS: usize = 12;
    const STEPS: usize = 50_000;
    parallel_for(tasks, |_| {
        s.vectorize(
            #[inline(always)]
            || {
                let (factor, mut sums) = (black_box(s.splat(0.5)), [s.zero(); CHAINS]);
                for sum in &mut sums {
                    *sum = black_box(s.zero());
                }
                for _ in 0..STEPS {
                    for sum in &mut sums {
                        *sum = s.mul_add(*sum, factor, factor);
                    }
                }
                for sum in sums {
                    black_box(sum);
                }
            },
        );
    });
    tasks * STEPS * CHAINS * S::LANES
}
