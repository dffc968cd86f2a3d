//! Fills arrays from random streams.

use mxrs_base::random::Stream;

use super::elementwise::for_chunks;

/// Fills `values` in parallel, four at a time, from four numbers in `[0, 1)`.
pub fn fill_randomly<T: Send>(stream: Stream, values: &mut [T], convert: impl Fn([f64; 4]) -> [T; 4] + Sync) {
    for_chunks(values, |start, values| {
        for (index, values) in (start as u64 / 4..).zip(values.chunks_mut(4)) {
            let drawn = convert(stream.block(index).map(|bits| f64::from(bits) / 2f64.powi(32)));
            values.iter_mut().zip(drawn).for_each(|(value, drawn)| *value = drawn);
        }
    });
}
