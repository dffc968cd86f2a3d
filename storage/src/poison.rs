//! Tells AddressSanitizer which of a pool's bytes are lent, since it sees only whole blocks. Otherwise it does nothing.

/// Allows the first `lent` bytes of a block, and forbids the rest.
#[cfg(not(asan))]
pub(crate) fn allow_only(_block: &[u8], _lent: usize) {}

#[cfg(asan)]
pub(crate) fn allow_only(block: &[u8], lent: usize) {
    let (allowed, slack) = block.split_at(lent.min(block.len()));
    __asan_unpoison_memory_region(allowed.as_ptr(), allowed.len());
    __asan_poison_memory_region(slack.as_ptr(), slack.len());
}

// These touch only the sanitizer's own records.
#[cfg(asan)]
#[allow(unsafe_code)]
unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: *const u8, len: usize);
    safe fn __asan_unpoison_memory_region(start: *const u8, len: usize);
}
