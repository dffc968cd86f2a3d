use std::fmt;
use std::ops::{Deref, DerefMut};

use smallvec::SmallVec;

use crate::dtype::DType;
use crate::error::{Error, Result};

/// An array's length along each axis. It dereferences to a slice.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape(SmallVec<[usize; 4]>);

impl Shape {
    /// The number of elements: 1 for a shape with no axes, and `usize::MAX` if it is more than that.
    pub fn size(&self) -> usize {
        self.iter().fold(1, |size, &length| size.saturating_mul(length))
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.0
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(lengths: I) -> Self {
        Self(lengths.into_iter().collect())
    }
}

impl From<&[usize]> for Shape {
    fn from(lengths: &[usize]) -> Self {
        Self(SmallVec::from_slice(lengths))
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
