//! Random streams. One seed fixes initialisation, dropout and shuffling, whatever the number of threads.
//!
//! Each random operator takes the next stream when it is called. A stream is counter-based (Philox 4x32-10), so any
//! part of it can be computed without the parts before.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, PoisonError};

static NEXT: Mutex<Option<Stream>> = Mutex::new(None);

/// Restarts the process's random numbers. Without it they differ from run to run.
pub fn seed(seed: u64) {
    *NEXT.lock().unwrap_or_else(PoisonError::into_inner) = Some(Stream { seed, number: 0 });
}

/// Puts `items` in a random order.
pub fn shuffle<T>(items: &mut [T]) {
    let stream = Stream::next();
    for last in (1..items.len()).rev() {
        let [low, high, ..] = stream.block(last as u64);
        let draw = u128::from(low) | u128::from(high) << 32;
        items.swap(last, ((draw * (last as u128 + 1)) >> 64) as usize);
    }
}

/// An endless list of random blocks.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Stream {
    seed: u64,
    number: u64,
}

impl Stream {
    /// A stream that nothing else has had since the last [`seed`].
    pub fn next() -> Self {
        let mut next = NEXT.lock().unwrap_or_else(PoisonError::into_inner);
        let next = next.get_or_insert_with(|| Self { seed: RandomState::new().hash_one(0), number: 0 });
        let stream = *next;
        next.number = next.number.wrapping_add(1);
        stream
    }

    pub(crate) fn block(&self, index: u64) -> [u32; 4] {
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

    /// Fills `values` in parallel, four at a time, from four numbers in `[0, 1)`.
    pub(crate) fn fill<T: Send>(&self, values: &mut [T], convert: impl Fn([f64; 4]) -> [T; 4] + Sync) {
        crate::cpu::elementwise::for_chunks(values, |start, values| {
            for (index, values) in (start as u64 / 4..).zip(values.chunks_mut(4)) {
                let drawn = convert(self.block(index).map(|bits| f64::from(bits) / 2f64.powi(32)));
                values.iter_mut().zip(drawn).for_each(|(value, drawn)| *value = drawn);
            }
        });
    }
}

#[test]
fn blocks_are_the_published_philox_answers() {
    assert_eq!(Stream::default().block(0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    let ones = Stream { seed: u64::MAX, number: u64::MAX };
    assert_eq!(ones.block(u64::MAX), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
}
