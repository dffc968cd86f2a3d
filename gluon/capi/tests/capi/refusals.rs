//! What is wrong or missing is an error that names it, and never a panic.

use proptest::prelude::*;

use crate::client::{Array, Outcome, Symbol, ask_a_null_handle, call_a_missing_function, recording};
use crate::programs::seeded;

const SIGNATURES: &str = include_str!("../../src/operators/signatures.txt");
const TEXTS: &[&str] = &["0", "1", "2", "-1", "0.5", "(1,2)", "()", "None"];

fn assert_names<T: std::fmt::Debug>(outcome: Outcome<T>, words: &str) {
    let message = outcome.unwrap_err();
    assert!(message.starts_with("MXNetError: ") && message.contains(words), "{message}");
}

fn is_no_panic<T>(outcome: Outcome<T>) -> bool {
    outcome.err().is_none_or(|message| !message.contains("has a bug"))
}

#[test]
fn what_is_missing_or_wrong_is_named() {
    let x = Array::new(&[1.0, 2.0], &[2]);
    assert_names(call_a_missing_function(), "MXSymbolGrad");
    assert_names(ask_a_null_handle(), "null pointer");
    assert_names(Array::invoke("_contrib_fft", &[&x]), "operator _contrib_fft");
    assert_names(Array::invoke("no_such", &[&x]), "\"no_such\"");
    assert_names(Array::invoke("sgd_update lr=1 speed=2", &[&x, &x]), "\"speed\"");
    assert_names(x.set(&[1.0]), "1 elements");
    assert_names(x.backward(), "nothing to differentiate");
    x.mark(&Array::new(&[0.0; 2], &[2]));
    assert_names(recording(|| x.overwrite("relu", &[&x])), "written in place");
    assert_eq!(x.values(), [1.0, 2.0]);
}

/// Each operator's name, with its attributes' names.
fn operators() -> Vec<(&'static str, Vec<&'static str>)> {
    let read = |line: &'static str| {
        (line.split(' ').next().unwrap(), line.split(':').nth(2).unwrap().split_whitespace().collect())
    };
    SIGNATURES.lines().filter(|line| !line.starts_with('#')).map(read).collect()
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn no_call_of_an_operator_panics(
        (name, keys) in prop::sample::select(operators()),
        texts in prop::collection::vec(prop::option::weighted(0.7, prop::sample::select(TEXTS)), 8),
        shapes in prop::collection::vec(prop::collection::vec(0..3u32, 0..4), 0..5),
    ) {
        let attributes = keys.iter().zip(texts).filter_map(|(key, text)| Some(format!(" {key}={}", text?)));
        let call = format!("{name}{}", attributes.collect::<String>());
        let ones = |shape: &Vec<u32>| Array::new(&vec![1.0; shape.iter().product::<u32>() as usize], shape);
        let inputs: Vec<_> = shapes.iter().map(ones).collect();
        prop_assert!(is_no_panic(Array::invoke(&call, &inputs.iter().collect::<Vec<_>>())), "{}", call);
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn no_damaged_symbol_or_pickle_panics(
        at in 0..1000usize, byte in b' '..b'~', bytes in prop::collection::vec(any::<u8>(), 0..64),
    ) {
        let layer = Symbol::apply("fc", "FullyConnected num_hidden=2", &[&Symbol::variable("x")]).unwrap();
        let mut text = layer.to_json().into_bytes();
        let at = at % text.len();
        text[at] = byte;
        prop_assert!(is_no_panic(Symbol::from_json(str::from_utf8(&text).unwrap())));
        prop_assert!(is_no_panic(Array::unpickle(&[&0xF993_FAC9u32.to_le_bytes()[..], &bytes].concat())));
    }
}
