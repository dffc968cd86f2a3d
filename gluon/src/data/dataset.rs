//! What every data set can do.

use std::sync::Arc;

use mxrs_autograd::Result;
use mxrs_base::{bail, ensure};

use super::sample::HasInput;
use super::transforms::Transform;

/// Samples by number. Only [`len`](Self::len) and [`get`](Self::get) need writing.
pub trait Dataset: Send + Sync + 'static {
    /// Usually an input and its label, `(NDArray, NDArray)`.
    type Sample;

    /// The number of samples.
    fn len(&self) -> usize;

    /// One sample. A loader calls this from several threads at once.
    fn get(&self, index: usize) -> Result<Self::Sample>;

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What errors call a sample, such as the path of its file.
    fn sample_name(&self, index: usize) -> String {
        format!("sample {index}")
    }

    /// Whether the stored data of a sample cannot be read, whatever a transform would then do with it.
    ///
    /// A loader asks this after [`get`](Self::get) has failed, and skips no other failure.
    fn is_damaged(&self, _index: usize) -> bool {
        false
    }

    /// The class of a sample, found without decoding its image.
    ///
    /// Fails unless the label is one whole number from zero up, which has a name if the classes have names.
    fn label(&self, index: usize) -> Result<usize> {
        bail!("the data set does not know the class of {}", self.sample_name(index))
    }

    /// The [`label`](Self::label) of every sample.
    fn labels(&self) -> Result<Vec<usize>> {
        (0..self.len()).map(|index| self.label(index)).collect()
    }

    /// The name of each class, if the data set has them.
    fn class_names(&self) -> Option<&[String]> {
        None
    }

    /// The same samples, each passed through `transform` when it is read. Since that may change the labels, the result
    /// does not know its classes.
    fn transform<F, S>(self, transform: F) -> Transformed<Self, F>
    where
        Self: Sized,
        F: Fn(Self::Sample) -> Result<S> + Send + Sync + 'static,
    {
        Transformed { dataset: self, transform }
    }

    /// The same samples, with `transform` applied to the first array of each when it is read.
    ///
    /// A closure must state its argument's type: `|x: &NDArray| x / 255.0`.
    fn transform_first<T: Transform>(self, transform: T) -> TransformedFirst<Self, T>
    where
        Self: Sized,
        Self::Sample: HasInput,
    {
        TransformedFirst { dataset: self, transform }
    }

    /// The samples with these numbers, in this order. Put a data set in an [`Arc`] to take several subsets of it.
    fn subset(self, indices: impl IntoIterator<Item = usize>) -> Result<Subset<Self>>
    where
        Self: Sized,
    {
        let checked = indices.into_iter().map(|index| check_index(index, self.len()).map(|()| index));
        Ok(Subset { indices: checked.collect::<Result<_>>()?, dataset: self })
    }

    /// The samples that `keep` accepts. Every sample is read now.
    fn filter(self, keep: impl FnMut(&Self::Sample) -> Result<bool>) -> Result<Subset<Self>>
    where
        Self: Sized,
    {
        Ok(Subset { indices: accepted(&self, keep)?.into(), dataset: self })
    }

    /// The first `count` samples, or all if there are fewer.
    fn take(self, count: usize) -> Subset<Self>
    where
        Self: Sized,
    {
        Subset { indices: (0..count.min(self.len())).collect(), dataset: self }
    }

    /// One of `shards` consecutive parts. Where they cannot be equal, the first ones have one sample more.
    fn shard(self, shards: usize, index: usize) -> Result<Subset<Self>>
    where
        Self: Sized,
    {
        ensure!(index < shards, "a data set in {shards} shards has no shard {index}");
        let (each, over) = (self.len() / shards, self.len() % shards);
        let start = |shard: usize| each * shard + shard.min(over);
        self.subset(start(index)..start(index + 1))
    }
}

/// From [`Dataset::transform`].
#[derive(Clone)]
pub struct Transformed<D, F> {
    pub(super) dataset: D,
    pub(super) transform: F,
}

/// From [`Dataset::transform_first`].
#[derive(Clone)]
pub struct TransformedFirst<D, T> {
    pub(super) dataset: D,
    pub(super) transform: T,
}

/// Some of a data set's samples, which keep their names.
#[derive(Clone)]
pub struct Subset<D> {
    pub(super) dataset: D,
    pub(super) indices: Arc<[usize]>,
}

/// The numbers of the samples that `keep` accepts.
pub(super) fn accepted<D: Dataset + ?Sized>(
    dataset: &D,
    mut keep: impl FnMut(&D::Sample) -> Result<bool>,
) -> Result<Vec<usize>> {
    let judge = |index| Ok(keep(&dataset.get(index)?)?.then_some(index));
    (0..dataset.len()).map(judge).filter_map(Result::transpose).collect()
}

pub(super) fn check_index(index: usize, len: usize) -> Result<()> {
    ensure!(index < len, "a data set of {len} samples has no sample {index}");
    Ok(())
}

/// The item that stands for a sample.
pub(super) fn item<T>(items: &[T], index: usize) -> Result<&T> {
    check_index(index, items.len()).map(|()| &items[index])
}

/// Methods of [`Dataset`] that answer as another data set does, which is found from `self`.
macro_rules! forward {
    (samples to $this:ident => $inner:expr) => {
        fn len(&$this) -> usize {
            $inner.len()
        }

        fn sample_name(&$this, index: usize) -> String {
            $inner.sample_name(index)
        }

        fn is_damaged(&$this, index: usize) -> bool {
            $inner.is_damaged(index)
        }
    };
    (classes to $this:ident => $inner:expr) => {
        fn label(&$this, index: usize) -> Result<usize> {
            $inner.label(index)
        }

        fn labels(&$this) -> Result<Vec<usize>> {
            $inner.labels()
        }

        fn class_names(&$this) -> Option<&[String]> {
            $inner.class_names()
        }
    };
    (everything to $this:ident => $inner:expr) => {
        forward!(samples to $this => $inner);
        forward!(classes to $this => $inner);

        fn get(&$this, index: usize) -> Result<Self::Sample> {
            $inner.get(index)
        }
    };
}
pub(super) use forward;

impl<D: Dataset + ?Sized> Dataset for Arc<D> {
    type Sample = D::Sample;

    forward!(everything to self => **self);
}

impl<D: Dataset + ?Sized> Dataset for Box<D> {
    type Sample = D::Sample;

    forward!(everything to self => **self);
}
