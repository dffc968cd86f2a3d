//! What an import makes of shapes, and what it refuses. `xtask/onnx` checks its operators against ONNX Runtime.

use mxrs_graph::analysis::Roles;
use mxrs_graph::{Array, Checkpoint, DType, OnnxModel, Predictor, Result, Shape, Symbol};

use super::writer::Message;
use crate::common::*;

const FLOAT: i64 = 1;
const INT64: i64 = 7;

fn graph(lengths: &str) -> Message {
    Message::default().input("x", FLOAT, lengths).output("y")
}

fn imported(graph: Message) -> Result<Checkpoint> {
    graph.model(21).load()?.import(Vec::<(String, Shape)>::new())
}

fn counting(shape: &[usize]) -> Array {
    let shape = Shape::from(shape);
    array(&Vec::from_iter((0..shape.size()).map(|at| at as f64)), &shape, DType::F32)
}

fn predicted(checkpoint: &Checkpoint, shape: &[usize]) -> Result<Array> {
    Ok(Predictor::new(checkpoint.clone(), [("x", shape)], CPU)?.forward(&[&counting(shape)])?.remove(0))
}

/// As it is after a save, when it cannot be imported again.
fn saved(checkpoint: &Checkpoint) -> Checkpoint {
    Checkpoint::new(Symbol::from_json(&checkpoint.symbol.to_json()).unwrap(), checkpoint.arrays.clone())
}

#[test]
fn arithmetic_on_shapes_leaves_the_lengths_open_where_it_can() {
    let nodes = "s = Shape x end=2; heads = Concat s halves axis=0; split = Reshape x heads; \
        len = Gather s one; places = Range zero len one; floats = Cast places to=1; column = Unsqueeze floats axes; \
        y = Add split column";
    let graph = graph("batch length 4").ints("halves", &[2], &[2, 2]).ints("axes", &[2], &[1, 2]);
    let checkpoint = saved(&imported(graph.ints("zero", &[], &[0]).ints("one", &[], &[1]).nodes(nodes)).unwrap());
    for (batch, length) in [(1, 1), (2, 3), (5, 40)] {
        let y = predicted(&checkpoint, &[batch, length, 4]).unwrap();
        assert_eq!(y.shape(), &[batch, length, 2, 2]);
        assert_eq!(read(&y), Vec::from_iter((0..y.spec().size()).map(|at| (at + at / 4 % length) as f64)));
    }
    assert_fails(predicted(&checkpoint, &[1, 2, 5]), &["must have shape (any, any, 4)"]);
}

#[test]
fn a_graph_that_depends_on_a_length_is_imported_again_or_refuses_it() {
    let checkpoint = imported(graph("2 length").nodes("size = Size x; by = Cast size to=1; y = Mul x by")).unwrap();
    assert_eq!(read(&predicted(&checkpoint, &[2, 2]).unwrap()), [0.0, 4.0, 8.0, 12.0]);
    assert_eq!(read(&predicted(&checkpoint, &[2, 1]).unwrap()), [0.0, 2.0]);
    assert_fails(predicted(&saved(&checkpoint), &[2, 1]), &["imported from ONNX"]);
}

#[test]
fn a_fixed_batch_opens_only_if_its_items_stay_apart() {
    let flat = imported(graph("1 2 3").ints("s", &[2], &[1, -1]).nodes("y = Reshape x s")).unwrap();
    assert_eq!(predicted(&flat, &[4, 2, 3]).unwrap().shape(), &[4, 6]);
    assert_fails(predicted(&flat, &[1, 2, 4]), &["takes float32 (1, 2, 3), not shape (1, 2, 4)"]);
    let mixing = imported(graph("1 3").nodes("y = Softmax x axis=0")).unwrap();
    assert_fails(predicted(&mixing, &[4, 3]), &["takes float32 (1, 3)"]);
}

#[test]
fn an_input_that_decides_a_shape_must_be_given() {
    let model = graph("6").input("s", INT64, "2").nodes("y = Reshape x s").model(21).load().unwrap();
    assert_fails(model.import([("x", [6])]), &["Reshape", "the values of the input \"s\""]);
    let inputs = [("x", counting(&[6])), ("s", Array::from_slice(&[3i64, 2], [2], CPU).unwrap())];
    let Checkpoint { symbol, mut arrays, .. } = model.import_for_arrays(inputs.clone()).unwrap();
    arrays.extend(inputs.map(|(name, array)| (name.to_owned(), array)));
    assert_eq!(one_by_one(&symbol, &arrays, false)[0].shape(), &[3, 2]);
}

#[test]
fn inputs_keep_their_order_whatever_they_are_called() {
    let inputs = ["label", "unused", "weight"];
    let graph = inputs.iter().fold(Message::default(), |graph, name| graph.input(name, FLOAT, "2"));
    let checkpoint = saved(&imported(graph.nodes("y = Sub weight label").output("y")).unwrap());
    assert_eq!(Roles::of(&checkpoint).inputs, inputs);
    checkpoint.check().unwrap();
}

#[test]
fn a_product_with_a_bias_is_one_dense_layer() {
    let weights = graph("n 2").floats("w", &[2, 3], &[1., 2., 3., 4., 5., 6.]).floats("b", &[3], &[1., 1., 0.]);
    let checkpoint = imported(weights.nodes("p = MatMul x w; y = Add b p")).unwrap();
    let layers = checkpoint.symbol.infer_shape([("x", [1, 2])]).unwrap().layers;
    assert_eq!(Vec::from_iter(layers.iter().map(|layer| layer.op.name())), ["FullyConnected", "_copy"]);
    assert_eq!(read(&predicted(&checkpoint, &[1, 2]).unwrap()), [5.0, 6.0, 6.0]);
}

