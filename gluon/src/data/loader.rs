use std::sync::Arc;

use mxrs_autograd::{Array, Context, Error, NDArray, Result, Spec, random, untraced};
use mxrs_ops::ensure;
use mxrs_storage::{Buffer, HostArray};

use super::dataset::Dataset;

/// What becomes of the samples at the end that do not fill a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum LastBatch {
    /// They are a smaller batch.
    #[default]
    Keep,
    /// They are left out.
    Discard,
}

/// Reads a data set in batches on `cpu(0)`. Each loop over it, or over a reference to it, is one epoch.
#[derive(Clone)]
#[must_use]
pub struct DataLoader {
    dataset: Arc<dyn Dataset>,
    batch_size: usize,
    shuffle: bool,
    last_batch: LastBatch,
}

impl DataLoader {
    /// In the data set's own order.
    pub fn new(dataset: impl Dataset, batch_size: usize) -> Self {
        Self { dataset: Arc::new(dataset), batch_size, shuffle: false, last_batch: LastBatch::Keep }
    }

    /// Whether each epoch has a new random order, which [`random::seed`] fixes.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// The default is to keep it.
    pub fn last_batch(self, last_batch: LastBatch) -> Self {
        Self { last_batch, ..self }
    }

    /// The number of batches in an epoch.
    pub fn batches(&self) -> usize {
        let (samples, size) = (self.dataset.len(), self.batch_size.max(1));
        if self.last_batch == LastBatch::Keep { samples.div_ceil(size) } else { samples / size }
    }

    fn batch(&self, indices: &[usize]) -> Result<(NDArray, NDArray)> {
        let (inputs, labels): (Vec<_>, Vec<_>) = indices
            .iter()
            .map(|&index| self.dataset.get(index).map_err(|error| in_sample(index, error)))
            .collect::<Result<_>>()?;
        Ok((stack(&inputs, indices)?, stack(&labels, indices)?))
    }
}

fn in_sample(index: usize, mut error: Error) -> Error {
    if let Error::Invalid(reason) | Error::Operator { reason, .. } = &mut error {
        *reason += &format!(" (in sample {index})");
    }
    error
}

/// Waits for the samples, so a transform that fails is the error of its batch, and the loader never runs ahead.
fn stack(samples: &[NDArray], indices: &[usize]) -> Result<NDArray> {
    let first = samples[0].spec();
    for (sample, index) in samples.iter().zip(indices) {
        ensure!(
            sample.spec() == first,
            "sample {index} is {}, but sample {} of its batch is {first}",
            sample.spec(),
            indices[0]
        );
    }
    let spec = Spec::new([&[samples.len()], &first.shape()[..]].concat(), first.dtype())?;
    let mut buffer = Buffer::new(Context::default(), spec.bytes())?;
    Array::read_all(&samples.iter().map(NDArray::array).collect::<Result<Vec<_>>>()?, |views| {
        buffer.chunks_mut(first.bytes().max(1)).zip(views).for_each(|(row, view)| row.copy_from_slice(view.bytes()));
        Ok(())
    })?;
    Ok(Array::from(HostArray::new(spec, buffer)?).into())
}

/// One epoch of a [`DataLoader`].
pub struct Batches {
    loader: DataLoader,
    order: Vec<usize>,
    remaining: std::ops::Range<usize>,
}

impl Iterator for Batches {
    type Item = Result<(NDArray, NDArray)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (number, size) = (self.remaining.next()?, self.loader.batch_size);
        if size == 0 {
            self.remaining = 0..0;
            return Some(Err(Error::Invalid("a data loader's batch size must not be zero".into())));
        }
        let indices = self.order.chunks(size).nth(number)?;
        Some(untraced(|| self.loader.batch(indices)))
    }
}

impl IntoIterator for DataLoader {
    type Item = Result<(NDArray, NDArray)>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        let mut order: Vec<_> = (0..self.dataset.len()).collect();
        if self.shuffle {
            random::shuffle(&mut order);
        }
        Batches { remaining: 0..self.batches(), order, loader: self }
    }
}

impl IntoIterator for &DataLoader {
    type Item = Result<(NDArray, NDArray)>;
    type IntoIter = Batches;

    fn into_iter(self) -> Batches {
        self.clone().into_iter()
    }
}
