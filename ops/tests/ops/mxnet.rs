//! Corners of the operators' behaviour. The expected values are MXNet 1.9.1's.

use mxrs_base::optimizer::{Formula, Moments};
use mxrs_ops::{Op, op};
use mxrs_storage::{DType, Shape};

use crate::common::*;

/// The weight and then its states, after two steps.
fn after_two_steps(op: impl Into<Op>, dtype: DType) -> Vec<f64> {
    let op = op.into();
    let start = |index| cast(&vector(if index == 1 { &[1.0, -2.0, 3.0] } else { &[0.0; 3] }), dtype);
    let mut inputs: Vec<_> = (0..op.ports().input_count).map(start).collect();
    for gradient in [[1.0, -8.0, 0.5], [-3.0, 2.0, 6.0]] {
        inputs[0] = cast(&vector(&gradient), dtype);
        assert!(forward(&op, &inputs).unwrap().is_empty());
    }
    inputs[1..].iter().flat_map(read).collect()
}

#[test]
fn optimizers_decay_rescale_and_clip() {
    let step = |formula, clip| op::OptimizerStep::new(formula, 0.1).wd(0.2).rescale_grad(0.5).clip_gradient(clip);
    let sgd = |momentum, clip| step(Formula::Sgd { momentum }, clip);
    let adam = |clip| step(Formula::Adam(Moments { beta1: 0.8, beta2: 0.9, epsilon: 1e-3 }), clip);
    let cases: [(Op, &[f64]); 6] = [
        (sgd(None, None).into(), &[1.0614, -1.6288, 2.5567]),
        (sgd(None, Some(1.5)).into(), &[1.0614, -1.8738, 2.7067]),
        (sgd(Some(0.9), None).into(), &[0.9984, -1.2328, 2.4802, 0.0684, 0.3272, -0.4348]),
        (sgd(Some(0.9), Some(1.5)).into(), &[0.9984, -1.7028, 2.6302, 0.0684, 0.1072, -0.2848]),
        (
            adam(None).into(),
            &[0.9693267, -1.893249, 2.86365, -0.1505184, -0.581472, 0.8534795, 0.2163899, 1.779933, 1.351968],
        ),
        (
            adam(Some(1.5)).into(),
            &[0.9693267, -1.912958, 2.856179, -0.1505184, -0.1174755, 0.436, 0.2163899, 0.2400307, 0.2900251],
        ),
    ];
    for (op, expected) in cases {
        for (dtype, tolerance) in [(DType::F16, 2e-3), (DType::F32, 1e-6), (DType::F64, 1e-6)] {
            assert_close((&op, dtype), &after_two_steps(&op, dtype), expected, tolerance);
        }
    }
}

#[test]
fn softmax_output_infers_its_label() {
    let cases: [(&str, &[usize], &[usize]); 5] = [
        ("SoftmaxOutput", &[2, 4], &[2]),
        ("SoftmaxOutput", &[2, 4, 3], &[2, 4]),
        ("SoftmaxOutput preserve_shape=1", &[2, 4, 3, 5], &[2, 4, 3]),
        ("SoftmaxOutput multi_output=1", &[2, 4], &[2, 1]),
        ("SoftmaxOutput multi_output=1", &[2, 4, 3, 5], &[2, 15]),
    ];
    for (text, data, label) in cases {
        assert_eq!(parse(text).weight_shapes(&data.into()).unwrap(), [Shape::from(label)], "{text}");
    }
}

/// The gradient where every class is equally likely.
fn loss_gradient(attributes: &str, data: &[usize], (labels, shape): (&[f64], &[usize])) -> Vec<f64> {
    slope(&parse(&format!("SoftmaxOutput {attributes}")), &[full(data, 0.0), array(labels, shape)])
}

#[test]
fn softmax_output_normalises_and_ignores() {
    let (three, four) = ((&[0.0, 1.0, 1.0][..], &[3][..]), (&[0.0, 1.0, 1.0, 1.0][..], &[2, 2][..]));
    // Each element's sign, doubled where the label is the ignored one, and its divisor under each normalisation.
    let cases: [(&str, &[usize], _, &[i8], _); 3] = [
        ("multi_output=0", &[3, 2], three, &[-2, 2, 1, -1, 1, -1], [2.0, 6.0, 4.0]),
        ("multi_output=1", &[2, 2, 2], four, &[-2, 1, 2, -1, 1, 1, -1, -1], [4.0, 8.0, 6.0]),
        ("preserve_shape=1", &[2, 2, 2], four, &[-2, 2, 1, -1, 1, -1, 1, -1], [2.0, 8.0, 6.0]),
    ];
    for (form, data, labels, signs, divisors) in cases {
        for (normalization, divisor) in ["null", "batch", "valid"].into_iter().zip(divisors) {
            for ignores in [false, true] {
                let attributes = format!("{form} normalization={normalization} ignore_label=0 use_ignore={ignores}");
                let expected = |sign: &i8| f64::from(if ignores { sign % 2 } else { sign.signum() }) / divisor;
                let expected: Vec<_> = signs.iter().map(expected).collect();
                assert_close(&attributes, &loss_gradient(&attributes, data, labels), &expected, 1e-12);
            }
        }
    }
}

