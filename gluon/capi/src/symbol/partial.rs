//! A shape of which some lengths, or even the rank, may be unknown.

use std::ffi::c_int;
use std::fmt;

use mxrs_base::{Result, bail};
use mxrs_ops::operator::Attribute;
use mxrs_storage::Shape;

use crate::numpy_shapes;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partial(pub Option<Vec<Option<usize>>>);

impl From<&Shape> for Partial {
    fn from(shape: &Shape) -> Self {
        Self(Some(shape.iter().copied().map(Some).collect()))
    }
}

impl Partial {
    fn new(lengths: impl ExactSizeIterator<Item = i64>, zero_is_known: bool) -> Self {
        let known = |len: i64| usize::try_from(len).ok().filter(|&len| zero_is_known || len > 0);
        Self((zero_is_known || lengths.len() > 0).then(|| lengths.map(known).collect()))
    }

    /// As the C API has it, in this thread's meaning of zero.
    pub fn from_codes(lengths: &[impl Into<i64> + Copy]) -> Self {
        Self::new(lengths.iter().map(|&len| len.into()), numpy_shapes::are_on())
    }

    /// As an attribute has it. What is no shape says nothing.
    pub fn parse(text: &str, zero_is_known: bool) -> Self {
        let lengths = Vec::<Option<i64>>::read(text.trim()).filter(|_| text.trim() != "None");
        lengths
            .map(|lengths| Self::new(lengths.into_iter().map(|len| len.unwrap_or(-1)), zero_is_known))
            .unwrap_or_default()
    }

    /// The rank and the lengths, as [`from_codes`](Self::from_codes) reads them.
    pub fn codes<T: TryFrom<i64> + From<i32>>(&self) -> (c_int, Vec<T>) {
        let unknown = -i32::from(numpy_shapes::are_on());
        let code = |len: &Option<usize>| len.and_then(|len| (len as i64).try_into().ok()).unwrap_or(unknown.into());
        (self.0.as_ref().map_or(unknown, |lengths| lengths.len() as c_int), self.lengths().iter().map(code).collect())
    }

    /// None if the rank is unknown.
    pub fn lengths(&self) -> &[Option<usize>] {
        self.0.as_deref().unwrap_or_default()
    }

    pub fn complete(&self) -> Option<Shape> {
        self.0.as_ref()?.iter().copied().collect()
    }

    /// Whether the two could be the same shape.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (&self.0, &other.0) else { return true };
        own.len() == others.len() && own.iter().zip(others).all(|(a, b)| a.zip(*b).is_none_or(|(a, b)| a == b))
    }

    /// Takes what `other` knows, if they agree.
    pub fn fill_from(&mut self, other: &Self) {
        match (self.agrees_with(other), &mut self.0) {
            (false, _) => {}
            (true, Some(own)) => own.iter_mut().zip(other.lengths()).for_each(|(own, other)| *own = own.or(*other)),
            (true, None) => self.clone_from(other),
        }
    }

    /// The same, where they must agree.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if !self.agrees_with(other) {
            bail!("the shapes {self} and {other} should be the same")
        }
        self.fill_from(other);
        Ok(())
    }
}

impl fmt::Display for Partial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let codes = |lengths: &Vec<Option<usize>>| {
            lengths.iter().map(|len| len.map_or(-1, |len| len as i64)).collect::<Vec<_>>()
        };
        f.write_str(&self.0.as_ref().map(codes).write())
    }
}
