//! Single operators, forward and backward.

use mxrs_ops::{Array, Op, Result, random};
use mxrs_storage::{Context, DType};

use crate::GPU;
use crate::cases::{self, Case, inputs_of};
use crate::common::*;

const WIDE: &[&[usize]] = &[&[6, 20, 36]];
const MAPS: &[usize] = &[4, 8, 10, 12];
const NORMED: &[&[usize]] = &[MAPS, &[8], &[8], &[8], &[8]];

/// Large enough for kernels that load four elements at once, and for folds that take several blocks.
const LARGE: &[Case] = &[
    ("tanh", WIDE),
    ("Cast dtype=float16", WIDE),
    ("elemwise_mul", &[&[3, 1001], &[3, 1001]]),
    ("broadcast_mul", &[&[6, 20, 36], &[20, 1]]),
    ("broadcast_sub", &[&[6, 1, 36], &[20, 36]]),
    ("transpose axes=(2,0,1)", WIDE),
    ("slice begin=(0,1,1) end=(6,20,33)", WIDE),
    ("reverse axis=2", WIDE),
    ("Concat num_args=2 dim=2", &[&[6, 20, 34], &[6, 20, 36]]),
    ("mean", &[&[70_000]]),
    ("mean axis=0", &[&[3000, 12]]),
    ("mean axis=0", &[&[3000, 5]]),
    ("mean axis=1", &[&[3, 9001]]),
    ("mean axis=(0,2)", WIDE),
    ("max axis=1", WIDE),
    ("argmax axis=1", &[&[3, 9000]]),
    ("argmin axis=0", &[&[9000, 4]]),
    ("norm axis=1", WIDE),
    ("softmax", &[&[3, 9000]]),
    ("log_softmax axis=1", WIDE),
    ("LayerNorm", &[&[6, 20, 36], &[36], &[36]]),
    ("GroupNorm num_groups=2", &[MAPS, &[2], &[2]]),
    ("BatchNorm fix_gamma=False", NORMED),
    ("BatchNorm fix_gamma=False axis=-1", &[&[40, 10, 8], &[8], &[8], &[8], &[8]]),
    ("Dropout mode=always", WIDE),
    ("Pooling kernel=(3,3) stride=(2,2) pad=(1,1)", &[MAPS]),
    ("Pooling global_pool=True pool_type=avg", &[MAPS]),
    ("Convolution kernel=(3,3) num_filter=4 pad=(1,1)", &[MAPS, &[4, 8, 3, 3], &[4]]),
    ("Convolution kernel=(3,3) num_filter=8 num_group=8 stride=(2,2)", &[MAPS, &[8, 1, 3, 3], &[8]]),
    ("FullyConnected num_hidden=36", &[&[70, 20], &[36, 20], &[36]]),
    ("batch_dot transpose_b=True", &[&[6, 20, 36], &[6, 20, 36]]),
    ("Embedding input_dim=3 output_dim=40", &[&[70], &[3, 40]]),
    ("_random_normal shape=(4100,)", &[]),
];

/// For every data type that is no float.
const WHOLE: &[Case] = &[
    ("elemwise_add", &[&[7], &[7]]),
    ("broadcast_mul", &[&[2, 7], &[7]]),
    ("elemwise_div", &[&[7], &[7]]),
    ("broadcast_mod", &[&[7], &[7]]),
    ("broadcast_maximum", &[&[7], &[7]]),
    ("broadcast_lesser", &[&[7], &[7]]),
    ("_rminus_scalar scalar=3", &[&[7]]),
    ("_power_scalar scalar=2", &[&[7]]),
    ("negative", &[&[7]]),
    ("abs", &[&[7]]),
    ("sign", &[&[7]]),
    ("clip a_min=3 a_max=60", &[&[7]]),
    ("Cast dtype=float32", &[&[7]]),
    ("Cast dtype=uint8", &[&[7]]),
    ("sum axis=1", &[&[2, 7]]),
    ("mean axis=0", &[&[2, 7]]),
    ("min", &[&[2, 7]]),
    ("argmax axis=1", &[&[2, 7]]),
    ("transpose", &[&[2, 7]]),
    ("take mode=wrap", &[&[5, 2], &[7]]),
    ("one_hot depth=90", &[&[7]]),
    ("where", &[&[7], &[7], &[7]]),
];

/// The visible outputs, the inputs that it may have updated, and the gradients.
fn results(op: &Op, inputs: &[Array], context: Context) -> Result<Vec<(DType, Vec<f64>)>> {
    let there = |array: &Array| array.copy_to(context);
    let inputs: Vec<_> = inputs.iter().map(there).collect::<Result<_>>()?;
    random::seed(1);
    let outputs = op.invoke_all(context, &inputs.iter().collect::<Vec<_>>())?;
    let head = |output: &Array| there(&cast(&scattered(output.shape(), 9), output.dtype()));
    let heads: Vec<_> = outputs.iter().map(head).collect::<Result<_>>()?;
    let gradients = backward(op, &inputs, &outputs, &heads).unwrap_or_default();
    let all = outputs[..op.ports().output_count].iter().chain(&inputs).chain(gradients.iter().flatten());
    all.map(|array| Ok((array.dtype(), cast(&array.copy_to(CPU)?, DType::F64).to_vec()?))).collect()
}

