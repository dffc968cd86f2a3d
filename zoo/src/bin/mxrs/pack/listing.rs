//! The images that are to be packed, from a folder or a list.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail, ensure};
use mxrs_gluon::data::{Dataset, IRHeader, ImageListDataset};
use mxrs_gluon::storage::file::lines;

use crate::class_folders;
use crate::terminal::report;

pub struct Image {
    pub header: IRHeader,
    pub path: PathBuf,
}

pub struct Listing {
    pub images: Vec<Image>,
    names: Option<Vec<String>>,
    /// The folder that the images were found in, unless they were listed.
    folder: Option<PathBuf>,
}

impl Listing {
    pub fn open(input: &Path, root: Option<&Path>) -> Result<Self> {
        if !input.is_dir() {
            return Self::of_list(input, root);
        }
        ensure!(root.is_none(), "--root is for a list, and {} is a folder", input.display());
        let folder = class_folders::open(input)?;
        let image = |(id, (path, class)): (u64, &(PathBuf, usize))| Image {
            header: IRHeader::new(*class as f32, id),
            path: path.clone(),
        };
        let images = (0..).zip(folder.items()).map(image).collect();
        Ok(Self { images, names: folder.class_names().map(Vec::from), folder: Some(input.into()) })
    }

    fn of_list(path: &Path, root: Option<&Path>) -> Result<Self> {
        let list = ImageListDataset::open(path)?;
        let list = if let Some(root) = root { list.root(root) } else { list };
        let (mut images, mut lines) = (Vec::new(), HashMap::new());
        for (index, entry) in list.entries().iter().enumerate() {
            let (line, header) = (entry.line(), entry.header().clone());
            if let Some(other) = lines.insert(header.id(), line) {
                bail!("{}: lines {other} and {line} have the same id, {}", path.display(), header.id());
            }
            let is_finite = header.labels().iter().all(|label| label.is_finite());
            ensure!(is_finite, "{}: line {line} has a label that is not a finite number", path.display());
            // Without names for classes, a label may be any quantity.
            if list.class_names().is_some() && !header.is_vector() {
                list.label(index)?;
            }
            images.push(Image { header, path: list.path(index)? });
        }
        Ok(Self { images, names: list.class_names().map(Vec::from), folder: None })
    }

    /// The text of the file that names the classes, if they have names.
    pub fn class_names(&self) -> Option<String> {
        // A blank line would be passed over, and give the later classes each other's names.
        let is_blank = |name: &str| lines(name).next().is_none();
        let line = |name: &String| if is_blank(name) { format!("{name:?}\n") } else { on_one_line(name) + "\n" };
        Some(self.names.as_ref()?.iter().map(line).collect())
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// An image's path from the folder, and how a list spells that.
    fn relative<'a>(&self, image: &'a Image) -> Option<(&'a Path, String)> {
        let relative = image.path.strip_prefix(self.folder()?).unwrap_or(&image.path);
        let name = |part: Component<'_>| on_one_line(&part.as_os_str().to_string_lossy());
        Some((relative, relative.components().map(name).collect::<Vec<_>>().join("/")))
    }

    /// An image's line in a `.lst` file, unless it came from one.
    pub fn line(&self, image: &Image) -> Option<String> {
        Some(format!("{}\t{}\t{}\n", image.header.id(), image.header.labels()[0], self.relative(image)?.1))
    }

    /// The text of a `.lst` file of these images, unless they came from one. Its paths start from their folder.
    pub fn list(&self, indices: &[usize]) -> Option<String> {
        let line = |image: &Image| {
            if self.relative(image).is_some_and(|(relative, written)| Path::new(written.trim()) != relative) {
                report(format_args!("{} is packed, but a list cannot spell its name", image.path.display()));
            }
            self.line(image)
        };
        self.folder().and_then(|_| indices.iter().map(|&index| line(&self.images[index])).collect())
    }
}

fn on_one_line(name: &str) -> String {
    name.replace(char::is_control, "\u{FFFD}")
}
