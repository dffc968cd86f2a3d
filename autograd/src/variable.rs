use std::sync::{Arc, Mutex};

use crate::lock;
use crate::ndarray::NDArray;
use crate::trace::{self, Captured};

/// A shared place that holds an array, such as a weight. Clones are the same place.
///
/// A cached plan remembers the place and not the array, so it sees a replacement and keeps no old array alive.
#[derive(Clone, Debug, Default)]
pub struct Variable(Arc<Mutex<Option<NDArray>>>);

impl Variable {
    /// An empty place.
    pub fn new() -> Self {
        Self::default()
    }

    /// The array, or what stands for it while a block is being hybridized.
    pub fn get(&self) -> Option<NDArray> {
        let array = self.stored()?;
        Some(trace::capture(Captured::Variable(self.clone()), &array).unwrap_or(array))
    }

    /// Replaces the array.
    pub fn set(&self, array: Option<NDArray>) {
        *lock(&self.0) = array;
    }

    /// The same for clones, and different for any other variable that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The array itself, even during a trace.
    #[doc(hidden)]
    pub fn stored(&self) -> Option<NDArray> {
        lock(&self.0).clone()
    }
}
