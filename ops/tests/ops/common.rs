//! Short ways to write operators and arrays, and a call of every operator.

use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mxrs_ops::internal::Slot;
use mxrs_ops::{Array, Op, Result, op};
use mxrs_storage::{Context, DType};
use proptest::test_runner::{Config, RngSeed};

pub const CPU: Context = Context::cpu(0);

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The process has one random stream, so a test that draws holds this.
pub fn random_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads `name key=value key=value`.
pub fn try_parse(text: &str) -> Result<Op> {
    let mut words = text.split(' ');
    Op::parse(words.next().unwrap(), words.map(|word| word.split_once('=').unwrap()))
}

pub fn parse(text: &str) -> Op {
    try_parse(text).unwrap()
}

pub fn call(text: &str, inputs: &[&Array]) -> Array {
    parse(text).invoke(inputs).unwrap().remove(0)
}

pub fn cast(array: &Array, dtype: DType) -> Array {
    Op::from(op::Cast::new(dtype)).invoke(&[array]).unwrap().remove(0)
}

pub fn array(values: &[f64], shape: &[usize]) -> Array {
    Array::from_slice(values, shape, CPU).unwrap()
}

pub fn vector(values: &[f64]) -> Array {
    array(values, &[values.len()])
}

pub fn full(shape: &[usize], value: f64) -> Array {
    Array::full(shape, value, DType::F64, CPU).unwrap()
}

pub fn counting(shape: &[usize]) -> Array {
    array(&(0..shape.iter().product()).map(|at: usize| at as f64).collect::<Vec<_>>(), shape)
}

pub fn read(array: &Array) -> Vec<f64> {
    cast(array, DType::F64).to_vec().unwrap()
}

/// Odd multiples of 1/256 between -1 and 1, with no repeat among 256: f16 holds them, and they avoid kinks and ties.
pub fn scattered(shape: &[usize], seed: usize) -> Array {
    let value = |at: usize| ((at * 157 + seed * 59) % 256 * 2 + 1) as f64 / 256.0 - 1.0;
    array(&(0..shape.iter().product()).map(value).collect::<Vec<_>>(), shape)
}

/// The tolerance is relative to the expected value if that is above one.
#[track_caller]
pub fn assert_close(what: impl Debug, actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len(), "{what:?}");
    for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        let close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "{what:?}: element {at} is {actual}, not {expected}");
    }
}

pub fn forward(op: &Op, inputs: &[Array]) -> Result<Vec<Array>> {
    op.invoke_all(CPU, &inputs.iter().collect::<Vec<_>>())
}

/// Each input's gradient, when `head` arrives at the first output.
pub fn backward(op: &Op, inputs: &[Array], outputs: &[Array], head: &Array) -> Result<Vec<Option<Array>>> {
    let [input_specs, output_specs] = [inputs, outputs].map(|all| all.iter().map(Array::spec).collect::<Vec<_>>());
    let gradient = op.differentiate(&input_specs, &output_specs, &vec![true; inputs.len()])?;
    let fetch = |_: &mut (), slot| {
        assert!(gradient.reads(slot));
        Ok(match slot {
            Slot::Input(index) => inputs[index].clone(),
            Slot::Output(index) => outputs[index].clone(),
            _ => head.clone(),
        })
    };
    gradient.replay(&mut (), fetch, |_, op, operands| forward(op, operands))
}

/// The first input's gradient for a head of ones.
pub fn slope(op: &Op, inputs: &[Array]) -> Vec<f64> {
    let outputs = forward(op, inputs).unwrap();
    let head = cast(&full(outputs[0].shape(), 1.0), outputs[0].dtype());
    read(backward(op, inputs, &outputs, &head).unwrap()[0].as_ref().unwrap())
}

