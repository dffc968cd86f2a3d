//! `predict`, `run --image` and `train` scale pixels by one rule, and never by a guess.

use mxrs_gluon::autograd::Op;
use mxrs_gluon::graph::{Array, Checkpoint};
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Preprocessing};

use crate::folder::{CPU, Folder, assert_has};
use crate::models::{chain, first_array};
use crate::train::folder;

const COMMANDS: [&str; 3] = [
    "predict m green.png --size 4",
    "run m --image green.png --size 4 --output y.npy",
    "train m --data colours --size 4 --epochs 1 --out tuned --overwrite",
];

/// Saves `m`, whose scores are the means of what `start` gives.
fn save(folder: &Folder, start: Symbol, numbers: &[(&str, f64)]) {
    let mean = op::Pooling::new().pool_type(op::PoolType::Avg).kernel(vec![4, 4]);
    let pooled = Symbol::apply("pool", mean, &[&start]).unwrap();
    let scores = Symbol::apply("fc", op::FullyConnected::new(3).no_bias(true), &[&pooled]).unwrap();
    let mut arrays = Checkpoint::load_epoch(folder.path("tiny"), 0).unwrap().arrays;
    for &(name, number) in numbers {
        let shape: &[usize] = if name.starts_with("layer") { &[3] } else { &[1, 3, 1, 1] };
        arrays.insert(name.into(), Array::full(shape, number, DType::F32, CPU).unwrap());
    }
    Checkpoint::new(scores, arrays).save(folder.path("m"), 0).unwrap();
}

fn norm(mean: f64, variance: f64) -> [(&'static str, f64); 4] {
    [("layer0_gamma", 1.0), ("layer0_beta", 0.0), ("layer0_moving_mean", mean), ("layer0_moving_var", variance)]
}

/// Checks the scores of the green photo, in all three commands.
#[track_caller]
fn assert_scores(folder: &Folder, options: &str, expected: [f32; 3]) {
    let assert_run = |arguments: &str| {
        folder.mxrs(arguments, 0);
        let found = first_array(folder, "y.npy").to_vec::<f32>().unwrap();
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-3), "{arguments}: {found:?}");
    };
    assert_run(&format!("{} {options}", COMMANDS[1]));
    let probability = folder.json(&format!("{} {options}", COMMANDS[0]))["top"][0]["probability"].as_f64().unwrap();
    let green = 1.0 / expected.iter().map(|score| (score - expected[1]).exp()).sum::<f32>();
    assert!((probability as f32 - green).abs() < 1e-3, "{options}: {probability}");
    folder.mxrs(&format!("{} --lr 0 {options}", COMMANDS[2]), 0);
    // Training moves a BatchNorm's statistics, so only the side file is the new run's.
    folder.write("check-symbol.json", folder.read("m-symbol.json"));
    folder.write("check-0000.params", folder.read("m-0000.params"));
    folder.write("check-classifier.json", folder.read("tuned-classifier.json"));
    assert_run("run check --image green.png --output y.npy");
}

#[test]
fn without_a_word_on_the_pixels_each_command_lists_the_choices() {
    let (folder, data) = (folder(), Symbol::variable("data"));
    let centred = chain(data.clone(), &["_minus_scalar scalar=128"]);
    for (start, numbers) in [
        (data.clone(), &[][..]),
        // As Gluon's ResNets of version 2 begin.
        (chain(data.clone(), &["BatchNorm"]), &norm(0.02, 1.3)),
        (chain(data.clone(), &["_mul_scalar scalar=0.5"]), &[]),
        (Symbol::apply("both", Op::parse("elemwise_add", []).unwrap(), &[&centred, &data]).unwrap(), &[]),
    ] {
        save(&folder, start, numbers);
        for command in COMMANDS {
            assert_has(&folder.mxrs(command, 1).stderr, &["--pixels imagenet", "raw", "unit", "signed", "--mean"]);
        }
    }
}

#[test]
fn the_options_name_the_usual_choices_and_override_a_side_file() -> Result<()> {
    let folder = folder();
    save(&folder, Symbol::variable("data"), &[]);
    for (kind, scores) in [
        ("raw", [0.0, 255.0, 0.0]),
        ("centred", [-123.675, 138.72, -103.53]),
        ("signed", [-1.0, 1.0, -1.0]),
        ("imagenet", [-0.485 / 0.229, 0.544 / 0.224, -0.406 / 0.225]),
    ] {
        assert_scores(&folder, &format!("--pixels {kind}"), scores);
    }
    ClassifierInfo::new(Preprocessing::new(4).with_normalization([0.0; 3], [0.5; 3])).save(folder.path("m"))?;
    assert_scores(&folder, "", [0.0, 2.0, 0.0]);
    assert_scores(&folder, "--pixels unit", [0.0, 1.0, 0.0]);

    // The side file goes with the weights.
    folder.write("graph.json", folder.read("m-symbol.json"));
    folder.mxrs("run graph.json m-0000.params --image green.png --output y.npy", 0);
    assert_eq!(first_array(&folder, "y.npy").to_vec::<f32>()?, [0.0, 2.0, 0.0]);
    Ok(())
}

#[test]
fn a_graph_that_begins_by_normalising_shows_its_pixels() -> Result<()> {
    let (folder, data) = (folder(), Symbol::variable("data"));
    let stored = Symbol::apply("less", Op::parse("broadcast_sub", [])?, &[&data, &Symbol::variable("centre")])?;
    let steps = |layers: &[&str]| chain(data.clone(), layers);
    for (start, numbers, [others, green]) in [
        (steps(&["_copy", "_minus_scalar scalar=127.5", "_mul_scalar scalar=0.008"]), &[][..], [-1.02, 1.02]),
        (steps(&["_div_scalar scalar=255"]), &[], [0.0, 1.0]),
        (steps(&["_minus_scalar scalar=0.5", "_div_scalar scalar=0.25"]), &[], [-2.0, 2.0]),
        (steps(&["BatchNorm"]), &norm(100.0, 2500.0), [-2.0, 3.1]),
        (chain(stored, &["_div_scalar scalar=50"]), &[("centre", 100.0)], [-2.0, 3.1]),
    ] {
        save(&folder, start, numbers);
        assert_scores(&folder, "", [others, green, others]);
    }
    assert_scores(&folder, "--pixels unit", [-2.0, -1.98, -2.0]);
    Ok(())
}
