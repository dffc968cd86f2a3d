//! What holds only for the layers.

use mxrs_ops::operator::Slot;
use mxrs_ops::{Array, Op};
use mxrs_storage::DType;

use crate::cases::{self, inputs_of};
use crate::common::*;
use crate::gradients::assert_gradients_are_derivatives;

/// Calls `check` on each step of an operator's gradient that only that rule can make, with the step's operands.
fn for_private_steps(op: &Op, inputs: &[Array], check: impl Fn(&Op, &[Array])) {
    let outputs = forward(op, inputs).unwrap();
    let [input_specs, output_specs] = [inputs, &outputs].map(|all| all.iter().map(Array::spec).collect::<Vec<_>>());
    let gradient = op.differentiate(&input_specs, &output_specs, &vec![true; inputs.len()]).unwrap();
    let fetch = |_: &mut (), slot| {
        Ok(match slot {
            Slot::Input(index) => inputs[index].clone(),
            Slot::Output(index) => outputs[index].clone(),
            _ => scattered(outputs[0].shape(), 5),
        })
    };
    let apply = |_: &mut (), step: &Op, operands: &[Array]| {
        if step.name().ends_with("_gradient") {
            check(step, operands);
        }
        forward(step, operands)
    };
    gradient.replay(&mut (), fetch, apply).unwrap();
}

#[test]
fn the_gradients_of_linear_layers_and_leaky_relus_are_differentiable() {
    let _random = own_random_numbers();
    for (text, shapes) in cases::differentiable() {
        let op = parse(text);
        if ["FullyConnected", "Convolution", "Deconvolution", "LeakyReLU", "Pad"].contains(&op.name())
            || text.contains("=avg")
        {
            for_private_steps(&op, &inputs_of(&op, shapes), assert_gradients_are_derivatives);
        }
    }
}

#[test]
fn padding_and_resizing_give_mxnets_lines() {
    let cases: &[(&str, &[f64])] = &[
        ("Pad mode=constant pad_width=(0,0,0,0,0,0,2,1) constant_value=9", &[9.0, 9.0, 0.0, 1.0, 2.0, 3.0, 9.0]),
        ("Pad mode=edge pad_width=(0,0,0,0,0,0,2,1)", &[0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 3.0]),
        ("Pad mode=reflect pad_width=(0,0,0,0,0,0,2,3)", &[2.0, 1.0, 0.0, 1.0, 2.0, 3.0, 2.0, 1.0, 0.0]),
        ("Crop num_args=1 h_w=(1,1) center_crop=True", &[1.0]),
        ("UpSampling scale=1 sample_type=nearest num_args=1", &[0.0, 1.0, 2.0, 3.0]),
        ("_contrib_AdaptiveAvgPooling2D output_size=(1,3)", &[0.5, 1.5, 2.5]),
        ("_contrib_BilinearResize2D width=6", &[0.0, 0.6, 1.2, 1.8, 2.4, 3.0]),
        ("_contrib_BilinearResize2D width=6 align_corners=False", &[0.0, 0.5, 7.0 / 6.0, 11.0 / 6.0, 2.5, 3.0]),
        ("_contrib_BilinearResize2D mode=to_odd_down", &[0.0, 1.5, 3.0]),
    ];
    for (text, expected) in cases {
        assert_close(text, &read(&call(text, &[&counting(&[1, 1, 1, 4])])), expected, 1e-12);
    }
}

#[test]
fn a_ramp_that_is_blown_up_stays_a_ramp() {
    let large = read(&call("_contrib_BilinearResize2D height=201 width=301", &[&counting(&[1, 2, 3, 4])]));
    let ramp = |at: usize| (at / (201 * 301) * 12) as f64 + (at / 301 % 201) as f64 * 0.04 + (at % 301) as f64 * 0.01;
    assert_close("ramp", &large, &Vec::from_iter((0..2 * 201 * 301).map(ramp)), 1e-5);
}

#[test]
fn pooling_by_the_convention_same_hangs_over_the_end() {
    let pool = |more: &str| read(&call(&format!("Pooling pooling_convention=same {more}"), &[&counting(&[1, 1, 7])]));
    assert_eq!(pool("kernel=(3,) stride=(2,) pad=(0,0,0)"), [2.0, 4.0, 6.0, 6.0]);
    assert_close("avg", &pool("kernel=(4,) pool_type=avg"), &[1.5, 2.5, 3.5, 4.5, 5.0, 5.5, 6.0], 1e-12);
}