/// An operator and its inputs' shapes.
pub type Case = (&'static str, &'static [&'static [usize]]);

const BLOCK: &[&[usize]] = &[&[2, 3, 4]];
const IMAGES: &[&[usize]] = &[&[2, 3, 5, 4]];
const PAIR: &[&[usize]] = &[&[2, 3], &[2, 3]];
const NORMED: &[&[usize]] = &[&[4, 3, 3], &[3], &[3], &[3], &[3]];

/// The operators whose gradient is their derivative.
pub const DIFFERENTIABLE: &[Case] = &[
    ("abs", BLOCK),
    ("negative", BLOCK),
    ("relu", BLOCK),
    ("sign", BLOCK),
    ("square", BLOCK),
    ("exp", BLOCK),
    ("log", BLOCK),
    ("sigmoid", BLOCK),
    ("softsign", BLOCK),
    ("sqrt", BLOCK),
    ("tanh", BLOCK),
    ("Activation act_type=relu", BLOCK),
    ("Activation act_type=sigmoid", BLOCK),
    ("Activation act_type=tanh", BLOCK),
    ("Activation act_type=softrelu", BLOCK),
    ("Activation act_type=softsign", BLOCK),
    ("LeakyReLU slope=0.1", BLOCK),
    ("LeakyReLU act_type=elu slope=0.7", BLOCK),
    ("LeakyReLU act_type=selu", BLOCK),
    ("LeakyReLU act_type=gelu", BLOCK),
    ("LeakyReLU act_type=prelu", &[&[2, 3, 4], &[3]]),
    ("LeakyReLU act_type=prelu", &[&[4, 3], &[3]]),
    ("LeakyReLU act_type=prelu", &[&[2, 3, 4], &[1]]),
    ("_plus_scalar scalar=1.5", BLOCK),
    ("_minus_scalar scalar=1.5", BLOCK),
    ("_rminus_scalar scalar=1.5", BLOCK),
    ("_mul_scalar scalar=-1.5", BLOCK),
    ("_div_scalar scalar=1.5", BLOCK),
    ("_rdiv_scalar scalar=1.5", BLOCK),
    ("_maximum_scalar scalar=0.25", BLOCK),
    ("_minimum_scalar scalar=0.25", BLOCK),
    ("clip a_min=-0.5 a_max=0.25", BLOCK),
    ("elemwise_add", PAIR),
    ("elemwise_sub", PAIR),
    ("elemwise_mul", PAIR),
    ("elemwise_div", PAIR),
    ("broadcast_add", &[&[2, 1, 4], &[3, 1]]),
    ("broadcast_sub", &[&[4], &[2, 3, 4]]),
    ("broadcast_mul", &[&[2, 3], &[]]),
    ("broadcast_div", &[&[2, 1, 4], &[1, 3, 4]]),
    ("broadcast_to shape=(2,0,4)", &[&[1, 3, 1]]),
    ("_copy", BLOCK),
    ("Cast dtype=float64", BLOCK),
    ("Concat num_args=3 dim=-2", &[&[2, 1, 3], &[2, 4, 3], &[2, 2, 3]]),
    ("slice_axis axis=1 begin=-2 end=None", BLOCK),
    ("slice_axis axis=-1 begin=1 end=3", BLOCK),
    ("Flatten", BLOCK),
    ("Reshape shape=(-1,0) reverse=True", BLOCK),
    ("transpose", BLOCK),
    ("transpose axes=(0,2,3,1)", IMAGES),
    ("sum", BLOCK),
    ("sum axis=(0,2) keepdims=True", BLOCK),
    ("mean axis=1 exclude=True", IMAGES),
    ("mean axis=-1", BLOCK),
    ("pick axis=1 mode=wrap", &[&[2, 3, 4], &[2, 4]]),
    ("pick keepdims=True", &[&[2, 3, 4], &[2, 3, 1]]),
    ("softmax", BLOCK),
    ("softmax axis=1 temperature=-2", BLOCK),
    ("log_softmax axis=0 temperature=0.5", BLOCK),
    ("SoftmaxActivation", BLOCK),
    ("SoftmaxActivation mode=channel", BLOCK),
    ("L2Normalization eps=0.1", BLOCK),
    ("L2Normalization mode=channel", BLOCK),
    ("L2Normalization mode=spatial", IMAGES),
    ("Dropout p=0.25", BLOCK),
    ("Dropout mode=always axes=(1,)", BLOCK),
    ("BatchNorm", NORMED),
    ("BatchNorm fix_gamma=False eps=0.01 momentum=0.5", NORMED),
    ("BatchNorm fix_gamma=False axis=-1 output_mean_var=True", NORMED),
    ("BatchNorm fix_gamma=False use_global_stats=True", NORMED),
    ("FullyConnected num_hidden=5", &[&[2, 3, 4], &[5, 12], &[5]]),
    ("FullyConnected num_hidden=5 flatten=False", &[&[2, 3, 4], &[5, 4], &[5]]),
    ("FullyConnected num_hidden=1 no_bias=True", &[&[3, 4], &[1, 4]]),
    ("Convolution kernel=(3,2) num_filter=2 pad=(1,0) stride=(2,1)", &[&[2, 3, 5, 4], &[2, 3, 3, 2], &[2]]),
    ("Convolution kernel=(2,2) num_filter=3 num_group=3 dilate=(2,1)", &[&[2, 3, 5, 4], &[3, 1, 2, 2], &[3]]),
    ("Convolution kernel=(3,) num_filter=6 num_group=2 pad=(2,) no_bias=True", &[&[2, 4, 5], &[6, 2, 3]]),
    ("Pooling kernel=(3,2) stride=(2,1) pad=(1,1)", IMAGES),
    ("Pooling kernel=(2,2) stride=(2,3) pool_type=avg pooling_convention=full", IMAGES),
    ("Pooling kernel=(3,3) pad=(1,1) pool_type=avg count_include_pad=False layout=NHWC", IMAGES),
    ("Pooling kernel=(2,) pool_type=sum", BLOCK),
    ("Pooling global_pool=True", IMAGES),
    ("Pooling global_pool=True pool_type=avg", &[&[2, 3, 2, 2, 2]]),
];

/// The operators whose gradient is their own, or that have none.
pub const OTHERS: &[Case] = &[
    ("BlockGrad", BLOCK),
    ("SoftmaxOutput grad_scale=2 normalization=valid use_ignore=True smooth_alpha=0.1", &[&[2, 3], &[2]]),
    ("SoftmaxOutput multi_output=True out_grad=True", &[&[2, 3, 4], &[2, 4]]),
    ("SoftmaxOutput preserve_shape=True", &[&[2, 3, 4], &[2, 3]]),
    ("_full shape=(2,3) value=-inf dtype=float16", &[]),
    ("_zeros shape=(2,)", &[]),
    ("_ones shape=(2,) dtype=int32", &[]),
    ("_random_uniform shape=(5,) low=-1 high=1e-3", &[]),
    ("_random_normal shape=(5,) loc=1 scale=2 dtype=float64", &[]),
];

/// Inputs within the operator's domain.
pub fn inputs_of(op: &Op, shapes: &[&[usize]]) -> Vec<Array> {
    let input = |(index, shape): (usize, &&[usize])| {
        let (values, role) = (scattered(shape, index), op.input_names().get(index).copied().unwrap_or_default());
        let positive = matches!(op.name(), "log" | "sqrt" | "_rdiv_scalar") || role == "moving_var";
        match role {
            "index" | "label" => call("_plus_scalar scalar=1.5", &[&values]),
            _ if positive || role == "rhs" && op.name().ends_with("div") => call("_plus_scalar scalar=1.5", &[&values]),
            _ => values,
        }
    };
    shapes.iter().enumerate().map(input).collect()
}
