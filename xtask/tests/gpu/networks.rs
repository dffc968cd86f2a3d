//! Whole networks, planned and trained.

use mxrs_engine::Profile;
use mxrs_gluon::prelude::*;
use mxrs_plan::{PlanInput, PlanOptions};

use crate::GPU;
use crate::common::{CPU, own_random_numbers};

const STEPS: usize = 12;

struct Residual {
    body: nn::Sequential,
}

children!(Residual { body });

impl Block for Residual {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        (self.body.forward(x)? + x)?.relu()
    }
}

/// One of each layer that a plan fuses or lays out anew.
fn network() -> nn::Sequential {
    let normed = |conv: nn::Conv2D| nn::Sequential::new().add(conv.use_bias(false)).add(nn::BatchNorm::new());
    let body = normed(nn::Conv2D::new(8, 3).padding(1).groups(8)).add(nn::Activation::relu());
    nn::Sequential::new()
        .add(nn::Conv2D::new(8, 3).activation(nn::ActType::Tanh))
        .add(nn::MaxPool2D::new(2))
        .add(Residual { body: body.add(normed(nn::Conv2D::new(8, 1))) })
        .add(normed(nn::Conv2D::new(16, 3).strides(2)))
        .add(nn::GlobalAvgPool2D::new())
        .add(nn::Dropout::new(0.25))
        .add(nn::Dense::new(3))
}

fn read(array: &NDArray) -> Vec<f64> {
    array.astype(DType::F64).unwrap().to_vec().unwrap()
}

/// How far each parameter moves in a few steps, and then the network's answer.
fn learn(net: &dyn Block, optimizer: &str, dtype: DType, devices: &[Context]) -> Result<[Vec<f64>; 2]> {
    random::seed(1);
    let images = || NDArray::normal(0.0, 1.0, [8, 3, 18, 18], CPU)?.astype(dtype);
    net.parameters().initialize(init::Xavier::default(), devices)?;
    net.parameters().cast(dtype)?;
    net.forward(&images()?.as_in_context(devices[0])?)?;
    let weights = || net.parameters().iter().flat_map(|(_, it)| read(&it.data().unwrap())).collect::<Vec<_>>();
    let options = optim::Options::new().learning_rate(Some(0.02)).momentum(0.9).wd(0.01);
    let (before, mut trainer) = (weights(), Trainer::new(net.parameters(), optim::create(optimizer, options)?));
    for _ in 0..STEPS {
        for x in split_and_load(&images()?, devices)? {
            let (labels, loss) = (NDArray::zeros([x.shape()[0]], x.context())?, loss::SoftmaxCrossEntropyLoss::new());
            autograd::record(|| loss.forward(&net.forward(&x)?.astype(DType::F32)?, &labels))?.backward()?;
        }
        trainer.step(8)?;
    }
    let moved = weights().iter().zip(before).map(|(after, before)| after - before).collect();
    Ok([moved, read(&net.forward(&images()?.as_in_context(devices[0])?)?)])
}

/// The worst relative distance.
fn error(actual: &[Vec<f64>], expected: &[Vec<f64>]) -> f64 {
    let length = |values: &mut dyn Iterator<Item = f64>| values.map(|value| value * value).sum::<f64>().sqrt();
    let of_one = |(actual, expected): (&Vec<f64>, &Vec<f64>)| {
        assert_eq!(actual.len(), expected.len());
        length(&mut actual.iter().zip(expected).map(|(a, b)| a - b)) / length(&mut expected.iter().copied())
    };
    actual.iter().zip(expected).map(of_one).map(f64::abs).max_by(f64::total_cmp).unwrap()
}

