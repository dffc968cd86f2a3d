use std::fs;

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;

use crate::folder::{CPU, Folder, assert_has};

/// Makes the tiny model's scores the channels' means out of 255.
const UNIT_PIXELS: &str = "--size 4 --mean 0 --std 255";

#[test]
fn predict_applies_exactly_one_softmax() {
    let folder = Folder::new();
    let expected = 1f64.exp() / (1f64.exp() + 2.0);
    for arguments in [
        format!("tiny green.png {UNIT_PIXELS}"),
        format!("soft green.png {UNIT_PIXELS}"),
        format!("soft-symbol.json soft-0000.params green.png {UNIT_PIXELS}"),
        "tiny green.png --size 4 --mean 0.5,0.5,0.5 --std 1".into(),
    ] {
        let line = folder.json(&format!("predict {arguments} --top 2"));
        assert_eq!((&line["image"], &line["top"][0]["index"]), (&"green.png".into(), &1.into()));
        assert!((line["top"][0]["probability"].as_f64().unwrap() - expected).abs() < 1e-5, "{arguments}: {line}");
        assert_eq!(line["top"].as_array().unwrap().len(), 2);
    }
}

#[test]
fn a_label_file_reads_alike_however_it_was_saved() {
    let folder = Folder::new();
    let utf16 = "\u{FEFF}red\r\ngrün\r\nblue".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let others =
        ["\u{FEFF}red\r\ngrün \r\nblue\r\n\r\n", "red\rgrün\rblue", "n00000001 red\nn00000002 grün\nn00000003 blue"];
    let predict = format!("predict tiny green.png {UNIT_PIXELS} --labels names.txt");
    for content in others.map(Vec::from).into_iter().chain([utf16]) {
        folder.write("names.txt", content);
        let top = &folder.json(&predict)["top"];
        assert_eq!([0, 1, 2].map(|rank| top[rank]["label"].as_str().unwrap()), ["grün", "red", "blue"]);
    }
    folder.write("names.txt", "red\ngreen\n");
    assert_has(&folder.mxrs(&predict, 1).stderr, &["names.txt: it has 2 names, but the model has 3 classes"]);
}

#[test]
fn a_bad_image_is_named_and_the_rest_are_classified() {
    let folder = Folder::new();
    folder.write("text.png", "no image");
    folder.write("cut.png", &folder.read("green.png")[..50]);
    let output = folder.mxrs(&format!("predict tiny text.png cut.png gone.png green.png {UNIT_PIXELS}"), 1);
    assert_has(&output.stderr, &["text.png: this is not", "cut.png: the image cannot", "gone.png:", "3 of 4"]);
    assert_has(&output.stdout, &["green.png 57.6% 1 1"]);
}

#[test]
fn weights_in_mxnets_folder_work_offline() {
    let folder = Folder::new();
    let missing = folder.mxrs("predict mobilenet0.25 green.png", 1).stderr;
    assert_has(&missing, &["mobilenet0.25.params", folder.path("mxnet").join("models").to_str().unwrap()]);
    assert_has(&folder.mxrs("predict resnet18_v1 green.png", 1).stderr, &["timm/resnet18", "HF_HUB_OFFLINE"]);

    folder.mxrs("export mobilenet0.25 net", 0);
    fs::create_dir_all(folder.path("mxnet/models")).unwrap();
    folder.write("mxnet/models/mobilenet0.25-9f83e440.params", folder.read("net-0000.params"));
    let by_name = folder.mxrs("predict mobilenet0.25 green.png --json", 0);
    assert_has(&by_name.stderr, &["classes are shown by number"]);
    assert_eq!(by_name.stdout, folder.mxrs("predict net green.png --pixels imagenet --json", 0).stdout);
    folder.mxrs("export mobilenet0.25 again --pretrained", 0);
    assert!(folder.read("again-0000.params") == folder.read("net-0000.params"));
    assert_eq!(by_name.stdout, folder.mxrs("predict again green.png --json", 0).stdout);
    folder.mxrs("export mobilenet0.25 again --pretrained", 0);
}

#[test]
fn export_follows_its_seed_and_takes_its_own_weights_back() {
    let folder = Folder::new();
    for (prefix, source) in [("a", "--seed 1 --classes 5"), ("b", "--seed 1 --classes 5"), ("c", "--classes 5")] {
        folder.mxrs(&format!("export squeezenet1.1 {prefix} {source}"), 0);
    }
    folder.mxrs("export squeezenet1.1 d --params a-0000.params", 0);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|prefix| folder.read(&format!("{prefix}-0000.params")));
    assert!(a == b && a != c && a == d);
    assert_has(&folder.mxrs("inspect d --shape data=2,3,224,224", 0).stdout, &["inputs data outputs", "725,061"]);

    let error = folder.mxrs("export squeezenet1.1 c --params a-0000.params --classes 6", 1).stderr;
    assert_has(&error, &["the weights are for 5 classes"]);
    folder.mxrs("export alexnet c --params a-0000.params", 1);
    assert!(folder.read("c-0000.params") == c);
}

