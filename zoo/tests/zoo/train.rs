//! `mxrs train`

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use image::{GrayImage, Rgb, RgbImage};
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use serde_json::Value;

use crate::folder::{CPU, Folder, Output, assert_has};

const COLOURS: [&str; 3] = ["red", "green", "blue"];
pub const SIDE: usize = 6;
pub const ON_DIGITS: &str = "train net-symbol.json --data digits --batch-size 8 --lr 0.05";

/// A bright row whose place is the class, among noise.
fn digit(index: usize) -> (Vec<u8>, u8) {
    let level = |at: usize| if at / SIDE == 2 * (index % 3) { 200 } else { (at * 37 + index * 101) % 61 };
    ((0..SIDE * SIDE).map(|at| level(at) as u8).collect(), (index % 3) as u8)
}

/// With `digits` in MNIST's format, `colours` as an image folder, and a symbol with BatchNorm, dropout and 3 classes.
pub fn folder() -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path("digits")).unwrap();
    for (part, count) in [("train", 50), ("t10k", 12)] {
        let (images, labels): (Vec<_>, Vec<_>) = (0..usize::from(count)).map(digit).unzip();
        let header = [0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, SIDE as u8, 0, 0, 0, SIDE as u8];
        folder.write(&format!("digits/{part}-images-idx3-ubyte"), [&header[..], &images.concat()].concat());
        folder
            .write(&format!("digits/{part}-labels-idx1-ubyte"), [&[0, 0, 8, 1, 0, 0, 0, count], &labels[..]].concat());
    }
    add_colours(&folder, "colours", &COLOURS, 10);
    let features = nn::Sequential::new().add(nn::Conv2D::new(4, 3)).add(nn::BatchNorm::new());
    let net = features.add(nn::Activation::relu()).add(nn::Dropout::new(0.1)).add(nn::Dense::new(3)).hybridize();
    net.initialize(init::Constant::new(0.0), CPU).unwrap();
    net.forward(&NDArray::zeros([1, 1, SIDE, SIDE], CPU).unwrap()).unwrap();
    net.to_checkpoint().unwrap().symbol.save(folder.path("net-symbol.json")).unwrap();
    folder
}

pub fn add_colours(folder: &Folder, root: &str, classes: &[&str], each: u32) {
    for class in classes {
        fs::create_dir_all(folder.path(root).join(class)).unwrap();
        for index in 0..each {
            let colour = Rgb(COLOURS.map(|name| if name == *class { 250 } else { 5 * index as u8 }));
            RgbImage::from_pixel(5 + index, 7, colour)
                .save(folder.path(&format!("{root}/{class}/{index}.png")))
                .unwrap();
        }
    }
}

