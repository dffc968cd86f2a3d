//! Data sets, and the loader that turns them into batches.

mod cifar;
mod dataset;
mod loader;

pub use cifar::{Cifar10, Split};
pub use dataset::{ArrayDataset, Dataset, Transformed};
pub use loader::{Batches, DataLoader, LastBatch};
