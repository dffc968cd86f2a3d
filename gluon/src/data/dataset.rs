use mxrs_autograd::{NDArray, Result, op};
use mxrs_ops::ensure;

/// Samples by number, each an input and its label.
pub trait Dataset: Send + Sync + 'static {
    /// The number of samples.
    fn len(&self) -> usize;

    /// One sample.
    fn get(&self, index: usize) -> Result<(NDArray, NDArray)>;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The same samples, with `transform` applied to each input when it is read.
    fn transform_first<F>(self, transform: F) -> Transformed<Self, F>
    where
        Self: Sized,
        F: Fn(&NDArray) -> Result<NDArray> + Send + Sync + 'static,
    {
        Transformed { dataset: self, transform }
    }
}

pub(super) fn check_index(index: usize, len: usize) -> Result<()> {
    ensure!(index < len, "a data set of {len} samples has no sample {index}");
    Ok(())
}

/// From [`Dataset::transform_first`].
#[derive(Clone)]
pub struct Transformed<D, F> {
    dataset: D,
    transform: F,
}

impl<D: Dataset, F: Fn(&NDArray) -> Result<NDArray> + Send + Sync + 'static> Dataset for Transformed<D, F> {
    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn get(&self, index: usize) -> Result<(NDArray, NDArray)> {
        let (input, label) = self.dataset.get(index)?;
        Ok(((self.transform)(&input)?, label))
    }
}

/// The rows of two arrays.
#[derive(Clone, Debug)]
pub struct ArrayDataset {
    inputs: NDArray,
    labels: NDArray,
}

impl ArrayDataset {
    /// Fails unless the two have as many rows.
    pub fn new(inputs: NDArray, labels: NDArray) -> Result<Self> {
        let (first, second) = (inputs.shape(), labels.shape());
        ensure!(
            !first.is_empty() && first.first() == second.first(),
            "inputs {first} and labels {second} must have as many rows"
        );
        Ok(Self { inputs, labels })
    }
}

impl Dataset for ArrayDataset {
    fn len(&self) -> usize {
        self.inputs.shape()[0]
    }

    fn get(&self, index: usize) -> Result<(NDArray, NDArray)> {
        check_index(index, self.len())?;
        let row = |all: &NDArray| all.slice(index..index + 1)?.apply(op::WithShape(all.shape()[1..].into()), &[]);
        Ok((row(&self.inputs)?, row(&self.labels)?))
    }
}