#[test]
#[ignore = "it needs a GPU"]
fn a_network_learns_what_it_does_on_the_cpu_and_a_replay_gives_the_same_bits() -> Result<()> {
    let _random = own_random_numbers();
    let expected = learn(&network(), "sgd", DType::F32, &[CPU])?;
    let [imperative, planned, replayed]: [&dyn Block; 3] =
        [&network(), &network().hybridize(), &network().hybridize().static_alloc(true)];
    let replays = crate::device::simulated_count("replays");
    let runs = [imperative, planned, replayed].map(|net| learn(net, "sgd", DType::F32, &[GPU]).unwrap());
    runs.iter().map(|run| error(run, &expected)).for_each(|error| assert!(error < 1e-4, "{error}"));
    assert_eq!(runs[1], runs[2]);
    // Forward and backward, in a third of the steps at least.
    let replays = crate::device::simulated_count("replays").zip(replays).map(|(after, before)| after - before);
    assert!(replays.is_none_or(|replays| replays >= 2 * STEPS / 3), "{replays:?}");
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn each_optimizer_takes_the_cpus_steps_without_the_host() -> Result<()> {
    let (_random, profile) = (own_random_numbers(), Profile::start());
    for name in optim::names() {
        let [expected, actual] =
            [CPU, GPU].map(|device| learn(&nn::Dense::new(3), name, DType::F64, &[device]).unwrap());
        assert!(error(&actual, &expected) < 1e-5, "{name}: {}", error(&actual, &expected));
    }
    let on_host: Vec<_> = profile.finish().into_iter().filter(|span| span.name.contains("through the host")).collect();
    assert!(on_host.is_empty(), "{on_host:?}");
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn tf32_and_float16_stay_close() -> Result<()> {
    let _random = own_random_numbers();
    let expected = learn(&network(), "sgd", DType::F32, &[CPU])?;
    autograd::allow_tf32(true);
    let rounded = learn(&network().hybridize(), "sgd", DType::F32, &[GPU]);
    autograd::allow_tf32(false);
    // Storing float16 takes some seeds 9% from float32's weights on either device, so the CPU stores it too.
    let [half, half_on_cpu] = [GPU, CPU].map(|device| learn(&network().hybridize(), "sgd", DType::F16, &[device]));
    for (run, expected) in [(rounded?, expected), (half?, half_on_cpu?)] {
        assert!(error(&run, &expected) < 5e-2, "{}", error(&run, &expected));
    }
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_gpu_trains_together_with_another_device() -> Result<()> {
    let (_random, other) = (own_random_numbers(), Context::gpu(1).check().map_or(CPU, |()| Context::gpu(1)));
    let [expected, actual] = [[CPU, Context::cpu(1)], [GPU, other]]
        .map(|devices| learn(&network().hybridize(), "sgd", DType::F32, &devices).unwrap());
    assert!(error(&actual, &expected) < 1e-4, "{}", error(&actual, &expected));
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_chain_of_element_wise_operators_is_one_kernel() -> Result<()> {
    let chain = || nn::Lambda::new(|x: &NDArray| ((x.tanh()? * 2.0)? + x.exp()?)?.sigmoid()).hybridize();
    let x = NDArray::arange(-3.0, 3.0, 0.5, CPU)?;
    let (fused, expected) = (chain(), read(&chain().forward(&x)?));
    assert!(error(&[read(&fused.forward(&x.as_in_context(GPU)?)?)], &[expected]) < 1e-6);
    assert_eq!(fused.plans()[0].forward_steps, 1);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn no_network_of_the_zoo_goes_through_the_host() -> Result<()> {
    for name in mxrs_zoo::NAMES {
        let model = mxrs_zoo::get_model(name)?;
        let (shape, net) = ([1, 3, model.input_size(), model.input_size()], model.hybridize());
        net.initialize(init::Zero, CPU)?;
        net.forward(&NDArray::zeros(shape, CPU)?)?.wait()?;
        let symbol = net.to_checkpoint()?.symbol;
        let inferred = symbol.infer_shape([("data", shape)])?;
        for training in [false, true] {
            let input = |variable: &Symbol| {
                let name = variable.list_outputs().concat();
                let find = |specs: &[(String, _)]| specs.iter().find(|(known, _)| *known == name).cloned();
                let (argument, state) = (find(&inferred.arguments), find(&inferred.auxiliary_states));
                PlanInput { wants_gradient: training && argument.is_some(), spec: argument.or(state).unwrap().1 }
            };
            let inputs: Vec<_> = symbol.variables().iter().map(input).collect();
            let plan = symbol.compile(0, &inputs, PlanOptions { context: GPU, training, ..Default::default() })?;
            assert_eq!(plan.stats().host_steps, 0, "{name}");
        }
    }
    let sorting = nn::Lambda::new(|x: &NDArray| x.apply(op::Sort::new(), &[])).hybridize();
    sorting.forward(&NDArray::zeros([3], GPU)?)?;
    assert_eq!(sorting.plans()[0].host_steps, 1);
    Ok(())
}