#[test]
fn an_index_out_of_range_is_an_error() {
    let graph = Message::default().input("i", INT64, "1").floats("table", &[2, 2], &[1., 2., 3., 4.]).output("y");
    let predictor = Predictor::new(imported(graph.nodes("y = Gather table i")).unwrap(), [("i", [1])], CPU).unwrap();
    let row = |index: i64| predictor.forward(&[&Array::from_slice(&[index], [1], CPU)?])?[0].to_vec::<f32>();
    assert_eq!(row(-1).unwrap(), [3.0, 4.0]);
    [2, -3].into_iter().for_each(|index| assert_fails(row(index), &["index"]));
}

#[test]
fn one_error_lists_all_that_is_missing() {
    let unknown = graph("2").nodes("a = Tokenizer x; b = Relu a leak=1; c = Cast b to=12; y = Tokenizer c");
    let reasons = ["model.onnx", "Tokenizer in \"a\", \"y\"", "attribute \"leak\"", "no data type uint32"];
    assert_fails(unknown.model(21).load(), &reasons);
    let misfits = graph("2").nodes("a = Softmax x axis=4; b = Flatten x axis=-7; y = Add a b");
    assert_fails(imported(misfits), &["Softmax in \"a\": there is no axis 4", "Flatten in \"b\""]);
    assert_fails(graph("2").nodes("y = Relu x").model(30).load(), &["opset 30", "7 to 29"]);
}

#[test]
fn external_data_comes_only_from_beside_the_model() {
    let (folder, values) = (tempfile::tempdir().unwrap(), [1f32, 2.0].map(f32::to_le_bytes).concat());
    let inner = folder.path().join("inner");
    std::fs::create_dir(&inner).unwrap();
    [inner.join("w.data"), folder.path().join("secret")].iter().for_each(|it| std::fs::write(it, &values).unwrap());
    std::fs::write(inner.join("short"), &values[..5]).unwrap();
    let from = |location: &str| {
        Checkpoint::load_onnx(graph("2").external("w", location).nodes("y = Add x w").model(21).save(&inner))
    };
    assert_eq!(read(&predicted(&from("w.data").unwrap(), &[2]).unwrap()), [1.0, 3.0]);
    assert_fails(from("../secret"), &["not beside the model"]);
    assert_fails(from(folder.path().join("secret").to_str().unwrap()), &["not beside the model"]);
    assert_fails(from("short"), &["cut off"]);
    assert_fails(from("gone"), &["gone"]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../secret", inner.join("link")).unwrap();
        assert_fails(from("link"), &["leads away from the model"]);
    }
}

#[test]
fn a_file_that_is_cut_off_is_refused_at_every_length() {
    let whole = graph("2").floats("w", &[2], &[1., 2.]).nodes("y = Add x w").model(21);
    whole.load().unwrap();
    (0..whole.0.len()).for_each(|len| assert_fails(Message(whole.0[..len].into()).load(), &["model.onnx"]));
    let folder = tempfile::tempdir().unwrap();
    assert_fails(OnnxModel::load(Message(b"version https://git-lfs".into()).save(folder.path())), &["Git LFS"]);
}

#[test]
fn large_constants_are_not_worked_out_again_for_every_open_axis() {
    let nodes = "window = HannWindow len; top = ReduceMax window keepdims=0; y = Mul x top";
    let with_window = |len: i64| imported(graph("rows columns").ints("len", &[], &[len]).nodes(nodes)).unwrap();
    assert_eq!(read(&predicted(&saved(&with_window(16)), &[1, 2]).unwrap()), [0.0, 1.0]);
    let costly = with_window(1 << 22);
    assert_fails(predicted(&saved(&costly), &[1, 2]), &["imported from ONNX"]);
    assert_eq!(read(&predicted(&costly, &[1, 2]).unwrap()), [0.0, 1.0]);
}

#[test]
fn a_small_file_cannot_ask_for_endless_work() {
    let claims = graph("2").floats("w", &[1 << 40], &[1.0]).nodes("y = Add x w");
    assert_fails(claims.model(21).load(), &["tensor \"w\"", "but it has 4"]);

    let huge = graph("2").ints("s", &[2], &[1 << 20, 1 << 20]);
    let nodes = "all = ConstantOfShape s; sum = ReduceSum all keepdims=0; axis = Cast sum to=7; y = CumSum x axis";
    assert_fails(imported(huge.nodes(nodes)), &["constants take over"]);

    let function =
        Message::default().bytes(1, "Again").bytes(4, "a").bytes(5, "b").bytes(7, Message::node("b = Again a").0);
    let recursive = graph("2").nodes("y = Again x").model(21).bytes(25, function.0).load().unwrap();
    assert_fails(recursive.import([("x", [2])]), &["deep"]);

    let body = ["round", "goes", "state"].iter().fold(Message::default(), |body, name| body.input(name, FLOAT, ""));
    let body = body.nodes(&Vec::from_iter((0..50).map(|at| format!("n{at} = Identity state"))).join(";"));
    let body = Message::default().bytes(1, "body").bytes(6, body.output("goes").output("n0").0).int(20, 5);
    assert_fails(imported(graph("2").bytes(1, Message::node("y = Loop _ _ x").bytes(5, body.0).0)), &["steps"]);
}
