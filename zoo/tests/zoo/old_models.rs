//! What `inspect` and `run` do for a checkpoint whose author is gone. `fixtures/old/make.py` has MXNet write some.

use std::path::Path;

use mxrs_gluon::autograd::Op;
use mxrs_gluon::autograd::sparse::{self, StorageType};
use mxrs_gluon::graph::{Array, Checkpoint};
use mxrs_gluon::prelude::*;

use crate::folder::*;
use crate::models::{chain, first_array, save};

fn with_fixtures() -> Folder {
    let folder = Folder::new();
    for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/old").read_dir().unwrap().flatten() {
        std::fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
    }
    folder
}

#[test]
fn one_command_gives_the_answers_of_the_mxnet_that_saved_the_model() -> Result<()> {
    let folder = with_fixtures();
    for name in ["classifier", "given-states", "open-states", "fused"] {
        for way in ["", "--imperative"] {
            folder.mxrs(&format!("run {name} --input {name}-input.npy --output out.npy {way}"), 0);
            let (ours, theirs) = (first_array(&folder, "out.npy"), first_array(&folder, &format!("{name}-answer.npy")));
            assert_eq!(ours.spec(), theirs.spec());
            assert!((ours - theirs)?.abs()?.to_vec::<f32>()?.iter().all(|&error| error < 1e-6), "{name} {way}");
        }
    }
    Ok(())
}

#[test]
fn inspect_tells_the_roles_of_the_variables() {
    let folder = with_fixtures();
    let states = "inputs data begin states l0_init_h, l0_init_c, l1_init_h labels softmax_label outputs";
    assert_has(&folder.mxrs("inspect given-states", 0).stdout, &[states, "(N, L), indices below 9; length 2 "]);
    assert_has(&folder.mxrs("inspect given-states --shape data=5,2", 0).stdout, &["SoftmaxOutput (10, 9)"]);
    assert_has(&folder.mxrs("inspect classifier", 0).stdout, &["float32 (N, 3, H, W), 3 channels; size 7 to 8 "]);
    assert_has(&folder.mxrs("inspect classifier-symbol.json", 0).stdout, &["(N, C, H, W)", "any size from 5 "]);
}

#[test]
fn inspect_finds_what_the_input_can_be() {
    let folder = Folder::new();
    let (conv, dense) = ("Convolution kernel=(3,3) num_filter=2", "FullyConnected num_hidden=2");
    let halve = "Pooling kernel=(2,2) stride=(2,2)";
    for (layers, shape, words) in [
        (
            &[conv, halve, "Pooling global_pool=1", dense][..],
            &[1, 1, 9, 9][..],
            "(N, 1, H, W), 1 channel; any size from 4 ",
        ),
        (&["transpose axes=(0,3,1,2)", conv, dense], &[1, 6, 6, 4], "(N, H, W, 4), 4 channels; size 6 "),
        (
            &["Convolution kernel=(2,2) stride=(4,4) num_filter=2 num_group=2", "Reshape shape=(0,0,-1,16)"],
            &[1, 6, 16, 16],
            "size 14 to 17, 30 to 33, 46 to 49 and so on, every 16",
        ),
        (&[conv, dense], &[1, 3, 16, 8], "no square size, but 16 by 8 "),
        (&["Convolution kernel=(5,) num_filter=2"], &[1, 8, 9], "(N, 8, L), 8 channels; any length from 5 "),
        (
            &["Convolution kernel=(1,) num_filter=2", "Pooling kernel=(1500,) stride=(1500,) pad=(750,)", dense],
            &[1, 8, 9],
            "8 channels; length 1 to 1499 ",
        ),
        (&[conv, "Reshape shape=(1,-1)", dense], &[1, 3, 6, 6], "(1, 3, H, W), 3 channels; size 6 "),
        (&["Flatten", dense], &[1, 1, 28, 28], "(N, 784), 784 features "),
        (&["RNN mode=lstm state_size=3 num_layers=1"], &[4, 2, 13], "(L, N, 13), 13 features; any length "),
        (&[conv, "Reshape shape=(5,32)", dense], &[5, 3, 6, 6], "(5, 3, H, W), 3 channels; size 6 "),
    ] {
        let symbol = chain(Symbol::variable("data"), layers);
        save(&folder, symbol.clone(), &symbol, shape);
        assert_has(&folder.mxrs("inspect net", 0).stdout, &[words]);
    }
}

