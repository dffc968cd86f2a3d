//! What a sample may be, and how samples become a batch.

use mxrs_autograd::{Array, Context, NDArray, Result, Spec};
use mxrs_base::{bail, ensure};

use super::host;

/// A sample that a loader can join with others into a batch.
///
/// Arrays are stacked along a new first axis on `cpu(0)`, numbers become one array, strings stay a list, and a tuple or
/// `Vec` is batched part by part.
pub trait Batchify: Sized {
    /// What many samples become.
    type Batch: Send + 'static;

    /// Joins at least one sample.
    fn batchify(samples: Vec<Self>) -> Result<Self::Batch>;

    /// What keeps this sample out of a batch with `other`, as a description of each. With it a loader can name the two.
    fn mismatch(&self, _other: &Self) -> Option<[String; 2]> {
        None
    }
}

/// The first sample, once it is checked that the others go with it.
fn pattern<S: Batchify>(samples: &[S]) -> Result<&S> {
    let Some(first) = samples.first() else { bail!("a batch needs at least one sample") };
    if let Some([this, that]) = samples.iter().find_map(|sample| sample.mismatch(first)) {
        bail!("one sample of a batch is {this}, but the first is {that}");
    }
    Ok(first)
}

impl Batchify for NDArray {
    type Batch = Self;

    /// Waits for the samples, so that a transform which fails late is the error of its batch.
    fn batchify(samples: Vec<Self>) -> Result<Self> {
        let first = pattern(&samples)?.spec();
        let spec = Spec::new([&[samples.len()], &first.shape()[..]].concat(), first.dtype())?;
        Array::read_all(&samples.iter().map(Self::array).collect::<Result<Vec<_>>>()?, |views| {
            host::make_raw(spec, |mut batch| {
                let rows = batch.bytes().chunks_mut(first.bytes());
                rows.zip(views).for_each(|(row, view)| row.copy_from_slice(view.bytes()));
                Ok(())
            })
        })
    }

    fn mismatch(&self, other: &Self) -> Option<[String; 2]> {
        (self.spec() != other.spec()).then(|| [self, other].map(|array| array.spec().to_string()))
    }
}

macro_rules! numbers {
    ($($number:ty),+) => {$(
        impl Batchify for $number {
            type Batch = NDArray;

            fn batchify(samples: Vec<Self>) -> Result<NDArray> {
                NDArray::from_slice(&samples, [samples.len()], Context::default())
            }
        }
    )+};
}

numbers!(f32, f64, u8, i8, i32, i64, bool);

impl Batchify for String {
    type Batch = Vec<Self>;

    fn batchify(samples: Vec<Self>) -> Result<Vec<Self>> {
        Ok(samples)
    }
}

impl<S: Batchify> Batchify for Vec<S> {
    type Batch = Vec<S::Batch>;

    fn batchify(samples: Vec<Self>) -> Result<Self::Batch> {
        let len = pattern(&samples)?.len();
        ensure!(len > 0, "a sample needs at least one part");
        let mut samples: Vec<_> = samples.into_iter().map(Self::into_iter).collect();
        (0..len).map(|_| S::batchify(samples.iter_mut().filter_map(Iterator::next).collect())).collect()
    }

    fn mismatch(&self, other: &Self) -> Option<[String; 2]> {
        if self.len() != other.len() {
            return Some([self, other].map(|parts| format!("a list of {}", parts.len())));
        }
        self.iter().zip(other).find_map(|(this, that)| this.mismatch(that))
    }
}

/// A sample that starts with an array, which [`transform_first`](super::Dataset::transform_first) replaces.
pub trait HasInput {
    /// That array. Only an empty list has none.
    fn input(&mut self) -> Option<&mut NDArray>;
}

impl HasInput for NDArray {
    fn input(&mut self) -> Option<&mut NDArray> {
        Some(self)
    }
}

impl HasInput for Vec<NDArray> {
    fn input(&mut self) -> Option<&mut NDArray> {
        self.first_mut()
    }
}

macro_rules! tuples {
    ($(($($Part:ident $at:tt),+))+) => {$(
        impl<A: Batchify, $($Part: Batchify),+> Batchify for (A, $($Part),+) {
            type Batch = (A::Batch, $($Part::Batch),+);

            fn batchify(samples: Vec<Self>) -> Result<Self::Batch> {
                let parts: (Vec<A>, $(Vec<$Part>),+) = samples.into_iter().collect();
                Ok((A::batchify(parts.0)?, $($Part::batchify(parts.$at)?),+))
            }

            fn mismatch(&self, other: &Self) -> Option<[String; 2]> {
                self.0.mismatch(&other.0)$(.or_else(|| self.$at.mismatch(&other.$at)))+
            }
        }

        impl<$($Part),+> HasInput for (NDArray, $($Part),+) {
            fn input(&mut self) -> Option<&mut NDArray> {
                Some(&mut self.0)
            }
        }
    )+};
}

tuples!((B 1) (B 1, C 2) (B 1, C 2, D 3) (B 1, C 2, D 3, E 4) (B 1, C 2, D 3, E 4, F 5));
