//! `mxrs quantize` and `--precision`

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Preprocessing};

use crate::folder::{CPU, Folder, assert_has};
use crate::models::first_array;
use crate::train::folder;

#[test]
fn every_command_opens_what_was_calibrated_on_photos() {
    let folder = folder();
    ClassifierInfo::new(Preprocessing::new(4)).save(folder.path("soft")).unwrap();
    std::fs::create_dir(folder.path("photos")).unwrap();
    folder.write("photos/a.png", folder.read("green.png"));
    for (source, out) in [("--data colours", "classes"), ("--image green.png", "one"), ("--data photos", "loose")] {
        let printed = folder.mxrs(&format!("quantize soft {source} --out {out}"), 0).stdout;
        assert_has(&printed, &["int8 layers: 1;", "the same best class for 100.0%", &format!("{out}-classifier.json")]);
        assert_eq!(printed.contains("held out"), out == "classes");
        assert_eq!(Checkpoint::load_epoch(folder.path(out), 0).unwrap().arrays["fc_weight"].dtype(), DType::I8);
        assert_eq!(folder.json(&format!("predict {out} green.png"))["top"][0]["index"], 1);
    }
    assert_has(&folder.mxrs("inspect one", 0).stdout, &["_mxrs_int8_weights"]);
    folder.mxrs("bench one --shape data=2,3,4,4 --seconds 0", 0);
    folder.mxrs("bench one --shape data=2,3,4,4 --seconds 0 --imperative", 0);
    folder.mxrs("convert one copy", 0);
}

#[test]
fn arrays_calibrate_it_and_are_not_stored() {
    let folder = Folder::new();
    let samples = NDArray::uniform(-1.0, 1.0, [20, 3, 4, 4], CPU).unwrap().astype(DType::F64).unwrap();
    autograd::save(folder.path("x.npy"), &[("x", samples)]).unwrap();
    assert_has(&folder.mxrs("quantize tiny --input x.npy --out small", 0).stdout, &["samples: 4, held out"]);
    assert_eq!(Checkpoint::load_epoch(folder.path("small"), 0).unwrap().arrays.len(), 2);
    let [exact, rounded] = ["tiny", "small"].map(|model| {
        folder.mxrs(&format!("run {model} --input x.npy --output y.npy"), 0);
        first_array(&folder, "y.npy").to_vec::<f32>().unwrap()
    });
    assert!(exact != rounded && exact.iter().zip(rounded).all(|(a, b)| (a - b).abs() < 0.01));
}

#[test]
fn it_replaces_no_model_and_guesses_no_pixels() {
    let (folder, photo) = (Folder::new(), "--image green.png --size 4");
    let before = folder.read("soft-0000.params");
    assert_has(&folder.mxrs(&format!("quantize tiny {photo} --out q"), 1).stderr, &["--pixels"]);
    assert_has(&folder.mxrs(&format!("quantize soft {photo} --pixels unit --out soft"), 1).stderr, &["is an input"]);
    assert_has(&folder.mxrs(&format!("quantize tiny {photo} --pixels unit --out soft"), 1).stderr, &["another model"]);
    assert_has(&folder.mxrs("quantize tiny --out q", 2).stderr, &["--input", "--data", "--image"]);
    assert_eq!(folder.read("soft-0000.params"), before);
}

#[test]
fn four_commands_take_a_precision() {
    let folder = folder();
    let wide = nn::Dense::new(3).hybridize();
    wide.initialize(init::Xavier::new(), CPU).unwrap();
    let x = NDArray::uniform(-1.0, 1.0, [20, 3, 4, 4], CPU).unwrap();
    wide.forward(&x).and_then(|_| wide.export(folder.path("wide"), 0)).unwrap();
    autograd::save(folder.path("x.npy"), &[("x", x)]).unwrap();
    let [exact, rounded] = ["f32", "bf16"].map(|precision| {
        folder.mxrs(&format!("run wide --input x.npy --output y.npy --precision {precision}"), 0);
        first_array(&folder, "y.npy").to_vec::<f32>().unwrap()
    });
    assert!(exact != rounded && exact.iter().zip(rounded).all(|(a, b)| (a - b).abs() < 0.02));
    let predicted = folder.json("predict soft green.png --size 4 --pixels unit --precision bf16");
    assert_eq!(predicted["top"][0]["index"], 1);
    folder.mxrs("bench wide --shape data=2,3,4,4 --seconds 0 --precision bf16 --train", 0);
    let refused = folder.mxrs("bench tiny --shape data=2,3,4,4 --precision bf16 --imperative", 1);
    assert_has(&refused.stderr, &["--precision bf16 cannot go with --imperative"]);
    assert_has(&folder.mxrs("bench tiny --shape data=2,3,4,4 --precision int8", 2).stderr, &["mxrs quantize"]);

    let train = "train soft --data colours --size 4 --pixels unit --out run";
    folder.mxrs(&format!("{train} --epochs 1 --precision bf16"), 0);
    assert_eq!(Checkpoint::load_epoch(folder.path("run"), 1).unwrap().arrays["fc_weight"].dtype(), DType::F32);
    let resumed = folder.mxrs(&format!("{train} --epochs 2 --resume --precision f32"), 0);
    assert_has(&resumed.stderr, &[r#"--precision changes from "bf16" to "f32""#]);
}