#[test]
fn a_linear_model_tells_its_features() -> Result<()> {
    let folder = Folder::new();
    let product = Symbol::apply("scores", Op::parse("dot", [])?, &["data", "v"].map(Symbol::variable).each_ref())?;
    Checkpoint::new(product, [("v".into(), Array::full([9, 2], 1.0, DType::F32, CPU)?)]).save(folder.path("net"), 0)?;
    assert_has(&folder.mxrs("inspect net", 0).stdout, &["data: float32 (N, 9), 9 features"]);
    Ok(())
}

#[test]
fn a_model_with_unsupported_operators_is_still_shown() {
    let folder = with_fixtures();
    let symbol = String::from_utf8(folder.read("given-states-symbol.json")).unwrap();
    folder.write("odd.json", symbol.replace("\"SliceChannel\"", "\"Shred\""));
    let shown = folder.mxrs("inspect odd.json given-states-0001.params --svg odd.svg", 0).stdout;
    assert_has(
        &shown,
        &["inputs data", "outputs softmax_output", "indices below 9", "1 Embedding", "unsupported 7 Shred"],
    );
    assert_eq!(String::from_utf8(folder.read("odd.svg")).unwrap().matches(">Shred<").count(), 7);
    for command in ["run odd.json --output out.npy", "inspect odd.json --shape data=1,2"] {
        assert_has(&folder.mxrs(command, 1).stderr, &["\"Shred\"", "register"]);
    }
}

#[test]
fn the_old_rounding_is_offered_where_it_helps() -> Result<()> {
    let folder = Folder::new();
    let symbol = chain(Symbol::variable("data"), &["Pooling kernel=(3,3) stride=(2,2)", "FullyConnected num_hidden=1"]);
    save(&folder, symbol.clone(), &symbol.with_old_pooling()?, &[1, 1, 8, 8]);
    autograd::save(folder.path("x.npy"), &[("x", NDArray::ones([1, 1, 8, 8], CPU)?)])?;
    image::GrayImage::new(8, 8).save(folder.path("x.png")).unwrap();
    let predict = "predict net x.png --size 8 --pixels raw";
    for command in ["run net --input x.npy --output y.npy", "inspect net --shape data=1,1,8,8", predict] {
        assert_has(&folder.mxrs(command, 1).stderr, &["layer1_weight", "--old-pooling"]);
        folder.mxrs(&format!("{command} --old-pooling"), 0);
    }
    assert_eq!(first_array(&folder, "y.npy").to_vec::<f32>()?, [17.0]);
    Ok(())
}

#[test]
fn an_inner_layer_needs_only_the_weights_before_it() -> Result<()> {
    let folder = with_fixtures();
    let mut arrays = autograd::load(folder.path("classifier-0001.params"))?;
    arrays.retain(|(name, _)| name != "arg:fc_bias");
    autograd::save(folder.path("classifier-0002.params"), &arrays)?;
    let run = "run classifier --input classifier-input.npy --output out.npy";
    for command in [run, "inspect classifier", "bench classifier --shape data=1,3,8,8"] {
        assert_has(&folder.mxrs(command, 1).stderr, &["classifier-0002.params", "no array for \"fc_bias\""]);
    }
    folder.mxrs(&format!("{run} --layer features"), 0);
    assert_eq!(first_array(&folder, "out.npy").shape(), [2, 32]);
    assert_has(&folder.mxrs(&format!("{run} --layer feature"), 1).stderr, &["nearest names are \"features\""]);
    Ok(())
}

