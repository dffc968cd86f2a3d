//! Workspace from the pool, and outputs that threads write in disjoint parts.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use mxrs_base::Result;
use mxrs_engine::{parallel_shares, parallelism};
use mxrs_storage::{Buffer, Context};

use crate::machine::cache_bytes;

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

/// A cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; 64]);

// SAFETY: it is only bytes.
unsafe impl Zeroable for Line {}
// SAFETY: as for `Zeroable`.
unsafe impl Pod for Line {}

/// Calls `body` with so many bytes of unspecified values.
///
/// Each thread keeps what fits in its core's cache. A block from the pool may last have been in another core's.
fn with_scratch(context: Context, bytes: usize, body: &mut dyn FnMut(&mut [u8])) -> Result<()> {
    thread_local! {
        /// One for each level of nested loops.
        static KEPT: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
    }
    let (mut kept, lines) =
        (KEPT.try_with(|all| all.borrow_mut().pop()).ok().flatten().unwrap_or_default(), bytes.div_ceil(64));
    // The kernels' tests make the pool's memory dirty.
    let fits =
        !cfg!(test) && bytes <= cache_bytes() && kept.try_reserve_exact(lines.saturating_sub(kept.len())).is_ok();
    let outcome = if fits {
        kept.resize(lines.max(kept.len()), Line::zeroed());
        body(&mut bytemuck::cast_slice_mut(&mut kept)[..bytes]);
        Ok(())
    } else {
        Workspace::new(context, bytes).map(|mut workspace| body(&mut workspace))
    };
    let _ = KEPT.try_with(|all| all.borrow_mut().push(kept));
    outcome
}

/// Runs `body(state, scratch, task)` in parallel. Each thread keeps one `State`, and `N` aligned scratch slices of the
/// given lengths, from one of its tasks to the next.
pub fn parallel_with_scratch<T: Pod + Send, State: Default, const N: usize>(
    context: Context,
    tasks: usize,
    lengths: [usize; N],
    body: impl Fn(&mut State, [&mut [T]; N], usize) + Sync,
) -> Result<()> {
    let lengths = lengths.map(|len| {
        len.max(1).checked_next_multiple_of(size_of::<Line>().div_ceil(size_of::<T>())).unwrap_or(usize::MAX)
    });
    let bytes = lengths.iter().fold(0usize, |sum, &len| sum.saturating_add(len)).saturating_mul(size_of::<T>());
    let failure = OnceLock::new();
    parallel_shares(tasks, |tasks| {
        let outcome = with_scratch(context, bytes, &mut |scratch| {
            let mut state = State::default();
            for task in &mut *tasks {
                let mut rest = bytemuck::cast_slice_mut(scratch);
                body(&mut state, lengths.map(|len| rest.split_off_mut(..len).unwrap_or_default()), task);
            }
        });
        if let Err(error) = outcome {
            let _ = failure.set(error);
            tasks.for_each(drop);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Part `index` of `0..len` cut into `parts` that differ by at most one.
pub fn even_part(len: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let start = |index: usize| len / parts * index + index.min(len % parts);
    start(index)..start(index + 1)
}

/// As [`even_part`], but each part starts at a multiple of `unit`.
#[inline]
pub(crate) fn aligned_part(len: usize, unit: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let units = even_part(len.div_ceil(unit), parts, index);
    units.start * unit..len.min(units.end * unit)
}

/// Whether threads share out a convolution by pixels, and not by filters, if each channel has so many `weights`.
///
/// Threads that share pixels each read all of them, and threads with pixels of their own each read all the weights.
pub(crate) fn shares_by_pixels(weights: usize, pixels: usize) -> bool {
    weights * parallelism() < 2 * pixels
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
