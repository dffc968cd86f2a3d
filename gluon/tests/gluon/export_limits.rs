//! An export gives its block's answers, and refuses the lengths and the mode in which it would not.

use mxrs_gluon::graph::{Bindings, Checkpoint, OnnxOptions, Predictor};
use mxrs_gluon::prelude::*;

use crate::common::*;

fn exported(block: impl Block, inputs: &[NDArray]) -> Result<Checkpoint> {
    let (folder, net) = (tempfile::tempdir()?, initialized(block).hybridize());
    net.forward_many(inputs)?;
    let (symbol, params) = net.export(folder.path().join("net"), 0)?;
    Checkpoint::load(symbol, params)
}

fn imported(checkpoint: &Checkpoint) -> SymbolBlock {
    SymbolBlock::from_checkpoint(checkpoint.clone(), &["data"], CPU).unwrap()
}

fn over_length() -> nn::Lambda {
    nn::Lambda::new(|x| x.sum_axes([1])? / x.shape()[1] as f64)
}

#[test]
fn a_length_that_the_block_read_is_fixed_and_the_others_stay_free() -> Result<()> {
    for block in [
        over_length(),
        nn::Lambda::new(|x| x + NDArray::arange(0.0, x.shape()[1] as f64, 1.0, CPU)?.reshape([-1, 1])?),
        nn::Lambda::new(|x| x * NDArray::from_slice(&[x.shape()[1] as f32], [1], CPU)?),
        nn::Lambda::new(|x| x.slice_axis(1, 0, Some(x.shape()[1] as isize / 2))),
        nn::Lambda::new(|x| if x.shape()[1] > 512 { x.relu() } else { x.tanh() }),
        nn::Lambda::new(|x| x * (x.shape()[1] % 2) as f64),
        nn::Lambda::new(|x| if x.shape()[1] == 777 { x.relu() } else { x.tanh() }),
        nn::Lambda::new(|x| if x.sum_axes([2])?.shape().last() == Some(&777) { x.relu() } else { x.tanh() }),
        nn::Lambda::new(|x| if x.shape().clone()[1..2] == [777] { x.relu() } else { x.tanh() }),
    ] {
        let checkpoint = exported(block.clone(), &[scattered([4, 4, 4])])?;
        both_ways(
            || imported(&checkpoint),
            |net| {
                assert_close(
                    "output",
                    &net.forward(&scattered([3, 4, 7]))?,
                    &block.forward(&scattered([3, 4, 7]))?,
                    1e-6,
                );
                assert_fails(net.forward(&scattered([4, 1, 4])), &["\"data\"", "(any, 4, any)", "(4, 1, 4)", "export"]);
                assert_fails(net.forward(&scattered([4, 4])), &["(any, 4, any)"]);
                Ok(())
            },
        );
    }
    Ok(())
}

#[test]
fn every_reader_keeps_to_a_fixed_length() -> Result<()> {
    let (checkpoint, folder) = (exported(over_length(), &[scattered([2, 4])])?, tempfile::tempdir()?);
    let (other, path) = (scattered([2, 5]), folder.path().join("net.onnx"));
    assert_fails(Predictor::new(checkpoint.clone(), [("data", [2, 5])], CPU), &["(any, 4)"]);
    assert_fails(
        checkpoint.symbol.bind(CPU, Bindings::new().arguments([("data", other.array()?.clone())])),
        &["(any, 4)"],
    );
    assert_fails(checkpoint.export_onnx(&path, &OnnxOptions::new().input("data", [2, 5])), &["(any, 4)"]);
    let fitting = OnnxOptions::new().input("data", [2, 4]);
    assert_fails(checkpoint.export_onnx(&path, &fitting.clone().symbolic_axis("data", 1, "time")), &["time is 4"]);
    assert_eq!(checkpoint.export_onnx(&path, &fitting)?.fixed_batch_reason, None);
    let again =
        exported(nn::Sequential::new().add(nn::Activation::relu()).add(imported(&checkpoint)), &[scattered([2, 4])])?;
    assert_fails(imported(&again).forward(&other), &["(any, 4)"]);
    Ok(())
}

#[test]
fn axes_that_change_only_together_are_tried_together() -> Result<()> {
    let masked = |divides: bool| {
        nn::Lambda::many(move |inputs| {
            let [x, mask] = expect_inputs(inputs)?;
            let (rank, product) = (x.shape().len(), x.apply(op::Binary::elemwise(op::Arithmetic::Mul), &[mask])?);
            Ok(vec![(product / if divides { x.shape()[1] } else { rank } as f64)?])
        })
    };
    let pair = |shape: [usize; 2]| [scattered(shape), scattered(shape)];
    let import =
        |divides| SymbolBlock::from_checkpoint(exported(masked(divides), &pair([3, 3]))?, &["data0", "data1"], CPU);
    assert_eq!(import(false)?.forward_many(&pair([2, 5]))?[0].shape()[..], [2, 5]);
    assert_eq!(import(true)?.forward_many(&pair([2, 3]))?[0].shape()[..], [2, 3]);
    assert_fails(import(true)?.forward_many(&pair([3, 5])), &["(any, 3)"]);
    Ok(())
}