#[test]
fn an_inner_layer_needs_only_the_operators_before_it() {
    let folder = with_fixtures();
    let symbol = String::from_utf8(folder.read("classifier-symbol.json")).unwrap();
    folder.write("classifier-symbol.json", symbol.replace("\"SoftmaxOutput\"", "\"ArcLoss\""));
    assert_has(&folder.mxrs("inspect classifier", 0).stdout, &["features, fc, softmax; --shape", "1 ArcLoss"]);
    let run = "run classifier --input classifier-input.npy --output out.npy";
    folder.mxrs(&format!("{run} --layer fc"), 0);
    assert_eq!(first_array(&folder, "out.npy").shape(), [2, 3]);
    assert_has(&folder.mxrs(&format!("{run} --layer softmax"), 1).stderr, &["\"ArcLoss\"", "register"]);
}

#[test]
fn photos_get_the_layout_that_the_model_takes() -> Result<()> {
    let folder = Folder::new();
    image::RgbImage::from_pixel(4, 4, image::Rgb([200, 100, 0])).save(folder.path("orange.png")).unwrap();
    let assert_gives = |arguments: &str, expected: &[f32]| {
        folder.mxrs(&format!("run {arguments} --output out.npy"), 0);
        let found = first_array(&folder, "out.npy").to_vec::<f32>().unwrap();
        let is_near = found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3);
        assert!(found.len() == expected.len() && is_near, "{arguments}: {found:?}");
    };
    assert_gives("tiny --image orange.png green.png --pixels raw", &[200.0, 100.0, 0.0, 0.0, 255.0, 0.0]);
    assert_gives("tiny --image orange.png --bgr --mean 100,100,50 --std 2", &[-25.0, 0.0, 50.0]);
    assert_gives("tiny --image green.png --size 4 --pixels raw", &[0.0, 255.0, 0.0]);
    let (conv, largest) = ("Convolution kernel=(1,1) num_filter=1 no_bias=1", "Pooling global_pool=1");
    for (layers, shape, sum) in [
        (&[conv, largest][..], [1, 1, 4, 4], 118.5),
        (&["transpose axes=(0,3,1,2)", conv, largest], [1, 4, 4, 3], 300.0),
    ] {
        let symbol = chain(Symbol::variable("data"), layers);
        save(&folder, symbol.clone(), &symbol, &shape);
        assert_gives("net --image orange.png --pixels raw", &[sum]);
    }

    let error = |arguments: &str, status| folder.mxrs(&format!("run tiny {arguments} --output out.npy"), status).stderr;
    assert_has(&error("--image green.png --pixels raw", 1), &["no photo of 5x9", "--size"]);
    assert_has(&error("--input green.png", 1), &["green.png is a photo", "--image"]);
    assert_has(&error("--image orange.png tiny-symbol.json --pixels raw", 1), &["tiny-symbol.json"]);
    assert_has(&error("--size 4", 2), &["--image"]);
    Ok(())
}

#[test]
fn each_input_may_have_a_file_of_its_own() -> Result<()> {
    let folder = Folder::new();
    let inputs = ["from", "less"].map(Symbol::variable);
    Symbol::apply("rest", Op::parse("elemwise_sub", [])?, &inputs.each_ref())?.save(folder.path("rest.json"))?;
    for (file, name, value) in [("five.npy", "0", 5f32), ("two.npy", "0", 2.0), ("less.npz", "less", 1.0)] {
        autograd::save(folder.path(file), &[(name, NDArray::from_slice(&[value], [1], CPU)?)])?;
    }
    for (inputs, rest) in [("five.npy --input two.npy", 3.0), ("less.npz --input two.npy", 1.0)] {
        folder.mxrs(&format!("run rest.json --input {inputs} --output out.npy"), 0);
        assert_eq!(first_array(&folder, "out.npy").to_vec::<f32>()?, [rest]);
    }
    let run = "run rest.json --output out.npy --input five.npy --input two.npy --input";
    assert_has(&folder.mxrs(&format!("{run} less.npz"), 1).stderr, &["less.npz", "\"less\" is given twice"]);
    assert_has(&folder.mxrs(&format!("{run} two.npy"), 1).stderr, &["two.npy", "no input is left"]);
    Ok(())
}

