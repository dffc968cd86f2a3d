//! The networks by name.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_gluon::{Children, LoadOptions, Visitor, storage};

use crate::networks::{alexnet, densenet, inception, mobilenet, resnet, resnet_v1b, squeezenet, vgg};
use crate::pytorch;

/// Lists each name once, beside what builds its network.
macro_rules! zoo {
    (|$classes:ident| $($name:literal => $network:expr,)*) => {
        /// The networks' names: the 34 of MXNet 1.9.1, then GluonCV's `resnet50_v1b`.
        pub const NAMES: &[&str] = &[$($name),*];

        fn network(name: &str, $classes: usize) -> Option<(&'static str, Arc<dyn Block>)> {
            match name {
                $($name => Some(($name, Arc::new($network))),)*
                _ => None,
            }
        }
    };
}

zoo! {
    |classes|
    "resnet18_v1" => resnet::v1(resnet::DEPTH_18, classes),
    "resnet34_v1" => resnet::v1(resnet::DEPTH_34, classes),
    "resnet50_v1" => resnet::v1(resnet::DEPTH_50, classes),
    "resnet101_v1" => resnet::v1(resnet::DEPTH_101, classes),
    "resnet152_v1" => resnet::v1(resnet::DEPTH_152, classes),
    "resnet18_v2" => resnet::v2(resnet::DEPTH_18, classes),
    "resnet34_v2" => resnet::v2(resnet::DEPTH_34, classes),
    "resnet50_v2" => resnet::v2(resnet::DEPTH_50, classes),
    "resnet101_v2" => resnet::v2(resnet::DEPTH_101, classes),
    "resnet152_v2" => resnet::v2(resnet::DEPTH_152, classes),
    "vgg11" => vgg::plain(vgg::DEPTH_11, classes),
    "vgg13" => vgg::plain(vgg::DEPTH_13, classes),
    "vgg16" => vgg::plain(vgg::DEPTH_16, classes),
    "vgg19" => vgg::plain(vgg::DEPTH_19, classes),
    "vgg11_bn" => vgg::with_batch_norm(vgg::DEPTH_11, classes),
    "vgg13_bn" => vgg::with_batch_norm(vgg::DEPTH_13, classes),
    "vgg16_bn" => vgg::with_batch_norm(vgg::DEPTH_16, classes),
    "vgg19_bn" => vgg::with_batch_norm(vgg::DEPTH_19, classes),
    "densenet121" => densenet::new(32, [6, 12, 24, 16], classes),
    "densenet161" => densenet::new(48, [6, 12, 36, 24], classes),
    "densenet169" => densenet::new(32, [6, 12, 32, 32], classes),
    "densenet201" => densenet::new(32, [6, 12, 48, 32], classes),
    "mobilenet1.0" => mobilenet::v1(100, classes),
    "mobilenet0.75" => mobilenet::v1(75, classes),
    "mobilenet0.5" => mobilenet::v1(50, classes),
    "mobilenet0.25" => mobilenet::v1(25, classes),
    "mobilenetv2_1.0" => mobilenet::v2(100, classes),
    "mobilenetv2_0.75" => mobilenet::v2(75, classes),
    "mobilenetv2_0.5" => mobilenet::v2(50, classes),
    "mobilenetv2_0.25" => mobilenet::v2(25, classes),
    "alexnet" => alexnet::new(classes),
    "squeezenet1.0" => squeezenet::v1_0(classes),
    "squeezenet1.1" => squeezenet::v1_1(classes),
    "inceptionv3" => inception::v3(classes),
    "resnet50_v1b" => resnet_v1b::ResNet50::new(classes),
}

pub(crate) const IMAGENET_CLASSES: usize = 1000;

/// One of the [`NAMES`] with ImageNet's 1,000 classes, uninitialised.
pub fn get_model(name: &str) -> Result<Model> {
    Model::new(name, IMAGENET_CLASSES)
}

/// An image classifier of the zoo. It takes a batch of NCHW images and gives a score for each class, before softmax.
///
/// Clones share their parameters.
#[derive(Clone)]
pub struct Model {
    name: &'static str,
    classes: usize,
    network: Arc<dyn Block>,
}

