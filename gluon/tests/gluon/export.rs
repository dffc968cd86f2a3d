//! `export`, and `SymbolBlock`.

use std::fs;

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;

use crate::common::*;

fn called<B: Block>(block: B) -> Hybrid<B> {
    let net = initialized(block).hybridize();
    net.forward(&images()).unwrap();
    net
}

fn through_files<B: Block>(net: &Hybrid<B>) -> Result<Hybrid<SymbolBlock>> {
    let folder = tempfile::tempdir().unwrap();
    let (symbol, params) = net.export(folder.path().join("net"), 0)?;
    SymbolBlock::imports(symbol, &["data"], params, CPU)
}

fn exported_bytes<B: Block>(net: &Hybrid<B>) -> (String, Vec<u8>) {
    let folder = tempfile::tempdir().unwrap();
    let (symbol, params) = net.export(folder.path().join("net"), 0).unwrap();
    (fs::read_to_string(symbol).unwrap(), fs::read(params).unwrap())
}

/// Adds an array that is no parameter.
fn shift() -> nn::Lambda {
    nn::Lambda::new(|x| x + NDArray::from_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0], [1, 5], CPU)?)
}

#[test]
fn an_import_answers_the_same_and_exports_the_same_bytes() -> Result<()> {
    let tied = nn::Dense::new(5);
    for block in [network(), network().add(tied.clone()).add(nn::Dropout::new(0.5)).add(tied), network().add(shift())] {
        let net = called(block);
        let (imported, x) = (through_files(&net)?, scattered([5, 4, 6, 7]));
        assert_eq!(read(&imported.forward(&x)?), read(&net.forward(&x)?));
        assert_eq!(exported_bytes(&imported), exported_bytes(&net));
    }
    Ok(())
}

#[test]
fn an_import_trains_as_the_original_does() -> Result<()> {
    let net = called(network().add(shift()));
    net.parameters().get("0.weight")?.set_lr_mult(0.5);
    net.parameters().get("3.weight")?.set_grad_req(GradReq::Null)?;
    let (imported, frozen) = (through_files(&net)?, values(&net, "3.weight"));
    train(&net, &images())?;
    train(&imported, &images())?;
    assert_eq!(values(&imported, "3.weight"), frozen);
    assert_eq!(values(&imported, "constant0"), [1.0, 2.0, 3.0, 4.0, 5.0]);
    net.parameters().iter().for_each(|(name, _)| assert_eq!(values(&imported, name), values(&net, name), "{name}"));
    Ok(())
}

#[test]
fn the_exported_arrays_load_as_parameters() -> Result<()> {
    let (folder, net, loaded) = (tempfile::tempdir().unwrap(), called(network().add(shift())), network().add(shift()));
    loaded.load_parameters(net.export(folder.path().join("net"), 0)?.1, CPU)?;
    assert_eq!(all_values(&loaded), all_values(&net));
    Ok(())
}

#[test]
fn a_cast_after_the_first_call_reaches_the_file() -> Result<()> {
    for (dtype, norm_dtype, tolerance) in [(DType::F16, DType::F32, 1e-2), (DType::F64, DType::F64, 1e-5)] {
        let net = called(network());
        let before = net.forward(&images())?;
        net.parameters().cast(dtype)?;
        let imported = through_files(&net)?;
        for (name, parameter) in imported.parameters().iter() {
            assert_eq!(parameter.dtype(), if name.contains("body.1") { norm_dtype } else { dtype }, "{name}");
        }
        for after in [imported.forward(&images().astype(dtype)?)?, net.forward(&images().astype(dtype)?)?] {
            assert_eq!(after.dtype(), dtype);
            assert_close("output", &after, &before, tolerance);
        }
        assert_fails(imported.forward(&images()), &["float32", dtype.name()]);
    }
    Ok(())
}

#[test]
fn a_batch_size_that_is_baked_in_is_refused() -> Result<()> {
    for baked in [
        nn::Lambda::new(|x| x.reshape([x.shape()[0] as isize, -1])),
        nn::Lambda::new(|x| x.reshape([3, 168])),
        nn::Lambda::new(|x| x / x.shape()[0] as f64),
        nn::Lambda::new(|x| x / NDArray::from_slice(&[x.shape()[0] as f32], [1], CPU)?),
    ] {
        let net = called(baked);
        assert_fails(net.to_checkpoint(), &["batch of 3", "fixed_batch"]);
        let net = net.fixed_batch(true);
        assert_eq!(read(&through_files(&net)?.forward(&images())?), read(&net.forward(&images())?));
    }
    Ok(())
}

