//! Workspace from the pool, and outputs that threads write in disjoint parts.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

use bytemuck::Pod;
use mxrs_base::Result;
use mxrs_engine::{parallel_for_lanes, parallelism};
use mxrs_storage::{Buffer, Context};

/// Elements with unspecified values.
pub struct Workspace<T> {
    buffer: Buffer,
    element: PhantomData<T>,
}

impl<T: Pod> Workspace<T> {
    pub fn new(context: Context, len: usize) -> Result<Self> {
        Ok(Self { buffer: Buffer::new(context, len.saturating_mul(size_of::<T>()))?, element: PhantomData })
    }
}

impl<T: Pod> Deref for Workspace<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.buffer)
    }
}

impl<T: Pod> DerefMut for Workspace<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.buffer)
    }
}

/// Runs `body(state, scratch, task)` in parallel. Each thread keeps one `State`, and `N` aligned scratch slices of the
/// given lengths, from one of its tasks to the next.
pub fn parallel_with_scratch<T: Pod + Send, State: Default + Send, const N: usize>(
    context: Context,
    tasks: usize,
    lengths: [usize; N],
    body: impl Fn(&mut State, [&mut [T]; N], usize) + Sync,
) -> Result<()> {
    let lengths = lengths.map(|len| len.max(1).checked_next_multiple_of(16).unwrap_or(usize::MAX));
    let per_lane = lengths.iter().fold(0usize, |sum, &len| sum.saturating_add(len));
    let lanes = if tasks > 1 { parallelism() } else { 1 };
    let mut workspace = Workspace::<T>::new(context, per_lane.saturating_mul(lanes))?;
    let lanes: Vec<_> = workspace.chunks_mut(per_lane).map(|scratch| Mutex::new((State::default(), scratch))).collect();
    parallel_for_lanes(tasks, |lane, task| {
        let (state, scratch) = &mut *lanes[lane].lock().unwrap_or_else(PoisonError::into_inner);
        let mut rest = &mut **scratch;
        body(state, lengths.map(|len| rest.split_off_mut(..len).unwrap_or_default()), task);
    });
    Ok(())
}

/// Part `index` of `0..len` cut into `parts` that differ by at most one.
pub fn even_part(len: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let start = |index: usize| len / parts * index + index.min(len % parts);
    start(index)..start(index + 1)
}

/// An output that several threads write at once, each to elements of its own.
#[derive(Clone, Copy)]
pub struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: elements are reached only through `slice` and `as_ptr`, whose users promise not to share them.
unsafe impl<T: Send> Send for Disjoint<'_, T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(values: &'a mut [T]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn as_ptr(&self) -> *mut T {
        self.start
    }

    /// The elements from `start` on.
    pub(crate) fn skip(self, start: usize) -> Self {
        assert!(start <= self.len);
        Self { start: self.start.wrapping_add(start), len: self.len - start, ..self }
    }

    /// Where these elements start. Their bounds are checked.
    #[inline(always)]
    pub fn place(self, start: usize, len: usize) -> *mut T {
        assert!(len <= self.len && start <= self.len - len);
        self.start.wrapping_add(start)
    }

    /// # Safety
    /// Nothing else may use these elements while the slice lives. Its bounds are checked.
    #[inline(always)]
    pub unsafe fn slice(self, start: usize, len: usize) -> &'a mut [T] {
        // SAFETY: `place` checks the bounds, and the caller promises that they are this thread's alone.
        unsafe { std::slice::from_raw_parts_mut(self.place(start, len), len) }
    }
}