#[test]
fn a_batch_that_was_read_is_free_as_far_as_every_size_gives_the_same_graph() -> Result<()> {
    let odd_at = |odd: usize| {
        nn::Lambda::new(move |x| match x.shape()[..] {
            [batch, _] if batch == odd => x.relu(),
            _ => x.tanh(),
        })
    };
    let near = imported(&exported(odd_at(777), &[scattered([2, 3])])?);
    assert_fails(near.forward(&scattered([777, 3])), &["(2, 3)"]);
    let far = imported(&exported(odd_at(1025), &[scattered([2, 3])])?);
    assert_eq!(read(&far.forward(&scattered([1024, 3]))?), read(&scattered([1024, 3]).tanh()?));
    assert_fails(far.forward(&scattered([1025, 3])), &["at most 1024", "shape()[1]"]);
    assert_fails(far.forward(&scattered([2, 4])), &["(any, 3)"]);
    Ok(())
}

#[test]
fn a_fixed_batch_is_the_only_one_taken() -> Result<()> {
    let net = nn::Lambda::new(|x| x / x.shape()[0] as f64).hybridize().fixed_batch(true);
    net.forward(&scattered([2, 3]))?;
    assert_fails(imported(&net.to_checkpoint()?).forward(&scattered([4, 3])), &["(2, any)"]);
    Ok(())
}

#[test]
fn ordinary_layers_fix_nothing() -> Result<()> {
    let recurrent = nn::Sequential::new().add(nn::Embedding::new(4, 3)).add(rnn::Lstm::new(2));
    for checkpoint in [exported(network(), &[images()])?, exported(recurrent, &[NDArray::ones([5, 2], CPU)?])?] {
        assert!(!checkpoint.symbol.limits().fixes_shape_of("data") && !checkpoint.symbol.limits().predicts_only());
    }
    Ok(())
}

#[test]
fn a_block_that_branches_on_the_mode_is_exported_for_prediction() -> Result<()> {
    for asks in [autograd::is_training, autograd::is_recording] {
        let (block, x) = (nn::Lambda::new(move |x| x * if asks() { 3.0 } else { 2.0 }), scattered([2, 3]));
        let checkpoint = exported(block.clone(), std::slice::from_ref(&x))?;
        both_ways(
            || imported(&checkpoint),
            |net| {
                assert_eq!(read(&net.forward(&x)?), read(&block.forward(&x)?));
                assert_fails(autograd::record(|| net.forward(&x)), &["training mode", "predict mode"]);
                autograd::record(|| autograd::predict_mode(|| net.forward(&x))).map(drop)
            },
        );
        assert_fails(
            checkpoint.symbol.simple_bind(CPU, [("data", [2, 3])], GradReq::Null)?.forward(true),
            &["training"],
        );
    }
    Ok(())
}

#[test]
fn an_autoencoder_draws_its_noise_for_any_batch() -> Result<()> {
    let sampling = nn::Lambda::new(|x| (x + x.normal_like(1.0, 2.0)?)? + x.uniform_like(-1.0, 3.0)?);
    let checkpoint = exported(sampling.clone(), &[scattered([2, 3])])?;
    let zeros = NDArray::zeros([4000, 3], CPU)?;
    let drawn = read(&random::with_seed(1, || imported(&checkpoint).forward(&zeros))?);
    assert_eq!(drawn, read(&random::with_seed(1, || sampling.forward(&zeros))?));
    let mean = drawn.iter().sum::<f64>() / 12000.0;
    let variance = drawn.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / 12000.0;
    assert!((mean - 2.0).abs() < 0.1 && (variance - (4.0 + 16.0 / 12.0)).abs() < 0.3, "{mean} and {variance}");
    let (folder, options) = (tempfile::tempdir()?, OnnxOptions::new().input("data", [2, 3]));
    assert_eq!(checkpoint.export_onnx(folder.path().join("net.onnx"), &options)?.fixed_batch_reason, None);
    Ok(())
}

#[test]
fn an_embedding_refuses_a_row_that_it_lacks_and_its_file_keeps_mxnets_meaning() -> Result<()> {
    let (_turn, index) = (waiting_turn(), |index: i32| NDArray::from_slice(&[index], [1], CPU).unwrap());
    both_ways(
        || initialized(nn::Embedding::new(3, 2)),
        |table| {
            let before = all_values(table);
            for wrong in [3, -1] {
                assert_fails(table.forward(&index(wrong))?.wait(), &[&format!("index {wrong}"), "3 rows"]);
                train(table, &index(wrong))?;
            }
            assert_eq!(all_values(table), before);
            Ok(())
        },
    );
    drop(wait_all());
    let file = imported(&exported(nn::Embedding::new(3, 2), &[index(0)])?);
    assert_eq!(read(&file.forward(&index(9))?), read(&file.forward(&index(2))?));
    Ok(())
}
