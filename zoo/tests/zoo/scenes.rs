//! Boxes, masks and pictures.

use image::{Rgb, RgbImage};
use mxrs_gluon::graph::{Array, Checkpoint};
use mxrs_gluon::prelude::*;
use serde_json::json;

use crate::folder::{CPU, Folder, assert_has};

const RED: Rgb<u8> = Rgb([200, 0, 0]);
const BLUE: Rgb<u8> = Rgb([0, 0, 200]);

/// With `photo.png`, whose left quarter is red and the rest blue.
fn folder() -> Folder {
    let folder = Folder::new();
    RgbImage::from_fn(200, 100, |x, _| if x < 50 { RED } else { BLUE }).save(folder.path("photo.png")).unwrap();
    folder.write("names.txt", "red\ngreen\nblue\n");
    folder
}

fn picture(folder: &Folder, name: &str) -> RgbImage {
    image::open(folder.path(name)).unwrap().into_rgb8()
}

type Stored = (&'static str, &'static [f32], &'static [usize]);

/// Saves a model whose graph `ends` in stored arrays, whatever the image is.
fn save(folder: &Folder, stored: &[Stored], ends: impl Fn(&[&Symbol]) -> Symbol) {
    let apply = |name: &str, op: autograd::Op, inputs: &[&Symbol]| Symbol::apply(name, op, inputs).unwrap();
    let total = apply("total", op::Reduce::sum().into(), &[&Symbol::variable("data")]);
    let zero = apply("zero", op::Scalar::new(op::ScalarKind::Mul, 0.0).into(), &[&total]);
    let sum = |name: &str| {
        apply(
            &format!("{name}_sum"),
            op::Binary::broadcast(op::Arithmetic::Add).into(),
            &[&Symbol::variable(name), &zero],
        )
    };
    let symbol = ends(&Vec::from_iter(&Vec::from_iter(stored.iter().map(|it| sum(it.0)))));
    let arrays =
        stored.iter().map(|&(name, values, shape)| (name.into(), Array::from_slice(values, shape, CPU).unwrap()));
    Checkpoint::new(symbol, arrays).save(folder.path("net"), 0).unwrap();
}

#[test]
fn a_detectors_boxes_and_masks_are_in_the_photos_own_coordinates() {
    let folder = folder();
    let stored: [Stored; 4] = [
        ("ids", &[1.0, 2.0, -1.0], &[1, 3, 1]),
        ("scores", &[0.25, 0.75, 0.9], &[1, 3, 1]),
        ("boxes", &[0., 0., 4., 4., 20., 10., 50., 30., 0., 0., 9., 9.], &[1, 3, 4]),
        ("masks", &[0., 0., 1., 0., 0., 0.], &[1, 3, 1, 2]),
    ];
    save(&folder, &stored, |outputs| Symbol::group(outputs.iter().copied()));
    let predict = "predict ./net photo.png --pixels unit --size 40 --labels names.txt";
    let found = json!([{"index": 2, "label": "blue", "score": 0.75, "box": [100.0, 25.0, 200.0, 75.0]}]);
    assert_eq!(folder.json(predict)["objects"], found);
    assert_has(&folder.mxrs(&format!("{predict} --threshold 0.2"), 0).stdout, &["25.0% 1 green (0, 0) to (20, 10)"]);

    folder.mxrs(&format!("{predict} --draw out.png"), 0);
    let drawn = picture(&folder, "out.png");
    let changed =
        [(100, 50), (150, 74), (120, 50), (110, 20), (98, 50), (150, 77), (170, 50)].map(|at| drawn[at] != BLUE);
    assert_eq!(changed, [true, true, true, true, false, false, false], "two edges, the mask and the label");
    assert_has(&folder.mxrs(&format!("{predict} --draw photo.png"), 1).stderr, &["is an input"]);
    assert_has(&folder.mxrs(&format!("{predict} --draw out.npy"), 1).stderr, &["a picture goes to"]);
}

#[test]
fn the_boxes_of_multibox_detection_are_shares_of_the_photo() {
    let folder = folder();
    let stored: [Stored; 3] = [
        ("classes", &[0.25, 0.75], &[1, 2, 1]),
        ("offsets", &[0.0; 4], &[1, 4]),
        ("anchors", &[0.25, 0.5, 0.5, 1.0], &[1, 1, 4]),
    ];
    save(&folder, &stored, |inputs| Symbol::apply("detection", op::MultiBoxDetection::new(), inputs).unwrap());
    assert_eq!(
        folder.json("predict ./net photo.png --pixels unit")["objects"][0]["box"],
        json!([50.0, 50.0, 100.0, 100.0])
    );
}

#[test]
fn a_segmenters_classes_cover_the_photo_and_an_image_model_gives_a_picture() {
    let folder = folder();
    let copy = Symbol::apply("copy", op::Identity::new(), &[&Symbol::variable("data")]).unwrap();
    Checkpoint::new(copy, []).save(folder.path("net"), 0).unwrap();
    let line = folder.json("predict ./net photo.png --pixels unit --labels names.txt --draw out.png");
    assert_eq!(
        line["segments"],
        json!([{"index": 2, "label": "blue", "share": 0.75}, {"index": 0, "label": "red", "share": 0.25}])
    );
    let drawn = picture(&folder, "out.png");
    assert!(drawn[(49, 60)] == RED && drawn[(50, 60)] != BLUE);

    for pixels in ["imagenet", "raw", "signed --bgr"] {
        folder.mxrs(&format!("run net --image photo.png --pixels {pixels} --output same.png"), 0);
        assert_eq!(picture(&folder, "same.png"), picture(&folder, "photo.png"));
    }
    folder.mxrs("run net --image photo.png --pixels unit --output x.npy", 0);
    assert_has(&folder.mxrs("run net --input x.npy --output same.png", 1).stderr, &["--output-pixels"]);
    folder.mxrs("run net --input x.npy --output other.png --output-pixels unit", 0);
    assert_eq!(picture(&folder, "other.png"), picture(&folder, "photo.png"));
    assert_has(
        &folder.mxrs("run tiny --image photo.png --size 4 --pixels unit --output s.png", 1).stderr,
        &["no picture"],
    );
}
