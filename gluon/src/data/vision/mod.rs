//! Data sets of images. As in Gluon, an image is uint8 with the axes height, width and channel.

mod cifar;
#[cfg(feature = "image")]
mod encoded;
mod idx;
mod mnist;

pub use cifar::{Cifar10, Cifar100};
#[cfg(feature = "image")]
pub use encoded::{
    Color, ImageFolderDataset, ImageListDataset, ImageRecordDataset, ListEntry, decoder, imdecode, imread, imwrite,
    read_image_file,
};
pub use mnist::Mnist;

/// The most that one file of a data set which is held in memory may have.
const FILE_LIMIT: u64 = 1 << 30;

/// Which part of a data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Split {
    /// The samples to train on.
    Train,
    /// The samples that are held out.
    Test,
}
