use std::cell::Cell;
use std::sync::Arc;

use mxrs_base::optimizer::Formula;
use mxrs_engine::Access;
use mxrs_ops::launch::Launch;
use mxrs_ops::{Array, Error, Op, op};
use mxrs_storage::{Context, DType, Pool};

use crate::common::*;

#[test]
fn views_share_memory_and_copies_do_not() {
    let x = counting(&[3, 2]);
    let views = [x.reshape([6]).unwrap(), call("Reshape shape=(2,3)", &[&x]), call("Flatten", &[&x])];
    let copies = [call("_copy", &[&x]), x.copy_to(Context::cpu(1)).unwrap()];
    x.slice(1..3).unwrap().slice(0..1).unwrap().fill(9.0).unwrap();
    views.iter().for_each(|view| assert_eq!(read(view), [0.0, 1.0, 9.0, 9.0, 4.0, 5.0]));
    copies.iter().for_each(|copy| assert_eq!(read(copy), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]));
}

#[test]
fn an_array_that_is_read_and_written_is_read_as_it_was() {
    let x = vector(&[1.0, 2.0, 3.0]);
    x.accumulate(&x).unwrap();
    assert_eq!(read(&x), [2.0, 4.0, 6.0]);
    x.slice(1..3).unwrap().assign(&x.slice(0..2).unwrap()).unwrap();
    assert_eq!(read(&x), [2.0, 2.0, 4.0]);
}

#[test]
fn work_in_the_background_keeps_its_order() {
    let (x, one) = (full(&[50_000], 0.0), full(&[50_000], 1.0));
    let step = |_| {
        x.accumulate(&one).unwrap();
        call("mean", &[&x])
    };
    let means: Vec<_> = (0..5).map(step).collect();
    assert_eq!(means.iter().flat_map(read).collect::<Vec<_>>(), [1.0, 2.0, 3.0, 4.0, 5.0]);
}

/// The output of a job that read `source` and failed.
fn poisoned(source: &Array) -> Array {
    let (output, mut launch) = (full(source.shape(), 0.0), Launch::new("doomed"));
    launch.read(source);
    launch.write(&output, Access::Write);
    launch.push(|_, _| Err(Error::Invalid("no luck".into()))).unwrap();
    output
}

#[test]
fn a_failure_poisons_only_what_follows_from_it_until_that_is_overwritten() {
    let good = vector(&[1.0, 2.0]);
    let bad = poisoned(&good);
    assert_eq!(call("elemwise_add", &[&good, &bad]).wait().unwrap_err().to_string(), "doomed failed: no luck");
    assert_eq!(read(&call("square", &[&good])), [1.0, 4.0]);
    bad.slice(0..1).unwrap().fill(0.0).unwrap();
    assert!(bad.wait().is_err());
    bad.assign(&good).unwrap();
    assert_eq!(read(&bad), [1.0, 2.0]);
}

#[test]
fn a_weight_survives_a_poisoned_gradient_but_a_sum_does_not() {
    let (weight, momentum) = (vector(&[1.0, 2.0]), vector(&[3.0, 4.0]));
    let gradient = poisoned(&weight);
    Op::from(op::OptimizerStep::new(Formula::Sgd { momentum: Some(0.9) }, 0.1))
        .invoke(&[&gradient, &weight, &momentum])
        .unwrap();
    assert_eq!([read(&weight), read(&momentum)], [[1.0, 2.0], [3.0, 4.0]]);
    weight.accumulate(&gradient).unwrap();
    assert!(weight.wait().is_err());
}

#[test]
fn a_label_out_of_range_fails_the_gradient_alone() {
    let (op, inputs) = (parse("SoftmaxOutput"), [full(&[1, 2], 0.0), vector(&[7.0])]);
    let outputs = forward(&op, &inputs).unwrap();
    let gradient = backward(&op, &inputs, &outputs, &outputs).unwrap().remove(0).unwrap();
    assert!(gradient.wait().unwrap_err().to_string().contains("label 7"));
    assert_eq!(read(&outputs[0]), [0.5, 0.5]);
}

#[test]
fn a_derived_array_is_kept_until_a_source_is_written() {
    let (a, b, made, recipe) = (vector(&[1.0]), vector(&[2.0]), Cell::new(0), Arc::new("add"));
    let sum = || {
        let make = || {
            made.set(made.get() + 1);
            parse("elemwise_add").invoke(&[&a, &b])
        };
        (read(&Array::derived(&[&a, &b], &recipe, make).unwrap()[0])[0], made.get())
    };
    assert_eq!([sum(), sum()], [(3.0, 1); 2]);
    a.reshape([1, 1]).unwrap().fill(5.0).unwrap();
    assert_eq!([sum(), sum()], [(7.0, 2); 2]);
    b.accumulate(&a).unwrap();
    assert_eq!([sum(), sum()], [(12.0, 3); 2]);
}

#[test]
fn views_that_start_together_derive_apart() {
    let (x, recipe) = (vector(&[1.0, 2.0, 3.0]), Arc::new("sum"));
    let sum = |view: Array| read(&Array::derived(&[&view], &recipe, || parse("sum").invoke(&[&view])).unwrap()[0]);
    assert_eq!([sum(x.slice(0..2).unwrap()), sum(x)], [[3.0], [6.0]]);
}

#[test]
fn a_derived_view_does_not_keep_its_source_alive() {
    let unshared = Context::cpu(77);
    let x = Array::empty([4], DType::F32, unshared).unwrap();
    Array::derived(&[&x], &Arc::new("reshape"), || Ok(vec![x.reshape([2, 2])?])).unwrap();
    drop(x);
    assert_eq!(Pool::of(unshared).stats().live, 0);
}
