//! A normalisation gives the same for finite values of any size.

use mxrs_ops::{Array, Op};
use mxrs_storage::DType;

use crate::common::*;

const SHAPE: &[usize] = &[3, 4, 5, 2];

const NORMALISATIONS: &[&str] = &[
    "BatchNorm fix_gamma=False eps=1e-30",
    "BatchNorm axis=3 eps=1e-30",
    "LayerNorm eps=1e-30 axis=2",
    "GroupNorm num_groups=2 eps=1e-30",
    "InstanceNorm eps=1e-30",
    "L2Normalization eps=1e-30",
    "L2Normalization mode=channel eps=1e-30",
    "LRN nsize=3 alpha=1 beta=0.5 knorm=1e-30",
];

/// The largest power of two of each type, and some on the way there.
const SIZES: &[(DType, i32)] =
    &[(DType::F32, 63), (DType::F32, 67), (DType::F32, 100), (DType::F32, 128), (DType::F64, 520), (DType::F64, 1023)];

fn inputs(op: &Op, values: &[f64], dtype: DType) -> Vec<Array> {
    let weights = op.weight_shapes(&SHAPE.into()).unwrap().into_iter().enumerate();
    let weights = weights.map(|(seed, shape)| call("_plus_scalar scalar=1.5", &[&scattered(&shape, seed)]));
    [array(values, SHAPE)].into_iter().chain(weights).map(|input| cast(&input, dtype)).collect()
}

#[test]
fn scaling_the_input_changes_neither_the_output_nor_the_weights_gradients() {
    let mixed = read(&scattered(SHAPE, 0));
    // Distances from the mean of these overflow too.
    let lopsided: Vec<_> = mixed.iter().map(|value| if *value > -0.7 { 0.9 + value / 16.0 } else { *value }).collect();
    for (text, values) in NORMALISATIONS.iter().flat_map(|text| [(text, &mixed), (text, &lopsided)]) {
        for &(dtype, power) in SIZES {
            let (op, factor) = (parse(text), 2f64.powi(power));
            let [usual, huge] = [1.0, factor].map(|factor| {
                let inputs = inputs(&op, &values.iter().map(|value| value * factor).collect::<Vec<_>>(), dtype);
                let outputs = forward(&op, &inputs).unwrap();
                let gradients = backward(&op, &inputs, &outputs, &[cast(&scattered(SHAPE, 7), dtype)]).unwrap();
                assert!(inputs.iter().flat_map(read).all(f64::is_finite), "{text} leaves a state infinite");
                (read(&outputs[0]), gradients.iter().flatten().map(read).collect::<Vec<_>>())
            });
            assert_close((text, dtype, power), &huge.0, &usual.0, 1e-4);
            assert_close((text, dtype, power), &huge.1[1..].concat(), &usual.1[1..].concat(), 1e-4);
            // The input's gradient shrinks as the input grows, so it is lost once the norms are past the largest number.
            if power <= 100 && op.name() != "LRN" {
                let restored: Vec<_> = huge.1[0].iter().map(|value| value * factor).collect();
                assert_close((text, dtype, power), &restored, &usual.1[0], 1e-3);
            }
            assert!(huge.1[0].iter().all(|value| value.is_finite()), "{text} {dtype} {power}");
        }
    }
}

#[test]
fn a_huge_sample_leaves_the_others_alone() {
    let usual = read(&scattered(SHAPE, 0));
    let (first, rest) = usual.split_at(usual.len() / SHAPE[0]);
    let one_huge: Vec<_> = first.iter().map(|value| value * 2f64.powi(90)).chain(rest.iter().copied()).collect();
    for text in NORMALISATIONS.iter().filter(|text| !text.starts_with("BatchNorm")) {
        let output = |values| read(&forward(&parse(text), &inputs(&parse(text), values, DType::F32)).unwrap()[0]);
        assert_close(text, &output(&one_huge), &output(&usual), 1e-5);
    }
}

#[test]
fn equal_huge_values_are_centred_to_zero() {
    for text in ["BatchNorm", "LayerNorm", "InstanceNorm"] {
        for (dtype, value) in [(DType::F32, f32::MIN.into()), (DType::F64, f64::MAX)] {
            let output = |value| {
                let inputs = inputs(&parse(text), &vec![value; SHAPE.iter().product()], dtype);
                read(&forward(&parse(text), &inputs).unwrap()[0])
            };
            assert_close((text, dtype), &output(value), &output(0.0), 1e-6);
        }
    }
}
