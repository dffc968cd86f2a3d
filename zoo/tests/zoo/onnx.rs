//! Every command takes an ONNX file.

use mxrs_gluon::graph::{Checkpoint, OnnxOptions};
use mxrs_gluon::prelude::*;

use crate::folder::{CPU, Folder, assert_has};
use crate::models::first_array;
use crate::train::folder;

#[test]
fn every_command_opens_an_onnx_model() {
    let folder = folder();
    folder.mxrs("convert soft net.onnx --shape data=1,3,4,4 --fixed-shapes", 0);
    let top = |model: &str| folder.json(&format!("predict {model} green.png --pixels unit"))["top"][0]["index"].clone();
    assert_eq!(top("net.onnx"), 1);
    let described = folder.mxrs("inspect net.onnx --shape data=2,3,4,4", 0).stdout;
    assert_has(&described, &["ONNX model, opset 21", "data: float32 (1, 3, 4, 4)", "FullyConnected"]);
    folder.mxrs("bench net.onnx --shape data=2,3,4,4 --seconds 0 --train", 0);

    autograd::save(folder.path("x.npy"), &[("x", NDArray::uniform(-1.0, 1.0, [10, 3, 4, 4], CPU).unwrap())]).unwrap();
    folder.mxrs("convert net.onnx back", 0);
    folder.mxrs("quantize net.onnx --input x.npy --out small", 0);
    let [own, others @ ..] = ["soft", "net.onnx", "back", "small"].map(|model| {
        folder.mxrs(&format!("run {model} --input x.npy --output y.npy"), 0);
        first_array(&folder, "y.npy").to_vec::<f32>().unwrap()
    });
    for (other, tolerance) in others.iter().zip([1e-6, 1e-6, 1e-2]) {
        assert!(own.len() == other.len() && own.iter().zip(other).all(|(a, b)| (a - b).abs() < tolerance));
    }
    assert_eq!(top("small"), 1);

    let trained = folder
        .mxrs("train net.onnx --data colours --out tuned --pixels unit --epochs 8 --lr 0.5 --batch-size 4 --json", 0);
    assert_has(trained.stdout.lines().last().unwrap(), &["\"accuracy\":1.0"]);
    folder.mxrs("predict ./tuned green.png", 0);
    let gently = folder.mxrs("train net.onnx --data colours --out gently --pixels unit --epochs 1 --batch-size 4", 0);
    assert_has(&gently.stderr, &["adam at a rate of 0.00003"]);
}

#[test]
fn mistakes_with_an_onnx_model_are_named() {
    let folder = Folder::new();
    folder.mxrs("convert tiny net.onnx --shape data=1,3,4,4", 0);
    autograd::save(folder.path("x.npy"), &[("x", NDArray::ones([1, 3, 5, 4], CPU).unwrap())]).unwrap();
    folder.write("cut.onnx", &folder.read("net.onnx")[..40]);
    for (arguments, reason) in [
        ("run net.onnx --input x.npy --output y.npy", "takes float32 (batch, 3, 4, 4), not shape (1, 3, 5, 4)"),
        ("run net.onnx --output y.npy", "no array is given for the input \"data\""),
        ("run net.onnx tiny-0000.params --output y.npy", "has its own weights"),
        ("run tiny --input net.onnx --output y.npy", "this is an ONNX model"),
        ("predict net.onnx green.png", "--pixels"),
        ("predict gone.onnx green.png", "gone.onnx"),
        ("inspect cut.onnx", "cut off"),
        ("convert net.onnx net.onnx", "is an input"),
    ] {
        assert_has(&folder.mxrs(arguments, 1).stderr, &[reason]);
    }
}

#[test]
fn a_block_takes_every_size_that_its_model_does() {
    // Its export reads the image's size, so each size has its own graph.
    let (folder, data) = (tempfile::tempdir().unwrap(), Symbol::variable("data"));
    let layer = Symbol::apply("conv", op::Convolution::new([1, 1], 1).no_bias(true), &[&data]).unwrap();
    let scaled = op::BilinearResize2D::new().scale_height(2.0).scale_width(2.0);
    let symbol = Symbol::apply("twice", scaled, &[&layer]).unwrap();
    let weight = NDArray::ones([1, 1, 1, 1], CPU).unwrap().array().unwrap().clone();
    let options =
        OnnxOptions::new().input("data", [1, 1, 4, 4]).symbolic_axis("data", 2, "h").symbolic_axis("data", 3, "w");
    let path = folder.path().join("model.onnx");
    Checkpoint::new(symbol, [("conv_weight".into(), weight)]).export_onnx(&path, &options).unwrap();

    let net = SymbolBlock::imports_onnx(&path, CPU).unwrap();
    let parameters = net.parameters();
    parameters
        .get("conv_weight")
        .unwrap()
        .set_data(&NDArray::full([1, 1, 1, 1], 3.0, DType::F32, CPU).unwrap())
        .unwrap();
    for [height, width] in [[2, 3], [5, 2], [2, 3]] {
        let x = NDArray::ones([1, 1, height, width], CPU).unwrap();
        for y in [net.forward(&x).unwrap(), net.block().forward(&x).unwrap()] {
            assert_eq!(y.shape(), &[1, 1, 2 * height, 2 * width]);
            assert!(y.to_vec::<f32>().unwrap().iter().all(|value| (value - 3.0).abs() < 1e-5));
        }
    }
}
