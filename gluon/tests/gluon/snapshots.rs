//! What is kept of a model does not follow its training, and training writes to nothing that the caller holds.

use std::collections::BTreeMap;

use mxrs_gluon::LoadOptions;
use mxrs_gluon::graph::{Checkpoint, Predictor};
use mxrs_gluon::prelude::*;

use crate::common::*;

fn called() -> Hybrid<nn::Sequential> {
    let net = initialized(network()).hybridize();
    net.forward(&images()).unwrap();
    net
}

fn contents(checkpoint: &Checkpoint) -> Vec<Vec<f32>> {
    checkpoint.arrays.values().map(|array| array.to_vec().unwrap()).collect()
}

fn sharing(checkpoint: &Checkpoint) -> Checkpoint {
    Checkpoint::new(checkpoint.symbol.clone(), checkpoint.arrays.clone())
}

#[test]
fn a_checkpoint_keeps_the_weights_of_its_moment() -> Result<()> {
    let net = called();
    let best = net.to_checkpoint()?;
    let before = contents(&best);
    train(&net, &images())?;
    assert_eq!(contents(&best), before);
    assert_ne!(contents(&net.to_checkpoint()?), before);

    let copies = [best.clone(), best.up_to(best.symbol.list_outputs())?];
    best.arrays.values().try_for_each(|array| array.fill(0.0))?;
    copies.iter().for_each(|copy| assert_eq!(contents(copy), before));
    Ok(())
}

#[test]
fn training_leaves_the_arrays_that_it_started_from() -> Result<()> {
    let kept = called().to_checkpoint()?;
    let before = contents(&kept);
    train(&SymbolBlock::from_checkpoint(sharing(&kept), &["data"], CPU)?, &images())?;
    let loaded = network();
    loaded.parameters().load_arrays(kept.arrays.clone(), CPU, LoadOptions::new())?;
    train(&loaded, &images())?;
    assert_eq!(contents(&kept), before);

    let table = scattered([168, 2]).transpose([1, 0])?;
    let (before, given) = (read(&table), table.clone());
    let layer = nn::Dense::new(2).weight_initializer(move |_: &Shape, _: DType, _: Context| Ok(given.clone()));
    train(&initialized(layer.clone()), &images())?;
    assert_eq!(read(&table), before);
    layer.weight().set_data(&table)
}

#[test]
fn two_parameters_that_load_one_array_stay_two() -> Result<()> {
    let (layer, array) = (nn::BatchNorm::new(), NDArray::ones([4], CPU)?.array()?.clone());
    let arrays = layer.parameters().iter().map(|(name, _)| (name.to_owned(), array.clone())).collect();
    drop(array);
    layer.parameters().load_arrays(arrays, CPU, LoadOptions::new())?;
    layer.running_mean().data()?.fill(0.0)?;
    assert_eq!(all_values(&layer), [[1.0; 4], [1.0; 4], [0.0; 4], [1.0; 4]]);
    Ok(())
}

#[test]
fn arrays_that_nothing_else_holds_are_taken_without_a_copy() -> Result<()> {
    let net = called();
    let of_block = |block: &dyn Block| -> BTreeMap<_, _> {
        let version = |parameter: &Parameter| parameter.data().unwrap().array().unwrap().version();
        block.parameters().iter().map(|(name, parameter)| (name.to_owned(), version(parameter))).collect()
    };
    let (first, second) = (net.to_checkpoint()?, net.to_checkpoint()?);
    let versions =
        [&first, &second].map(|it| it.arrays.iter().map(|(name, it)| (name.clone(), it.version())).collect());
    let imported = SymbolBlock::from_checkpoint(first, &["data"], CPU)?;
    net.parameters().load_arrays(second.arrays, CPU, LoadOptions::new())?;
    assert_eq!([of_block(&imported), of_block(&net)], versions);
    Ok(())
}

#[test]
fn a_predictor_does_not_follow_the_arrays_that_it_was_made_from() -> Result<()> {
    let net = initialized(network().add(nn::LayerNorm::new())).hybridize();
    let (expected, kept) = (net.forward(&images())?, net.to_checkpoint()?);
    let predictor = Predictor::new(sharing(&kept), [("data", images().shape())], CPU)?;
    kept.arrays.values().try_for_each(|array| array.fill(0.0))?;
    assert_close("output", &predictor.forward(&[images().array()?])?.remove(0).into(), &expected, 1e-5);
    Ok(())
}