#[test]
fn inspect_describes_arrays_and_models() {
    let folder = Folder::new();
    let arrays = folder.mxrs("inspect tiny-0000.params", 0).stdout;
    assert_has(&arrays, &["MXNet params, 1 arrays, 9 values", "arg:fc_weight float32"]);
    for files in ["soft", "soft-symbol.json", "soft-0000.params soft-symbol.json"] {
        let model = folder.mxrs(&format!("inspect {files} --shape data=2,3,4,4"), 0).stdout;
        assert_has(&model, &["inputs data labels softmax_label", "parameters 9 FLOPs 36 memory", "fc FullyConnected"]);
        assert_has(&model, &["softmax SoftmaxOutput (2, 3)"]);
        assert!(!model.contains("no plan"), "{model}");
    }
    assert_has(&folder.mxrs("inspect soft --shape data=2,5,4,4", 1).stderr, &["fc_weight"]);

    let symbol = String::from_utf8(folder.read("tiny-symbol.json")).unwrap();
    folder.write("odd.json", symbol.replace("Pooling", "Warp").replace("FullyConnected", "Blend"));
    assert_has(&folder.mxrs("inspect odd.json", 0).stdout, &["unsupported 1 Blend, 1 Warp"]);
    folder.mxrs("inspect odd.json --shape data=1,3,4,4", 1);
}

#[test]
fn names_from_files_are_escaped() {
    let folder = Folder::new();
    let symbol = String::from_utf8(folder.read("tiny-symbol.json")).unwrap();
    folder.write("odd.json", symbol.replace("\"pool\"", r#""<b>&\u001b[2J""#));
    folder.write("names.txt", "red\n\u{1b}[2J\u{9b}\nblue");
    let predict = format!("predict tiny green.png {UNIT_PIXELS} --labels names.txt");
    for arguments in ["inspect odd.json --shape data=1,3,4,4 --svg graph.svg", &predict] {
        assert_has(&folder.mxrs(arguments, 0).stdout, &[r"\u001b[2J"]);
    }
    assert_eq!(folder.json(&predict)["top"][0]["label"], "\u{1b}[2J\u{9b}");
    let svg = String::from_utf8(folder.read("graph.svg")).unwrap();
    assert_has(&svg, &[r"&lt;b&gt;&amp;\u001b[2J", "FullyConnected", "</svg>"]);
    assert_eq!(svg.matches("<path").count(), 2);

    let profile =
        folder.mxrs("bench odd.json tiny-0000.params --shape data=1,3,4,4 --seconds 0.01 --profile t.json", 0);
    assert!(!(profile.stdout + &profile.stderr).contains('\u{1b}'));
    let trace: serde_json::Value = serde_json::from_slice(&folder.read("t.json")).unwrap();
    assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == "<b>&\u{1b}[2J"));
}

#[test]
fn run_writes_outputs_and_gradients() -> Result<()> {
    let folder = Folder::new();
    autograd::save(folder.path("in.npz"), &[("data", NDArray::ones([1, 3, 4, 4], CPU)?)])?;
    autograd::save(folder.path("heads.npz"), &[("head:0", NDArray::ones([1, 3], CPU)?)])?;
    for way in ["", "--imperative"] {
        folder.mxrs(&format!("run tiny --input in.npz --backward heads.npz --output out.npz {way}"), 0);
        let results = Checkpoint::load_arrays(folder.path("out.npz"))?;
        assert_eq!(results["out:0"].to_vec::<f32>()?, [1.0; 3]);
        assert_eq!(results["grad:data"].to_vec::<f32>()?, [1.0 / 16.0; 48]);
    }
    Ok(())
}

#[test]
fn bench_prints_one_line_of_json() {
    let folder = Folder::new();
    autograd::save(folder.path("in.npz"), &[("data", NDArray::ones([1, 3, 4, 4], CPU).unwrap())]).unwrap();
    for flags in ["--shape data=2,3,4,4", "--shape data=2,3,4,4 --train", "--input in.npz"] {
        let report = folder.json(&format!("bench tiny --seconds 0 {flags}"));
        assert!(report["median_ms"].is_f64() && report["calls"] == 3, "{report}");
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for arguments in [
        "",
        "predict tiny",
        "predict tiny green.png --top 0",
        "predict tiny green.png --std 0",
        "predict tiny green.png --mean 1,2",
        "predict tiny green.png --mean 124 --std 0.2",
        "predict tiny green.png --pixels raw --mean 1",
        "predict tiny-symbol.json green.png",
        "export alexnet net --pretrained --params tiny-0000.params",
        "export alexnet net --classes 0",
        "inspect tiny --shape data",
    ] {
        assert_eq!(folder.mxrs(arguments, 2).stdout, "");
    }
}

#[test]
fn a_failure_exits_with_1_and_names_its_cause() {
    let folder = Folder::new();
    folder.write("cut.json", &folder.read("tiny-symbol.json")[..60]);
    folder.write("cut.params", &folder.read("tiny-0000.params")[..60]);
    for (arguments, cause) in [
        ("predict resnet18 green.png", "did you mean resnet18_v1"),
        ("predict ./gone green.png", "gone-symbol.json"),
        ("predict tiny green.png --pixels raw", "--size"),
        ("predict tiny-symbol.json cut.params green.png", "cut.params"),
        ("export mobilenet0.25 gone/net", "gone"),
        ("export mobilenet0.25 net --params green.png", "green.png"),
        ("inspect cut.json", "cut.json"),
        ("inspect cut.params", "cut.params"),
        ("inspect gone", "gone: no such file"),
        ("inspect tiny-0000.params --svg graph.svg", "need a symbol"),
        ("run cut.json --output out.npz", "cut.json"),
        ("bench tiny --shape image=1,3,4,4", "image"),
    ] {
        let output = folder.mxrs(arguments, 1);
        assert_has(&output.stderr, &[cause]);
        assert_eq!(output.stdout, "");
    }
}
