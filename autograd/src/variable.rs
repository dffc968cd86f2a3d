use std::sync::{Arc, Mutex};

use mxrs_engine::fork::lock;
use mxrs_storage::Context;

use crate::ndarray::NDArray;
use crate::turns::{Change, Turn};

/// A shared place that holds an array, such as a weight, once on each of its devices. Clones are the same place.
///
/// A cached plan remembers the place and not the array, so it sees a replacement and keeps no old array alive.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    arrays: Arc<Mutex<Vec<NDArray>>>,
    turn: Arc<Turn>,
}

impl Variable {
    /// An empty place.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the arrays, which are each on a device of their own.
    pub fn set(&self, arrays: impl IntoIterator<Item = NDArray>) {
        let arrays = arrays.into_iter().collect();
        *lock(&self.arrays) = arrays;
    }

    /// The same for clones, and different for any other variable that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.arrays).addr()
    }

    /// The first array itself, even during a trace.
    pub fn stored(&self) -> Option<NDArray> {
        self.hold();
        lock(&self.arrays).first().cloned()
    }

    /// All the arrays themselves. Unlike the other ways to them, it never waits for a change.
    pub fn replicas(&self) -> Vec<NDArray> {
        lock(&self.arrays).clone()
    }

    /// Keeps other threads from changing it until the end of this thread's call, if it is in one.
    pub fn hold(&self) {
        self.turn.hold();
    }

    /// Waits for the calls that use any of these, and keeps new ones back while the result lives.
    pub fn change<'a>(variables: impl IntoIterator<Item = &'a Self>) -> Change {
        Change::claim(variables.into_iter().map(|variable| variable.turn.clone()))
    }

    pub(crate) fn stored_on(&self, context: Context) -> Option<NDArray> {
        self.hold();
        lock(&self.arrays).iter().find(|array| array.context() == context).cloned()
    }
}
