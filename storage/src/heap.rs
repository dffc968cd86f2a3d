//! Large memory outside the pools, whose refusal is the same error as a pool's, and no abort. For sibling crates.

use std::cell::RefCell;

use crate::context::Context;
use crate::error::Result;
use crate::pool::Pool;
pub use crate::spare::Promise;

/// Makes sure that `bytes` are there for another crate's code, which would abort without them.
pub fn promise(bytes: usize) -> Result<Promise> {
    Pool::of(Context::default()).insisting(bytes, || Promise::of(bytes))
}

/// Makes room for exactly `more` values.
pub fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    if values.capacity() - values.len() >= more {
        return Ok(());
    }
    let (bytes, values) = (more.saturating_mul(size_of::<T>()), RefCell::new(values));
    let grow = || Promise::of(bytes).and_then(|_promise| values.borrow_mut().try_reserve_exact(more).ok());
    Pool::of(Context::default()).insisting(bytes, grow)
}

/// An empty vector with room for `count` values.
pub fn with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, count).map(|()| values)
}

/// A vector of `count` times `value`.
pub fn filled<T: Clone>(value: T, count: usize) -> Result<Vec<T>> {
    let mut values = with_capacity(count)?;
    values.resize(count, value);
    Ok(values)
}
