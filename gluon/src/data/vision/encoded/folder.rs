//! A folder with a folder of images for each class.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mxrs_autograd::{NDArray, Result};
use mxrs_storage::file::Content;

use super::decode::imread;
use super::pixels::Color;
use super::walk;
use crate::data::dataset::{Dataset, item};
use crate::data::{files, host};

/// Images in a folder for each class, such as `root/cat/1.jpg`. A sample is a uint8 image and an int32 label.
///
/// Classes are numbered in the order of their names' code points, as in Gluon, and an empty folder is a class too.
/// Folders within a class are searched and links are followed. Hidden files and folders are left out, and so are files
/// that are no images by either their ending or their content.
#[derive(Clone)]
pub struct ImageFolderDataset {
    items: Arc<[(PathBuf, usize)]>,
    names: Arc<[String]>,
    color: Color,
}

impl ImageFolderDataset {
    /// Lists the images, and decodes none. Fails if there are none.
    pub fn open(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        if let Some(error) = files::mistaken(root, "a folder of classes") {
            return Err(error);
        }
        let (entries, real_root) = (walk::entries(root)?, walk::real_path(root)?);
        let (mut items, mut names) = (Vec::new(), Vec::new());
        for class in entries.iter().filter(|entry| entry.is_dir()) {
            if !real_root.starts_with(walk::real_path(class)?) {
                items.extend(walk::images(class, &real_root)?.into_iter().map(|path| (path, names.len())));
                names.push(class.file_name().unwrap_or_default().to_string_lossy().into_owned());
            }
        }
        if items.is_empty() {
            let are_loose = entries.iter().any(|entry| walk::is_image(entry));
            let found = if are_loose { "its images are in no class" } else { "it holds no images" };
            let packed = entries.iter().find_map(|entry| packed(entry)).unwrap_or_default();
            return Err(files::fault(root, format!("{found}; it needs a folder of images for each class{packed}")));
        }
        Ok(Self { items: items.into(), names: names.into(), color: Color::Rgb })
    }

    /// The default is RGB.
    #[must_use]
    pub fn color(self, color: Color) -> Self {
        Self { color, ..self }
    }

    /// Each image's path, which starts with the root, and its class.
    pub fn items(&self) -> &[(PathBuf, usize)] {
        &self.items
    }
}

/// A remark on a file that may be the images, before they were unpacked or fetched.
fn packed(path: &Path) -> Option<String> {
    let content = Content::of_file(path)?;
    let is_suspect = matches!(content, Content::Archive(_) | Content::Zip | Content::LfsPointer | Content::Pickle);
    is_suspect.then(|| format!(" ({}: {content})", path.display()))
}

impl Dataset for ImageFolderDataset {
    type Sample = (NDArray, NDArray);

    fn len(&self) -> usize {
        self.items.len()
    }

    fn get(&self, index: usize) -> Result<Self::Sample> {
        let (path, class) = item(&self.items, index)?;
        Ok((imread(path, self.color)?, host::scalar(*class as i32)?))
    }

    fn sample_name(&self, index: usize) -> String {
        self.items.get(index).map_or_else(|| format!("sample {index}"), |(path, _)| path.display().to_string())
    }

    fn is_damaged(&self, index: usize) -> bool {
        files::blames_file(self.get(index))
    }

    fn label(&self, index: usize) -> Result<usize> {
        Ok(item(&self.items, index)?.1)
    }

    fn class_names(&self) -> Option<&[String]> {
        Some(&self.names)
    }
}
