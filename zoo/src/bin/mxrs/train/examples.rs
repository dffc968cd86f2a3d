//! The labelled images of a run, parted into those to train on and those that are held out.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use mxrs_gluon::data::Split;
use mxrs_gluon::prelude::*;

use super::sources::{self, Format, Images};
use crate::terminal::report;

/// Gives this rank's images and classes of each batch, if it has any.
pub type Loader = DataLoader<Option<(NDArray, NDArray)>>;

/// Some images of a data set, each with an int32 class.
#[derive(Clone)]
pub struct Part {
    images: Images,
    /// Each image's number in the data set, and its class.
    members: Vec<(usize, usize)>,
}

impl Dataset for Part {
    type Sample = (NDArray, NDArray);

    fn len(&self) -> usize {
        self.members.len()
    }

    fn get(&self, index: usize) -> mxrs_gluon::Result<Self::Sample> {
        let (image, class) = self.members[index];
        Ok((self.images.get(image)?.0, NDArray::from_slice(&[class as i32], [], Context::default())?))
    }

    fn sample_name(&self, index: usize) -> String {
        self.images.sample_name(self.members[index].0)
    }

    fn is_damaged(&self, index: usize) -> bool {
        self.images.is_damaged(self.members[index].0)
    }
}

impl Part {
    pub fn members(&self) -> &[(usize, usize)] {
        &self.members
    }

    fn whole(images: Images, skip_damaged: bool) -> Result<Self> {
        let mut members = Vec::new();
        for index in 0..images.len() {
            match images.label(index) {
                Ok(class) => members.push((index, class)),
                Err(error) if skip_damaged && images.is_damaged(index) => report(format_args!("skipping {error}")),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Self { images, members })
    }

    /// Numbers its classes as `names` does. A held-out folder that lacks a class numbers the later ones differently.
    fn renumber(&mut self, names: &[String]) -> Result<()> {
        let Some(own) = self.images.class_names() else { return Ok(()) };
        let numbers: HashMap<_, _> = names.iter().zip(0..).collect();
        for (image, class) in self.members.iter_mut().filter(|_| own != names) {
            *class = *numbers.get(&own[*class]).with_context(|| {
                format!(
                    "{} is of class {:?}, which the training images lack",
                    self.images.sample_name(*image),
                    own[*class]
                )
            })?;
        }
        Ok(())
    }

    /// Takes out the same share of each class. The choice is the same in every run.
    fn split_off(&mut self, share: f64) -> Self {
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        self.members.drain(..).for_each(|member| by_class.entry(member.1).or_default().push(member));
        let mut taken = Vec::new();
        for (class, mut members) in by_class {
            random::with_seed(class as u64, || random::shuffle(&mut members));
            let count = ((members.len() as f64 * share).round() as usize).min(members.len() - 1);
            taken.extend(members.drain(..count));
            self.members.extend(members);
        }
        [&mut self.members, &mut taken].into_iter().for_each(|members| members.sort_unstable());
        Self { images: self.images.clone(), members: taken }
    }
}

pub struct Examples {
    pub training: Part,
    /// It may be empty.
    pub held_out: Part,
    pub format: Format,
    /// The height, width and channels of the images, if those that were looked at agree.
    pub shape: Option<[usize; 3]>,
}

impl Examples {
    pub fn open(
        path: &Path,
        held_out: Option<&Path>,
        root: Option<&Path>,
        holdout: f64,
        skip_damaged: bool,
    ) -> Result<Self> {
        let (images, format) = sources::open(path, root, Split::Train)?.context("there are no training images")?;
        let mut training = Part::whole(images, skip_damaged)?;
        ensure!(!training.is_empty(), "{}: it holds no images", path.display());
        let held_out = match held_out {
            Some(path) => Some(sources::open_held_out(path, root)?),
            None => sources::open(path, root, Split::Test)?.map(|(images, _)| images),
        };
        let held_out = match held_out {
            Some(images) => {
                let mut part = Part::whole(images, skip_damaged)?;
                training.images.class_names().map_or(Ok(()), |names| part.renumber(names))?;
                part
            }
            None => training.split_off(holdout),
        };
        let some = (0..training.len()).step_by(training.len().div_ceil(8));
        let shapes: Vec<_> = some.filter_map(|index| training.get(index).ok()?.0.shape()[..].try_into().ok()).collect();
        let shape = shapes.first().copied().filter(|first| shapes.iter().all(|shape| shape == first));
        Ok(Self { training, held_out, format, shape })
    }

    pub fn class_names(&self) -> Option<&[String]> {
        self.training.images.class_names()
    }

    /// The name and class of an image of the highest class.
    fn highest(&self) -> (String, usize) {
        let parts = [&self.training, &self.held_out].into_iter();
        let all = parts.flat_map(|part| part.members.iter().map(move |&(image, class)| (class, image, part)));
        let highest = all.rev().max_by_key(|&(class, ..)| class);
        highest.map(|(class, image, part)| (part.images.sample_name(image), class)).unwrap_or_default()
    }

    /// The number of classes that the data has by itself.
    pub fn count_classes(&self) -> Result<usize> {
        let (name, highest) = self.highest();
        let used: std::collections::HashSet<_> = self.training.members.iter().map(|member| member.1).collect();
        let classes = match self.class_names() {
            Some(names) => names.len(),
            None if 2 * used.len() <= highest => {
                bail!(
                    "{name} has label {highest}, but only {} classes have images; if that is right, give --classes",
                    used.len()
                )
            }
            None => used.into_iter().max().unwrap_or(0) + 1,
        };
        ensure!(classes > 1, "the images are all of one class, so there is nothing to learn");
        Ok(classes)
    }

    pub fn check_labels(&self, classes: usize) -> Result<()> {
        let (name, highest) = self.highest();
        ensure!(
            highest < classes,
            "{name} has label {highest}, which is out of range for {classes} classes; see --classes"
        );
        Ok(())
    }
}