#[test]
fn softmax_output_takes_every_kind_of_label() {
    let smoothed = loss_gradient("smooth_alpha=0.3", &[1, 4], (&[1.0], &[1]));
    assert_close("smoothed", &smoothed, &[0.15, -0.45, 0.15, 0.15], 1e-12);
    let by_position = loss_gradient("smooth_alpha=0.3 multi_output=1", &[1, 4, 1], (&[1.0], &[1, 1]));
    assert_eq!(by_position, [0.25, -0.75, 0.25, 0.25]);
    let chances = (&[0.25, 0.75, 1.0, 0.0][..], &[2, 2][..]);
    assert_eq!(
        loss_gradient("grad_scale=2 normalization=batch smooth_alpha=0.1", &[2, 2], chances),
        [0.5, -0.5, -1.0, 1.0]
    );
    let flattened = loss_gradient("multi_output=0", &[2, 2, 2], (&[1.0, 0.0, 0.0, 1.0], &[2, 2]));
    assert_eq!(flattened, [0.25, -0.75, 0.25, 0.25, -0.75, 0.25, 0.25, 0.25]);
}

#[test]
fn reshape_and_reductions_give_these_shapes() {
    let cases: &[(&str, &[usize])] = &[
        ("Reshape shape=(4,0,2)", &[4, 3, 2]),
        ("Reshape shape=(6,1,-1)", &[6, 1, 4]),
        ("Reshape shape=(-2,1,1)", &[2, 3, 4, 1, 1]),
        ("Reshape shape=(-3,-2)", &[6, 4]),
        ("Reshape shape=(0,-3)", &[2, 12]),
        ("Reshape shape=(-4,1,2,-2)", &[1, 2, 3, 4]),
        ("Reshape shape=(2,-4,-1,3,-2)", &[2, 1, 3, 4]),
        ("Reshape shape=(1,1,1,1,-1)", &[1, 1, 1, 1, 24]),
        ("Reshape shape=(-1,0)", &[8, 3]),
        ("Reshape shape=(-1,0) reverse=1", &[6, 4]),
        ("Reshape shape=(0,-1) reverse=1", &[3, 8]),
        ("Reshape shape=(-1,0,0,0) reverse=1", &[1, 2, 3, 4]),
        ("Reshape shape=(-2,2,-1,-4) reverse=1", &[2, 3, 2, 2]),
        ("Reshape target_shape=(0,4)", &[6, 4]),
        ("Reshape target_shape=(0,0) keep_highest=1", &[2, 12]),
        ("Reshape target_shape=(7,3,0) keep_highest=1", &[2, 3, 4]),
        ("sum exclude=1", &[1]),
        ("sum axis=() exclude=1 keepdims=1", &[1, 1, 1]),
        ("sum axis=1 exclude=1", &[3]),
        ("sum axis=(0,1,2) exclude=1", &[2, 3, 4]),
        ("sum axis=(0,-1) exclude=1 keepdims=1", &[2, 1, 4]),
    ];
    let x = full(&[2, 3, 4], 1.0);
    for &(text, shape) in cases {
        assert_eq!(call(text, &[&x]).shape()[..], *shape, "{text}");
    }
    for codes in ["(-1,-1)", "(-5,)", "(-1,0,0,0)", "(-4,-1,-1,-2)", "(0,0,-4,0,4)", "(-1,2,-4)", "(-3,-2) reverse=1"] {
        assert!(parse(&format!("Reshape shape={codes}")).invoke(&[&x]).is_err(), "{codes}");
    }
}

#[test]
fn pick_clips_or_wraps() {
    let x = counting(&[2, 3]);
    let picked = |text, index| {
        let y = call(text, &[&x, &index]);
        (y.shape().to_vec(), read(&y))
    };
    assert_eq!(picked("pick", vector(&[1.0, 5.0])), (vec![2], vec![1.0, 5.0]));
    assert_eq!(picked("pick", vector(&[-1.0, 1.9])), (vec![2], vec![0.0, 4.0]));
    assert_eq!(picked("pick", array(&[1.0, 2.0], &[2, 1])), (vec![2], vec![1.0, 5.0]));
    assert_eq!(picked("pick mode=wrap", vector(&[-1.0, 4.0])), (vec![2], vec![2.0, 4.0]));
    assert_eq!(picked("pick axis=0 keepdims=1", vector(&[1.0, 0.0, 1.0])), (vec![1, 3], vec![3.0, 1.0, 5.0]));
    assert_eq!(call("pick", &[&counting(&[3]), &vector(&[1.0])]).shape(), [1]);
}

#[test]
fn leaky_functions_and_their_slopes() {
    let cases = [
        ("leaky", [-0.5, -0.125, 0.0, 1.5], [0.25, 0.25, 0.25, 1.0]),
        ("elu", [-0.2161662, -0.09836735, 0.0, 1.5], [0.03383382, 0.1516327, 0.25, 1.0]),
        // Below zero these slopes are the true ones. MXNet's are 0.1608588 and 1.031268, which its own values contradict.
        ("selu", [-1.520167, -0.6917582, 0.0, 1.576051], [0.2379329, 1.066341, 1.758099, 1.050701]),
        ("gelu", [-0.0455001, -0.1542688, 0.0, 1.399789], [-0.08523187, 0.1325049, 0.5, 1.127469]),
    ];
    let x = [vector(&[-2.0, -0.5, 0.0, 1.5])];
    for (name, values, slopes) in cases {
        let op = parse(&format!("LeakyReLU act_type={name}"));
        assert_close(name, &read(&forward(&op, &x).unwrap()[0]), &values, 1e-6);
        assert_close(name, &slope(&op, &x), &slopes, 1e-6);
    }
}

#[test]
fn averages_count_the_padding_unless_told_not_to() {
    let x = array(&[1.0, 2.0, 3.0, 4.0], &[1, 1, 4]);
    for (counted, expected) in [("None", [1.0, 3.0, 2.0]), ("True", [1.0, 3.0, 2.0]), ("False", [1.5, 3.0, 4.0])] {
        let window = "kernel=(3,) pad=(1,) stride=(2,) pooling_convention=full";
        let y = call(&format!("Pooling pool_type=avg {window} count_include_pad={counted}"), &[&x]);
        assert_close(counted, &read(&y), &expected, 1e-12);
    }
}
