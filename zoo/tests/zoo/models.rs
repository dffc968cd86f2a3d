//! Small models, and their results.

use mxrs_gluon::autograd::Op;
use mxrs_gluon::graph::{Array, Checkpoint};
use mxrs_gluon::prelude::*;

use crate::folder::{CPU, Folder};

pub fn first_array(folder: &Folder, name: &str) -> NDArray {
    autograd::load(folder.path(name)).unwrap().remove(0).1
}

/// Each layer is `operator key=value`, and is named `layer0`, `layer1` and so on.
pub fn chain(input: Symbol, layers: &[&str]) -> Symbol {
    layers.iter().enumerate().fold(input, |x, (index, layer)| {
        let mut words = layer.split(' ');
        let op = Op::parse(words.next().unwrap(), words.map(|word| word.split_once('=').unwrap())).unwrap();
        Symbol::apply(&format!("layer{index}"), op, &[&x]).unwrap()
    })
}

/// Saves `symbol` as `net`, with the weights that `fitted` has for the input's `shape`.
pub fn save(folder: &Folder, symbol: Symbol, fitted: &Symbol, shape: &[usize]) {
    let inferred = fitted.infer_shape([("data", shape)]).unwrap();
    let weights = inferred.arguments.into_iter().filter(|(name, _)| name != "data" && !name.contains("state"));
    let ones = weights.map(|(name, spec)| (name, Array::full(spec.shape(), 1.0, spec.dtype(), CPU).unwrap()));
    Checkpoint::new(symbol, ones).save(folder.path("net"), 0).unwrap();
}
