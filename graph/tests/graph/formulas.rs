//! Formulas that a plan makes one step of, and others like them that it must leave alone.

use mxrs_engine::Profile;
use mxrs_graph::{DType, Symbol};

use crate::common::*;

const DATA: [usize; 4] = [2, 3, 4, 5];

fn chain(prefix: &str, x: &Symbol, operators: &[&str]) -> Symbol {
    (0..).zip(operators).fold(x.clone(), |x, (at, operator)| node(&format!("{prefix}{at}"), operator, &[&x]))
}

/// Compares the plan with its operators one by one, with and without gradients, and tells whether a node still runs.
fn runs(symbol: &Symbol, node: &str) -> bool {
    let arrays = arrays_for(symbol, DATA, DType::F32);
    let expected = one_by_one(symbol, &arrays, false);
    assert_agree(&bind(symbol, &arrays, &["data".into()]).forward(true).unwrap(), &expected);
    let profile = Profile::start();
    assert_agree(&bind(symbol, &arrays, &[]).forward(false).unwrap(), &expected);
    profile.finish().iter().any(|span| &*span.name == node)
}

fn gelu(prefix: &str, divisor: &str, order: usize) -> Symbol {
    let x = var("data");
    let gate = chain(prefix, &x, &[&format!("_div_scalar scalar={divisor}"), "erf", "_plus_scalar scalar=1"]);
    let (half, product) =
        (|x| chain("half", x, &["_mul_scalar scalar=0.5"]), |a, b| node("product", "elemwise_mul", &[&a, &b]));
    match order {
        0 => product(half(&x), gate.clone()),
        1 => product(half(&gate), x.clone()),
        _ => chain("half", &product(x.clone(), gate.clone()), &["_mul_scalar scalar=0.5"]),
    }
}

fn layer_norm(prefix: &str, axis: isize, power: &str) -> Symbol {
    let (x, mean) = (var("data"), format!("mean axis={axis} keepdims=True"));
    let distance = node("distance", "broadcast_sub", &[&x, &chain("mean", &x, &[&mean])]);
    let deviation = chain(prefix, &distance, &[power, &mean, "_plus_scalar scalar=0.01", "sqrt"]);
    let weight = |name: &str| var(name).with_attr("__shape__", "(1, 5)").unwrap();
    let scaled =
        node("scaled", "broadcast_mul", &[&weight("gamma"), &node("plain", "broadcast_div", &[&distance, &deviation])]);
    node("y", "broadcast_add", &[&scaled, &weight("beta")])
}

#[test]
fn only_the_real_formulas_become_one_step() {
    (0..3).for_each(|order| assert!(!runs(&gelu("gelu", "1.4142135", order), "gelu1")));
    assert!(runs(&gelu("not_gelu", "1.5", 0), "not_gelu1"));
    ["square", "_power_scalar scalar=2"]
        .iter()
        .for_each(|power| assert!(!runs(&layer_norm("norm", -1, power), "norm3")));
    assert!(runs(&layer_norm("across", 2, "square"), "across3"));
    assert!(runs(&layer_norm("sizes", -1, "abs"), "sizes3"));
    for layer in ["Convolution kernel=(1,1) num_filter=9", "Convolution kernel=(3,3) num_filter=3 num_group=3"] {
        let x = node("layer", layer, &[&var("data")]);
        let gated =
            |name, of: &Symbol| node("y", "elemwise_mul", &[&x, &node(name, "Activation act_type=sigmoid", &[of])]);
        assert!(!runs(&gated("silu", &x), "silu"));
        assert!(runs(&gated("not_silu", &chain("minus", &x, &["negative"])), "not_silu"));
    }
}

#[test]
fn transpositions_between_layers_on_images_keep_their_meaning() {
    let (to_last, back) = ("transpose axes=(0,2,3,1)", "transpose axes=(0,3,1,2)");
    let (conv, dense) =
        ("Convolution kernel=(3,3) num_filter=6 pad=(1,1)", "FullyConnected num_hidden=4 flatten=False");
    for operators in [
        &[conv, to_last, dense, back, conv][..],
        &[conv, "transpose axes=(2,0,-1,1)", "relu"],
        &[back, conv, to_last],
        &[back, to_last],
        &[back, "relu", back],
    ] {
        runs(&chain("layer", &var("data"), operators), "");
    }
}