/// How the GPU's answer differs from the CPU's, if it does. It must refuse the same calls.
fn difference(op: &Op, inputs: &[Array]) -> Option<String> {
    let (expected, actual) = match (results(op, inputs, CPU), results(op, inputs, GPU)) {
        (Ok(expected), Ok(actual)) if expected.len() == actual.len() => (expected, actual),
        (Err(_), Err(_)) => return None,
        other => return Some(format!("{:.400}", format!("{other:?}"))),
    };
    let narrowest =
        expected.iter().map(|(dtype, _)| *dtype).filter(|dtype| dtype.is_float()).min_by_key(|it| it.size());
    let tolerance = match narrowest {
        Some(DType::F16) => 4e-3,
        Some(DType::F32) => 1e-5,
        _ => 1e-10,
    };
    for (index, ((_, expected), (_, actual))) in expected.iter().zip(&actual).enumerate() {
        let scale = expected.iter().filter(|value| value.is_finite()).fold(1.0f64, |scale, it| scale.max(it.abs()));
        let agree = |(a, b): (&f64, &f64)| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale;
        if let Some(at) = actual.iter().zip(expected).position(|pair| !agree(pair)) {
            return Some(format!("element {at} of array {index} is {}, not {}", actual[at], expected[at]));
        }
    }
    None
}

fn assert_alike(cases: &[Case], dtypes: &[DType], inputs: impl Fn(&Op, &[&[usize]]) -> Vec<Array>) {
    let (_random, mut faults) = (own_random_numbers(), Vec::new());
    for (&(text, shapes), &dtype) in cases.iter().flat_map(|case| dtypes.iter().map(move |dtype| (case, dtype))) {
        let op = parse(text);
        let inputs: Vec<_> = inputs(&op, shapes).iter().map(|input| cast(input, dtype)).collect();
        faults.extend(difference(&op, &inputs).map(|difference| format!("{text} on {dtype}{shapes:?}: {difference}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
#[ignore = "it needs a GPU"]
fn every_operator_gives_the_cpus_answer_in_float32() {
    assert_alike(&cases::all(), &[DType::F32], inputs_of);
}

#[test]
#[ignore = "it needs a GPU"]
fn every_operator_gives_the_cpus_answer_in_float16_and_float64() {
    assert_alike(&cases::all(), &[DType::F16, DType::F64], inputs_of);
}

#[test]
#[ignore = "it needs a GPU"]
fn large_arrays_give_the_cpus_answer() {
    assert_alike(LARGE, &[DType::F32, DType::F16], inputs_of);
}

#[test]
#[ignore = "it needs a GPU"]
fn whole_numbers_give_the_cpus_answer() {
    let spread = |(index, shape): (usize, &&[usize])| call("_mul_scalar scalar=100", &[&scattered(shape, index)]);
    let dtypes = [DType::U8, DType::I8, DType::I32, DType::I64, DType::Bool];
    assert_alike(WHOLE, &dtypes, |_, shapes| shapes.iter().enumerate().map(spread).collect());
}

#[test]
#[ignore = "it needs a GPU"]
fn zeros_and_a_nan_go_where_they_go_on_the_cpu() {
    // Whether a convolution multiplies a NaN by its padding depends on the algorithm.
    let convolves = |text: &str| text.to_lowercase().contains("convolution") || text.contains("=bilinear");
    let cases: Vec<_> = cases::all().into_iter().filter(|(text, _)| !convolves(text)).collect();
    for odd in [0.0, f64::NAN] {
        assert_alike(&cases, &[DType::F32], |op, shapes| {
            let mut inputs = inputs_of(op, shapes);
            if let Some(first) = inputs.first_mut().filter(|first| first.spec().size() > 1) {
                let mut values = read(first);
                values[1] = odd;
                *first = array(&values, first.shape());
            }
            inputs
        });
    }
}

#[test]
#[ignore = "it needs a GPU"]
fn huge_values_are_normalised_as_on_the_cpu() {
    let normalises = |text: &str| ["Norm", "LRN"].iter().any(|it| text.contains(it)) && !text.contains("use_global");
    let cases: Vec<_> = cases::all().into_iter().filter(|(text, _)| normalises(text)).collect();
    for (dtype, factor) in [(DType::F32, 1e21), (DType::F32, 1e37), (DType::F64, 1e200)] {
        assert_alike(&cases, &[dtype], |op, shapes| {
            let mut inputs = inputs_of(op, shapes);
            inputs[0] = call(&format!("_mul_scalar scalar={factor:e}"), &[&inputs[0]]);
            inputs
        });
    }
}

#[test]
#[ignore = "it needs a GPU"]
fn an_index_that_is_out_of_range_is_found() {
    let check = Op::from(mxrs_ops::op::RangeCheck::new(-2..=3, "index", "is out of range".into()));
    for dtype in [DType::F16, DType::F32, DType::I8, DType::I64] {
        let on_gpu = |values: &[f64]| results(&check, &[cast(&vector(values), dtype)], GPU);
        assert_eq!(on_gpu(&[-2.0, 0.0, 3.0]).unwrap()[0].1, [-2.0, 0.0, 3.0]);
        for index in [-3.0, 4.0].into_iter().chain(dtype.is_float().then_some(0.5)) {
            let error = on_gpu(&[1.0, index]).unwrap_err().to_string();
            assert!(error.contains(&format!("index {index} is out of range")), "{error}");
        }
    }
}

#[test]
#[ignore = "it needs a GPU"]
fn an_empty_batch_gives_what_it_gives_on_the_cpu() {
    assert_alike(&cases::all(), &[DType::F32], |op, shapes| {
        let emptied = |input: Array| input.slice(0..0).ok().filter(|_| **input.shape() == *shapes[0]).unwrap_or(input);
        inputs_of(op, shapes).into_iter().map(emptied).collect()
    });
}
