//! Imperative inference keeps a layer's weights packed, for as long as they do not change.

use mxrs_gluon::prelude::*;
use mxrs_storage::Pool;

use crate::common::*;

/// Layers that keep their weights so, each with an input's shape.
fn layers() -> [(Box<dyn Block>, Vec<usize>); 6] {
    [
        (Box::new(nn::Conv2D::new(32, 3).padding(1)), vec![2, 16, 12, 12]),
        (Box::new(nn::Conv2D::new(24, 1)), vec![1, 20, 5, 5]),
        (Box::new(nn::Conv2D::new(8, 3).groups(8)), vec![2, 8, 6, 6]),
        (Box::new(nn::Conv1D::new(6, 4).strides(2)), vec![2, 3, 11]),
        (Box::new(rnn::Lstm::new(20).num_layers(2).bidirectional(true)), vec![3, 2, 7]),
        (Box::new(rnn::Gru::new(9)), vec![5, 20, 4]),
    ]
}

#[test]
fn inference_gives_the_answer_of_a_recorded_call_after_every_change() -> Result<()> {
    for (layer, shape) in layers() {
        layer.initialize(Scattered(0), CPU)?;
        let (x, mut before) = (scattered(shape), Vec::new());
        for (name, parameter) in layer.parameters().iter() {
            layer.forward(&x)?;
            parameter.data()?.slice(0..1)?.fill(0.25)?;
            let answer = read(&layer.forward(&x)?);
            assert_eq!(answer, read(&autograd::record(|| layer.forward(&x))?), "after a change of {name}");
            assert_ne!(answer, std::mem::replace(&mut before, answer.clone()), "{name} had no effect");
        }
    }
    Ok(())
}

#[test]
fn the_packed_weights_are_made_once_and_go_with_the_layer() -> Result<()> {
    let (_turn, unshared) = (waiting_turn(), Context::cpu(61));
    let live = || {
        wait_all().unwrap();
        Pool::of(unshared).stats().live
    };
    for (layer, shape) in layers() {
        layer.initialize(Scattered(0), unshared)?;
        let x = scattered(shape).as_in_context(unshared)?;
        autograd::record(|| layer.forward(&x))?;
        let unpacked = live();
        let after_calls = [(); 3].map(|()| layer.forward(&x).map(drop).map(|()| live()).unwrap());
        assert!(after_calls[0] > unpacked && after_calls == [after_calls[0]; 3], "{unpacked}, then {after_calls:?}");
        drop((layer, x));
        assert_eq!(live(), 0);
    }
    Ok(())
}
