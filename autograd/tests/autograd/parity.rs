//! Replays the cases that MXNet answered.

use std::collections::BTreeMap;
use std::path::Path;

use mxrs_autograd::{CachedOp, GradReq, NDArray, Result, Symbol, backward, evaluate, load};
use mxrs_autograd::{pause, predict_mode, record, train_mode};
use serde_json::Value;

use crate::common::*;

type Arrays = BTreeMap<String, NDArray>;

fn under(prefix: &str, arrays: &Arrays) -> Arrays {
    arrays.iter().filter_map(|(key, array)| Some((key.strip_prefix(prefix)?.into(), array.clone()))).collect()
}

fn answer(case: &Value, arrays: &Arrays, cached: bool, differentiated: bool) -> Result<Arrays> {
    let given = ["data:", "arg:", "aux:"].into_iter().flat_map(|kind| under(kind, arrays));
    let given: Arrays = given.map(|(name, array)| Ok((name, array.copy()?))).collect::<Result<_>>()?;
    let symbol = Symbol::from_json(&case["symbol"].to_string())?.without_labels(|name| !given.contains_key(name))?;
    let mut learning = symbol.list_arguments();
    learning.retain(|name| differentiated && given[name].dtype().is_float());
    learning.iter().try_for_each(|name| given[name].attach_grad(GradReq::Write))?;

    // A cached function needs an input even if its graph has none.
    let inputs: Vec<_> = given.values().cloned().chain([vector(&[0.0])]).collect();
    let run = |inputs: &[NDArray]| {
        evaluate(&symbol, CPU, |name| Ok(inputs[given.keys().position(|key| key == name).unwrap()].clone()))
    };
    let forward = || if cached { CachedOp::default().call(&inputs, run) } else { run(&inputs) };
    let in_mode = || if case["train"] == true { train_mode(forward) } else { predict_mode(forward) };
    let outputs = if differentiated { record(in_mode) } else { pause(in_mode) }?;
    if outputs.iter().any(NDArray::is_recorded) {
        let heads = (0..outputs.len()).map(|index| &arrays[&format!("head:{index}")]);
        backward(&outputs.iter().zip(heads).collect::<Vec<_>>())?;
    }

    let mut results: Arrays = outputs.into_iter().enumerate().map(|(index, it)| (format!("out:{index}"), it)).collect();
    for name in learning {
        results.insert(format!("grad:{name}"), given[&name].grad()?);
    }
    results.extend(given.into_iter().map(|(name, array)| (format!("new:{name}"), array)));
    Ok(results)
}

fn rms(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len().max(1) as f64).sqrt()
}

/// The arrays of one kind whose relative RMS error is too large.
///
/// A hundredth of the largest RMS is added to the denominator, for gradients that are zero but for rounding.
fn faults(expected: &Arrays, actual: &Arrays, tolerance: f64) -> Vec<String> {
    let largest = expected.values().map(|array| rms(&read(array))).fold(0.0, f64::max);
    let floor = if largest > 0.0 { 0.01 * largest } else { 1e-3 };
    let fault = |(name, wanted): (&String, &NDArray)| {
        let Some(got) = actual.get(name).filter(|got| got.spec() == wanted.spec()) else {
            return Some(format!("{name} is {:?}, not {wanted:?}", actual.get(name)));
        };
        let difference: Vec<_> = read(got).iter().zip(read(wanted)).map(|(got, wanted)| got - wanted).collect();
        let error = rms(&difference) / (rms(&read(wanted)) + floor);
        (error.is_nan() || error > tolerance).then(|| format!("{name} is off by {error:.1e}"))
    };
    expected.iter().filter_map(fault).collect()
}

fn replay(group: &str, count: usize, cached: bool) {
    let _random = own_random_numbers();
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(group);
    let all: Arrays = load(path.with_extension("params")).unwrap().into_iter().collect();
    let cases = std::fs::read_to_string(path.with_extension("jsonl")).unwrap();
    assert_eq!(cases.lines().count(), count);
    let mut found = Vec::new();
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let name = case["name"].as_str().unwrap();
        let arrays = under(&format!("{name}/"), &all);
        assert!(arrays.contains_key("out:0"), "{name}");
        // Without gradients a plan is another one: it packs and folds its weights.
        for differentiated in [false, true].into_iter().filter(|wanted| !wanted || arrays.contains_key("head:0")) {
            let actual =
                answer(&case, &arrays, cached, differentiated).unwrap_or_else(|error| panic!("{name}: {error}"));
            for kind in ["out", "new", "grad"].into_iter().filter(|kind| differentiated || *kind != "grad") {
                let [expected, actual] = [&arrays, &actual].map(|arrays| under(&format!("{kind}:"), arrays));
                let faults = faults(&expected, &actual, case["tolerance"][kind].as_f64().unwrap());
                found.extend(faults.iter().map(|fault| format!("{name}: {kind} {fault}")));
            }
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

macro_rules! groups {
    ($($group:ident: $count:literal),*) => {$(
        mod $group {
            #[test]
            fn answers_as_mxnet_does_on_the_tape() {
                super::replay(stringify!($group), $count, false);
            }

            #[test]
            fn answers_as_mxnet_does_when_cached() {
                super::replay(stringify!($group), $count, true);
            }
        }
    )*};
}

groups!(
    core: 261, graphs: 36, tensor: 162, layers: 45, detection: 9, gluon: 15, contrib: 5, special: 28, linalg: 38,
    numpy: 315, quantized: 26, statistics: 20, windows: 18, control: 7
);