pub fn epochs(folder: &Folder, arguments: &str) -> Vec<Value> {
    let lines = folder.mxrs(&format!("{arguments} --json"), 0).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn top_label(folder: &Folder, arguments: &str) -> Value {
    folder.json(&format!("predict {arguments}"))["top"][0]["label"].clone()
}

#[test]
fn a_symbol_learns_digits_and_predicts_without_flags() {
    let folder = folder();
    folder.write("names.txt", "\u{feff}top\r\n\r\nmiddle <&>\r\nbottom\r\n");
    let lines = epochs(&folder, &format!("{ON_DIGITS} --epochs 4 --schedule cosine --labels names.txt --out new/net"));
    assert_eq!(lines.iter().map(|line| line["epoch"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 2, 3, 4]);
    assert!(lines[3]["loss"].as_f64() < lines[0]["loss"].as_f64());
    assert_eq!(lines[3]["accuracy"], 1.0);

    let mut files: Vec<_> = fs::read_dir(folder.path("new")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    files.sort();
    let endings = ["0001.params", "0002.params", "0003.params", "0004.params", "0004.states", "classifier.json"];
    let endings = endings.into_iter().chain(["symbol.json", "training.svg"]);
    assert_eq!(files, endings.map(|ending| format!("net-{ending}").into()).collect::<Vec<std::ffi::OsString>>());
    let plot = String::from_utf8(folder.read("new/net-training.svg")).unwrap();
    assert_eq!([plot.matches("<polyline").count(), plot.matches("NaN").count()], [4, 0]);

    GrayImage::from_vec(SIDE as u32, SIDE as u32, digit(61).0).unwrap().save(folder.path("digit.png")).unwrap();
    assert_eq!(top_label(&folder, "new/net digit.png"), "middle <&>");
    assert_eq!(top_label(&folder, "new/net-0004.params new/net-symbol.json digit.png"), "middle <&>");
}

#[test]
fn a_killed_run_resumes_to_the_same_bits() {
    let folder = folder();
    let run = format!("{ON_DIGITS} --epochs 6 --optimizer adam --schedule cosine --augment crop,flip --seed 3");
    folder.mxrs(&format!("{run} --out whole"), 0);
    // Each process is killed during its second epoch or while it saves that, or has finished.
    for delay in 0..6 {
        let mut command = folder.command(&format!("{run} --out broken --resume"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        drop(lines.next());
        std::thread::sleep(std::time::Duration::from_millis(4 * delay));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    folder.mxrs(&format!("{run} --out broken --resume"), 0);
    for ending in ["0006.params", "0006.states", "training.svg"] {
        assert!(folder.read(&format!("broken-{ending}")) == folder.read(&format!("whole-{ending}")), "{ending}");
    }
}

#[test]
fn resuming_passes_over_half_an_epoch_and_remembers_the_options() {
    let folder = folder();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 3 --out whole"), 0);
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out part"), 0);
    // As a kill between the state and the weights leaves it.
    folder.write("part-0002.states", folder.read("whole-0003.states"));
    let resumed = folder.mxrs("train net-symbol.json --data digits --epochs 3 --out part --resume", 0);
    assert_has(&resumed.stderr, &["resuming after epoch 1", "--epochs changes from 1 to 3"]);
    assert!(folder.read("part-0003.params") == folder.read("whole-0003.params"));

    let refused = |arguments: &str, words: &[&str]| assert_has(&folder.mxrs(arguments, 1).stderr, words);
    refused(&format!("{ON_DIGITS} --out part --resume --epochs 4 --optimizer adam"), &["adam", "sgd"]);
    refused("train net-symbol.json --data colours --out part --resume", &["other classes"]);
    refused(&format!("{ON_DIGITS} --out tiny --resume"), &["tiny-0000.states"]);
    refused(&format!("{ON_DIGITS} --out part"), &["part-0003.params", "--resume", "--overwrite"]);
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out part --overwrite"), 0);
    assert!(Checkpoint::files_of(folder.path("part")).unwrap().1.ends_with("part-0001.params"));
}

#[test]
fn a_loss_that_turns_nan_stops_the_run_and_keeps_the_last_checkpoint() {
    let folder = folder();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out net"), 0);
    let good = folder.read("net-0001.params");
    let stopped = folder.mxrs("train net-symbol.json --data digits --out net --resume --epochs 3 --lr 1e38", 1);
    assert_has(&stopped.stderr, &["NaN", "epoch 2", "--lr", "last good checkpoint is net-0001.params"]);
    assert!(folder.read("net-0001.params") == good && !folder.path("net-0002.params").exists());
    folder.mxrs("train net-symbol.json --data digits --out net --resume --epochs 2", 0);
}

#[test]
fn a_label_out_of_range_is_an_error() {
    let folder = folder();
    let mut labels = folder.read("digits/train-labels-idx1-ubyte");
    labels[8 + 17] = 200;
    folder.write("digits/train-labels-idx1-ubyte", labels);
    for model in ["net-symbol.json", "resnet18_v1"] {
        let refused = folder.mxrs(&format!("train {model} --data digits --out out"), 1);
        assert_has(&refused.stderr, &["image 17", "label 200", "--classes"]);
    }
}

#[test]
fn a_checkpoint_gets_a_new_last_layer_for_other_classes() {
    let folder = folder();
    add_colours(&folder, "two/train", &["green", "red"], 8);
    // A held-out folder that lacks the first class would number the second 0.
    add_colours(&folder, "two/val", &["red"], 3);
    let lines =
        epochs(&folder, "train soft --pixels imagenet --data two --out tuned --epochs 5 --batch-size 4 --lr 0.1");
    assert_eq!(lines[4]["accuracy"], 1.0);
    let tuned = Checkpoint::load(folder.path("tuned-symbol.json"), folder.path("tuned-0005.params")).unwrap();
    assert_eq!(tuned.arrays["fc_weight"].shape()[..], [2, 3]);
    assert_eq!(tuned.symbol.list_labels(), ["softmax_label"]);
    assert_eq!(top_label(&folder, "tuned green.png"), "green");

    add_colours(&folder, "two/val", &["blue"], 1);
    assert_has(&folder.mxrs("train soft --pixels imagenet --data two --out other", 1).stderr, &["0.png", "\"blue\""]);
}

#[test]
fn frozen_weights_stay_as_they_were() {
    let folder = folder();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 2 --out net --freeze 0"), 0);
    let weights = |epoch: u32, name: &str| {
        let arrays = Checkpoint::load_arrays(folder.path(&format!("net-000{epoch}.params"))).unwrap();
        arrays[name].to_vec::<f32>().unwrap()
    };
    assert_eq!(weights(1, "0.weight"), weights(2, "0.weight"));
    assert_ne!(weights(1, "4.weight"), weights(2, "4.weight"));
    assert_has(&folder.mxrs(&format!("{ON_DIGITS} --out other --freeze conv"), 1).stderr, &["matches no parameter"]);
}

#[test]
fn folders_lists_and_records_train_alike() {
    let folder = folder();
    folder.mxrs("pack colours packed", 0);
    folder.write("colours/list.lst", folder.read("packed.lst"));
    assert_has(
        &folder.mxrs("train tiny --pixels imagenet --data packed.lst --out run", 1).stderr,
        &["packed.lst", "--root"],
    );
    for (index, data) in
        ["colours", "packed.rec", "packed", "colours/list.lst", "packed.lst --root colours"].iter().enumerate()
    {
        let said = folder
            .mxrs(&format!("train tiny --pixels imagenet --data {data} --out run{index} --epochs 2 --batch-size 4"), 0);
        assert_has(&said.stderr, &["27 images of 3 classes as 3x4x4, with 3 held out"]);
        assert!(folder.read(&format!("run{index}-0002.params")) == folder.read("run0-0002.params"), "{data}");
    }
    assert!(folder.read("run1-classifier.json") == folder.read("run0-classifier.json"));
}

#[test]
fn a_damaged_image_is_fatal_or_counted() {
    let folder = folder();
    folder.write("colours/red/3.png", &folder.read("colours/red/3.png")[..50]);
    let run = "train tiny --pixels imagenet --data colours --out run --epochs 2 --batch-size 5 --holdout 0";
    assert_has(&folder.mxrs(run, 1).stderr, &["3.png", "--skip-damaged"]);
    let skipped = folder.mxrs(&format!("{run} --skip-damaged"), 0);
    assert_eq!(skipped.stderr.matches("3.png").count(), 1);
    assert_has(&skipped.stdout, &["epoch 2/2", "1 skipped"]);
}

#[test]
fn wrong_use_is_named() {
    let folder = folder();
    for (arguments, status, words) in [
        ("tiny --data nowhere", 1, "nowhere"),
        ("tiny --data green.png", 1, "must be a .rec"),
        ("tiny --data colours/red", 1, "no class"),
        ("tiny --data colours --pretrained", 1, "zoo"),
        ("resnet --data colours", 1, "resnet18_v1"),
        ("tiny --pixels raw --data colours --size 2", 1, "--size"),
        ("tiny --pixels raw --data colours --warmup 10", 1, "--warmup"),
        ("tiny --data colours --lr nan", 2, "--lr"),
        ("tiny --data colours --batch-size 0", 2, "--batch-size"),
        ("tiny --data colours --optimizer sdg", 2, "sgd"),
    ] {
        assert_has(&folder.mxrs(&format!("train {arguments} --out out"), status).stderr, &[words]);
    }
}

/// A build without MPI cannot join the others, and one with it finds that they are not of its MPI.
#[test]
fn one_of_several_processes_does_not_train_alone_unless_it_is_told_to() {
    let folder = folder();
    let launched = |variables: &[(&str, &str)], flags: &str, status| {
        let mut command = folder.command(&format!("{ON_DIGITS} --epochs 1 --out run --overwrite {flags}"));
        command.envs(variables.iter().copied());
        Output::of(command, status).stderr
    };
    let advice = if cfg!(feature = "mpi") { "MPI sees only this one" } else { "--features mpi" };
    let launchers = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMIX_RANK", "SLURM_PROCID"];
    // Open MPI would try to reach the launchers that it knows.
    for name in &launchers[..if cfg!(feature = "mpi") { 1 } else { launchers.len() }] {
        assert_has(&launched(&[(name, "2")], "", 1), &[name, advice]);
    }
    assert!(!folder.path("run-0001.params").exists());
    launched(&[("PMI_SIZE", "2")], "--kvstore local", 0);
    launched(&[("OMPI_COMM_WORLD_SIZE", "1"), ("SLURM_STEP_NUM_TASKS", "4")], "", 0);
    launched(&[("SLURM_NTASKS", "4"), ("SLURM_PROCID", "0")], "", 0);
}

#[test]
fn recalibration_gives_the_statistics_of_the_present_weights() {
    let folder = folder();
    // Each batch is all the images, so every step sees the same statistics, and with a rate of zero so do the weights.
    let run = "train net-symbol.json --data digits --batch-size 50 --lr 0 --epochs 1";
    let statistics = |flags: &str| {
        folder.mxrs(&format!("{run} {flags} --out run --overwrite"), 0);
        let arrays = Checkpoint::load_arrays(folder.path("run-0001.params")).unwrap();
        let named = |ending: &str| arrays.iter().find(|(name, _)| name.ends_with(ending)).unwrap().1;
        ["mean", "var"].map(|ending| named(ending).to_vec::<f32>().unwrap())
    };
    let (moved, measured) = (statistics(""), statistics("--recalibrate 3"));
    for ((moved, measured), start) in moved.iter().zip(&measured).zip([0.0, 1.0]) {
        for (moved, measured) in moved.iter().zip(measured) {
            assert!((0.9 * start + 0.1 * measured - moved).abs() < 1e-6 && moved != measured, "{moved}, {measured}");
        }
    }
}

#[test]
fn the_parts_of_a_data_set_are_never_taken_for_classes() {
    let folder = folder();
    add_colours(&folder, "contest/train", &COLOURS, 10);
    add_colours(&folder, "contest", &["test"], 2);
    fs::create_dir(folder.path("contest/train/notes")).unwrap();
    let said = folder.mxrs("train tiny --pixels imagenet --data contest --out run --epochs 1", 0);
    assert_has(&said.stderr, &["27 images of 4 classes", "[\"notes\"] have no images"]);

    add_colours(&folder, "flat", &["train", "test"], 2);
    for command in ["train tiny --pixels imagenet --data flat --out other", "pack contest packed"] {
        assert_has(&folder.mxrs(command, 1).stderr, &["parts of a data set"]);
    }
}

#[cfg(unix)]
#[test]
fn overwriting_on_a_full_disk_keeps_the_earlier_run() {
    let folder = folder();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 2 --out run"), 0);
    let limited = format!("trap '' XFSZ; ulimit -f 1; exec \"$0\" {ON_DIGITS} --epochs 1 --out run --overwrite");
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-c", &limited, env!("CARGO_BIN_EXE_mxrs")]).current_dir(folder.path("")).output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), &["cannot be written"]);
    let resumed = folder.mxrs(&format!("{ON_DIGITS} --epochs 3 --out run --resume"), 0);
    assert_has(&resumed.stderr, &["resuming after epoch 2"]);
}

#[test]
fn a_converted_checkpoint_keeps_its_side_file_and_meets_no_other_models_files() {
    let folder = folder();
    folder.mxrs("train tiny --pixels imagenet --data colours --out run --epochs 2", 0);
    folder.mxrs("convert run copy", 0);
    assert!(folder.read("copy-classifier.json") == folder.read("run-classifier.json"));
    folder.mxrs("convert run run.onnx", 0);
    assert_has(&folder.mxrs("convert tiny copy", 1).stderr, &["copy-0002.params", "another model"]);
    fs::remove_file(folder.path("copy-0002.params")).unwrap();
    assert_has(&folder.mxrs("convert tiny copy", 1).stderr, &["copy-classifier.json", "another model"]);
    assert_has(&folder.mxrs("run run --image green.png --output run-0002.params", 1).stderr, &["overwritten"]);
}

#[test]
fn a_recurrent_classifier_starts_from_zeros_at_any_batch_size() -> Result<()> {
    let folder = folder();
    let rows = Symbol::apply("rows", op::Reshape::new().shape(vec![0, -3, 0]), &[&Symbol::variable("data")])?;
    let steps = Symbol::apply("steps", op::Transpose::new().axes(vec![1, 0, 2]), &[&rows])?;
    let read = Symbol::apply("gru", op::Rnn::new(op::RnnMode::Gru, 8, 1), &[&steps])?;
    let items = Symbol::apply("items", op::Transpose::new().axes(vec![1, 0, 2]), &[&read])?;
    let inputs = [&items, &Symbol::variable("W"), &Symbol::variable("B")];
    Symbol::apply("fc", op::FullyConnected::new(3), &inputs)?.save(folder.path("gru.json"))?;
    let lines = epochs(&folder, "train gru.json --data digits --out run --epochs 4 --batch-size 5 --lr 0.3");
    assert_eq!(lines[3]["accuracy"], 1.0);
    GrayImage::from_vec(SIDE as u32, SIDE as u32, digit(61).0).unwrap().save(folder.path("digit.png")).unwrap();
    assert_eq!(top_label(&folder, "run digit.png"), "1");
    Ok(())
}

#[test]
fn probabilities_get_no_second_softmax() -> Result<()> {
    let folder = folder();
    let tiny = Checkpoint::load(folder.path("tiny-symbol.json"), folder.path("tiny-0000.params"))?;
    let softmax = Symbol::apply("softmax", op::SoftmaxOutput::new(), &[&tiny.symbol])?;
    let copied = Symbol::apply("copy", op::Identity::new(), &[&softmax])?;
    let sigmoid = Symbol::apply("each", op::Activation::new(op::ActType::Sigmoid), &[&tiny.symbol])?;
    let e = std::f64::consts::E;
    for (symbol, expected) in [(copied, e / (e + 2.0)), (sigmoid, e / (e + 1.0))] {
        Checkpoint::new(symbol, tiny.arrays.clone()).save(folder.path("headed"), 0)?;
        let best = &folder.json("predict headed green.png --size 4 --std 255")["top"][0];
        assert!((best["probability"].as_f64().unwrap() - expected).abs() < 1e-6, "{best}");
    }
    assert_has(
        &folder.mxrs("train headed --pixels imagenet --data colours --out run", 1).stderr,
        &["sigmoid", "--layer"],
    );
    folder.mxrs("train headed --pixels imagenet --data colours --out run --layer fc --epochs 1", 0);
    Ok(())
}
