//! Hybridizing changes how a block runs, and never what it gives.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use mxrs_gluon::autograd::CachedOp;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Pool;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

#[test]
fn threads_that_make_the_first_call_together_trace_once() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let count = traces.clone();
    let counter = nn::Lambda::new(move |x| x.copy().inspect(|_| _ = count.fetch_add(1, Ordering::Relaxed)));
    let (net, start) = (initialized(network().add(counter)).hybridize(), Barrier::new(4));
    let inputs = [1.0, 2.0, 3.0, 4.0].map(|factor| (images() * factor).unwrap());
    let call = |x| {
        start.wait();
        net.forward(x)
    };
    let outputs = std::thread::scope(|scope| {
        inputs.each_ref().map(|x| scope.spawn(move || call(x))).map(|it| it.join().unwrap())
    });
    assert_eq!(traces.load(Ordering::Relaxed), 1);
    for (x, y) in inputs.iter().zip(outputs) {
        assert_close("output", &y?, &net.block().forward(x)?, 1e-5);
    }
    Ok(())
}

#[test]
fn each_mode_takes_its_own_branch() -> Result<()> {
    let net = nn::Lambda::new(|x| x * if autograd::is_training() { 2.0 } else { 3.0 }).hybridize();
    let call = || net.forward(&NDArray::ones([1], CPU)?).map(|y| read(&y)[0]);
    for _ in 0..2 {
        let recorded_prediction = autograd::record(|| autograd::predict_mode(call))?;
        assert_eq!(
            [call()?, autograd::record(call)?, autograd::train_mode(call)?, recorded_prediction],
            [3.0, 2.0, 2.0, 3.0]
        );
    }
    Ok(())
}

#[test]
fn many_image_sizes_share_packed_weights_and_a_bounded_cache() -> Result<()> {
    const WEIGHT_BYTES: usize = 64 * 64 * 9 * 4;
    let _random = waiting_turn();
    let (context, net) = (Context::cpu(12), nn::Conv2D::new(64, 3).padding(1).hybridize());
    net.initialize(Scattered(0), context)?;
    for width in 1..=3 * CachedOp::CAPACITY {
        let y = net.forward(&NDArray::ones([1, 64, 2, width], context)?)?;
        assert_eq!(y.shape()[..], [1, 64, 2, width]);
    }
    wait_all()?;
    assert_eq!(net.plans().len(), CachedOp::CAPACITY);
    // Each method has one packing, which may be padded or transformed.
    let live = Pool::of(context).stats().live;
    assert!(live < 10 * WEIGHT_BYTES, "{live}");
    Ok(())
}

struct FailingDecoder;

impl custom::CustomOp for FailingDecoder {
    fn forward(&self, _: custom::Forward) -> Result<()> {
        Err(Error::other("the image is damaged"))
    }
}

#[test]
fn a_failed_job_gives_one_error_to_every_read_and_harms_nothing_else() -> Result<()> {
    let _random = waiting_turn();
    let (net, x) = (initialized(network()).hybridize(), images());
    let (healthy, before) = (read(&net.forward(&x)?), all_values(&net));
    custom::register("decoder", |_| Ok(FailingDecoder))?;
    let broken = images().apply(Op::parse("decoder", [])?, &[])?;

    let y = net.forward(&broken)?;
    assert_fails(y.wait(), &["decoder", "damaged"]);
    assert_eq!(y.to_vec::<f32>().unwrap_err().to_string(), y.wait().unwrap_err().to_string());
    train(&net, &broken)?;
    assert_eq!((read(&net.forward(&x)?), all_values(&net)), (healthy, before));
    Ok(())
}

const LAYERS: &[fn(nn::Sequential) -> nn::Sequential] = &[
    |net| net.add(nn::Conv2D::new(4, 3).padding(1)),
    |net| net.add(nn::Conv2D::new(6, 1).strides(2).use_bias(false)),
    |net| net.add(nn::Conv2D::new(4, 3).padding(1).groups(2).activation(nn::ActType::Relu)),
    |net| net.add(nn::BatchNorm::new().epsilon(0.1)),
    |net| net.add(nn::BatchNorm::new().epsilon(0.1).scale(false)),
    |net| net.add(nn::Activation::relu()),
    |net| net.add(nn::Activation::new(nn::ActType::Tanh)),
    |net| net.add(nn::Dropout::new(0.25)),
    |net| net.add(nn::MaxPool2D::new(3).strides(2).padding(1)),
    |net| net.add(nn::AvgPool2D::new(3).strides(1).padding(1)),
    |net| net.add(nn::Dense::new(3).flatten(false)),
    |net| net.add(nn::Lambda::new(|x| x.clip(-0.2, 0.3)? + x)),
    |net| net.add(nn::Concatenate::new(1).add(nn::Identity::new()).add(nn::Conv2D::new(2, 1))),
];

/// The outputs, gradients and parameters of two rounds of predicting and training.
fn observe(net: &dyn Block) -> Result<Vec<NDArray>> {
    let (_random, x, mut seen) = (own_random_numbers(), images(), Vec::new());
    x.attach_grad(GradReq::Write)?;
    for _ in 0..2 {
        seen.push(net.forward(&x)?);
        train(net, &x)?;
        seen.push(x.grad()?.copy()?);
        for (_, parameter) in net.parameters().iter() {
            seen.extend(parameter.grad().into_iter().chain([parameter.data()?]).map(|array| array.copy().unwrap()));
        }
    }
    Ok(seen)
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_sequence_of_layers_is_the_same_hybridized(layers in prop::collection::vec(0..LAYERS.len(), 1..7), static_alloc: bool) {
        let make = || {
            let body = layers.iter().fold(nn::Sequential::new(), |net, &layer| LAYERS[layer](net));
            initialized(body.add(nn::GlobalAvgPool2D::new()).add(nn::Dense::new(2)))
        };
        let (plain, hybrid) = (observe(&make())?, observe(&make().hybridize().static_alloc(static_alloc))?);
        prop_assert_eq!(hybrid.len(), plain.len());
        for (at, (hybrid, plain)) in hybrid.iter().zip(&plain).enumerate() {
            assert_close(&format!("array {at}"), hybrid, plain, 1e-4);
        }
    }
}
