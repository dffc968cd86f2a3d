//! Quantised models stay near their originals, and their plans give what their operators give one by one.

use mxrs_graph::{Array, Checkpoint, DType, QuantizeOptions, Quantized, Shape, Symbol};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

const IMAGES: [usize; 4] = [5, 3, 9, 8];

fn error(actual: &[Array], expected: &[Array]) -> f64 {
    let all = |arrays: &[Array]| arrays.iter().flat_map(read).collect::<Vec<_>>();
    let sums =
        all(actual).iter().zip(all(expected)).fold((0.0, 1e-9), |(e, n), (a, b)| (e + (a - b) * (a - b), n + b * b));
    (sums.0 / sums.1).sqrt()
}

/// The quantised model, and its arrays with the `inputs` that it was calibrated on.
fn quantized(symbol: &Symbol, arrays: &Arrays, options: &QuantizeOptions) -> (Quantized, Arrays) {
    let (model, data) = (Checkpoint::new(symbol.clone(), arrays.clone()), arrays["data"].clone());
    let result = model.quantize_with([("data", data.clone())], options, |_, _, _| {}).unwrap();
    let arrays = result.checkpoint.arrays.clone().into_iter().chain([("data".into(), data)]).collect();
    (result, arrays)
}

fn planned(symbol: &Symbol, arrays: &Arrays) -> Vec<Array> {
    bind(symbol, arrays, &[]).forward(false).unwrap()
}

fn any_error() -> QuantizeOptions {
    let mut options = QuantizeOptions::default();
    options.tolerance = f64::INFINITY;
    options
}

fn conv(name: &str, window: &str, x: &Symbol) -> Symbol {
    node(name, &format!("Convolution num_filter=8 {window}"), &[x])
}

/// Each layer reads any two earlier images of 8 channels, or one.
fn network(layers: &[(usize, [prop::sample::Index; 2])], also: prop::sample::Index) -> Symbol {
    let mut images = vec![conv("stem", "kernel=(3,3) pad=(1,1)", &var("data"))];
    for (at, (kind, [first, second])) in layers.iter().enumerate() {
        let (x, y, name) =
            (first.get(&images[images.len().saturating_sub(2)..]), second.get(&images), &format!("n{at}"));
        let next = match kind {
            0 => conv(name, "kernel=(3,3) pad=(1,1)", x),
            1 => conv(name, "kernel=(1,1) no_bias=True", x),
            2 => conv(name, "kernel=(3,3) pad=(1,1) num_group=8", x),
            3 => conv(name, "kernel=(1,3) pad=(0,2) dilate=(1,2) num_group=2", x),
            4 => node(name, "BatchNorm fix_gamma=False", &[x]),
            5 => node(name, "relu", &[x]),
            6 => node(name, "clip a_min=-0.5 a_max=1", &[x]),
            7 => node(name, "elemwise_add", &[x, y]),
            8 => conv(name, "kernel=(1,1)", &node(&format!("{name}_join"), "Concat num_args=2", &[x, y])),
            9 => node(name, "Pooling kernel=(3,3) pad=(1,1) pool_type=max", &[x]),
            10 => node(name, "Pooling kernel=(3,3) pad=(1,1) pool_type=avg count_include_pad=False", &[x]),
            11 => node(name, "LeakyReLU act_type=gelu", &[x]),
            12 => node(name, "Dropout", &[x]),
            _ => node(name, "tanh", &[x]),
        };
        images.push(next);
    }
    let last = conv("thin", "kernel=(1,1) stride=(2,2)", &images[images.len() - 1]);
    Symbol::group([&node("fc", "FullyConnected num_hidden=6", &[&last]), also.get(&images)])
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 64, ..Config::default() })]

    #[test]
    fn any_network_keeps_its_answers(layers in prop::collection::vec((0..14usize, any::<[prop::sample::Index; 2]>()), 1..9), also: prop::sample::Index) {
        let symbol = network(&layers, also);
        let arrays = arrays_for(&symbol, IMAGES, DType::F32);
        let (result, rounded) = quantized(&symbol, &arrays, &any_error());
        let reloaded = Symbol::from_json(&result.checkpoint.symbol.to_json()).unwrap();
        prop_assert_eq!(reloaded.list_outputs(), symbol.list_outputs());
        // A value that lies midway between two levels may go to either.
        let as_planned = planned(&reloaded, &rounded);
        prop_assert!(error(&as_planned, &one_by_one(&reloaded, &rounded, false)) < 3e-3);
        prop_assert!(error(&as_planned, &planned(&symbol, &arrays)) < 0.05);

        let uncalibrated = symbol.with_int8_layers(&|name| name != "data", &|_, _| false).unwrap();
        prop_assert!(error(&planned(&uncalibrated, &arrays), &one_by_one(&uncalibrated, &arrays, false)) < 3e-3);
    }
}

