//! Finds out which lengths are open, by taking shapes through a graph at several sizes.
//!
//! Operators infer only whole shapes. What is the same at every size that is tried does not depend on the size.

use std::collections::HashSet;

use mxrs_storage::{DType, Shape, Spec};

/// The lengths at which to try an axis that has the `given` one. The longest come last.
///
/// Some graphs take only multiples. Small steps tell roundings apart, and the extremes show a clipped length.
pub fn other_lengths(given: usize) -> impl Iterator<Item = usize> {
    let ([twice, far, farther], steps) =
        ([2, 67, 4099].map(|times| given.saturating_mul(times)), [1, 2, 7, 29].map(|step| given + step));
    let mut tried = HashSet::from([0, given]);
    let all = [twice].into_iter().chain(steps).chain([given.saturating_sub(1), given / 2, 1, far, farther]);
    all.filter(move |&len| tried.insert(len))
}

/// `spec` with other lengths along some axes, if an array can have those.
pub fn resized(spec: &Spec, lengths: impl IntoIterator<Item = (usize, usize)>) -> mxrs_storage::Result<Spec> {
    let mut shape = spec.shape().clone();
    lengths.into_iter().for_each(|(axis, len)| shape[axis] = len);
    Spec::new(shape, spec.dtype())
}

/// The length of an axis at each size that was tried. The first is the size that was given.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Length(Vec<usize>);

impl Length {
    pub(crate) fn given(&self) -> usize {
        self.0[0]
    }

    pub(crate) fn fixed(&self) -> Option<i64> {
        self.0.iter().all(|&len| len == self.0[0]).then_some(self.0[0] as i64)
    }

    /// Whether it is the same multiple of each of these, and which.
    pub(crate) fn multiple_of(&self, sizes: &[usize]) -> Option<usize> {
        let times = self.0[0] / sizes[0];
        self.0.iter().zip(sizes).all(|(&len, size)| len == times * size).then_some(times)
    }

    pub(crate) fn times(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a.saturating_mul(*b)).collect())
    }
}

/// What one value is at each size.
#[derive(Clone)]
pub(crate) struct Sampled {
    pub(crate) shape: Vec<Length>,
    pub(crate) dtype: DType,
}

impl Sampled {
    /// From what a value is at each size.
    pub(crate) fn of(specs: &[&Spec]) -> Self {
        let length = |axis| Length(specs.iter().map(|spec| spec.shape()[axis]).collect());
        Self { shape: (0..specs[0].shape().len()).map(length).collect(), dtype: specs[0].dtype() }
    }

    /// The same, unless the number of axes changes with the size.
    pub(crate) fn of_one_rank(specs: &[&Spec]) -> Option<Self> {
        let rank = specs.first()?.shape().len();
        specs.iter().all(|spec| spec.shape().len() == rank).then(|| Self::of(specs))
    }

    /// Each length, or `None` where it follows the size.
    pub(crate) fn fixed_lengths(&self) -> Vec<Option<usize>> {
        self.shape.iter().map(|length| length.fixed().map(|_| length.given())).collect()
    }

    /// How many sizes it knows.
    pub(crate) fn sizes(&self) -> usize {
        self.shape.first().map_or(1, |length| length.0.len())
    }

    pub(crate) fn at(&self, size: usize) -> Option<Spec> {
        Spec::new(self.shape.iter().map(|length| length.0[size]).collect::<Shape>(), self.dtype).ok()
    }
}