#[test]
fn numbered_inputs_are_taken_in_their_blocks_order() -> Result<()> {
    const COUNT: usize = 12;
    let folder = Folder::new();
    // The graph uses the last input first.
    let net = nn::Lambda::many(|x| Ok(vec![NDArray::concat(&x.iter().rev().collect::<Vec<_>>(), 1)?])).hybridize();
    let inputs = (0..COUNT).map(|at| NDArray::full([1, 1], at as f64, DType::F32, CPU)).collect::<Result<Vec<_>>>()?;
    let expected = net.forward_many(&inputs)?[0].to_vec::<f32>()?;
    net.export(folder.path("net"), 0)?;
    let named: Vec<_> = inputs.into_iter().enumerate().map(|(at, input)| (format!("arr_{at}"), input)).collect();
    autograd::save(folder.path("all.npz"), &named)?;
    named.chunks(1).try_for_each(|one| autograd::save(folder.path(&format!("{}.npy", one[0].0)), one))?;
    for given in ["--input all.npz".into(), String::from_iter((0..COUNT).map(|at| format!("--input arr_{at}.npy ")))] {
        folder.mxrs(&format!("run net {given} --output y.npy"), 0);
        assert_eq!(first_array(&folder, "y.npy").to_vec::<f32>()?, expected);
    }
    let names = Vec::from_iter((0..COUNT).map(|at| format!("data{at}")));
    assert_has(&folder.mxrs("inspect net", 0).stdout, &[&format!("inputs {}", names[..4].join(", "))]);

    let shapes = String::from_iter(names.iter().rev().map(|name| format!(" --shape {name}=1,1")));
    folder.mxrs(&format!("convert net net.onnx{shapes}"), 0);
    // A model declares its inputs after its nodes, each as a name and then a type.
    let model = folder.read("net.onnx");
    let declared = |name: &String| {
        let wanted = [name.as_bytes(), b"\x12"].concat();
        model.windows(wanted.len()).rposition(|bytes| bytes == wanted).unwrap()
    };
    assert!(names.iter().map(declared).is_sorted());
    Ok(())
}

#[test]
fn a_margin_head_runs_without_its_label() -> Result<()> {
    let (folder, label) = (Folder::new(), Symbol::variable("softmax_label"));
    let apply = |name: &str, inputs: &[&Symbol]| Symbol::apply(name, Op::parse(name, [])?, inputs);
    let scores = chain(Symbol::variable("data"), &["FullyConnected num_hidden=2 no_bias=1"]);
    let marked = Symbol::apply("marked", op::OneHot::new(2), &[&label])?;
    let own = Symbol::apply("own", Op::parse("pick", [("keepdims", "1")])?, &[&scores, &label])?;
    autograd::save(folder.path("x.npy"), &[("x", NDArray::from_slice(&[1f32, 0.0, 2.0], [3, 1], CPU)?)])?;
    let spread = apply("broadcast_mul", &[&marked, &own])?;
    for (margin, taken) in [(marked, [1f32; 3]), (spread, [1.0, 0.0, 2.0])] {
        save(
            &folder,
            apply("SoftmaxOutput", &[&apply("elemwise_sub", &[&scores, &margin])?, &label])?,
            &scores,
            &[3, 1],
        );
        folder.mxrs("run net --input x.npy --output y.npy", 0);
        let found = first_array(&folder, "y.npy").to_vec::<f32>()?;
        assert!(
            found.chunks(2).zip(taken).all(|(row, it)| (row[0] - 1.0 / (1.0 + it.exp())).abs() < 1e-6),
            "{found:?}"
        );
        assert_has(&folder.mxrs("inspect net --shape data=3,1", 0).stdout, &["SoftmaxOutput (3, 2)"]);
    }
    Ok(())
}

