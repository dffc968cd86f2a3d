//! `save_parameters` and `load_parameters`.

use mxrs_gluon::LoadOptions;
use mxrs_gluon::prelude::*;
use tempfile::NamedTempFile;

use crate::common::*;

fn saved(block: &dyn Block) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    block.parameters().save(&file).unwrap();
    file
}

/// The file of [`network`], after a change to its list of arrays.
fn edited(edit: impl FnOnce(&mut Vec<(String, NDArray)>)) -> NamedTempFile {
    let (file, mut arrays) = (NamedTempFile::new().unwrap(), autograd::load(fixture("saved.params")).unwrap());
    edit(&mut arrays);
    autograd::save(&file, &arrays).unwrap();
    file
}

#[test]
fn a_file_that_does_not_fit_changes_nothing() -> Result<()> {
    let net = initialized(network());
    net.forward(&images())?;
    let before = all_values(&net);
    for (file, words) in [
        (edited(|arrays| _ = arrays.pop()), ["no array", "3.bias"]),
        (edited(|arrays| arrays.push(("4.bias".into(), images()))), ["no parameter", "4.bias"]),
        (edited(|arrays| arrays.push(("constant_term".into(), images()))), ["no parameter", "constant_term"]),
        (edited(|arrays| arrays[10].1 = scattered([6])), ["3.bias", "(6,)"]),
        (edited(|arrays| arrays[10].1 = scattered([0])), ["3.bias", "(0,)"]),
        (edited(|arrays| arrays[10].1 = scattered([5]).astype(DType::I32).unwrap()), ["3.bias", "int32"]),
    ] {
        assert_fails(net.load_parameters(&file, CPU), &[words[0], words[1], file.path().to_str().unwrap()]);
        assert_eq!(all_values(&net), before);
    }
    Ok(())
}

#[test]
fn options_let_a_partial_match_load() -> Result<()> {
    let (net, file) = (initialized(network()), edited(|arrays| arrays[10].0 = "other".into()));
    net.parameters().load(&file, CPU, LoadOptions::new().allow_missing(true).ignore_extra(true))?;
    assert_eq!((values(&net, "3.weight").len(), values(&net, "3.bias")), (60, vec![0.0; 5]));
    Ok(())
}

#[test]
fn a_hybridized_block_uses_what_is_loaded_after_its_first_call() -> Result<()> {
    let net = initialized(network()).hybridize();
    let before = net.forward(&images())?;
    net.load_parameters(fixture("saved.params"), CPU)?;
    assert_ne!(read(&net.forward(&images())?), read(&before));
    assert_close("output", &net.forward(&images())?, &net.block().forward(&images())?, 1e-5);
    Ok(())
}

#[test]
fn a_block_that_was_never_called_is_not_saved() {
    let file = NamedTempFile::new().unwrap();
    assert_fails(network().save_parameters(&file), &["initialize"]);
    assert_fails(initialized(network()).save_parameters(&file), &["call it once"]);
}

#[test]
fn tied_weights_load_under_either_name_and_stay_tied() -> Result<()> {
    let tied = || {
        let layer = nn::Dense::new(2).in_units(2).use_bias(false);
        nn::Sequential::new().add(layer.clone()).add(layer)
    };
    let original = initialized(tied());
    let arrays = autograd::load(saved(&original))?;
    assert_eq!(arrays.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["0.weight", "1.weight"]);
    for kept in [&arrays[..], &arrays[..1], &arrays[1..]] {
        let (net, file) = (tied(), NamedTempFile::new().unwrap());
        autograd::save(&file, kept)?;
        net.load_parameters(&file, CPU)?;
        assert_eq!(all_values(&net), all_values(&original));
        net.parameters().get("0.weight")?.data()?.fill(7.0)?;
        assert_eq!(values(&net, "1.weight"), [7.0; 4]);
    }
    Ok(())
}

struct WithSpare {
    used: nn::Dense,
    spare: nn::Sequential,
}

children!(WithSpare { used, spare });

impl Block for WithSpare {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.used.forward(x)
    }
}

#[test]
fn a_layer_that_is_never_used_hinders_nothing() -> Result<()> {
    let spare = || nn::Sequential::new().add(nn::Dense::new(3)).add(nn::BatchNorm::new());
    let make = || WithSpare { used: nn::Dense::new(2), spare: spare() };
    let (net, loaded) = (initialized(make()).hybridize(), make());
    train(&net, &images())?;
    loaded.load_parameters(saved(&net), CPU)?;
    assert_close("loaded", &loaded.forward(&images())?, &net.forward(&images())?, 1e-5);
    assert_eq!(loaded.spare.parameters().get("0.weight")?.shape(), None);
    assert_eq!(net.to_checkpoint()?.arrays.keys().collect::<Vec<_>>(), ["used.bias", "used.weight"]);
    Ok(())
}
