//! Attention, and the layers and options that transformers need.

use mxrs_gluon::LoadOptions;
use mxrs_gluon::prelude::*;

use crate::common::*;

fn attention() -> nn::MultiHeadAttention {
    initialized(nn::MultiHeadAttention::new(6, 2))
}

/// Each head of each item by itself, on the positions that `sees` lets each query see.
fn plainly(layer: &dyn Block, x: &NDArray, sees: impl Fn(usize, usize) -> usize) -> Result<NDArray> {
    let parameters = layer.parameters();
    let dense = |name: &str, x: &NDArray| {
        let [weight, bias] = ["weight", "bias"].map(|kind| parameters.get(&format!("{name}.{kind}"))?.data());
        x.matmul(&weight.transpose([1, 0])?).plus(bias)
    };
    let (queries, keys, values, mixed) = (dense("query", x)?, dense("key", x)?, dense("value", x)?, x.zeros_like()?);
    for (item, at) in (0..x.shape()[0]).flat_map(|item| (0..x.shape()[1]).map(move |at| (item, at))) {
        for head in [0..3, 3..6] {
            let seen = (item, ..sees(item, at), head.clone());
            let scores = keys.at(seen.clone()).matmul(&queries.at((item, at, head.clone()))?).over(3f64.sqrt());
            mixed.set((item, at, head), scores.softmax(0).matmul(&values.at(seen)?))?;
        }
    }
    dense("output", &mixed)
}

#[test]
fn attention_sees_what_its_masks_let_it() {
    let (x, mask) = (scattered([2, 4, 6]), NDArray::from_slice(&[1, 1, 1, 1, 1, 1, 0, 0], [2, 4], CPU).unwrap());
    for is_causal in [false, true] {
        both_ways(
            || attention().causal(is_causal),
            |layer| {
                let ahead = |at: usize| if is_causal { at + 1 } else { 4 };
                assert_close("plain", &layer.forward(&x)?, &plainly(layer, &x, |_, at| ahead(at))?, 1e-5);
                let expected = plainly(layer, &x, |item, at| ahead(at).min(4 - 2 * item))?;
                for mask in [mask.clone(), mask.expand_dims(1).repeat(4, 1)?] {
                    assert_close("masked", &layer.forward_many(&[x.clone(), mask])?[0], &expected, 1e-5);
                }
                train(layer, &x)
            },
        );
    }
    assert_fails(attention().attend(&x, &x, Some(&scattered([2, 3]))), &["mask of shape (2, 3)", "4 positions"]);
    assert_fails(initialized(nn::MultiHeadAttention::new(6, 4)).forward(&x), &["6 units among 4 heads"]);
}

#[test]
fn a_plan_of_masked_causal_attention_stores_no_scores() -> Result<()> {
    let layer = initialized(nn::MultiHeadAttention::new(8, 4).causal(true)).hybridize();
    let inputs = [scattered([3, 100, 8]), scattered([3, 100]).greater(0)?];
    assert_close("fused", &layer.forward_many(&inputs)?[0], &layer.block().forward_many(&inputs)?[0], 1e-5);
    assert!(layer.plans()[0].arena_bytes < size_of::<f32>() * 3 * 4 * 100 * 100);
    Ok(())
}

#[test]
fn steps_with_a_cache_give_what_the_whole_sequence_does() -> Result<()> {
    let (x, mut cache) = (scattered([2, 9, 6]), nn::KeyValueCache::new());
    for norm_first in [false, true] {
        let layer = initialized(nn::TransformerLayer::new(6, 2, 8).causal(true).norm_first(norm_first));
        let whole = layer.forward(&x)?;
        for part in [0..3, 3..4, 4..5, 5..9, 5..7] {
            cache.truncate(part.start);
            assert_close("step", &layer.step(&x.at((.., part.clone()))?, &mut cache)?, &whole.at((.., part))?, 1e-5);
        }
        assert_fails(layer.step(&x.at(..1)?, &mut cache), &["a batch of 2 sequences"]);
        assert_fails(autograd::record(|| layer.step(&x, &mut cache)), &["neither recorded"]);
        assert_eq!(cache.len(), 7);
    }
    Ok(())
}

