//! What exported models hold. `xtask/onnx/check.py` checks what they compute.

mod import;
mod model;
mod writer;

use std::fs;

use model::Graph;
use mxrs_graph::{Array, Checkpoint, DType, OnnxOptions, Result, Spec, Symbol};

use crate::common::*;

/// With a weight for every variable but these inputs and the labels.
fn checkpoint(symbol: &Symbol, inputs: &[(&str, &[usize])], dtype: DType) -> Checkpoint {
    let unlabelled = symbol.without_labels(|_| true).unwrap();
    let inferred = unlabelled.infer(inputs.iter().map(|&(name, shape)| (name, Spec::new(shape, dtype).unwrap())));
    let inferred = inferred.unwrap();
    let variables = inferred.arguments.into_iter().chain(inferred.auxiliary_states);
    let weights = variables.filter(|(name, _)| inputs.iter().all(|(input, _)| input != name)).enumerate();
    let draw = |seed, spec: &Spec| array(&scattered(spec.shape(), seed), spec.shape(), spec.dtype());
    Checkpoint::new(symbol.clone(), weights.map(|(seed, (name, spec))| (name, draw(seed, &spec))))
}

fn with_inputs(options: OnnxOptions, inputs: &[(&str, &[usize])]) -> OnnxOptions {
    inputs.iter().fold(options, |options, &(name, shape)| options.input(name, shape))
}

/// The model, and the reason if its batch is fixed.
fn export_with(checkpoint: &Checkpoint, options: &OnnxOptions) -> Result<(Graph, Option<String>)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    checkpoint.export_onnx(&path, options).map(|report| (Graph::load(&path), report.fixed_batch_reason))
}

fn export(symbol: &Symbol, inputs: &[(&str, &[usize])]) -> Graph {
    export_with(&checkpoint(symbol, inputs, DType::F32), &with_inputs(OnnxOptions::new(), inputs)).unwrap().0
}

fn chain(operators: &[&str]) -> Symbol {
    operators.iter().enumerate().fold(var("data"), |x, (at, operator)| node(&format!("n{at}"), operator, &[&x]))
}

fn bytes(array: &Array) -> Vec<u8> {
    array.to_vec::<f32>().unwrap().into_iter().flat_map(f32::to_le_bytes).collect()
}

#[test]
fn a_classifier_becomes_plain_layers_with_its_own_names_and_weights() {
    let symbol = chain(&[
        "Convolution kernel=(3,2) num_filter=4 pad=(1,0) stride=(2,1)",
        "BatchNorm",
        "Activation act_type=relu",
        "Pooling kernel=(2,2) stride=(2,2) pooling_convention=full",
        "Dropout",
        "FullyConnected num_hidden=5",
        "SoftmaxOutput",
    ]);
    let checkpoint = checkpoint(&symbol, &[("data", &[1, 3, 9, 9])], DType::F32);
    let (model, reason) = export_with(&checkpoint, &OnnxOptions::new().input("data", [1, 3, 9, 9])).unwrap();
    assert_eq!(reason, None);
    assert_eq!(model.signature(), "data: f32[batch,3,9,9] -> n6_output: f32[batch,5]");
    assert_eq!(model.operators(), ["Conv", "BatchNormalization", "Relu", "MaxPool", "Flatten", "Gemm", "Softmax"]);
    assert_eq!(["pads", "strides"].map(|key| model.node("Conv").ints(key)), [vec![1, 0, 1, 0], vec![2, 1]]);
    assert_eq!(model.node("MaxPool").ints("ceil_mode"), [1]);
    assert_eq!(model.initializer("n0_weight").bytes, bytes(&checkpoint.arrays["n0_weight"]));
    // MXNet ignores the stored gamma unless it is told not to.
    assert_eq!(model.initializer(&model.node("BatchNormalization").inputs[1]).bytes, bytes(&vector(&[1.0; 4])));
}

#[test]
fn a_loss_head_leaves_out_its_label_and_what_prepares_it() {
    let label = node("flat", "Reshape shape=(-1,)", &[&var("label")]);
    for (head, operator) in
        [("SoftmaxOutput", "Softmax"), ("LogisticRegressionOutput", "Sigmoid"), ("LinearRegressionOutput", "Identity")]
    {
        let checkpoint = Checkpoint::new(node("head", head, &[&var("data"), &label]), []);
        let plain = OnnxOptions::new().input("data", [2, 3]);
        for options in [plain.clone(), plain.input("label", [2, 1])] {
            let (model, _) = export_with(&checkpoint, &options).unwrap();
            assert_eq!(model.signature(), "data: f32[batch,3] -> head_output: f32[batch,3]");
            assert_eq!(model.operators(), [operator]);
        }
    }
}

