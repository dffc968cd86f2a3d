//! Counter-based random streams (Philox 4x32-10), and the order in which a program is given them.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;

use mxrs_engine::fork::lock;

use crate::helpers::with_value;

/// Where streams come from.
#[derive(Clone, Copy)]
struct Source {
    next: Stream,
    /// For weights that wait for their shape. A plan initialises those before all its steps, and not among them.
    for_weights: Stream,
}

impl Source {
    fn starting_at(first: Stream) -> Self {
        Self { next: first, for_weights: Stream { seed: !first.seed, ..first } }
    }

    fn seeded(seed: u64) -> Self {
        Self::starting_at(Stream { seed, number: 0 })
    }
}

static PROCESS: Mutex<Option<Source>> = Mutex::new(None);

thread_local! {
    /// Takes the place of `PROCESS` inside [`Stream::scope`].
    static SCOPED: Cell<Option<Source>> = const { Cell::new(None) };
    /// Inside [`rehearse`], how often this thread has drawn or seeded.
    static REHEARSED: Cell<Option<u64>> = const { Cell::new(None) };
}

fn with_source<R>(body: impl FnOnce(&mut Source) -> R) -> R {
    let Some(mut source) = SCOPED.get() else {
        return body(lock(&PROCESS).get_or_insert_with(|| Source::seeded(RandomState::new().hash_one(0))));
    };
    let result = body(&mut source);
    SCOPED.set(Some(source));
    result
}

/// Counts a use of random numbers if this thread is rehearsing, and gives its number.
fn rehearsed() -> Option<u64> {
    REHEARSED.get().inspect(|count| REHEARSED.set(Some(count + 1)))
}

/// Runs `body` on numbers that mean nothing and are missed nowhere, and says whether it drew or seeded any.
pub fn rehearse<R>(body: impl FnOnce() -> R) -> (R, bool) {
    with_value(&REHEARSED, Some(0), || (body(), REHEARSED.get() != Some(0)))
}

/// Interrupts [`rehearse`].
pub fn for_real<R>(body: impl FnOnce() -> R) -> R {
    with_value(&REHEARSED, None, body)
}

/// Runs the initializer of a weight on numbers that do not depend on what else has drawn before it.
pub fn for_weights<R>(body: impl FnOnce() -> R) -> R {
    with_source(|source| source.for_weights.take()).derive(0).scope(body)
}

/// Restarts the process's random numbers. Without it they differ from run to run.
///
/// Inside [`with_seed`] or a data loader's transform, it restarts only the numbers of that scope.
pub fn seed(seed: u64) {
    if rehearsed().is_none() {
        with_source(|source| *source = Source::seeded(seed));
    }
}

/// Runs `body` with random numbers of its own on this thread. They are those that follow [`seed`], but other threads
/// cannot disturb them, and the process's numbers stay where they were.
pub fn with_seed<R>(seed: u64, body: impl FnOnce() -> R) -> R {
    Stream { seed, number: 0 }.scope(body)
}

/// Gives this thread back the streams that it had before, when it is dropped.
#[must_use]
pub struct Scope(Option<Source>);

impl Scope {
    /// As [`with_seed`], for the rest of a block.
    pub fn seeded(seed: u64) -> Self {
        Self::of(Source::seeded(seed))
    }

    fn of(source: Source) -> Self {
        rehearsed();
        Self(SCOPED.replace(Some(source)))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        SCOPED.set(self.0);
    }
}

/// A random number between `low` and `high`.
pub fn uniform(low: f64, high: f64) -> f64 {
    low + (high - low) * Stream::next().fractions()[0]
}

/// A random number from a normal distribution.
pub fn normal(mean: f64, deviation: f64) -> f64 {
    let [radius, angle] = Stream::next().fractions();
    mean + deviation * (-2.0 * libm::log(1.0 - radius)).sqrt() * libm::cos(std::f64::consts::TAU * angle)
}

/// A random whole number from 0 up to and including `last`.
pub fn up_to(last: usize) -> usize {
    Stream::next().up_to(0, last)
}

/// Puts `items` in a random order.
pub fn shuffle<T>(items: &mut [T]) {
    let stream = Stream::next();
    for last in (1..items.len()).rev() {
        items.swap(last, stream.up_to(last as u64, last));
    }
}

/// An endless list of random blocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stream {
    seed: u64,
    number: u64,
}

