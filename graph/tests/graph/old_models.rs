//! Checkpoints that do not fit their graphs, and the ways to make use of them.

use mxrs_graph::{Array, Bindings, Checkpoint, DType, Predictor, Result, Symbol};

use crate::common::*;

fn chain(layers: &[(&str, &str)]) -> Symbol {
    layers.iter().fold(var("data"), |x, (name, operator)| node(name, operator, &[&x]))
}

fn with_weights(symbol: Symbol, data: [usize; 4]) -> Checkpoint {
    let mut arrays = arrays_for(&symbol, data, DType::F32);
    arrays.retain(|name, _| name != "data" && !name.ends_with("label"));
    Checkpoint::new(symbol, arrays)
}

fn classifier() -> Checkpoint {
    let layers = [
        ("first", "BatchNorm"),
        ("conv1", "Convolution kernel=(3,3) num_filter=4"),
        ("norm", "BatchNorm"),
        ("slope", "LeakyReLU act_type=prelu"),
        ("pool", "Pooling kernel=(2,2) stride=(2,2)"),
        ("conv2", "Convolution kernel=(1,1) num_filter=6 num_group=2"),
        ("mean", "Pooling global_pool=1"),
        ("flatten0", "Flatten"),
        ("fc1", "FullyConnected num_hidden=5"),
        ("scaled", "_mul_scalar scalar=2"),
        ("fc2", "FullyConnected num_hidden=2"),
        ("softmax", "SoftmaxOutput"),
    ];
    with_weights(chain(&layers), [1, 3, 8, 8])
}

fn reloaded(checkpoint: &Checkpoint) -> Result<Checkpoint> {
    let folder = tempfile::tempdir().unwrap();
    let (symbol, params) = checkpoint.save(folder.path().join("net"), 0)?;
    assert!(Checkpoint::load_unchecked(&symbol, &params).is_ok());
    Checkpoint::load(symbol, params)
}

#[test]
fn any_wrong_length_or_missing_array_is_named_at_load() -> Result<()> {
    let good = reloaded(&classifier())?;
    for (name, array) in &good.arrays {
        let mut shapes = vec![[&array.shape()[..], &[1]].concat()];
        // Only an input tells the channels that the first layers have.
        for axis in (0..array.shape().len()).filter(|&axis| (name.as_str(), axis) != ("conv1_weight", 1)) {
            let mut shape = array.shape().to_vec();
            shape[axis] += 1;
            shapes.push(shape);
        }
        let mut bad = good.clone();
        for shape in shapes {
            bad.arrays.insert(name.clone(), Array::full(shape, 0.0, DType::F32, CPU)?);
            assert_fails(bad.check(), &[name, "node"]);
        }
        bad.arrays.remove(name);
        assert_fails(bad.check(), &["no array", name]);
    }

    let mut bad = good.clone();
    bad.arrays.insert("fc1_weight".into(), Array::full([5, 7], 0.0, DType::F32, CPU)?);
    assert_fails(reloaded(&bad), &["net-0000.params", "\"fc1\"", "(5, 6)", "\"fc1_weight\" has (5, 7)"]);
    let renamed = good.arrays.iter().map(|(name, array)| (name.replace('_', "."), array.clone()));
    assert_fails(reloaded(&Checkpoint::new(good.symbol.clone(), renamed)), &["first_gamma", "not use", "conv1.bias"]);
    Ok(())
}

#[test]
fn weights_that_depend_on_the_input_pass_the_check() -> Result<()> {
    let conv = ("conv", "Convolution kernel=(3,3) num_filter=4");
    for between in [
        "Flatten",
        "Pooling kernel=(4,4) stride=(64,64)",
        "Reshape shape=(0,-1,2)",
        "transpose axes=(0,2,3,1)",
        "BatchNorm axis=3",
        "FullyConnected num_hidden=3 flatten=0",
    ] {
        for last in ["FullyConnected num_hidden=2", "FullyConnected num_hidden=2 flatten=0", "BatchNorm"] {
            with_weights(chain(&[conv, ("between", between), ("last", last)]), [2, 3, 7, 9]).check()?;
            with_weights(chain(&[("between", between), ("last", last)]), [2, 3, 6, 9]).check()?;
        }
    }
    let mut one_slope = classifier();
    one_slope.arrays.insert("slope_gamma".into(), vector(&[0.25]));
    one_slope.check()
}

