//! Tracing, and the cache of plans.

use std::cell::{Cell, RefCell};

use mxrs_autograd::internal::Variable;
use mxrs_autograd::{CachedOp, Context, GradReq, NDArray, Result, op};
use mxrs_autograd::{pause, predict_mode, record, train_mode};

use crate::common::*;

fn drop_all(x: &NDArray) -> Result<NDArray> {
    x.apply(op::Dropout::new().p(1.0), &[])
}

#[test]
fn a_mode_that_is_set_inside_the_function_holds() {
    let _random = own_random_numbers();
    both_ways(|cache| {
        let forward = |x: &NDArray| {
            let parts = [drop_all(x)?, predict_mode(|| drop_all(x))?, train_mode(|| drop_all(x))?];
            NDArray::concat(&parts.each_ref(), 0)
        };
        let x = leaf(&[2.0]);
        assert_eq!(read(&call(cache, &x, forward).unwrap()), [2.0, 2.0, 0.0]);
        let y = record(|| call(cache, &x, forward)).unwrap();
        y.backward().unwrap();
        assert_eq!((read(&y), grad(&x)), (vec![0.0, 2.0, 0.0], vec![1.0]));
    });
}

#[test]
fn a_paused_part_passes_no_gradient_and_leaves_its_weights_alone() {
    both_ways(|cache| {
        let (x, weight) = (leaf(&[2.0]), leaf(&[5.0]));
        weight.grad().unwrap().fill(7.0).unwrap();
        record(|| call(cache, &x, |x| x * pause(|| x * &weight)?)).unwrap().backward().unwrap();
        assert_eq!([grad(&x), grad(&weight)], [[10.0], [7.0]]);
    });
}

#[test]
fn each_call_draws_a_new_mask_and_its_gradient_uses_it() -> Result<()> {
    let (_random, cache, x) = (own_random_numbers(), CachedOp::new(true), leaf(&[1.0; 64]));
    let dropped = || record(|| call(Some(&cache), &x, |x| x.apply(op::Dropout::new(), &[])));
    let (first, second) = (dropped()?, dropped()?);
    assert_ne!(read(&first), read(&second));
    for y in [first, second] {
        y.backward()?;
        assert_eq!(grad(&x), read(&y));
    }
    Ok(())
}

#[test]
fn values_cannot_be_read_written_or_moved_in_a_trace() {
    let (cache, x) = (CachedOp::default(), vector(&[1.0]));
    let traced = |forward: &dyn Fn(&NDArray) -> Result<NDArray>| call(Some(&cache), &x, forward);
    assert_fails(traced(&|x| x * x.to_scalar::<f64>()?), &["hybridized", "read"]);
    assert_fails(traced(&|y| x.fill(0.0).map(|()| y.clone())), &["hybridized", "overwrite"]);
    assert_fails(traced(&|x| x.as_in_context(Context::cpu(1))), &["cpu(0)", "cpu(1)"]);
    assert_eq!((read(&traced(&|x| x + 1.0).unwrap()), cache.plans().len()), (vec![2.0], 1));
}

#[test]
fn a_stand_in_is_useless_after_its_trace() {
    let (x, kept) = (vector(&[1.0]), RefCell::new(None));
    call(Some(&CachedOp::default()), &x, |x| Ok(kept.borrow_mut().insert(x.square()?).clone())).unwrap();
    let kept = kept.into_inner().unwrap();
    assert_fails(kept.to_vec::<f64>(), &["no values"]);
    assert_fails(call(Some(&CachedOp::default()), &x, |x| x + &kept), &["earlier call"]);
}

#[test]
fn a_plan_follows_its_variables() -> Result<()> {
    let (cache, x, weight) = (CachedOp::default(), vector(&[2.0]), Variable::new());
    let scaled = || record(|| call(Some(&cache), &x, |x| x * weight.get().unwrap()));
    for values in [&[3.0][..], &[4.0], &[5.0, 6.0]] {
        weight.set(Some(vector(values)));
        assert_eq!(read(&scaled()?), values.iter().map(|value| 2.0 * value).collect::<Vec<_>>());
    }
    assert_eq!(cache.plans().len(), 2);
    weight.get().unwrap().attach_grad(GradReq::Write)?;
    scaled()?.backward()?;
    assert_eq!(grad(&weight.get().unwrap()), [2.0, 2.0]);
    Ok(())
}

#[test]
fn a_function_can_be_applied_to_its_own_output() -> Result<()> {
    let (cache, x, weight) = (CachedOp::new(true), leaf(&[2.0]), leaf(&[3.0]));
    let step = |x: NDArray, _| call(Some(&cache), &x, |x| (x + 0.0)? * &weight);
    record(|| (0..3).try_fold(x.clone(), step))?.backward()?;
    assert_eq!([grad(&x), grad(&weight)], [[27.0], [54.0]]);
    Ok(())
}

#[test]
fn nested_caches_become_one_plan() -> Result<()> {
    let (outer, inner) = (CachedOp::default(), CachedOp::default());
    let y = call(Some(&outer), &vector(&[3.0]), |x| call(Some(&inner), x, NDArray::square)? + 1.0)?;
    assert_eq!((read(&y), outer.plans().len(), inner.plans().len()), (vec![10.0], 1, 0));
    Ok(())
}

#[test]
fn the_plan_that_has_gone_unused_longest_makes_room() {
    let (cache, traces) = (CachedOp::default(), Cell::new(0));
    let is_traced = |len: usize| {
        let (before, counted) = (traces.get(), |x: &NDArray| x.sum().inspect(|_| traces.set(traces.get() + 1)));
        assert_eq!(read(&call(Some(&cache), &vector(&vec![1.0; len]), counted).unwrap()), [len as f64]);
        traces.get() > before
    };
    assert!((1..=CachedOp::CAPACITY).all(is_traced));
    assert_eq!([1, CachedOp::CAPACITY + 1, 1, 2].map(is_traced), [false, true, false, true]);
    assert_eq!(cache.plans().len(), CachedOp::CAPACITY);
}
