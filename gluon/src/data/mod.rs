//! Data sets, their transforms, and the loader that turns them into batches.
//!
//! ```no_run
//! use mxrs_gluon::data::transforms::{Compose, RandomFlipLeftRight, ToTensor};
//! use mxrs_gluon::prelude::*;
//!
//! let augment = Compose::new().add(RandomFlipLeftRight).add(ToTensor).add(|image: &NDArray| image - 0.5);
//! let images = data::Mnist::open("fashion-mnist", data::Split::Train)?.transform_first(augment);
//! for batch in DataLoader::new(images, 64).shuffle(true) {
//!     let (x, y) = batch?;
//! }
//! # Ok::<(), Error>(())
//! ```

mod adapters;
mod arrays;
mod classes;
mod dataset;
mod files;
mod host;
mod loader;
mod record;
mod sample;
mod sampler;
pub mod transforms;
mod vision;

pub use arrays::{ArrayDataset, Arrays, SimpleDataset};
pub use dataset::{Dataset, Subset, Transformed, TransformedFirst};
pub use loader::{Batches, DataLoader, Skipped};
pub use record::{IRHeader, RecordAppender, RecordCursor, RecordFileDataset, RecordWriter};
pub use sample::{Batchify, HasInput};
pub use sampler::{BatchSampler, FilterSampler, IntervalSampler, LastBatch, RandomSampler, Sampler, SequentialSampler};
pub use vision::{Cifar10, Cifar100, Mnist, Split};
#[cfg(feature = "image")]
pub use vision::{
    Color, ImageFolderDataset, ImageListDataset, ImageRecordDataset, ListEntry, decoder, imdecode, imread, imwrite,
    read_image_file,
};