impl Stream {
    /// A stream that nothing else has had since the last [`seed`].
    pub fn next() -> Self {
        rehearsed().map_or_else(|| with_source(|source| source.next.take()), |count| Self::default().derive(count))
    }

    /// A stream that depends only on this one and `index`, and is independent of both.
    pub fn derive(&self, index: u64) -> Self {
        let [seed, number] = self.words(index);
        Self { seed, number }
    }

    /// Runs `body`, in which this thread is given this stream and its successors. The streams before come back when it
    /// returns or panics.
    pub fn scope<R>(self, body: impl FnOnce() -> R) -> R {
        let _scope = Scope::of(Source::starting_at(self));
        body()
    }

    /// Runs the body of a loop or a branch, whose numbers follow from this stream alone. Weights that wait for their
    /// shape go on with the sequence around it.
    pub fn nest<R>(self, body: impl FnOnce() -> R) -> R {
        let for_weights = with_source(|source| source.for_weights);
        let scope = Scope::of(Source { next: self.derive(0), for_weights });
        let (result, moved) = (body(), with_source(|source| source.for_weights));
        drop(scope);
        if moved.number != for_weights.number {
            with_source(|source| source.for_weights = moved);
        }
        result
    }

    /// The stream that has this [`key`](Self::key).
    pub fn with_key([seed, number]: [u64; 2]) -> Self {
        Self { seed, number }
    }

    /// What a GPU's kernel needs to compute its blocks.
    pub fn key(&self) -> [u64; 2] {
        [self.seed, self.number]
    }

    /// Gives this stream, and moves on to its successor.
    fn take(&mut self) -> Self {
        std::mem::replace(self, Self { number: self.number.wrapping_add(1), ..*self })
    }

    fn words(&self, index: u64) -> [u64; 2] {
        let [a, b, c, d] = self.block(index).map(u64::from);
        [a | b << 32, c | d << 32]
    }

    /// Two numbers in `[0, 1)`.
    fn fractions(&self) -> [f64; 2] {
        self.words(0).map(|word| (word >> 11) as f64 / (1u64 << 53) as f64)
    }

    fn up_to(&self, index: u64, last: usize) -> usize {
        ((u128::from(self.words(index)[0]) * (last as u128 + 1)) >> 64) as usize
    }

    #[inline]
    pub fn block(&self, index: u64) -> [u32; 4] {
        let halves = |value: u64| [value as u32, (value >> 32) as u32];
        let (mut key, [mut a, mut b], [mut c, mut d]) = (halves(self.seed), halves(index), halves(self.number));
        for _ in 0..10 {
            let [low_a, high_a] = halves(u64::from(a) * 0xD251_1F53);
            let [low_c, high_c] = halves(u64::from(c) * 0xCD9E_8D57);
            (a, b, c, d) = (high_c ^ b ^ key[0], low_c, high_a ^ d ^ key[1], low_a);
            key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        }
        [a, b, c, d]
    }
}

#[test]
fn blocks_are_the_published_philox_answers() {
    assert_eq!(Stream::default().block(0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    let ones = Stream { seed: u64::MAX, number: u64::MAX };
    assert_eq!(ones.block(u64::MAX), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
}

#[test]
fn a_scope_has_its_own_numbers_and_gives_the_outer_ones_back() {
    let draws = || [uniform(0.0, 1.0), uniform(0.0, 1.0)];
    let interrupted = with_seed(1, || {
        let first = uniform(0.0, 1.0);
        assert!(std::panic::catch_unwind(|| with_seed(2, || panic!("{:?}", draws()))).is_err());
        with_seed(2, || seed(3));
        [first, uniform(0.0, 1.0)]
    });
    assert_eq!(interrupted, with_seed(1, draws));
    assert_ne!(interrupted, with_seed(2, draws));
}

#[test]
fn host_numbers_have_their_distributions() {
    let moments = |draw: fn() -> f64, mean: f64, variance: f64| {
        let values: Vec<_> = (0..20_000).map(|index| Stream::default().derive(index).scope(draw)).collect();
        let average = |of: &dyn Fn(&f64) -> f64| values.iter().map(of).sum::<f64>() / values.len() as f64;
        assert!((average(&|value| *value) - mean).abs() < 0.05);
        assert!((average(&|value| (value - mean).powi(2)) / variance - 1.0).abs() < 0.05);
    };
    moments(|| uniform(2.0, 8.0), 5.0, 3.0);
    moments(|| normal(1.0, 2.0), 1.0, 4.0);
    moments(|| up_to(3) as f64, 1.5, 1.25);
}
