use mxrs_ops::{Array, Op, random};
use mxrs_storage::DType;

use crate::cases::{self, inputs_of};
use crate::common::*;

/// The output and the gradients in the second type, for inputs that the first holds.
fn results(op: &Op, shapes: &[&[usize]], [held, dtype]: [DType; 2]) -> Vec<f64> {
    let inputs: Vec<_> = inputs_of(op, shapes).iter().map(|input| cast(&cast(input, held), dtype)).collect();
    random::seed(1);
    let outputs = forward(op, &inputs).unwrap();
    let has_own_dtype = op.attributes().iter().any(|(key, _)| *key == "dtype") || op.name().ends_with("_array");
    assert!(outputs[0].dtype() == dtype || has_own_dtype, "{op:?}");
    let heads: Vec<_> = outputs.iter().map(|output| cast(&scattered(output.shape(), 9), output.dtype())).collect();
    let gradients = backward(op, &inputs, &outputs, &heads).unwrap();
    for (gradient, input) in gradients.iter().zip(&inputs) {
        assert!(gradient.as_ref().is_none_or(|gradient| gradient.spec() == input.spec()), "{op:?}");
    }
    outputs[..1].iter().chain(gradients.iter().flatten()).flat_map(read).collect()
}

#[test]
fn every_float_agrees_with_f32() {
    let _random = own_random_numbers();
    for (text, shapes) in cases::all().into_iter().filter(|(_, shapes)| !shapes.is_empty()) {
        let [half, single, double] =
            [DType::F16, DType::F32, DType::F64].map(|dtype| results(&parse(text), shapes, [dtype; 2]));
        assert_close((text, "f64"), &double, &single, 2e-6);
        assert_close((text, "f16"), &half, &single, 4e-3);
        // The gradient of a remainder rounds a quotient down, which eight bits may already have rounded up.
        if text.starts_with("_rmod_scalar") {
            continue;
        }
        // bfloat16 has three bits fewer than float16.
        let [narrow, wide] = [DType::BF16, DType::F32].map(|dtype| results(&parse(text), shapes, [DType::BF16, dtype]));
        assert_close((text, "bf16"), &narrow, &wide, 8.0 * 4e-3);
    }
}

fn typed(values: &[f64], dtype: DType) -> Array {
    cast(&vector(values), dtype)
}

#[test]
fn integer_arithmetic_truncates_and_division_by_zero_gives_zero() {
    for dtype in [DType::I8, DType::I32, DType::I64] {
        let (a, b) = (typed(&[7.0, -7.0, 5.0], dtype), typed(&[2.0, 2.0, 0.0], dtype));
        let cases: [(&str, &[&Array], &[f64]); 10] = [
            ("elemwise_add", &[&a, &b], &[9.0, -5.0, 5.0]),
            ("elemwise_sub", &[&a, &b], &[5.0, -9.0, 5.0]),
            ("elemwise_mul", &[&a, &b], &[14.0, -14.0, 0.0]),
            ("elemwise_div", &[&a, &b], &[3.0, -3.0, 0.0]),
            ("_rdiv_scalar scalar=5", &[&b], &[2.0, 2.0, 0.0]),
            ("abs", &[&a], &[7.0, 7.0, 5.0]),
            ("sign", &[&a], &[1.0, -1.0, 1.0]),
            ("clip a_min=-1 a_max=6", &[&a], &[6.0, -1.0, 5.0]),
            ("sum", &[&a], &[5.0]),
            ("mean", &[&a], &[1.0]),
        ];
        for (text, inputs, expected) in cases {
            let y = call(text, inputs);
            assert_eq!((y.dtype(), &read(&y)[..]), (dtype, expected), "{text}");
        }
    }
}

#[test]
fn integers_wrap_around() {
    let bytes = typed(&[200.0, 1.0], DType::U8);
    assert_eq!(read(&call("elemwise_add", &[&bytes, &bytes])), [144.0, 2.0]);
    assert_eq!(read(&call("negative", &[&bytes])), [56.0, 255.0]);
    let lowest = Array::from_slice(&[i32::MIN], [1], CPU).unwrap();
    assert_eq!(call("_div_scalar scalar=-1", &[&lowest]).to_vec::<i32>().unwrap(), [i32::MIN]);
}

#[test]
fn large_integers_keep_every_bit() {
    let x = Array::from_slice(&[(1i64 << 60) + 1, 2], [2], CPU).unwrap();
    assert_eq!(call("sum", &[&x]).to_vec::<i64>().unwrap(), [(1 << 60) + 3]);
    assert_eq!(cast(&x, DType::I32).to_vec::<i32>().unwrap(), [1, 2]);
}

#[test]
fn casts_cut_towards_zero_and_wrap() {
    assert_eq!(read(&typed(&[-1.7, 300.5, 2.9], DType::U8)), [255.0, 44.0, 2.0]);
    assert_eq!(read(&typed(&[-1.7, 300.5, 2.9], DType::I32)), [-1.0, 300.0, 2.0]);
    assert_eq!(read(&typed(&[1e5, 2049.0], DType::F16)), [f64::INFINITY, 2048.0]);
    assert_eq!(typed(&[0.0, 0.5, 256.0], DType::Bool).to_vec::<bool>().unwrap(), [false, true, true]);
}

#[test]
fn every_dtype_casts_to_every_other() {
    for (&from, &to) in DType::ALL.iter().flat_map(|from| DType::ALL.iter().map(move |to| (from, to))) {
        let y = cast(&typed(&[0.0, 1.0], from), to);
        assert_eq!((y.dtype(), read(&y)), (to, vec![0.0, 1.0]), "from {from}");
    }
}