impl Model {
    /// One of the [`NAMES`], in any letter case, uninitialised.
    pub fn new(name: &str, classes: usize) -> Result<Self> {
        if classes == 0 {
            return Err(Error::Invalid("a network needs at least one class".into()));
        }
        Self::build(name, classes)
    }

    /// A network with the weights that `save_parameters` or `export` wrote for it, here or in MXNet, or with a
    /// safetensors file of the same network from torchvision or timm.
    ///
    /// The file tells the number of classes.
    pub fn load(name: &str, path: impl AsRef<Path>, context: Context) -> Result<Self> {
        context.check()?;
        // With no classes the last layer's length is open, and takes that of the file.
        let open = Self::build(name, 0)?;
        let (network, parameters) = (open.name, open.parameters());
        drop(open);
        let arrays = Checkpoint::load_arrays(&path)?;
        let fit = || {
            parameters.set_grad_req(GradReq::Null)?;
            let arrays = pytorch::renamed(network, &parameters, arrays)?;
            parameters.load_arrays(arrays, Context::default(), LoadOptions::new())?;
            let last = parameters.iter().last().and_then(|(_, parameter)| parameter.shape());
            let model = Self::new(name, last.map_or(0, |shape| shape[0]))?;
            let stored = |(name, it): (&str, &Parameter)| Ok((name.to_owned(), it.data()?.array()?.clone()));
            let arrays = parameters.iter().map(stored).collect::<Result<_>>()?;
            // Arrays that are still shared would be copied.
            drop(parameters);
            model.parameters().load_arrays(arrays, context, LoadOptions::new())?;
            Ok(model)
        };
        fit().map_err(|error| match error {
            Error::Invalid(reason) => {
                storage::Error::file(path.as_ref(), format!("these are not the weights of {name}: {reason}")).into()
            }
            other => other,
        })
    }

    /// The same network for other classes, to be fine-tuned. It has a copy of every weight but the last layer's, which
    /// are left to [`initialize`](Block::initialize).
    pub fn with_classes(&self, classes: usize) -> Result<Self> {
        let model = Self::new(self.name, classes)?;
        let (own, last) = (self.parameters(), self.last_layer());
        let _call = mxrs_gluon::autograd::internal::Call::begin();
        for ((name, old), (_, new)) in own.iter().zip(model.parameters().iter()) {
            if last.get(name).is_err() {
                new.set_data(&old.data()?)?;
            }
        }
        Ok(model)
    }

    /// The parameters of the layer that gives the scores.
    pub fn last_layer(&self) -> Parameters {
        let (all, layer_of) =
            (self.parameters(), |name: &str| name.rsplit_once('.').map(|(layer, _)| layer.to_owned()));
        let last = all.iter().last().and_then(|(name, _)| layer_of(name));
        all.select(|name| layer_of(name) == last)
    }

    fn build(name: &str, classes: usize) -> Result<Self> {
        let (name, network) = network(&name.to_ascii_lowercase(), classes).ok_or_else(|| unknown(name))?;
        Ok(Self { name, classes, network })
    }

    /// Its name among the [`NAMES`].
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The number of scores that it gives for an image.
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The height and width of the images that it was designed for.
    pub fn input_size(&self) -> usize {
        if self.name == "inceptionv3" { 299 } else { 224 }
    }
}

/// Offers the names that begin like this one, or else all of them.
fn unknown(name: &str) -> Error {
    let bare = |name: &str| name.to_ascii_lowercase().replace(['_', '-', '.', ' '], "");
    let wanted = bare(name);
    let alike: Vec<_> = NAMES.iter().copied().filter(|known| bare(known).starts_with(&wanted)).collect();
    let offer = match alike.len() {
        count if count == 0 || count == NAMES.len() => format!("it has {}", NAMES.join(", ")),
        _ => format!("did you mean {}?", alike.join(" or ")),
    };
    Error::Invalid(format!("the zoo has no network {name:?}; {offer}"))
}

impl Children for Model {
    fn visit(&self, visitor: &mut Visitor) {
        self.network.visit(visitor);
    }
}

impl Block for Model {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.network.forward(x)
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.name).finish()
    }
}
