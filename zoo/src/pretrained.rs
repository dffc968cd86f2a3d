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
/// If they are not there, they are downloaded once. Those of `resnet18_v1`, `resnet34_v1`, `resnet50_v1b` and
/// `densenet121` come from Hugging Face, and the others from MXNet's model repository or `$MXNET_GLUON_REPO`.
pub fn pretrained(name: &str, context: Context) -> Result<Pretrained> {
    pretrained_with_progress(name, context, |_, _| ())
}

/// Like [`pretrained`]. During a download, `progress` is told the bytes that have come and the total.
pub fn pretrained_with_progress(
    name: &str,
    context: Context,
    mut progress: impl FnMut(u64, u64),
) -> Result<Pretrained> {
    context.check()?;
    let (model, folder) = (get_model(name)?, folders::mxnet_models());
    let (name, as_mxnet) = (model.name(), (Preprocessing::new(model.input_size()), "sgd"));
    let (path, (preprocessing, optimizer_name)) = match folder.as_ref().and_then(|it| folders::weights_in(it, name)) {
        Some(path) => (path, as_mxnet),
        None => download(name, folder.as_deref(), &mut progress).map(|(path, own)| (path, own.unwrap_or(as_mxnet)))?,
    };
    Ok(Pretrained { model: Model::load(name, &path, context)?, preprocessing, optimizer_name, path })
}

/// The file, with its preprocessing and its optimizer unless those are MXNet's.
type Downloaded = (PathBuf, Option<(Preprocessing, &'static str)>);

fn by_hand(name: &str, folder: Option<&Path>) -> String {
    let folder = folder.unwrap_or(Path::new("$MXNET_HOME/models")).display();
    format!("there are no weights for {name}: put MXNet's {name}-HASH.params or {name}.params in {folder}")
}

#[cfg(feature = "download")]
fn download(name: &str, folder: Option<&Path>, progress: &mut dyn FnMut(u64, u64)) -> Result<Downloaded> {
    if let Some(weights) = published::weights_of(name) {
        match weights.fetch(progress) {
            Ok(path) => return Ok((path, Some((weights.preprocessing(), weights.optimizer_name)))),
            // A failure that passes must not bring other weights, unless the user has named a mirror for them.
            Err(error) if std::env::var_os("MXNET_GLUON_REPO").is_none() => return Err(error),
            Err(_) => {}
        }
    }
    let target = folder.ok_or_else(|| Error::Invalid(by_hand(name, None)))?;
    let fetched = crate::download::fetch_from_repository(name, target, progress);
    Ok((fetched.map_err(|error| Error::Invalid(format!("{}; {error}", by_hand(name, folder))))?, None))
}

#[cfg(not(feature = "download"))]
fn download(name: &str, folder: Option<&Path>, _: &mut dyn FnMut(u64, u64)) -> Result<Downloaded> {
    Err(Error::Invalid(by_hand(name, folder)))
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
    /// timm's ResNets have weights of about ten times the usual size, so SGD hardly moves them, and they take Adam.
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
