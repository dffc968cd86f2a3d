//! A call or a snapshot sees a model's old weights or its new ones, while another thread changes them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;

use crate::common::*;

const LAYERS: usize = 12;

/// Gives each of its weights, which are all the same unless two models are mixed.
struct Weights {
    weights: Vec<Parameter>,
}

children!(Weights { weights });

impl Block for Weights {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let each = |weight: &Parameter| weight.data()?.astype(x.dtype())? * x;
        let all: Vec<_> = self.weights.iter().map(each).collect::<Result<_>>()?;
        NDArray::concat(&Vec::from_iter(&all), 1)
    }
}

fn weights(value: f64) -> Weights {
    let block = Weights { weights: (0..LAYERS).map(|_| Parameter::new([1, 1])).collect() };
    block.initialize(init::Constant::new(value), CPU).unwrap();
    block
}

fn one() -> NDArray {
    NDArray::ones([1, 1], CPU).unwrap()
}

/// Keeps changing the weights until two other threads have looked at them often.
fn assert_never_mixed(look: impl Fn() -> Result<Vec<f64>> + Sync, mut change: impl FnMut(usize) -> Result<()>) {
    let (looks, is_done) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let watch = || {
            while !is_done.load(Ordering::Relaxed) {
                let seen = look().unwrap();
                assert!(seen.len() == LAYERS && seen.iter().all(|&value| value == seen[0]), "{seen:?}");
                looks.fetch_add(1, Ordering::Relaxed);
            }
        };
        let watchers = [scope.spawn(watch), scope.spawn(watch)];
        let goes_on = |&round: &usize| {
            (round < 60 || looks.load(Ordering::Relaxed) < 200) && !watchers.iter().any(|it| it.is_finished())
        };
        let outcome = (0..).take_while(goes_on).try_for_each(&mut change);
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

/// Takes the model through each way of changing all its weights.
fn changes(net: &dyn Block) -> impl FnMut(usize) -> Result<()> {
    let (parameters, file) = (net.parameters(), tempfile::NamedTempFile::new().unwrap());
    let mut trainer = Trainer::new(net.parameters(), optim::Sgd::new(1.0));
    net.parameters().save(&file).unwrap();
    move |round| match round % 3 {
        0 => parameters.reinitialize(init::Constant::new(round as f64), CPU),
        1 => parameters.load(&file, CPU, Default::default()),
        _ => autograd::record(|| net.forward(&one()))?.backward().and_then(|()| trainer.step(1)),
    }
}

#[test]
fn a_call_sees_one_model() -> Result<()> {
    let hybrid = weights(1.0).hybridize();
    hybrid.forward(&one())?;
    let imported = || SymbolBlock::from_checkpoint(hybrid.to_checkpoint()?, &["data"], CPU);
    let dense = || nn::Dense::new(1).use_bias(false).in_units(1);
    let layers = (0..LAYERS).fold(nn::Concatenate::new(1), |all, _| all.add(dense()));
    layers.initialize(init::One, CPU)?;
    let blocks: [&dyn Block; 6] = [
        &hybrid,
        &imported()?,
        &imported()?.hybridize(),
        &layers,
        &nn::Sequential::new().add(weights(1.0)),
        &Arc::new(weights(1.0)),
    ];
    for net in blocks {
        assert_never_mixed(|| Ok(read(&net.forward(&one())?)), changes(net));
    }
    Ok(())
}

#[test]
fn a_direct_call_of_a_users_own_block_sees_one_model() {
    let net = weights(1.0);
    assert_never_mixed(|| Ok(read(&net.forward(&one())?)), changes(&net));
}

#[test]
fn a_holder_of_parameters_that_is_no_block_keeps_its_own_forward() -> Result<()> {
    struct Pair {
        both: Weights,
    }
    children!(Pair { both });
    impl Pair {
        fn forward(&self, left: &NDArray, right: &NDArray) -> Result<NDArray> {
            self.both.forward(left)? + self.both.forward(right)?
        }
    }
    assert_eq!(read(&Pair { both: weights(2.0) }.forward(&one(), &one())?), [4.0; LAYERS]);
    Ok(())
}

#[test]
fn a_call_sees_one_data_type() {
    let net = weights(0.1).hybridize();
    let round_off = |round: usize| match round % 3 {
        0 => net.cast(DType::F16),
        1 => net.cast(DType::F32),
        _ => net.parameters().reinitialize(init::Constant::new(0.1), CPU),
    };
    assert_never_mixed(|| Ok(read(&net.forward(&one())?)), round_off);
}

#[test]
fn a_snapshot_and_a_file_hold_one_model() -> Result<()> {
    let net = weights(1.0).hybridize();
    net.forward(&one())?;
    let joined = |arrays: std::collections::BTreeMap<_, autograd::Array>| {
        arrays.into_values().flat_map(|array| read(&array.into())).collect()
    };
    assert_never_mixed(|| Ok(joined(net.to_checkpoint()?.arrays)), changes(&net));
    let saved = || {
        let file = tempfile::NamedTempFile::new()?;
        net.save_parameters(&file)?;
        Ok(joined(Checkpoint::load_arrays(&file)?))
    };
    assert_never_mixed(saved, changes(&net));
    Ok(())
}

#[test]
fn a_call_that_is_under_way_holds_up_no_other_model() -> Result<()> {
    let barrier = Arc::new(Barrier::new(2));
    let meeting = barrier.clone();
    let pausing = nn::Lambda::new(move |x| {
        meeting.wait();
        meeting.wait();
        Ok(x.clone())
    });
    let (net, other) = (nn::Sequential::new().add(weights(1.0)).add(pausing), weights(1.0));
    std::thread::scope(|scope| {
        scope.spawn(|| net.forward(&one()).unwrap());
        barrier.wait();
        let outcome = other.parameters().reinitialize(init::Zero, CPU);
        barrier.wait();
        outcome
    })?;
    assert_eq!(read(&other.forward(&one())?), [0.0; LAYERS]);
    Ok(())
}

#[test]
fn a_forward_may_write_its_own_parameters_from_several_threads() {
    let state = weights(1.0).weights.remove(0);
    let net = nn::Sequential::new().add(nn::Lambda::new(move |x| state.set_data(&state.data()?).map(|()| x.clone())));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..200).for_each(|_| assert_eq!(read(&net.forward(&one()).unwrap()), [1.0])));
        }
    });
}

#[test]
fn a_new_length_holds_up_no_other_call() -> Result<()> {
    let (barrier, traces) = (Arc::new(Barrier::new(2)), Arc::new(AtomicUsize::new(0)));
    let (meeting, count) = (barrier.clone(), traces.clone());
    let net = nn::Lambda::new(move |x| {
        count.fetch_add(1, Ordering::Relaxed);
        if x.shape()[0] == 3 {
            meeting.wait();
            meeting.wait();
        }
        x.sum()
    });
    let net = net.hybridize();
    let sum = |len: usize| net.forward(&NDArray::ones([len], CPU)?).to_scalar::<f32>();
    sum(1)?;
    std::thread::scope(|scope| {
        let tracing = [(); 2].map(|()| scope.spawn(|| sum(3)));
        barrier.wait();
        let (known, new) = (sum(1), sum(2));
        barrier.wait();
        assert_eq!([known?, new?], [1.0, 2.0]);
        assert_eq!(tracing.map(|thread| thread.join().unwrap().unwrap()), [3.0; 2]);
        assert_eq!(traces.load(Ordering::Relaxed), 3);
        Ok(())
    })
}