#[test]
fn a_reshape_does_not_bake_in_the_batch() {
    for (codes, shape, output) in [("(0,-3)", [-1, 12], "[batch,12]"), ("(-3,0)", [-1, 4], "[?,4]")] {
        let model = export(&chain(&[&format!("Reshape shape={codes}")]), &[("data", &[2, 3, 4])]);
        assert_eq!(model.ints(&model.node("Reshape").inputs[1]), shape);
        assert!(model.signature().ends_with(output), "{}", model.signature());
    }
}

#[test]
fn a_length_that_stops_following_the_batch_is_not_called_the_batch() {
    let model = export(&chain(&["slice begin=(0,) end=(500,)"]), &[("data", &[1, 3])]);
    assert_eq!(model.signature(), "data: f32[batch,3] -> n0_output: f32[?,3]");
}

#[test]
fn the_batch_of_a_recurrent_layer_is_found_in_its_data_and_states() {
    let symbol = node("rnn", "RNN mode=gru state_size=4 num_layers=1", &[&var("data")]);
    let model = export(&symbol, &[("data", &[5, 1, 3]), ("rnn_state", &[1, 1, 4])]);
    assert_eq!(model.signature(), "data: f32[5,batch,3], rnn_state: f32[1,batch,4] -> rnn_output: f32[5,batch,4]");
    assert_eq!(model.node("GRU").ints("linear_before_reset"), [1]);
}

#[test]
fn the_states_of_many_layers_all_follow_a_batch_of_one() {
    let lstm = "RNN mode=lstm state_size=3 num_layers=1";
    let symbol = chain(&["SwapAxis dim2=1", lstm, lstm, lstm]);
    let states: Vec<_> = symbol.list_arguments().into_iter().filter(|name| name.contains("state")).collect();
    let mut inputs = vec![("data", &[1, 5, 3][..])];
    inputs.extend(states.iter().map(|name| (name.as_str(), &[1, 1, 3][..])));
    assert_eq!(export(&symbol, &inputs).signature().matches("f32[1,batch,3]").count(), 6);
}

#[test]
fn states_without_a_batch_are_left_to_the_runtime() {
    let (zeros, steps) = (node("zeros", "_zeros shape=(1,0,4)", &[]), chain(&["SwapAxis dim2=1"]));
    let symbol = node("rnn", "RNN mode=lstm state_size=4 num_layers=1", &[&steps, &var("weights"), &zeros, &zeros]);
    let model = export(&symbol, &[("data", &[2, 5, 3])]);
    assert_eq!(model.signature(), "data: f32[batch,5,3] -> rnn_output: f32[5,batch,4]");
    assert_eq!(model.node("LSTM").inputs.len(), 4);
}

#[test]
fn numpy_operators_keep_a_free_batch_when_they_are_converted_at_one() {
    let rows =
        chain(&["_npx_reshape newshape=[-2,-1]", "_npi_true_divide_scalar scalar=2", "_npi_sum axis=[1] keepdims=1"]);
    let model =
        export(&node("add", "_npi_add", &[&rows, &node("row", "_npi_ones shape=[1,1]", &[])]), &[("data", &[1, 2, 3])]);
    assert_eq!(model.signature(), "data: f32[batch,2,3] -> add_output: f32[batch,1]");
    assert_eq!(model.operators(), ["Reshape", "Div", "ReduceSum", "Expand", "Add"]);

    // Its steps hold the length of the axis.
    let model = export(&chain(&["_npi_roll shift=[1] axis=[0]"]), &[("data", &[3, 2])]);
    assert_eq!(model.signature(), "data: f32[3,2] -> n0_output: f32[3,2]");
}

#[test]
fn a_graph_for_one_batch_size_says_why() {
    let checkpoint = Checkpoint::new(chain(&["Reshape shape=(2,3)"]), []);
    let options = OnnxOptions::new().input("data", [1, 6]);
    let (model, reason) = export_with(&checkpoint, &options).unwrap();
    assert_eq!(model.signature(), "data: f32[1,6] -> n0_output: f32[2,3]");
    assert!(reason.unwrap().contains("n0"));
    assert_fails(export_with(&checkpoint, &options.symbolic_axis("data", 0, "items")), &["only when items is 1", "n0"]);
}