#[test]
fn rms_norm_takes_rows_of_any_size() {
    both_ways(
        || initialized(nn::RmsNorm::new()),
        |layer| {
            let x = NDArray::from_slice(&[1.0f32, -7.0, 1e30, -7e30, 0.0, 0.0], [3, 2], CPU)?;
            let expected = NDArray::from_slice(&[0.2f32, -1.4, 0.2, -1.4, 0.0, 0.0], [3, 2], CPU)?;
            assert_close("values", &layer.forward(&x)?, &expected, 1e-6);
            x.attach_grad(GradReq::Write)?;
            autograd::record(|| layer.forward(&x)).backward()?;
            // (1 - x * mean(x) / 25) / 5, and for zeros one over the root of epsilon.
            assert_close("slopes", &x.grad().at(0)?, &NDArray::from_slice(&[0.224f32, 0.032], [2], CPU)?, 1e-5);
            assert_close("at zero", &x.grad().at(2).over(1e3)?, &NDArray::ones([2], CPU)?, 1e-5);
            Ok(())
        },
    );
}

#[test]
fn images_grow_as_in_pytorch() -> Result<()> {
    let counting =
        |shape: [usize; 4]| NDArray::arange(0.0, 8.0, 1.0, CPU).at(..shape.iter().product::<usize>()).reshape(shape);
    let shuffled = nn::PixelShuffle::new(2).forward(&counting([1, 4, 1, 2])?)?;
    assert_eq!((&shuffled.shape()[..], read(&shuffled)), (&[1, 1, 2, 4][..], vec![0., 2., 1., 3., 4., 6., 5., 7.]));
    assert_fails(nn::PixelShuffle::new(3).forward(&counting([1, 4, 1, 2])?), &["side 3", "(1, 4, 1, 2)"]);
    let x = counting([1, 1, 1, 2])?;
    assert_eq!(read(&nn::Upsample::nearest(2).forward(&x)?), [0.0, 0.0, 1.0, 1.0].repeat(2));
    assert_eq!(read(&nn::Upsample::bilinear(2).forward(&x)?), [0.0, 0.25, 0.75, 1.0].repeat(2));
    Ok(())
}

#[test]
fn the_cross_entropy_leaves_out_and_smooths_labels() -> Result<()> {
    let (scores, labels) = (scattered([3, 2, 4]), NDArray::from_slice(&[1, 3, -100, 2, -100, -100], [3, 2], CPU)?);
    let logs = read(&scores.log_softmax(-1)?);
    let one = |row: usize, label: usize| -0.8 * logs[4 * row + label] - 0.05 * logs[4 * row..][..4].iter().sum::<f64>();
    let expected =
        NDArray::from_slice(&[(one(0, 1) + one(1, 3)) / 2.0, one(3, 2), 0.0], [3], CPU).astype(DType::F32)?;
    let loss = loss::SoftmaxCrossEntropyLoss::new().ignore_index(Some(-100)).label_smoothing(0.2);
    scores.attach_grad(GradReq::Write)?;
    let losses = autograd::record(|| loss.forward(&scores, &labels))?;
    assert_close("losses", &losses, &expected, 1e-6);
    losses.backward()?;
    assert_eq!(read(&scores.grad().abs().sum_axes([2]).greater(0)?), [1.0, 1.0, 0.0, 1.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn a_files_arrays_can_be_renamed() -> Result<()> {
    let (folder, net) = (tempfile::tempdir()?, nn::Sequential::new().add(nn::RmsNorm::new()));
    let (path, weight) = (folder.path().join("model.safetensors"), scattered([3]));
    autograd::save(&path, &[("norm.weight", weight.clone()), ("other", weight.clone())])?;
    let options = LoadOptions::new().ignore_extra(true);
    net.parameters().load(&path, CPU, options.rename(|name| name.replace("norm.weight", "0.gamma")))?;
    assert_eq!(values(&net, "0.gamma"), read(&weight));
    assert_fails(net.parameters().load(&path, CPU, options.rename(|_| "0.gamma".into())), &["renamed to \"0.gamma\""]);
    Ok(())
}

#[test]
fn a_shape_error_names_its_layer() {
    let inner = nn::Sequential::new().add(nn::Dense::new(2)).add(nn::Conv2D::new(1, 1));
    let net = initialized(nn::Sequential::new().add(nn::Flatten::new()).add(nn::Identity::new()).add(inner));
    assert_fails(net.forward(&images()), &["Convolution", "in layer 2.1"]);
    assert_fails(net.hybridize().forward(&images()), &["Convolution", "in layer 2.1"]);
}
