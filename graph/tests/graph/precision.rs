//! Models that multiply in bfloat16, and arrays of that type.

use mxrs_graph::{Array, Checkpoint, Context, DType, OnnxOptions, Precision, Predictor, Symbol};
use mxrs_storage::Pool;

use crate::common::*;

const IMAGES: [usize; 4] = [3, 8, 9, 8];

fn error(actual: &Array, expected: &Array) -> f64 {
    let (actual, expected) = (read(actual), read(expected));
    let difference: f64 = actual.iter().zip(&expected).map(|(a, b)| (a - b) * (a - b)).sum();
    (difference / expected.iter().map(|b| b * b).sum::<f64>()).sqrt()
}

fn rounded(array: &Array) -> Array {
    cast(&cast(array, DType::BF16), DType::F32)
}

/// Its output, and the gradients of its data and of its weights for a head that bfloat16 does not hold.
fn passes(layer: &Symbol, arrays: &Arrays, precision: Precision, head: impl Fn(&Array) -> Array) -> Vec<Array> {
    let wanted = ["data".to_owned(), "layer_weight".to_owned()];
    let mut executor = bind(layer, arrays, &wanted).precision(precision);
    let output = executor.forward(true).unwrap().remove(0);
    executor.backward(&[&head(&array(&scattered(output.shape(), 9), output.shape(), DType::F32))]).unwrap();
    let inferred = bind(layer, arrays, &[]).precision(precision).forward(false).unwrap().remove(0);
    [output, inferred].into_iter().chain(wanted.map(|name| executor.gradient(&name).unwrap().clone())).collect()
}

#[test]
fn each_pass_of_a_layer_is_that_of_its_rounded_factors() {
    for operator in [
        "FullyConnected num_hidden=19",
        "FullyConnected num_hidden=9 flatten=False",
        "Convolution num_filter=9 kernel=(1,1) stride=(2,2)",
        "Convolution num_filter=9 kernel=(3,2) stride=(1,2) pad=(1,0)",
        "Deconvolution num_filter=9 kernel=(2,2) stride=(2,2)",
    ] {
        let layer = node("layer", operator, &[&var("data")]);
        let mut arrays = arrays_for(&layer, IMAGES, DType::F32);
        let actual = passes(&layer, &arrays, Precision::BF16, Array::clone);
        let exact = passes(&layer, &arrays, Precision::F32, Array::clone);
        assert!(actual.iter().zip(&exact).all(|(actual, exact)| error(actual, exact) > 2e-4), "{operator}");
        arrays.iter_mut().filter(|(name, _)| !name.ends_with("bias")).for_each(|(_, array)| *array = rounded(array));
        assert_agree(&actual, &passes(&layer, &arrays, Precision::F32, rounded));
    }
}

/// With folded normalisations, a residual, a concatenation, and strides that thin the layers before them.
fn network(data: &Symbol) -> Symbol {
    let conv = |name: &str, window: &str, x: &Symbol| node(name, &format!("Convolution num_filter=8 {window}"), &[x]);
    let stem = node("relu", "relu", &[&node("norm", "BatchNorm", &[&conv("stem", "kernel=(3,3) pad=(1,1)", data)])]);
    let sum = node("add", "elemwise_add", &[&conv("body", "kernel=(1,1)", &stem), &stem]);
    let sides = ["left", "right"].map(|name| conv(name, "kernel=(1,1) stride=(2,2)", &sum));
    node("fc", "FullyConnected num_hidden=6", &[&node("join", "Concat num_args=2", &[&sides[0], &sides[1]])])
}

#[test]
fn a_network_stays_near_its_answers() {
    let symbol = network(&var("data"));
    let (arrays, weights) = (arrays_for(&symbol, IMAGES, DType::F32), symbol.list_weights());
    for (training, wanted) in [(false, &[][..]), (true, &weights[..1])] {
        let [exact, near] = [Precision::F32, Precision::BF16].map(|precision| {
            bind(&symbol, &copies(&arrays), wanted).precision(precision).forward(training).unwrap().remove(0)
        });
        assert!((1e-4..2e-2).contains(&error(&near, &exact)));
    }
}

#[test]
fn a_predictor_holds_its_weights_in_half_the_memory() {
    let layer = node("fc", "FullyConnected num_hidden=512", &[&var("data")]);
    let [whole, half] = [(Precision::F32, 71), (Precision::BF16, 72)].map(|(precision, device)| {
        let (arrays, context) = (arrays_for(&layer, [1, 1, 1, 1024], DType::F32), Context::cpu(device));
        let checkpoint = Checkpoint::new(layer.clone(), arrays);
        let _predictor = Predictor::with_precision(checkpoint, [("data", [1, 1024])], context, precision).unwrap();
        // A job lets go of its arrays a moment after its results are there.
        let _ = mxrs_ops::wait_all();
        Pool::of(context).stats().live
    });
    assert!(half * 100 < whole * 52, "{half} bytes beside {whole}");
}

#[test]
fn a_graph_that_casts_to_bfloat16_gets_its_stored_weights_back() {
    let (folder, exact) = (tempfile::tempdir().unwrap(), network(&var("data")));
    let arrays = arrays_for(&exact, IMAGES, DType::F32);
    let narrow = network(&node("narrow", "amp_cast dtype=bfloat16", &[&var("data")]));
    let mut graph: serde_json::Value = serde_json::from_str(&narrow.to_json()).unwrap();
    let is_narrow = |name: &str| name.ends_with("weight") || name.ends_with("bias");
    for node in graph["nodes"].as_array_mut().unwrap().iter_mut().filter(|it| is_narrow(it["name"].as_str().unwrap())) {
        node["attrs"] = serde_json::json!({"__dtype__": "12"});
    }
    let stored = |(name, array): (&String, &Array)| {
        (name.clone(), cast(array, if is_narrow(name) { DType::BF16 } else { DType::F32 }))
    };
    let model = Checkpoint::new(Symbol::from_json(&graph.to_string()).unwrap(), arrays.iter().map(stored));
    let (_, params) = model.save(folder.path().join("m"), 0).unwrap();
    assert_eq!(Checkpoint::load_arrays(params).unwrap()["fc_weight"].dtype(), DType::F32);

    let loaded = Checkpoint::load_epoch(folder.path().join("m"), 0).unwrap();
    let planned = bind(&loaded.symbol, &loaded.arrays, &[]).forward(false).unwrap().remove(0);
    assert_eq!(planned.dtype(), DType::BF16);
    for output in [planned, one_by_one(&loaded.symbol, &loaded.arrays, false).remove(0)] {
        assert!(error(&output, &one_by_one(&exact, &arrays, false)[0]) < 2e-2);
    }
    let options = OnnxOptions::new().input("data", IMAGES);
    assert_fails(loaded.export_onnx(folder.path().join("m.onnx"), &options), &["Convolution in bfloat16"]);
}
