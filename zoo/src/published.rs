//! The ImageNet weights and class names that are published on Hugging Face, all under Apache-2.0.

use std::path::PathBuf;

use mxrs_gluon::prelude::*;
use mxrs_gluon::storage;

use crate::download::{Hub, Pinned};
use crate::model::IMAGENET_CLASSES;
use crate::preprocessing::Preprocessing;

/// A file of timm's.
pub(crate) struct Weights {
    network: &'static str,
    file: Pinned<'static>,
    /// What photos were scaled to when the weights were evaluated.
    shorter_side: usize,
    pub(crate) optimizer_name: &'static str,
}

const WEIGHTS: &[Weights] = &[
    Weights {
        network: "resnet18_v1",
        file: Pinned {
            repository: "timm/resnet18.a1_in1k",
            revision: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
            name: "model.safetensors",
            bytes: 46_807_446,
            sha256: "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        },
        shorter_side: 235,
        optimizer_name: "adam",
    },
    Weights {
        network: "resnet34_v1",
        file: Pinned {
            repository: "timm/resnet34.a1_in1k",
            revision: "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
            name: "model.safetensors",
            bytes: 87_278_522,
            sha256: "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
        },
        shorter_side: 235,
        optimizer_name: "adam",
    },
    Weights {
        network: "resnet50_v1b",
        file: Pinned {
            repository: "timm/resnet50.a1_in1k",
            revision: "767268603ca0cb0bfe326fa87277f19c419566ef",
            name: "model.safetensors",
            bytes: 102_469_840,
            sha256: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        },
        shorter_side: 235,
        optimizer_name: "adam",
    },
    Weights {
        network: "densenet121",
        file: Pinned {
            repository: "timm/densenet121.tv_in1k",
            revision: "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
            name: "model.safetensors",
            bytes: 32_334_434,
            sha256: "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
        },
        shorter_side: 256,
        optimizer_name: "sgd",
    },
];

const CLASS_NAMES: Pinned = Pinned {
    repository: "microsoft/resnet-50",
    revision: "34c2154c194f829b11125337b98c8f5f9965ff19",
    name: "config.json",
    bytes: 69_556,
    sha256: "a1be0f56d516d0b55f9844ce0fbfe5fb359195cba6c6c102d41ae6c202c84d5e",
};

pub(crate) fn weights_of(network: &str) -> Option<&'static Weights> {
    WEIGHTS.iter().find(|weights| weights.network == network)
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
    pub(crate) fn fetch(&self, progress: &mut dyn FnMut(u64, u64)) -> Result<PathBuf> {
        Hub::from_environment()?.fetch(&self.file, progress)
    }

    pub(crate) fn preprocessing(&self) -> Preprocessing {
        Preprocessing::new(224).with_shorter_side(self.shorter_side).with_bicubic(true)
    }
}
