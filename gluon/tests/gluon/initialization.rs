//! First values, and moving between devices.

use mxrs_gluon::init::{FactorType, Initializer, Xavier};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Pool;

use crate::common::*;

#[test]
fn xavier_scales_by_the_connections() -> Result<()> {
    let _random = own_random_numbers();
    let cases = [
        (Xavier::default(), 3.0 / 540.0),
        (Xavier::default().factor_type(FactorType::In).magnitude(2.0), 2.0 / 180.0),
        (Xavier::default().factor_type(FactorType::Out), 3.0 / 900.0),
    ];
    for (xavier, square) in cases {
        for (gaussian, variance) in [(false, square / 3.0), (true, square)] {
            let weight = xavier.gaussian(gaussian).initialize(&[100, 20, 3, 3].into(), DType::F32, CPU)?;
            let measured = read(&weight.square()?.mean()?)[0];
            assert!((measured / variance - 1.0).abs() < 0.04, "{xavier:?}: {measured}, not {variance}");
            assert_eq!(read(&weight).iter().any(|value| value * value > square), gaussian);
        }
    }
    Ok(())
}

#[test]
fn shapes_come_from_the_first_call() {
    both_ways(network, |net| {
        assert_fails(net.forward(&images()), &["Convolution", "initialize"]);
        let parameters = net.parameters();
        parameters.initialize(init::Constant::new(0.5), CPU)?;
        assert_eq!(parameters.get("3.weight")?.shape(), None);
        assert_fails(parameters.get("3.weight")?.data(), &["first call"]);
        net.forward(&images())?;
        assert_eq!(parameters.get("3.weight")?.shape(), Some([5, 12].into()));
        let names = ["3.weight", "3.bias", "1.0.body.1.gamma", "1.0.body.1.beta", "1.0.body.1.running_var"];
        assert_eq!(names.map(|name| values(net, name)[0]), [0.5, 0.0, 1.0, 0.0, 1.0]);
        assert_fails(net.forward(&scattered([3, 2, 6, 7])), &["Convolution", "(4, 4, 3, 3)", "(3, 2, 6, 7)"]);
        Ok(())
    });
}

#[test]
fn initializing_again_keeps_the_values() -> Result<()> {
    let layer = initialized(nn::Dense::new(2).in_units(3));
    let before = all_values(&layer);
    layer.initialize(init::Constant::new(1.0), CPU)?;
    assert_eq!(all_values(&layer), before);
    Ok(())
}

#[test]
fn one_seed_repeats_weights_dropout_and_shuffling() -> Result<()> {
    let _random = own_random_numbers();
    let run = |seed| -> Result<[Vec<f64>; 3]> {
        random::seed(seed);
        let (dense, dropout) = (nn::Dense::new(4).in_units(4), nn::Dropout::new(0.5).hybridize());
        dense.initialize(Xavier::default(), CPU)?;
        let dropped = autograd::train_mode(|| dropout.forward(&images()))?;
        let rows = data::ArrayDataset::new(scattered([20]), scattered([20]))?;
        let shuffled = DataLoader::new(rows, 20).shuffle(true).into_iter().next().unwrap()?.0;
        Ok([values(&dense, "weight"), read(&dropped), read(&shuffled)])
    };
    let (first, other) = (run(5)?, run(6)?);
    assert_eq!(run(5)?, first);
    assert!(first.iter().zip(&other).all(|(first, other)| first != other));
    Ok(())
}

#[test]
fn a_moved_network_answers_the_same_and_leaves_nothing_behind() -> Result<()> {
    let _random = waiting_turn();
    let (old, new, net) = (Context::cpu(10), Context::cpu(11), network().hybridize().static_alloc(true));
    net.initialize(Scattered(0), old)?;
    let before = read(&net.forward(&images().as_in_context(old)?)?);
    net.reset_ctx(new)?;
    assert_fails(net.forward(&images().as_in_context(old)?), &["cpu(10)", "cpu(11)"]);
    assert_eq!(read(&net.forward(&images().as_in_context(new)?)?), before);
    wait_all()?;
    assert_eq!(Pool::of(old).stats().live, 0);
    Ok(())
}

#[test]
fn a_move_before_the_first_call_holds() -> Result<()> {
    let (net, other) = (initialized(network()), Context::cpu(1));
    net.reset_ctx(other)?;
    net.forward(&images().as_in_context(other)?)?;
    assert!(net.parameters().iter().all(|(_, parameter)| parameter.context() == Some(other)));
    Ok(())
}

fn made(initializer: impl Initializer, shape: impl Into<Shape>) -> Result<NDArray> {
    initializer.initialize(&shape.into(), DType::F32, CPU)
}

#[test]
fn the_random_defaults_have_mxnets_spread() -> Result<()> {
    let _random = own_random_numbers();
    let he = init::MsraPrelu::default();
    let cases = [
        (made(init::Uniform::default(), [100, 200])?, 0.07 * 0.07 / 3.0),
        (made(init::Normal::default(), [100, 200])?, 1e-4),
        (made(he, [100, 200])?, 2.0 / 1.0625 / 150.0),
        (made(he.slope(0.0).factor_type(FactorType::In), [100, 200])?, 2.0 / 200.0),
    ];
    for (weight, variance) in cases {
        let measured = read(&weight.square()?.mean()?)[0];
        assert!((measured / variance - 1.0).abs() < 0.04, "{measured}, not {variance}");
    }
    Ok(())
}

