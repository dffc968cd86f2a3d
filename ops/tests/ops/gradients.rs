use mxrs_base::optimizer::Formula;
use mxrs_ops::operator::Slot;
use mxrs_ops::{Array, Op, op, random};
use mxrs_storage::DType;

use crate::cases::{self, inputs_of};
use crate::common::*;

const STEP: f64 = 1e-6;

pub fn assert_gradients_are_derivatives(op: &Op, inputs: &[Array]) {
    let run = |inputs: &[Array]| {
        random::seed(1);
        forward(op, inputs).unwrap()
    };
    let outputs = run(inputs);
    // BatchNorm's statistics are outputs too, but as in MXNet nothing passes back through them.
    let differentiated = if op.ports().state_count > 0 { 1 } else { op.ports().output_count };
    let heads: Vec<_> = (0..outputs.len()).map(|index| scattered(outputs[index].shape(), 9 + index)).collect();
    let gradients = backward(op, inputs, &outputs, &heads).unwrap();
    let weights: Vec<_> = heads[..differentiated].iter().flat_map(read).collect();
    for (index, gradient) in gradients.iter().enumerate().take(inputs.len() - op.ports().state_count) {
        let input = &inputs[index];
        let loss = |at: usize, step: f64| {
            let (mut values, mut inputs) = (read(input), inputs.to_vec());
            values[at] += step;
            inputs[index] = array(&values, input.shape());
            run(&inputs).iter().flat_map(read).zip(&weights).map(|(y, weight)| y * weight).sum::<f64>()
        };
        let differences: Vec<_> =
            (0..input.spec().size()).map(|at| (loss(at, STEP) - loss(at, -STEP)) / (2.0 * STEP)).collect();
        let gradient = gradient.clone().unwrap_or_else(|| full(input.shape(), 0.0));
        assert_eq!(gradient.spec(), input.spec(), "{op:?}");
        assert_close((op, index), &read(&gradient), &differences, 1e-7);
    }
}

#[test]
fn gradients_equal_finite_differences_in_both_modes() {
    let _random = own_random_numbers();
    for (text, shapes) in cases::differentiable() {
        for training in [true, false] {
            let op = parse(text).in_mode(training);
            assert_gradients_are_derivatives(&op, &inputs_of(&op, shapes));
        }
    }
}

#[test]
fn block_grad_passes_nothing_back() {
    let (op, inputs) = (parse("BlockGrad"), [vector(&[1.0, 2.0])]);
    let outputs = forward(&op, &inputs).unwrap();
    assert_eq!(read(&outputs[0]), [1.0, 2.0]);
    assert!(backward(&op, &inputs, &outputs, &inputs).unwrap()[0].is_none());
}

#[test]
fn a_missing_gradient_is_an_error() {
    let x = full(&[2], 1.0);
    let error = Op::from(op::OptimizerStep::new(Formula::Sgd { momentum: None }, 0.1))
        .differentiate(&[x.spec(); 2], &[], &[true; 2])
        .unwrap_err();
    assert!(error.to_string().contains("optimizer_step: it has no gradient"), "{error}");
}

#[test]
fn a_rule_reads_only_what_the_wanted_gradients_need() {
    let x = full(&[2], 1.0);
    let gradient = parse("elemwise_mul").differentiate(&[x.spec(); 2], &[x.spec()], &[true, false]).unwrap();
    assert_eq!(
        [Slot::Input(0), Slot::Input(1), Slot::Output(0)].map(|slot| gradient.reads(slot)),
        [false, true, false]
    );
    assert_eq!([gradient.reaches(0), gradient.reaches(1)], [true, false]);
}

#[test]
fn integer_gradients_are_gated_by_integer_values() {
    for dtype in [DType::I8, DType::I32, DType::I64] {
        let inputs = [cast(&vector(&[-3.0, 1.0, 5.0]), dtype)];
        assert_eq!(slope(&parse("relu"), &inputs), [0.0, 1.0, 1.0]);
        assert_eq!(slope(&parse("clip a_min=-4 a_max=2"), &inputs), [1.0, 1.0, 0.0]);
    }
}

#[test]
fn likelihoods_have_gradients() {
    let positive = |shape: &[usize], seed| call("_plus_scalar scalar=1.5", &[&scattered(shape, seed)]);
    let halved = |shape: &[usize], seed| call("_mul_scalar scalar=0.25", &[&positive(shape, seed)]);
    for name in ["gamma", "negative_binomial", "generalized_negative_binomial"] {
        let inputs = [positive(&[2, 3], 0), positive(&[2], 1), halved(&[2], 2)];
        assert_gradients_are_derivatives(&parse(&format!("_random_pdf_{name}")), &inputs);
    }
    assert_gradients_are_derivatives(&parse("_random_pdf_dirichlet"), &[halved(&[2, 3], 0), positive(&[3], 1)]);
}

#[test]
fn a_hawkes_process_has_gradients_for_its_rates() {
    let positive = |shape: &[usize], seed| call("_plus_scalar scalar=1.5", &[&scattered(shape, seed)]);
    let marks = cast(&array(&[0.0, 1.0, 0.0], &[1, 3]), DType::I32);
    let rates = [positive(&[1, 2], 0), positive(&[2], 1), positive(&[2], 2), positive(&[1, 2], 3)];
    let inputs = [&rates[..], &[positive(&[1, 3], 4), marks, vector(&[3.0]), vector(&[9.0])]].concat();
    let op = parse("_contrib_hawkesll");
    let outputs = forward(&op, &inputs).unwrap();
    let gradients = backward(&op, &inputs, &outputs, &[vector(&[1.0]), full(&[1, 2], 0.0)]).unwrap();
    for (index, rate) in rates.iter().enumerate() {
        let moved = |step: f64| {
            let mut inputs = inputs.clone();
            inputs[index] = call(&format!("_plus_scalar scalar={step}"), &[rate]);
            read(&forward(&op, &inputs).unwrap()[0])[0]
        };
        let total = read(gradients[index].as_ref().unwrap()).iter().sum();
        assert_close(index, &[total], &[(moved(STEP) - moved(-STEP)) / (2.0 * STEP)], 1e-7);
    }
}
