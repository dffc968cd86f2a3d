//! How the data sets that are made from another give their samples.

use mxrs_autograd::{Error, Result};

use super::dataset::{Dataset, Subset, Transformed, TransformedFirst, forward, item};
use super::sample::HasInput;
use super::transforms::Transform;

impl<D: Dataset, F: Fn(D::Sample) -> Result<S> + Send + Sync + 'static, S> Dataset for Transformed<D, F> {
    type Sample = S;

    forward!(samples to self => self.dataset);

    fn get(&self, index: usize) -> Result<S> {
        (self.transform)(self.dataset.get(index)?)
    }
}

impl<D: Dataset<Sample: HasInput>, T: Transform> Dataset for TransformedFirst<D, T> {
    type Sample = D::Sample;

    forward!(samples to self => self.dataset);
    forward!(classes to self => self.dataset);

    fn get(&self, index: usize) -> Result<D::Sample> {
        let mut sample = self.dataset.get(index)?;
        let input = sample.input().ok_or_else(|| Error::Invalid("the sample has no array to transform".into()))?;
        *input = self.transform.apply(input)?;
        Ok(sample)
    }
}

impl<D: Dataset> Dataset for Subset<D> {
    type Sample = D::Sample;

    fn len(&self) -> usize {
        self.indices.len()
    }

    fn get(&self, index: usize) -> Result<D::Sample> {
        self.dataset.get(*item(&self.indices, index)?)
    }

    fn sample_name(&self, index: usize) -> String {
        self.indices.get(index).map_or_else(|| format!("sample {index}"), |&index| self.dataset.sample_name(index))
    }

    fn is_damaged(&self, index: usize) -> bool {
        self.indices.get(index).is_some_and(|&index| self.dataset.is_damaged(index))
    }

    fn label(&self, index: usize) -> Result<usize> {
        self.dataset.label(*item(&self.indices, index)?)
    }

    fn class_names(&self) -> Option<&[String]> {
        self.dataset.class_names()
    }
}
