//! The ImageNet weights and class names that are published on Hugging Face, all under Apache-2.0.

use std::path::PathBuf;

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_gluon::{LoadOptions, storage};

use crate::download::{Hub, Pinned};
use crate::model::{IMAGENET_CLASSES, Model};
use crate::preprocessing::Preprocessing;

/// A file of PyTorch's, and the name here of each of its layers.
pub(crate) struct Weights {
    file: Pinned<'static>,
    layer_name: fn(&str) -> String,
}

const RESNET18: Weights = Weights {
    file: Pinned {
        repository: "timm/resnet18.a1_in1k",
        revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        name: "model.safetensors",
        bytes: 46_807_446,
        sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    },
    layer_name: layer_in_resnet18,
};

const RESNET50: Weights = Weights {
    file: Pinned {
        repository: "timm/resnet50.a1_in1k",
        revision: "767268603ca0cb0bfe326fa87277f19c419566ef",
        name: "model.safetensors",
        bytes: 102_469_840,
        sha256: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    },
    layer_name: str::to_owned,
};

const CLASS_NAMES: Pinned = Pinned {
    repository: "microsoft/resnet-50",
    revision: "34c2154c194f829b11125337b98c8f5f9965ff19",
    name: "config.json",
    bytes: 69_556,
    sha256: "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
};

pub(crate) fn weights_of(network: &str) -> Option<Weights> {
    match network {
        "resnet18_v1" => Some(RESNET18),
        "resnet50_v1b" => Some(RESNET50),
        _ => None,
    }
}

/// What both sets of weights were evaluated with.
pub(crate) fn preprocessing() -> Preprocessing {
    Preprocessing::new(224).with_shorter_side(235).with_bicubic(true)
}

pub(crate) fn class_names() -> Result<Vec<String>> {
    let path = Hub::from_environment()?.fetch(&CLASS_NAMES, &mut |_, _| ())?;
    let config: Option<serde_json::Value> = serde_json::from_str(&storage::file::read_text(&path)?).ok();
    let name = |class: usize| Some(config.as_ref()?["id2label"][class.to_string()].as_str()?.to_owned());
    let names: Option<_> = (0..IMAGENET_CLASSES).map(name).collect();
    Ok(names.ok_or_else(|| storage::Error::file(&path, "it does not name every class"))?)
}

impl Weights {
    /// Returns the file's place in the cache.
    pub(crate) fn load_into(
        &self,
        model: &Model,
        context: Context,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<PathBuf> {
        let path = Hub::from_environment()?.fetch(&self.file, &mut progress)?;
        let arrays = Checkpoint::load_arrays(&path)?.into_iter();
        let renamed = arrays.filter_map(|(key, array)| Some((self.parameter_name(&key)?, array)));
        model.parameters().load_arrays(renamed.collect(), context, LoadOptions::new())?;
        Ok(path)
    }

    fn parameter_name(&self, key: &str) -> Option<String> {
        let (layer, role) = key.rsplit_once('.')?;
        let is_norm = layer.contains("bn") || layer.ends_with("downsample.1");
        let role = match role {
            "num_batches_tracked" => return None,
            "weight" if is_norm => "gamma",
            "bias" if is_norm => "beta",
            other => other,
        };
        Some(format!("{}.{role}", (self.layer_name)(layer)))
    }
}

fn layer_in_resnet18(layer: &str) -> String {
    let rename = |(depth, part)| match (depth, part) {
        (0, "conv1") => "features.0",
        (0, "bn1") => "features.1",
        (0, "layer1") => "features.4",
        (0, "layer2") => "features.5",
        (0, "layer3") => "features.6",
        (0, "layer4") => "features.7",
        (0, "fc") => "output",
        (_, "conv1") => "body.0",
        (_, "bn1") => "body.1",
        (_, "conv2") => "body.3",
        (_, "bn2") => "body.4",
        _ => part,
    };
    layer.split('.').enumerate().map(rename).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pytorch_names_become_gluon_names() {
        for (weights, key, name) in [
            (RESNET18, "bn1.bias", Some("features.1.beta")),
            (RESNET18, "layer1.1.conv2.weight", Some("features.4.1.body.3.weight")),
            (RESNET18, "layer4.0.downsample.1.weight", Some("features.7.0.downsample.1.gamma")),
            (RESNET18, "fc.bias", Some("output.bias")),
            (RESNET50, "layer2.0.bn3.weight", Some("layer2.0.bn3.gamma")),
            (RESNET50, "layer2.0.downsample.0.weight", Some("layer2.0.downsample.0.weight")),
            (RESNET50, "bn1.num_batches_tracked", None),
        ] {
            assert_eq!(weights.parameter_name(key).as_deref(), name);
        }
    }
}
