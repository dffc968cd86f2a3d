//! First values, and moving between devices.

use mxrs_gluon::init::{FactorType, Initializer, Xavier};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Pool;

use crate::common::*;

#[test]
fn xavier_scales_by_the_connections() -> Result<()> {
    let _turn = random_turn();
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
    let _turn = random_turn();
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
    let _turn = waiting_turn();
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
