//! Short ways to write operators and arrays.

use std::fmt::Debug;

use mxrs_ops::operator::Slot;
use mxrs_ops::{Array, Op, Result, op};
use mxrs_storage::{Context, DType};
use proptest::test_runner::{Config, RngSeed};

pub const CPU: Context = Context::cpu(0);

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Gives the test random numbers that those on other threads cannot disturb.
pub fn own_random_numbers() -> mxrs_base::random::Scope {
    mxrs_base::random::Scope::seeded(1)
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

/// Each input's gradient, when one of `heads` arrives at each visible output.
pub fn backward(op: &Op, inputs: &[Array], outputs: &[Array], heads: &[Array]) -> Result<Vec<Option<Array>>> {
    let [input_specs, output_specs] = [inputs, outputs].map(|all| all.iter().map(Array::spec).collect::<Vec<_>>());
    let gradient = op.differentiate(&input_specs, &output_specs, &vec![true; inputs.len()])?;
    let fetch = |_: &mut (), slot| {
        assert!(gradient.reads(slot));
        Ok(match slot {
            Slot::Input(index) => inputs[index].clone(),
            Slot::Output(index) => outputs[index].clone(),
            Slot::Head(index) => heads[index].clone(),
            Slot::Result(_) => unreachable!("the steps make their own results"),
        })
    };
    gradient.replay(&mut (), fetch, |_, op, operands| op.invoke_all(outputs[0].context(), &Vec::from_iter(operands)))
}

/// The first input's gradient for a head of ones.
pub fn slope(op: &Op, inputs: &[Array]) -> Vec<f64> {
    let outputs = forward(op, inputs).unwrap();
    let heads: Vec<_> = outputs.iter().map(|output| cast(&full(output.shape(), 1.0), output.dtype())).collect();
    read(backward(op, inputs, &outputs, &heads).unwrap()[0].as_ref().unwrap())
}
