use std::sync::{Arc, Mutex};

use mxrs_ops::internal::lock;
use mxrs_storage::Context;

use crate::ndarray::NDArray;

/// A shared place that holds an array, such as a weight, once on each of its devices. Clones are the same place.
///
/// A cached plan remembers the place and not the array, so it sees a replacement and keeps no old array alive.
#[derive(Clone, Debug, Default)]
pub struct Variable(Arc<Mutex<Vec<NDArray>>>);

impl Variable {
    /// An empty place.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the arrays, which are each on a device of their own.
    pub fn set(&self, arrays: impl IntoIterator<Item = NDArray>) {
        let arrays = arrays.into_iter().collect();
        *lock(&self.0) = arrays;
    }

    /// The same for clones, and different for any other variable that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The first array itself, even during a trace.
    pub fn stored(&self) -> Option<NDArray> {
        lock(&self.0).first().cloned()
    }

    /// All the arrays themselves.
    pub fn replicas(&self) -> Vec<NDArray> {
        lock(&self.0).clone()
    }

    pub(crate) fn stored_on(&self, context: Context) -> Option<NDArray> {
        lock(&self.0).iter().find(|array| array.context() == context).cloned()
    }
}