#[test]
fn an_inner_layer_runs_without_the_weights_after_it() -> Result<()> {
    let (whole, data) = (classifier(), array(&scattered(&[1, 3, 8, 8].into(), 0), &[1, 3, 8, 8].into(), DType::F32));
    let part = whole.up_to(["flatten0", "conv1_output"])?;
    assert_eq!(part.symbol.list_outputs(), ["flatten0_output", "conv1_output"]);
    assert!(part.arrays.contains_key("norm_moving_var") && !part.arrays.contains_key("fc1_weight"));

    let mut arrays = whole.arrays.clone();
    arrays.insert("data".into(), data.clone());
    let expected = one_by_one(&part.symbol, &arrays, false);
    assert_agree(&Predictor::new(part, [("data", [1, 3, 8, 8])], CPU)?.forward(&[&data])?, &expected);

    assert_fails(whole.up_to(["flaten"]), &["no layer named \"flaten\"", "are \"flatten0\""]);
    assert_fails(whole.up_to(["FC"]), &["are \"fc2\", \"fc1\""]);
    assert_fails(whole.up_to([""; 0]), &["no layer"]);
    Ok(())
}

#[test]
fn an_inner_layer_loads_without_the_operators_after_it() -> Result<()> {
    let (folder, whole) = (tempfile::tempdir().unwrap(), classifier());
    let (symbol, params) = whole.save(folder.path().join("net"), 0)?;
    std::fs::write(&symbol, whole.symbol.to_json().replace("_mul_scalar", "Margin")).unwrap();
    let part = Checkpoint::load_up_to(&params, &symbol, ["fc1"])?;
    assert_eq!(part.symbol.to_json(), whole.up_to(["fc1"])?.symbol.to_json());
    assert_fails(Checkpoint::load_up_to(&symbol, &params, ["fc2"]), &["Margin", "register"]);
    Ok(())
}

#[test]
fn a_graph_that_needs_the_old_rounding_is_told_so() -> Result<()> {
    let symbol = chain(&[("pool", "Pooling kernel=(3,3) stride=(2,2)"), ("fc", "FullyConnected num_hidden=2")]);
    let old = with_weights(symbol.with_old_pooling()?, [1, 1, 8, 8]);
    assert_eq!(old.arrays["fc_weight"].shape(), [2, 16]);
    let as_saved = Checkpoint::new(symbol, old.arrays.clone());
    let predictor =
        |checkpoint: &Checkpoint, size| Predictor::new(checkpoint.clone(), [("data", [1, 1, size, size])], CPU);
    assert_fails(predictor(&as_saved, 8), &["fc_weight", "with_old_pooling"]);
    assert!(!predictor(&as_saved, 20).unwrap_err().to_string().contains("old_pooling"));
    let picking = chain(&[("pool", "Pooling kernel=(1,1) stride=(2,2)")]).with_old_pooling()?;
    assert_eq!(picking.infer_shape([("data", [1, 1, 8, 8])])?.outputs[0].shape()[..], [1, 1, 4, 4]);
    predictor(&old, 8).map(drop)
}

#[test]
fn a_label_that_is_reshaped_first_may_be_left_out() -> Result<()> {
    let label = node("flat", "Reshape shape=(-1,)", &[&var("target")]);
    let symbol = node("softmax", "SoftmaxOutput", &[&var("data"), &label]);
    assert_eq!(symbol.list_labels(), ["target"]);
    let mut executor = symbol.bind(CPU, Bindings::new().arguments([("data", vector(&[1.0; 4]).reshape([2, 2])?)]))?;
    assert_eq!(read(&executor.forward(false)?[0]), [0.5; 4]);
    assert_eq!(Symbol::group([&symbol, &label]).list_labels(), [""; 0]);
    Ok(())
}
