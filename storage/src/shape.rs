use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut, Index, IndexMut, Range};
use std::slice::SliceIndex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;

use crate::dtype::DType;
use crate::error::{Error, Result};

/// An array's length along each axis. It dereferences to a slice.
#[derive(Clone, Default)]
pub struct Shape {
    lengths: SmallVec<[usize; 4]>,
    /// In a [`WatchedSpec`], a bit for each axis whose length has been read.
    reads: Option<Arc<AtomicU64>>,
}

impl Shape {
    /// The number of elements: 1 for a shape with no axes, and `usize::MAX` if it is more than that.
    #[inline]
    pub fn size(&self) -> usize {
        self.iter().fold(1, |size, &length| size.saturating_mul(length))
    }

    /// The number of axes.
    #[inline]
    pub fn len(&self) -> usize {
        self.lengths.len()
    }

    /// Whether it has no axes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lengths.is_empty()
    }

    /// The length of the first axis.
    #[inline]
    pub fn first(&self) -> Option<&usize> {
        self.get(0)
    }

    /// The length of the last axis.
    #[inline]
    pub fn last(&self) -> Option<&usize> {
        self.get(self.len().checked_sub(1)?)
    }

    /// The length of an axis, or those of a range of axes.
    #[inline]
    pub fn get<I: SliceIndex<[usize]>>(&self, axes: I) -> Option<&I::Output> {
        self.lengths.get(axes).map(|part| self.reading(part))
    }

    /// Notes that a part of the lengths is read.
    #[inline]
    fn reading<'a, T: ?Sized>(&self, part: &'a T) -> &'a T {
        if let Some(reads) = &self.reads {
            let first = (std::ptr::from_ref(part).addr() - self.lengths.as_ptr().addr()) / size_of::<usize>();
            note_reads(reads, first..first + size_of_val(part) / size_of::<usize>());
        }
        part
    }
}

#[cold]
fn note_reads(reads: &AtomicU64, axes: Range<usize>) {
    reads.fetch_or((1 << axes.end) - (1 << axes.start), Ordering::Relaxed);
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        self.reading(&self.lengths[..])
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        self.reading(&self.lengths[..]);
        &mut self.lengths
    }
}

impl<I: SliceIndex<[usize]>> Index<I> for Shape {
    type Output = I::Output;

    #[inline]
    fn index(&self, axes: I) -> &I::Output {
        self.reading(&self.lengths[axes])
    }
}

impl<I: SliceIndex<[usize]>> IndexMut<I> for Shape {
    #[inline]
    fn index_mut(&mut self, axes: I) -> &mut I::Output {
        &mut (**self)[axes]
    }
}

impl PartialEq for Shape {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Shape {}

impl Hash for Shape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<'a> IntoIterator for &'a Shape {
    type Item = &'a usize;
    type IntoIter = std::slice::Iter<'a, usize>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(lengths: I) -> Self {
        Self { lengths: lengths.into_iter().collect(), reads: None }
    }
}

impl From<&[usize]> for Shape {
    fn from(lengths: &[usize]) -> Self {
        Self { lengths: SmallVec::from_slice(lengths), reads: None }
    }
}

impl<const N: usize> From<[usize; N]> for Shape {
    fn from(lengths: [usize; N]) -> Self {
        lengths[..].into()
    }
}

impl From<Vec<usize>> for Shape {
    fn from(lengths: Vec<usize>) -> Self {
        lengths[..].into()
    }
}

impl From<&Shape> for Shape {
    fn from(shape: &Shape) -> Self {
        shape.clone()
    }
}

impl<const N: usize> PartialEq<[usize; N]> for Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        **self == *other
    }
}

impl<const N: usize> PartialEq<[usize; N]> for &Shape {
    fn eq(&self, other: &[usize; N]) -> bool {
        ***self == *other
    }
}

/// Prints as Python does: `(2, 3)`, `(2,)` or `()`.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lengths: Vec<_> = self.iter().map(usize::to_string).collect();
        f.pad(&format!("({}{})", lengths.join(", "), if self.len() == 1 { "," } else { "" }))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A shape and a data type whose bytes can be counted without overflow.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Spec {
    shape: Shape,
    dtype: DType,
}

impl Spec {
    /// The most axes that an array has.
    pub const MAX_RANK: usize = 32;
    /// The most bytes that an array takes, which leaves room to add such sizes up.
    pub const MAX_BYTES: usize = usize::MAX >> if usize::BITS == 64 { 16 } else { 1 };

    /// Fails past [`MAX_RANK`](Self::MAX_RANK) or [`MAX_BYTES`](Self::MAX_BYTES).
    pub fn new(shape: impl Into<Shape>, dtype: DType) -> Result<Self> {
        let shape = shape.into();
        if shape.len() > Self::MAX_RANK {
            let (rank, most) = (shape.len(), Self::MAX_RANK);
            return Err(Error::Invalid(format!("a shape has {rank} axes, and the limit is {most}")));
        }
        // An empty axis counts as one, so that no product of some of the axes overflows either.
        if shape.iter().fold(dtype.size(), |bytes, &length| bytes.saturating_mul(length.max(1))) > Self::MAX_BYTES {
            let most = Self::MAX_BYTES;
            return Err(Error::Invalid(format!("a {dtype} array of shape {shape} passes the limit of {most} bytes")));
        }
        Ok(Self { shape, dtype })
    }

    /// The length along each axis.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.size()
    }

    /// The bytes that the elements take.
    pub fn bytes(&self) -> usize {
        self.size() * self.dtype.size()
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.dtype, self.shape)
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A [`Spec`] that notes which of its lengths are read, also through its clones.
///
/// A graph that was traced from a function holds only for the lengths that the function read.
#[derive(Clone, Debug)]
pub struct WatchedSpec(Spec);

impl WatchedSpec {
    /// None of its lengths has been read yet.
    pub fn new(spec: &Spec) -> Self {
        Self(Spec { shape: Shape { lengths: spec.shape.lengths.clone(), reads: Some(Arc::default()) }, ..*spec })
    }

    /// What is handed to the code that is watched.
    pub fn spec(&self) -> &Spec {
        &self.0
    }

    /// Each axis that has been read, with its length.
    pub fn reads(&self) -> impl Iterator<Item = (usize, usize)> {
        let Shape { lengths, reads } = &self.0.shape;
        let reads = reads.as_ref().map_or(0, |reads| reads.load(Ordering::Relaxed));
        lengths.iter().copied().enumerate().filter(move |(axis, _)| reads >> axis & 1 == 1)
    }
}