#[test]
fn images_stay_bytes_between_layers() {
    let stem =
        node("pool", "Pooling kernel=(2,2)", &[&node("relu", "relu", &[&conv("stem", "kernel=(3,3)", &var("data"))])]);
    let body = node("norm", "BatchNorm", &[&conv("body", "kernel=(3,3) pad=(1,1)", &stem)]);
    let joined = [&node("add", "elemwise_add", &[&body, &stem]), &conv("side", "kernel=(1,1)", &stem)];
    let symbol = conv("last", "kernel=(3,3) stride=(9,9)", &node("join", "Concat num_args=2", &joined));
    let arrays = arrays_for(&symbol, [1, 3, 40, 40], DType::F32);
    let (result, rounded) = quantized(&symbol, &arrays, &any_error());
    let [exact, int8] = [(&symbol, &arrays), (&result.checkpoint.symbol, &rounded)]
        .map(|(symbol, arrays)| bind(symbol, arrays, &[]).plan_stats(false).unwrap());
    // The input's rounding, four layers, the pooling, a part that an addition writes, and the output's layout.
    assert_eq!((result.int8_layers, int8.forward_steps), (4, 8));
    assert!(3 * int8.live_bytes < exact.live_bytes, "{int8:?} against {exact:?}");
    assert_eq!(rounded["body_weight"].dtype(), DType::I8);
}

/// The second layer's answer is the difference of two large numbers, which rounding swamps.
fn with_a_sensitive_layer() -> (Symbol, Arrays) {
    let hidden = node("harmless", "FullyConnected num_hidden=2 no_bias=True", &[&var("data")]);
    let shifted = node("shift", "broadcast_add", &[&hidden, &var("offset_bias")]);
    let values = |values: &[f64], shape: &[usize]| array(values, &shape.into(), DType::F32);
    let arrays = [
        ("data", values(&scattered(&[40, 2].into(), 0), &[40, 2])),
        ("harmless_weight", values(&[1.0, 0.0, 0.0, 1.0], &[2, 2])),
        ("offset_bias", values(&[1000.0, 1000.0], &[1, 2])),
        ("touchy_weight", values(&[1.0, -1.0], &[1, 2])),
    ];
    (
        node("touchy", "FullyConnected num_hidden=1 no_bias=True", &[&shifted]),
        arrays.map(|(name, it)| (name.into(), it)).into(),
    )
}

#[test]
fn a_sensitive_layer_stays_in_float32() {
    let (symbol, arrays) = with_a_sensitive_layer();
    let (Quantized { sensitive_layers, int8_layers, agreement, .. }, rounded) =
        quantized(&symbol, &arrays, &Default::default());
    assert_eq!(
        (sensitive_layers, int8_layers, rounded["touchy_weight"].dtype()),
        (vec!["touchy".into()], 1, DType::F32)
    );
    assert!(agreement.is_held_out && agreement.samples == 8 && agreement.relative_error < 0.02, "{agreement:?}");
    assert!(quantized(&symbol, &arrays, &any_error()).0.agreement.relative_error > 0.5);
}

#[test]
fn an_embedding_and_the_layer_that_shares_its_table_read_one_array_of_bytes() {
    let table = var("table_weight");
    let rows = node("embed", "Embedding input_dim=11 output_dim=16", &[&var("data"), &table]);
    let symbol = node("scores", "FullyConnected num_hidden=11 flatten=False no_bias=True", &[&rows, &table]);
    let (tokens, shape) = (Vec::from_iter((0..30).map(|at| f64::from(at % 11))), Shape::from([11, 16]));
    let arrays = [
        ("data", array(&tokens, &[10, 3].into(), DType::I32)),
        ("table_weight", array(&scattered(&shape, 1), &shape, DType::F32)),
    ];
    let arrays: Arrays = arrays.map(|(name, it)| (name.into(), it)).into();
    let (result, rounded) = quantized(&symbol, &arrays, &Default::default());
    assert_eq!(result.checkpoint.arrays.values().map(|it| it.spec().bytes()).sum::<usize>(), 11 * (16 + 4));
    assert!(error(&planned(&result.checkpoint.symbol, &rounded), &planned(&symbol, &arrays)) < 0.02);
}

#[test]
fn a_nan_spoils_only_its_own_row_of_a_dense_layer() {
    let (symbol, arrays) = with_a_sensitive_layer();
    let (result, rounded) = quantized(&symbol, &arrays, &any_error());
    rounded["data"].slice(1..2).unwrap().fill(f64::NAN).unwrap();
    let scores = read(&planned(&result.checkpoint.symbol, &rounded)[0]);
    assert!((0..).zip(scores).all(|(row, score)| score.is_nan() == (row == 1)));
}

#[test]
fn what_cannot_be_quantised_is_refused_with_the_cause() {
    let symbol = conv("conv", "kernel=(3,3)", &var("data"));
    let mut arrays = arrays_for(&symbol, IMAGES, DType::F32);
    let (result, data) = (quantized(&symbol, &arrays, &any_error()).0, arrays.remove("data").unwrap());
    let (model, given) = (Checkpoint::new(symbol, arrays), || [("data", data.clone())]);
    assert_fails(result.checkpoint.quantize(given()), &["already been quantised"]);
    assert_fails(model.quantize([("images", data.clone())]), &["\"data\" is neither"]);
    assert_fails(model.quantize([("data", data.slice(0..0).unwrap())]), &["no samples"]);
    assert_fails(Checkpoint::new(node("relu", "relu", &[&var("data")]), []).quantize(given()), &["no convolution"]);
    let mut options = any_error();
    options.exclude = vec!["cnov".into()];
    assert_fails(model.quantize_with(given(), &options, |_, _, _| {}), &["no layer named \"cnov\""]);
    data.fill(f64::INFINITY).unwrap();
    assert_fails(model.quantize(given()), &["\"data\"", "infinity"]);
}
