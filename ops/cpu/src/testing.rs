//! What the kernels' tests share: every instruction set and thread count, dirty memory, and comparison with f64.

use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, mpsc};

use mxrs_base::geometry::Layout;
use mxrs_base::number::{Float, Number};
use mxrs_engine::{Engine, Job, parallelism};
use mxrs_storage::{Buffer, Context, Pool};
use proptest::test_runner::{Config, RngSeed};

use super::simd::{Isa, PortableF64, Simd, with_isa};

pub(crate) const LAYOUTS: [Layout; 2] = [Layout::ChannelsFirst, Layout::ChannelsLast];

/// Lengths on either side of every vector and panel width.
pub(crate) const AWKWARD: &[usize] = &[1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 49, 63, 64, 65, 70];

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 64, ..Config::default() }
}

/// A problem with its answers.
pub(crate) trait Check: Send + 'static {
    /// Runs the kernels and asserts that they give the answers.
    fn check<S: Simd>(&self, s: S, context: Context);
}

/// Runs a check on every instruction set and in f64, in jobs on engines of several sizes.
pub(crate) fn check_everywhere(mut problem: impl Check) {
    static ENGINES: LazyLock<[Engine; 3]> =
        LazyLock::new(|| [1, 2, 7].map(|threads| Engine::builder().threads(threads).naive(true).build().unwrap()));
    let context = own_context();
    for engine in &*ENGINES {
        let ((sender, receiver), threads) = (mpsc::channel(), engine.threads());
        engine.push(Job::new("check", move || {
            let current = Cell::new("f64");
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                assert_eq!(parallelism(), threads);
                problem.check(PortableF64, context);
                for (name, isa) in Isa::available() {
                    current.set(name);
                    with_isa!(&isa, s => problem.check(s, context));
                }
            }));
            drop(sender.send(outcome.map(|()| problem).map_err(|panic| (current.get(), panic))));
            Ok(())
        }));
        problem = receiver.recv().unwrap().unwrap_or_else(|(name, panic)| {
            eprintln!("with {name} on {threads} threads");
            resume_unwind(panic)
        });
    }
}

/// A device whose pool no other test uses.
fn own_context() -> Context {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    thread_local!(static CONTEXT: Context = Context::cpu(NEXT.fetch_add(1, Ordering::Relaxed)));
    CONTEXT.with(|context| *context)
}

/// What `kernel` writes over NaNs, when all the scratch memory that it gets holds NaNs too.
pub(crate) fn written_by<T: Float>(context: Context, len: usize, mut kernel: impl FnMut(&mut [T])) -> Vec<T> {
    let (pool, mut output) = (Pool::of(context), vec![T::nan(); len]);
    pool.empty_cache();
    // A first run leaves the pool with just the blocks that the second will get.
    kernel(&mut output);
    // Asking for doubling sizes takes each cached block, since the pool hands out one of up to twice the size.
    let (mut taken, mut bytes) = (Vec::new(), 64);
    while pool.stats().cached > 0 {
        let before = pool.stats().cached;
        let buffer = Buffer::new(context, bytes).unwrap();
        match before - pool.stats().cached {
            0 => bytes *= 2,
            capacity => {
                drop(buffer);
                let mut whole = Buffer::new(context, capacity).unwrap();
                whole.fill(0xFF);
                taken.push(whole);
                continue;
            }
        }
        taken.push(buffer);
    }
    taken.into_iter().for_each(|mut buffer| buffer.fill(0xFF));
    output.fill(T::nan());
    kernel(&mut output);
    output
}

/// Multiples of 1/16 from -1 to 1. Sums of their products are exact in f32, in whatever order they are added.
pub(crate) fn sixteenths(len: usize, seed: u64) -> Vec<f64> {
    noise(len, seed).iter().map(|value| (value * 16.0).round() / 16.0).collect()
}

/// Values from -1 to 1 that f32 holds exactly.
pub(crate) fn noise(len: usize, seed: u64) -> Vec<f64> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f64 / f64::from(1 << 23) - 1.0
    };
    (0..len).map(next).collect()
}

pub(crate) fn narrowed<T: Number>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

/// Channels-last images, stored in `layout`.
pub(crate) fn stored(layout: Layout, (batch, channels): (usize, usize), values: &[f64]) -> Vec<f64> {
    let pixels = values.len() / (batch * channels);
    let planar =
        |at: usize| values[(at / (channels * pixels) * pixels + at % pixels) * channels + at / pixels % channels];
    if layout == Layout::ChannelsLast { values.to_vec() } else { (0..values.len()).map(planar).collect() }
}

/// Allows `roundings` times the precision of `T`, relative to the expected value if that is above one.
#[track_caller]
pub(crate) fn assert_close<T: Float>(what: impl Debug, actual: &[T], expected: &[f64], roundings: f64) {
    assert_eq!(actual.len(), expected.len(), "{what:?}");
    let tolerance = roundings * T::epsilon().as_f64();
    for (at, (actual, &expected)) in actual.iter().map(|value| value.as_f64()).zip(expected).enumerate() {
        let close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close || actual.is_nan() && expected.is_nan(), "{what:?}: element {at} is {actual}, not {expected}");
    }
}

#[track_caller]
pub(crate) fn assert_exact<T: Float>(what: impl Debug, actual: &[T], expected: &[f64]) {
    assert_close(what, actual, expected, 0.0);
}

#[test]
fn scratch_memory_is_dirty_throughout() {
    let context = own_context();
    for len in [1, 100, 5000, 70_001] {
        let stale = written_by(context, len, |output: &mut [f32]| {
            let mut scratch = super::memory::Workspace::new(context, len).unwrap();
            output
                .iter_mut()
                .zip(scratch.iter())
                .for_each(|(output, stale): (_, &f32)| *output = f32::from(stale.is_nan()));
            scratch.fill(0.0);
        });
        assert_eq!(stale, vec![1.0; len]);
    }
}
