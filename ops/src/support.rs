use std::sync::{Arc, Mutex};

use mxrs_engine::fork::lock;

/// The ascending rows outside which an array is zero, once a job has found them.
///
/// Only the jobs that hold the array use it, so it stays true where one of them fails before it runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct Support(Arc<Mutex<Option<Arc<[usize]>>>>);

impl Support {
    pub(crate) fn rows(&self) -> Option<Arc<[usize]>> {
        lock(&self.0).clone()
    }

    /// They may be in any order, and may repeat.
    pub(crate) fn set(&self, rows: Option<Vec<usize>>) {
        *lock(&self.0) = rows.map(|mut rows| {
            rows.sort_unstable();
            rows.dedup();
            rows.into()
        });
    }
}
