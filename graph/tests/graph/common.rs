//! Short ways to write graphs and arrays, and the reference that runs operators one by one.

use std::collections::BTreeMap;

use mxrs_graph::{Array, Bindings, Context, DType, Executor, Op, Result, Shape, Symbol, op};

pub const CPU: Context = Context::cpu(0);

pub type Arrays = BTreeMap<String, Array>;

pub fn var(name: &str) -> Symbol {
    Symbol::variable(name)
}

/// Reads the operator from `name key=value key=value`.
pub fn node(name: &str, operator: &str, inputs: &[&Symbol]) -> Symbol {
    let mut words = operator.split(' ');
    let op = Op::parse(words.next().unwrap(), words.map(|word| word.split_once('=').unwrap())).unwrap();
    Symbol::apply(name, op, inputs).unwrap()
}

pub fn cast(array: &Array, dtype: DType) -> Array {
    Op::from(op::Cast::new(dtype)).invoke(&[array]).unwrap().remove(0)
}

pub fn read(array: &Array) -> Vec<f64> {
    cast(array, DType::F64).to_vec().unwrap()
}

pub fn vector(values: &[f32]) -> Array {
    Array::from_slice(values, [values.len()], CPU).unwrap()
}

/// Fixed values between -1 and 1 that look random, and that f32 holds exactly.
pub fn scattered(shape: &Shape, seed: usize) -> Vec<f64> {
    let value = |at: usize| (((at + 1000 * seed + 1) as f64).powi(2).sin() as f32).into();
    (0..shape.size()).map(value).collect()
}

pub fn array(values: &[f64], shape: &Shape, dtype: DType) -> Array {
    cast(&Array::from_slice(values, shape, CPU).unwrap(), dtype)
}

/// An array for every variable, given the shape of `data`. Weights keep a signal's size, and variances are positive.
pub fn arrays_for(symbol: &Symbol, data: [usize; 4], dtype: DType) -> Arrays {
    let inferred = symbol.infer_shape([("data", data)]).unwrap();
    let variables = inferred.arguments.into_iter().chain(inferred.auxiliary_states).enumerate();
    let drawn = variables.map(|(seed, (name, spec))| {
        let adjust = |value: f64| match &name {
            name if name.ends_with("var") => value.abs() + 0.5,
            name if name.ends_with("weight") => value / 4.0,
            _ => value,
        };
        let values: Vec<_> = scattered(spec.shape(), seed).into_iter().map(adjust).collect();
        (name, array(&values, spec.shape(), dtype))
    });
    drawn.collect()
}

pub fn copies(arrays: &Arrays) -> Arrays {
    arrays.iter().map(|(name, array)| (name.clone(), array.copy_to(CPU).unwrap())).collect()
}

/// The `wanted` gradients start as NaN, so that one which is not written shows.
pub fn bind(symbol: &Symbol, arrays: &Arrays, wanted: &[String]) -> Executor {
    let unwritten = |name: &String| Array::full(arrays[name].shape(), f64::NAN, arrays[name].dtype(), CPU).unwrap();
    let bindings = Bindings::new().arguments(arrays.clone()).auxiliary_states(arrays.clone());
    symbol.bind(CPU, bindings.gradients(wanted.iter().map(|name| (name, unwritten(name))))).unwrap()
}

pub fn one_by_one(symbol: &Symbol, arrays: &Arrays, training: bool) -> Vec<Array> {
    let run = |_: &str, op: &Op, inputs: &[Array]| op.in_mode(training).invoke(&inputs.iter().collect::<Vec<_>>());
    symbol.evaluate(|name| Ok(arrays[name].clone()), run).unwrap()
}

/// Compares by relative RMS error. The largest array sets a floor, for those that are zero but for rounding.
#[track_caller]
pub fn assert_agree<'a>(actual: impl IntoIterator<Item = &'a Array>, expected: impl IntoIterator<Item = &'a Array>) {
    let rms = |values: &[f64]| (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
    let (actual, expected): (Vec<_>, Vec<_>) = (actual.into_iter().collect(), expected.into_iter().collect());
    assert_eq!(actual.len(), expected.len());
    let floor = 0.01 * expected.iter().map(|array| rms(&read(array))).fold(0.1, f64::max);
    for (index, (actual, expected)) in actual.into_iter().zip(expected).enumerate() {
        assert_eq!(actual.shape(), expected.shape(), "array {index}");
        let difference: Vec<_> = read(actual).iter().zip(read(expected)).map(|(a, b)| a - b).collect();
        let error = rms(&difference) / (rms(&read(expected)) + floor);
        assert!(error < 1e-4, "array {index} is off by {error}");
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    println!("{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should have {words:?}");
}
