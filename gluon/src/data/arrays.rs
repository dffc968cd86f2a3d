//! Data sets that are already in memory.

use std::sync::Arc;

use mxrs_autograd::{Error, NDArray, Result};
use mxrs_base::{bail, ensure};

use super::dataset::{Dataset, check_index, item};
use super::{classes, host};

/// One array, a tuple of up to four, or a `Vec` of them.
pub trait Arrays: Clone + Send + Sync + 'static {
    /// Each array, in order.
    fn arrays(&mut self) -> Vec<&mut NDArray>;
}

impl Arrays for NDArray {
    fn arrays(&mut self) -> Vec<&mut NDArray> {
        vec![self]
    }
}

impl Arrays for Vec<NDArray> {
    fn arrays(&mut self) -> Vec<&mut NDArray> {
        self.iter_mut().collect()
    }
}

macro_rules! tuples {
    ($(($($array:ident $at:tt),+))+) => {$(
        impl Arrays for ($($array,)+) {
            fn arrays(&mut self) -> Vec<&mut NDArray> {
                vec![$(&mut self.$at),+]
            }
        }
    )+};
}

tuples!((NDArray 0, NDArray 1) (NDArray 0, NDArray 1, NDArray 2) (NDArray 0, NDArray 1, NDArray 2, NDArray 3));

/// The rows of some arrays. A sample has a view of one row of each, and the second array holds the labels.
#[derive(Clone, Debug)]
pub struct ArrayDataset<A = (NDArray, NDArray)> {
    arrays: A,
    len: usize,
}

impl ArrayDataset {
    /// Fails unless the two have as many rows.
    pub fn new(inputs: NDArray, labels: NDArray) -> Result<Self> {
        Self::of((inputs, labels))
    }
}

impl<A: Arrays> ArrayDataset<A> {
    /// Of any number of arrays. Fails unless they all have as many rows.
    pub fn of(mut arrays: A) -> Result<Self> {
        let shapes: Vec<_> = arrays.arrays().iter().map(|array| array.shape().clone()).collect();
        let Some(&len) = shapes.first().and_then(|shape| shape.first()) else {
            bail!("a data set needs an array with at least one axis, not the shapes {shapes:?}");
        };
        ensure!(shapes.iter().all(|shape| shape.first() == Some(&len)), "arrays of {shapes:?} must have as many rows");
        Ok(Self { arrays, len })
    }
}

impl<A: Arrays> Dataset for ArrayDataset<A> {
    type Sample = A;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<A> {
        check_index(index, self.len)?;
        let mut sample = self.arrays.clone();
        for array in sample.arrays() {
            *array = array.array()?.slice(index..index + 1)?.reshape(&array.shape()[1..])?.into();
        }
        Ok(sample)
    }

    fn label(&self, index: usize) -> Result<usize> {
        let values = match self.get(index)?.arrays().get(1) {
            Some(label) => host::cast(label, mxrs_autograd::DType::F64)?.to_vec::<f64>()?,
            None => Vec::new(),
        };
        classes::class_of(&values, None).map_err(|reason| Error::Invalid(format!("sample {index}: {reason}")))
    }
}

/// A list of samples of any kind, such as sentences of different lengths.
#[derive(Clone, Debug)]
pub struct SimpleDataset<S>(Arc<[S]>);

impl<S> SimpleDataset<S> {
    /// Takes the samples. Reading one clones it.
    pub fn new(samples: impl IntoIterator<Item = S>) -> Self {
        Self(samples.into_iter().collect())
    }
}

impl<S: Clone + Send + Sync + 'static> Dataset for SimpleDataset<S> {
    type Sample = S;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<S> {
        item(&self.0, index).cloned()
    }
}