#[test]
fn orthogonal_weights_are_so_along_their_shorter_side_and_a_seed_fixes_them() -> Result<()> {
    let _random = own_random_numbers();
    let (usual, unit) = (init::Orthogonal::default(), init::Orthogonal::default().scale(1.0).gaussian(true));
    for (orthogonal, square) in [(usual, 1.414 * 1.414), (unit, 1.0)] {
        for shape in [&[35, 35][..], &[4, 3, 3, 3], &[41, 2, 9], &[5], &[1, 1]] {
            let weight = made(orthogonal, shape)?;
            assert_eq!(weight.shape()[..], *shape);
            let rows = weight.reshape([0, -1])?;
            let rows = if rows.shape()[0] > rows.shape()[1] { rows.transpose([1, 0])? } else { rows };
            let (products, len) = ((rows.expand_dims(0)? * rows.expand_dims(1)?)?.sum_axes([2])?, rows.shape()[0]);
            let diagonal: Vec<_> = (0..len * len).map(|at| if at % (len + 1) == 0 { square } else { 0.0 }).collect();
            assert_close("products", &products, &NDArray::from_slice(&diagonal, [len, len], CPU)?, 1e-6);
        }
    }
    let seeded = |seed| {
        random::seed(seed);
        read(&made(usual, [3, 4]).unwrap())
    };
    assert!(seeded(1) == seeded(1) && seeded(1) != seeded(2));
    Ok(())
}

/// The kernels are those that MXNet 1.9.1 gives.
#[test]
fn fixed_initializers_have_mxnets_values() -> Result<()> {
    let kernels: [(&[f64], &[f64]); 3] = [
        (&[0.25, 0.75, 0.75, 0.25], &[0.25, 0.75, 0.75, 0.25]),
        (&[0.25, 0.75, 0.75], &[0.25, 0.75, 0.75]),
        (&[1.0 / 3.0, 2.0 / 3.0], &[1.0 / 3.0, 2.0 / 3.0, 1.0, 2.0 / 3.0, 1.0 / 3.0]),
    ];
    for (down, across) in kernels {
        let shape = [2, 3, down.len(), across.len()];
        let kernel: Vec<_> = down.iter().flat_map(|y| across.iter().map(move |x| x * y)).collect();
        assert_close(
            "Bilinear",
            &made(init::Bilinear, shape)?,
            &NDArray::from_slice(&kernel.repeat(6), shape, CPU)?,
            1e-7,
        );
    }
    assert_eq!(read(&made(init::LstmBias::default(), [4])?), [0.0, 1.0, 0.0, 0.0]);
    assert_eq!(read(&made(init::LstmBias::new(3.0), [8])?), [0.0, 0.0, 3.0, 3.0, 0.0, 0.0, 0.0, 0.0]);
    assert_eq!([read(&made(init::Zero, [1])?), read(&made(init::One, [1])?)], [[0.0], [1.0]]);
    let row = NDArray::from_slice(&[1, 2], [2], Context::cpu(1))?;
    assert_eq!(read(&made(init::Constant::array(&row), [2, 2])?), [1.0, 2.0, 1.0, 2.0]);

    assert_fails(made(init::Constant::array(&row), [2, 3]), &["(2,)", "(2, 3)"]);
    assert_fails(made(init::Bilinear, [2, 3]), &["Bilinear", "(2, 3)"]);
    assert_fails(made(init::LstmBias::default(), [6]), &["LstmBias", "(6,)"]);
    assert_fails(made(init::Orthogonal::default(), [0, 3]), &["Orthogonal", "(0, 3)"]);
    assert_fails(made(Xavier::default().magnitude(-1.0), [2, 3]), &["magnitude"]);
    Ok(())
}

#[test]
fn training_leaves_the_array_that_a_weight_began_as() -> Result<()> {
    let given = scattered([2, 3]);
    let (before, kept) = (read(&given), given.clone());
    let by_closure = nn::Dense::new(2).weight_initializer(move |_: &Shape, _: DType, _: Context| Ok(kept.clone()));
    for layer in [nn::Dense::new(2).weight_initializer(init::Constant::array(&given)), by_closure] {
        let layer = initialized(layer).hybridize();
        layer.forward(&given)?;
        assert_eq!(values(&layer, "weight"), before);
        train(&layer, &given)?;
        assert!(values(&layer, "weight") != before && read(&given) == before);
    }
    Ok(())
}

#[test]
fn the_first_pattern_that_matches_a_name_chooses_its_initializer() -> Result<()> {
    let (net, constant) = (network(), init::Constant::new);
    let mixed = init::Mixed::new(constant(1.0)).with(r"3\.", constant(2.0)).with(r"\d\.weight", constant(3.0));
    assert_fails(net.parameters().initialize_mixed(&mixed.clone().with("4", init::Zero), CPU), &["\"4\""]);
    net.parameters().initialize_mixed(&mixed, CPU)?;
    net.forward(&images())?;
    let names = ["3.weight", "3.bias", "0.weight", "0.bias", "1.0.shortcut.weight"];
    assert_eq!(names.map(|name| values(&net, name)[0]), [2.0, 2.0, 3.0, 0.0, 1.0]);
    Ok(())
}