#[test]
fn an_export_needs_a_call() {
    assert_fails(initialized(network()).hybridize().to_checkpoint(), &["call", "once"]);
}

#[test]
fn a_nested_symbol_block_trains_saves_and_exports() -> Result<()> {
    let make = || through_files(&called(network())).map(|it| nn::Sequential::new().add(it).add(nn::Dense::new(2)));
    let net = called(make()?);
    let before = values(&net, "0.0.weight");
    train(&net, &images())?;
    assert_ne!(values(&net, "0.0.weight"), before);

    let (file, loaded) = (tempfile::NamedTempFile::new().unwrap(), make()?);
    net.save_parameters(&file)?;
    loaded.load_parameters(&file, CPU)?;
    assert_eq!(all_values(&loaded), all_values(&net));
    assert_eq!(read(&through_files(&net)?.forward(&images())?), read(&net.forward(&images())?));
    Ok(())
}

#[test]
fn a_symbol_with_a_loss_head_is_initialized_and_predicts_without_its_label() -> Result<()> {
    let dense = Symbol::apply("fc", op::FullyConnected::new(2), &[&Symbol::variable("data")])?;
    let block = SymbolBlock::new(&Symbol::apply("softmax", op::SoftmaxOutput::new(), &[&dense])?, &["data"])?;
    block.initialize(init::Constant::new(0.01), CPU)?;
    assert_eq!(read(&block.forward(&images())?), [0.5; 6]);
    assert_eq!(all_values(&block), [vec![0.01f32.into(); 336], vec![0.0; 2]]);
    Ok(())
}

#[test]
fn an_import_names_what_is_missing_or_wrong() -> Result<()> {
    let checkpoint = called(network()).to_checkpoint()?;
    let import = |inputs: &[&str], edit: &dyn Fn(&mut Checkpoint)| {
        let mut checkpoint = checkpoint.clone();
        edit(&mut checkpoint);
        SymbolBlock::from_checkpoint(checkpoint, inputs, CPU)
    };
    assert_fails(import(&["image"], &|_| {}), &["image", "data"]);
    assert_fails(import(&[], &|_| {}), &["data", "input"]);
    assert_fails(import(&["data"], &|it| _ = it.arrays.remove("3.bias")), &["no array", "3.bias"]);
    let wrong = |it: &mut Checkpoint| _ = it.arrays.insert("3.bias".into(), scattered([6]).array().unwrap().clone());
    assert_fails(import(&["data"], &wrong), &["3.bias", "(5,)", "(6,)"]);
    Ok(())
}

#[test]
fn a_loop_and_a_mask_are_exported_as_they_are() -> Result<()> {
    let cell = nn::Dense::new(7).in_units(7).flatten(false);
    let inner = initialized(cell.clone());
    let recur = nn::Lambda::new(move |x| {
        let (all, _) = control::foreach(std::slice::from_ref(x), &[x.mean_axes([0])?], |row, state| {
            let next = (inner.forward(&state[0])? + &row[0])?.tanh()?;
            Ok((vec![next.clone()], vec![next]))
        })?;
        all[0].boolean_mask(&x.sum_axes([1, 2, 3])?.relu()?)?.square()
    });
    let net = called(nn::Sequential::new().add(cell).add(recur));
    assert!(exported_bytes(&net).0.contains("_foreach"));
    let (imported, x) = (through_files(&net)?, scattered([9, 4, 6, 7]));
    assert_close("a longer loop", &imported.forward(&x)?, &net.forward(&x)?, 1e-6);
    assert!((1..9).contains(&net.forward(&x)?.shape()[0]));
    train(&net, &x)?;
    train(&imported, &x)?;
    assert_close("after a step", &imported.forward(&x)?, &net.forward(&x)?, 1e-5);
    assert_eq!(exported_bytes(&imported).0, exported_bytes(&net).0);
    Ok(())
}