#[test]
fn no_edge_of_the_drawing_passes_through_a_box() {
    let folder = with_fixtures();
    folder.mxrs("inspect given-states --shape data=1,2 --svg graph.svg", 0);
    let svg = String::from_utf8(folder.read("graph.svg")).unwrap();
    let numbers_after = |start: &str| -> Vec<Vec<usize>> {
        let numbers = |text: &str| text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).take(3).collect();
        svg.split(start).skip(1).map(numbers).collect()
    };
    let (boxes, edges, size) = (numbers_after("translate"), numbers_after("<path"), &numbers_after("</title>")[0]);
    assert!(boxes.len() > 50 && edges.len() > boxes.len());
    for (at, corner) in boxes.iter().enumerate() {
        assert!(boxes[..at].iter().all(|other| other[..2] != corner[..2]), "two boxes at {corner:?}");
        let is_across = |edge: &&Vec<usize>| (corner[0]..corner[0] + size[0]).contains(&edge[0]);
        assert!(edges.iter().filter(is_across).all(|edge| !(edge[1]..edge[2]).contains(&corner[1])), "{corner:?}");
    }
}

#[test]
fn a_wrong_input_is_told_what_the_model_takes() -> Result<()> {
    let folder = with_fixtures();
    autograd::save(folder.path("x.npy"), &[("x", NDArray::ones([1, 3, 20, 20], CPU)?)])?;
    let alone = folder.mxrs("run classifier-symbol.json --input x.npy --output y.npy", 1).stderr;
    assert_has(&alone, &["give the file of weights", "conv_weight"]);
    for input in ["--input x.npy", ""] {
        let error = folder.mxrs(&format!("run classifier {input} --output y.npy"), 1).stderr;
        assert_has(&error, &["\"data\" takes float32 (N, 3, H, W), 3 channels; size 7 to 8"]);
    }
    Ok(())
}

#[test]
fn a_spelled_out_loss_runs_without_its_label() -> Result<()> {
    let folder = Folder::new();
    let scores = chain(Symbol::variable("data"), &["FullyConnected num_hidden=1"]);
    let error = Symbol::apply("error", Op::parse("elemwise_sub", [])?, &[&scores, &Symbol::variable("label")])?;
    save(&folder, Symbol::group([&scores, &error]), &scores, &[1, 3]);
    let x = NDArray::from_slice(&[0f64, 2.0, 0.0], [1, 3], CPU)?.tostype(StorageType::Csr)?;
    sparse::save(folder.path("x.npz"), &[("features", x)])?;
    assert_has(&folder.mxrs("inspect x.npz", 0).stdout, &["features float64 csr (1, 3)"]);
    assert_has(&folder.mxrs("run net --input x.npz --output y.npz", 0).stderr, &["[\"label\"]", "zeros"]);
    assert_eq!(first_array(&folder, "y.npz").to_vec::<f32>()?, [3.0]);
    Ok(())
}

#[test]
fn zoneout_starts_from_zeros_of_a_wholly_open_shape() -> Result<()> {
    let folder = Folder::new();
    let nodes = serde_json::json!([
        {"op": "null", "name": "data", "inputs": []},
        {"op": "relu", "name": "mask", "inputs": [[0, 0]]},
        {"op": "_zeros", "name": "before", "attrs": {"shape": "(0, 0)"}, "inputs": []},
        {"op": "where", "name": "kept", "inputs": [[1, 0], [0, 0], [2, 0]]},
    ]);
    folder.write("cell.json", serde_json::json!({"nodes": nodes, "heads": [[3, 0]]}).to_string());
    autograd::save(folder.path("x.npy"), &[("x", NDArray::from_slice(&[1f32, -2., 3., -4., 5., 6.], [3, 2], CPU)?)])?;
    folder.mxrs("run cell.json --input x.npy --output y.npy", 0);
    assert_eq!(first_array(&folder, "y.npy").to_vec::<f32>()?, [1., 0., 3., 0., 5., 6.]);
    Ok(())
}
