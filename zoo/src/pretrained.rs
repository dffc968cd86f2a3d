//! Networks that have learned ImageNet.

use std::path::{Path, PathBuf};

use mxrs_gluon::prelude::*;

use crate::folders;
use crate::model::{IMAGENET_CLASSES, Model, get_model};
use crate::preprocessing::Preprocessing;
#[cfg(feature = "download")]
use crate::published;

/// A network with its weights, and what it takes to use them.
#[derive(Clone, Debug)]
pub struct Pretrained {
    model: Model,
    preprocessing: Preprocessing,
    optimizer_name: &'static str,
    path: PathBuf,
}

/// Loads a network's weights from MXNet's model folder, `$MXNET_HOME/models` or `~/.mxnet/models`.
///
/// If they are not there, those of `resnet18_v1` and `resnet50_v1b` are downloaded once from Hugging Face.
pub fn pretrained(name: &str, context: Context) -> Result<Pretrained> {
    pretrained_with_progress(name, context, |_, _| ())
}

/// Like [`pretrained`]. During a download, `progress` is told the bytes that have come and the total.
#[cfg_attr(not(feature = "download"), expect(unused_variables))]
pub fn pretrained_with_progress(name: &str, context: Context, progress: impl FnMut(u64, u64)) -> Result<Pretrained> {
    context.check()?;
    let model = get_model(name)?;
    let (name, folder) = (model.name(), folders::mxnet_models());
    if let Some(path) = folder.as_ref().and_then(|folder| folders::weights_in(folder, name)) {
        let preprocessing = Preprocessing::new(model.input_size());
        return Ok(Pretrained {
            model: Model::load(name, &path, context)?,
            preprocessing,
            optimizer_name: "sgd",
            path,
        });
    }
    #[cfg(feature = "download")]
    if let Some(weights) = published::weights_of(name) {
        let path = weights.load_into(&model, context, progress)?;
        return Ok(Pretrained { model, preprocessing: published::preprocessing(), optimizer_name: "adam", path });
    }
    let folder = folder.unwrap_or_else(|| "$MXNET_HOME/models".into());
    let others = if cfg!(feature = "download") { "; only resnet18_v1 and resnet50_v1b are downloaded" } else { "" };
    Err(Error::Invalid(format!(
        "there are no weights for {name}: put MXNet's {name}-HASH.params or {name}.params in {}{others}",
        folder.display()
    )))
}

impl Pretrained {
    /// The network.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// What the weights expect of a photo.
    pub fn preprocessing(&self) -> Preprocessing {
        self.preprocessing
    }

    /// The optimizer that fine-tunes these weights well at its own default rate, for [`optim::create`].
    ///
    /// The downloaded weights are about ten times the usual size, so SGD hardly moves them, and they take Adam.
    #[doc(hidden)]
    pub fn optimizer_name(&self) -> &'static str {
        self.optimizer_name
    }

    /// The file that the weights came from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// ImageNet's name for each class. They are downloaded once, so this can fail where the weights are at hand.
    pub fn class_names(&self) -> Result<Vec<String>> {
        if self.model.classes() != IMAGENET_CLASSES {
            return Err(Error::Invalid(format!("the weights' {} classes are not ImageNet's", self.model.classes())));
        }
        #[cfg(feature = "download")]
        return published::class_names();
        #[cfg(not(feature = "download"))]
        Err(Error::Invalid("class names need the feature `download`".into()))
    }
}
