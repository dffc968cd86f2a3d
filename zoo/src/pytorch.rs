//! Weights under the names of torchvision and timm.
//!
//! Their networks have the same layers in the same order as ours, so it is enough to put their names in that order.

use std::collections::BTreeMap;

use mxrs_gluon::graph::Array;
use mxrs_gluon::prelude::*;

/// The families that PyTorch builds as MXNet does. Its other ResNets, MobileNets and Inception differ.
const ALIKE: [&str; 7] = ["alexnet", "densenet", "resnet18_v1", "resnet34_v1", "resnet50_v1b", "squeezenet", "vgg"];

type Arrays = BTreeMap<String, Array>;

/// Where a part of a layer's path comes among the parts beside it.
fn place(part: &str) -> Option<(usize, usize)> {
    let word = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let number = part[word.len()..].parse::<u16>().map_or(1, usize::from);
    Some(match word {
        "" | "conv" | "denselayer" | "expand1x" | "expand3x" | "fc" if part != "fc" => (number, 1),
        "features" | "squeeze" => (0, 0),
        // A DenseNet normalises before its convolutions, but for the first. The last comes after its blocks.
        "norm" if number == 5 => (100, 0),
        "norm" if number > 0 => (number, 0),
        "bn" | "norm" => (number, 2),
        "downsample" => (9, 0),
        "layer" | "denseblock" => (10 + number, 0),
        "transition" => (10 + number, 1),
        "pre_logits" => (200, 0),
        "classifier" | "fc" | "head" => (300, 0),
        _ => return None,
    })
}

/// Gives PyTorch's arrays the names of a network's parameters. Any others stay as they are.
pub(crate) fn renamed(network: &str, parameters: &Parameters, arrays: Arrays) -> Result<Arrays> {
    let by_layer = |key: &str| {
        let (layer, role) = key.strip_prefix("module.").unwrap_or(key).rsplit_once('.')?;
        Some((layer.split('.').map(place).collect::<Option<Vec<_>>>()?, role.to_owned()))
    };
    let Some(keys) = arrays.keys().map(|key| by_layer(key)).collect::<Option<Vec<_>>>() else { return Ok(arrays) };
    // Gluon's own names are made of the same words, but for these.
    if keys.iter().any(|(_, role)| role == "gamma") || parameters.iter().all(|(name, _)| arrays.contains_key(name)) {
        return Ok(arrays);
    }
    if !ALIKE.iter().any(|family| network.starts_with(family)) {
        return Err(Error::Invalid(format!("PyTorch's weights fit only these networks: {}", ALIKE.join(", "))));
    }
    let mut layers = BTreeMap::<_, Arrays>::new();
    for ((layer, role), array) in keys.into_iter().zip(arrays.into_values()) {
        layers.entry(layer).or_default().insert(role, array);
    }
    let (mut layers, mut layer, mut renamed) = (layers.into_values(), ("", Arrays::new()), Arrays::new());
    let other_layers = || Error::Invalid("they have PyTorch's names, but other layers".into());
    let mut ordered = Vec::from_iter(parameters.iter());
    // GluonCV's ResNet has PyTorch's names for its layers, but lists its shortcuts apart.
    if ordered.iter().all(|(name, _)| by_layer(name).is_some()) {
        ordered.sort_by_cached_key(|(name, _)| by_layer(name));
    }
    for (name, parameter) in ordered {
        let (own, role) = name.rsplit_once('.').unwrap_or_default();
        if own != layer.0 {
            layer.1.keys().all(|role| role == "num_batches_tracked").then_some(()).ok_or_else(other_layers)?;
            layer = (own, layers.next().ok_or_else(other_layers)?);
        }
        let role = [("gamma", "weight"), ("beta", "bias")].iter().find(|it| it.0 == role).map_or(role, |it| it.1);
        let mut array = layer.1.remove(role).ok_or_else(other_layers)?;
        // timm's VGG has convolutions for its dense layers.
        if let (Some(2), [units, rest @ ..]) = (parameter.shape().map(|shape| shape.len()), &array.shape()[..]) {
            array = array.reshape([*units, rest.iter().product()])?;
        }
        renamed.insert(name.into(), array);
    }
    if layers.next().is_some() { Err(other_layers()) } else { Ok(renamed) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_sort_as_their_networks_run_them() {
        for network in [
            "conv1 bn1 layer1.0.conv1 layer1.0.bn1 layer1.0.conv2 layer1.0.downsample.0 layer1.0.downsample.1 \
             layer1.2.conv1 layer1.10.conv1 layer2.0.conv1 fc",
            "features.conv0 features.norm0 features.denseblock1.denselayer2.norm1 \
             features.denseblock1.denselayer2.conv1 features.denseblock1.denselayer2.norm2 \
             features.denseblock1.denselayer10.norm1 features.transition1.norm features.transition1.conv \
             features.denseblock4.denselayer1.norm1 features.norm5 classifier",
            "features.0 features.3.squeeze features.3.expand1x1 features.3.expand3x3 features.12.squeeze classifier.1",
            "features.2 features.10 pre_logits.fc1 pre_logits.fc2 head.fc",
        ] {
            let places =
                network.split_whitespace().map(|layer| Vec::from_iter(layer.split('.').map(|it| place(it).unwrap())));
            assert!(places.is_sorted_by(|a, b| a < b), "{network}");
        }
    }

    #[test]
    fn a_resnet_with_pytorchs_layers_takes_each_array_for_its_own() {
        let parameters = crate::get_model("resnet50_v1b").unwrap().parameters();
        let numbered = || parameters.iter().zip(0..);
        let theirs = |((name, _), number): ((&str, _), i32)| {
            let array = Array::from_slice(&[number], [1], Context::cpu(0)).unwrap();
            (name.replace("gamma", "weight").replace("beta", "bias"), array)
        };
        let arrays = renamed("resnet50_v1b", &parameters, numbered().map(theirs).collect()).unwrap();
        numbered().for_each(|((name, _), number)| assert_eq!(arrays[name].to_vec::<i32>().unwrap(), [number]));
    }
}