#[test]
fn a_softmax_gives_zero_past_its_length() {
    let lengths = cast(&vector(&[0.0, 2.0, 9.0]), DType::I32);
    let y = call("softmax use_length=True dtype=float32", &[&full(&[3, 4], 7.0), &lengths]);
    assert_eq!(y.to_vec::<f32>().unwrap(), [[0.0; 4], [0.5, 0.5, 0.0, 0.0], [0.25; 4]].concat());
}

/// Rows that are many and rows that are long take several tasks, and several moves of their sums into f64.
#[test]
fn normalisations_stay_accurate_far_from_zero() {
    let cases: [(&str, &[usize], usize); 3] =
        [("LayerNorm", &[700, 37], 37), ("InstanceNorm", &[400, 2, 21], 2), ("GroupNorm", &[3, 2, 4001], 1)];
    for (text, shape, weights) in cases {
        let results = |mean: f64, dtype| {
            let x = call(&format!("_plus_scalar scalar={mean}"), &[&scattered(shape, 0)]);
            let inputs = [x, scattered(&[weights], 1), scattered(&[weights], 2)].map(|input| cast(&input, dtype));
            let outputs = forward(&parse(text), &inputs).unwrap();
            let gradients = backward(&parse(text), &inputs, &outputs, &[cast(&scattered(shape, 3), dtype)]).unwrap();
            outputs.iter().chain(gradients.iter().flatten()).flat_map(read).collect::<Vec<_>>()
        };
        assert_close(text, &results(30_000.0, DType::F32), &results(0.0, DType::F64), 1e-5);
    }
}

#[test]
fn rrelu_draws_its_slopes_only_in_training() {
    let (_random, x) = (own_random_numbers(), full(&[64], -1.0));
    let op = parse("LeakyReLU act_type=rrelu lower_bound=0.25 upper_bound=0.75");
    let [trained, predicted] = [true, false].map(|training| read(&op.in_mode(training).invoke(&[&x]).unwrap()[0]));
    assert!(trained.iter().all(|y| (-0.75..=-0.25).contains(y)) && trained[0] != trained[1]);
    assert_eq!(predicted, [-0.5; 64]);
}

#[test]
fn loss_heads_give_mxnets_gradients() {
    let (x, classes) = (array(&[-1.0, 0.25, 2.0, 0.5, 0.0, 3.0], &[2, 3]), vector(&[1.0, 2.0]));
    let cases: &[(&str, &[&Array], [f64; 6])] = &[
        ("LinearRegressionOutput grad_scale=3", &[&x, &full(&[2, 3], 1.0)], [-2.0, -0.75, 1.0, -0.5, -1.0, 2.0]),
        ("LogisticRegressionOutput grad_scale=3", &[&full(&[2, 3], 0.0), &x], [1.5, 0.25, -1.5, 0.0, 0.5, -2.5]),
        ("MAERegressionOutput grad_scale=3", &[&x, &full(&[2, 3], 0.0)], [-1.0, 1.0, 1.0, 1.0, -1.0, 1.0]),
        ("make_loss", &[&x], [1.0; 6]),
        ("MakeLoss normalization=batch", &[&x], [0.5; 6]),
        ("MakeLoss normalization=batch grad_scale=6", &[&x.reshape([2, 3, 1]).unwrap()], [1.0; 6]),
        ("MakeLoss normalization=valid valid_thresh=0.25 grad_scale=6", &[&x], [2.0; 6]),
        ("SVMOutput", &[&x, &classes], [0.0, -1.5, 6.0, 3.0, 2.0, 0.0]),
        ("SVMOutput use_linear=True regularization_coefficient=2", &[&x, &classes], [0.0, -2.0, 2.0, 2.0, 2.0, 0.0]),
    ];
    for (text, inputs, expected) in cases {
        assert_close(text, &slope(&parse(text), &inputs.iter().copied().cloned().collect::<Vec<_>>()), expected, 1e-12);
    }
}