#[test]
fn a_batch_that_can_only_broadcast_is_fixed() {
    let symbol = node("add", "broadcast_add", &[&var("data"), &node("state", "_zeros shape=(2,3)", &[])]);
    assert_eq!(export(&symbol, &[("data", &[2, 3])]).signature(), "data: f32[2,3] -> add_output: f32[2,3]");
}

#[test]
fn any_axes_can_be_symbolic_or_none() {
    let checkpoint = Checkpoint::new(chain(&["Pooling kernel=(1,2) stride=(1,2)"]), []);
    let options = OnnxOptions::new().input("data", [1, 3, 8, 8]);
    let signature = |options| export_with(&checkpoint, &options).unwrap().0.signature();
    assert_eq!(signature(options.clone().fixed_shapes()), "data: f32[1,3,8,8] -> n0_output: f32[1,3,8,4]");
    let any_size = options.symbolic_axis("data", 2, "height").symbolic_axis("data", 3, "width");
    assert_eq!(signature(any_size), "data: f32[1,3,height,width] -> n0_output: f32[1,3,height,?]");
}

#[test]
fn an_input_takes_the_type_that_the_weights_need() {
    let checkpoint = checkpoint(&chain(&["FullyConnected num_hidden=2"]), &[("data", &[1, 3])], DType::F16);
    let (model, _) = export_with(&checkpoint, &OnnxOptions::new().input("data", [1, 3])).unwrap();
    assert_eq!(model.signature(), "data: f16[batch,3] -> n0_output: f16[batch,2]");
}

#[test]
fn values_that_share_a_name_or_are_returned_twice_stay_apart() {
    let (data, first) = (var("data"), node("same", "relu", &[&var("data")]));
    let second = node("same", "tanh", &[&first]);
    let model = export(&Symbol::group([&first, &second, &second, &data]), &[("data", &[1])]);
    assert_eq!(model.operators(), ["Relu", "Tanh", "Identity", "Identity"]);
    assert!(model.signature().starts_with("data: f32[batch] -> same_output: f32[batch], same_output_2"));
}

#[test]
fn one_error_lists_every_node_without_a_form_and_an_older_file_stays() {
    let symbol = chain(&["erfinv", "relu", "Dropout mode=always axes=(1,)", "erfinv"]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    fs::write(&path, "older").unwrap();
    let result = Checkpoint::new(symbol, []).export_onnx(&path, &OnnxOptions::new().input("data", [2, 3]));
    assert_fails(result, &[r#"erfinv: ["n0", "n3"]"#, r#"Dropout with axes=(1,): ["n2"]"#]);
    assert_eq!(fs::read(&path).unwrap(), b"older");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn wrong_options_and_missing_weights_are_named() {
    let bare = Checkpoint::new(chain(&["FullyConnected num_hidden=2"]), []);
    let whole = checkpoint(&bare.symbol, &[("data", &[1, 3])], DType::F32);
    let data = || OnnxOptions::new().input("data", [1, 3]);
    assert_fails(export_with(&bare, &data()), &["n0_weight", "n0_bias"]);
    assert_fails(export_with(&whole, &OnnxOptions::new()), &["\"data\"", "among the inputs"]);
    assert_fails(export_with(&whole, &data().input("date", [1])), &["no variable named \"date\""]);
    assert_fails(export_with(&whole, &data().symbolic_axis("data", 2, "time")), &["no axis 2"]);
    assert_fails(export_with(&whole, &OnnxOptions::new().input("data", [1, 4])), &["n0", "(2, 3)"]);
}

#[test]
fn external_weights_lie_where_the_model_says() {
    let checkpoint = checkpoint(&chain(&["FullyConnected num_hidden=300"]), &[("data", &[1, 3])], DType::F32);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    let report = checkpoint.export_onnx(&path, &OnnxOptions::new().input("data", [1, 3]).external_data(true)).unwrap();
    let (model, stored) = (Graph::load(&path), fs::read(report.external_data.unwrap()).unwrap());
    for name in ["n0_weight", "n0_bias"] {
        let [file, offset, len] = [0, 1, 2].map(|at| &model.initializer(name).external[at].value);
        assert_eq!(file, "model.onnx.data");
        assert_eq!(stored[offset.parse().unwrap()..][..len.parse().unwrap()], bytes(&checkpoint.arrays[name]));
    }
}
