//! `mxrs train` under Open MPI's `mpirun`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use serde_json::Value;

use crate::folder::{CPU, Folder, Output, assert_has};
use crate::train::{ON_DIGITS, SIDE, epochs};

/// Five steps an epoch, and held-out batches of 10 and 2.
const PLAIN: &str = "train plain.json --data digits --batch-size 10 --lr 0.05 --augment crop,flip";

/// Also with `plain.json`, which has no BatchNorm and no dropout.
fn folder() -> Folder {
    let folder = crate::train::folder();
    save_symbol(&folder, "plain.json", nn::Activation::relu());
    folder
}

fn save_symbol(folder: &Folder, name: &str, middle: impl Block + 'static) {
    let net = nn::Sequential::new().add(nn::Conv2D::new(4, 3)).add(middle).add(nn::Dense::new(3)).hybridize();
    net.initialize(init::Zero, CPU).unwrap();
    net.forward(&NDArray::zeros([1, 1, SIDE, SIDE], CPU).unwrap()).unwrap();
    net.to_checkpoint().unwrap().symbol.save(folder.path(name)).unwrap();
}

/// One rank for each list of arguments.
fn mpirun(folder: &Folder, ranks: &[&str]) -> Command {
    let mut command = Command::new("mpirun");
    command.args("--allow-run-as-root --oversubscribe --bind-to none --timeout 300 --mca btl self,vader".split(' '));
    let rank = |arguments: &&'_ str| {
        ["-n", "1", env!("CARGO_BIN_EXE_mxrs")].into_iter().chain(arguments.split(' ')).map(String::from).collect()
    };
    command.args(ranks.iter().map(rank).collect::<Vec<Vec<_>>>().join(&":".to_owned()));
    command.current_dir(folder.path("")).env("TMPDIR", folder.path(""));
    command
}

#[track_caller]
fn run(folder: &Folder, ranks: &[&str], status: i32) -> Output {
    Output::of(mpirun(folder, ranks), status)
}

/// The job fails, and gives its reason once.
#[track_caller]
fn assert_ends(folder: &Folder, ranks: &[&str], words: &[&str]) {
    let said = run(folder, ranks, 1).stderr;
    assert_has(&said, words);
    assert_eq!(said.matches(words[0]).count(), 1, "{said}");
}

fn lines(output: &Output) -> Vec<Value> {
    output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn arrays(folder: &Folder, name: &str) -> BTreeMap<String, Vec<f32>> {
    let arrays = Checkpoint::load_arrays(folder.path(name)).unwrap();
    arrays.into_iter().map(|(name, array)| (name, array.to_vec().unwrap())).collect()
}

#[track_caller]
fn assert_close(folder: &Folder, actual: &str, expected: &str) {
    let [actual, expected] = [actual, expected].map(|name| arrays(folder, name).into_values().flatten());
    let largest = actual.zip(expected).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    assert!(largest < 1e-5, "the weights differ by {largest}");
}

#[test]
fn two_and_three_ranks_give_the_weights_and_figures_of_one_process() {
    let folder = folder();
    let expected = epochs(&folder, &format!("{PLAIN} --epochs 4 --out alone"));
    for ranks in [2, 3] {
        let output = run(&folder, &vec![&*format!("{PLAIN} --epochs 4 --out on{ranks} --json"); ranks], 0);
        assert_close(&folder, &format!("on{ranks}-0004.params"), "alone-0004.params");
        assert_eq!((lines(&output).len(), output.stderr.matches("training on").count()), (4, 1));
        for (line, expected) in lines(&output).iter().zip(&expected) {
            for key in ["loss", "accuracy", "held_out_loss", "training_accuracy"] {
                assert!((line[key].as_f64().unwrap() - expected[key].as_f64().unwrap()).abs() < 1e-5, "{key}: {line}");
            }
        }
    }
}

#[test]
fn a_rank_without_images_keeps_in_step() {
    let folder = folder();
    let train = "train plain.json --data digits --batch-size 2 --epochs 1";
    folder.mxrs(&format!("{train} --out alone"), 0);
    assert_has(&run(&folder, &[&*format!("{train} --out three"); 3], 0).stderr, &["stay idle"]);
    assert_close(&folder, "three-0001.params", "alone-0001.params");
}

#[test]
fn a_killed_rank_ends_the_job_and_fewer_ranks_resume_it() {
    let folder = folder();
    let train = format!("{PLAIN} --epochs 1000000 --out job");
    let mut command = mpirun(&folder, &[&*train; 2]);
    let victim = format!("echo $$ > victim; exec \"$0\" {train}");
    command.args([":", "-n", "1", "sh", "-c", &victim, env!("CARGO_BIN_EXE_mxrs")]);
    let mut job = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut printed = BufReader::new(job.stdout.take().unwrap()).lines();
    assert_has(&printed.next().unwrap().unwrap(), &["epoch 1/"]);
    assert!(
        Command::new("sh").args(["-c", "kill -9 $(cat victim)"]).current_dir(&folder.0).status().unwrap().success()
    );
    let printed: Vec<_> = printed.map(Result::unwrap).collect();
    let ended = job.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(128 + 9));
    assert_has(&(printed.concat() + &String::from_utf8_lossy(&ended.stderr)), &["rank 2", "signal 9"]);

    let newest = Checkpoint::files_of(folder.path("job")).unwrap().1;
    let last = 1 + newest.to_str().unwrap().rsplit(['-', '.']).nth(1).unwrap().parse::<u32>().unwrap();
    // The second rank is as on a machine that does not see the first one's files.
    let [first, second] = ["job", "elsewhere/job"].map(|out| format!("{PLAIN} --epochs {last} --out {out} --resume"));
    assert_has(&run(&folder, &[&first, &second], 0).stderr, &[&format!("resuming after epoch {}", last - 1)]);
    assert!(!folder.path("elsewhere").exists());
    folder.mxrs(&format!("{PLAIN} --epochs {last} --out alone"), 0);
    assert_close(&folder, &format!("job-{last:04}.params"), &format!("alone-{last:04}.params"));
}

#[test]
fn a_bad_record_ends_the_job_with_its_name_or_is_skipped() {
    let folder = folder();
    folder.write("colours/red/3.png", &folder.read("colours/red/3.png")[..50]);
    let train = "train tiny --pixels imagenet --data colours --epochs 2 --batch-size 3 --holdout 0";
    assert_ends(&folder, &[&*format!("{train} --out job"); 3], &["3.png", "rank ", "--skip-damaged"]);
    let skipped = run(&folder, &[&*format!("{train} --out job --skip-damaged"); 3], 0);
    assert_eq!(skipped.stderr.matches("3.png").count(), 1);
    assert_has(&skipped.stdout, &["1 skipped"]);
    folder.mxrs(&format!("{train} --out alone --skip-damaged"), 0);
    assert_close(&folder, "job-0002.params", "alone-0002.params");
}

#[test]
fn a_loss_that_turns_nan_ends_the_job_and_keeps_the_last_checkpoint() {
    let folder = folder();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out job"), 0);
    let train = "train net-symbol.json --data digits --out job --resume --epochs 3 --lr 1e38";
    assert_ends(&folder, &[train; 2], &["last good checkpoint is job-0001.params", "NaN"]);
    assert!(!folder.path("job-0002.params").exists());
}

#[test]
fn ranks_that_differ_or_cannot_start_are_refused() {
    let folder = folder();
    save_symbol(&folder, "other.json", nn::Activation::new(nn::ActType::Tanh));
    let train = format!("{PLAIN} --out job");
    for (from, to, words) in [
        ("plain.json", "other.json", &["models differ", "relu", "rank 1", "tanh"][..]),
        ("0.05", "0.1", &["options differ", "--lr 0.05", "--lr 0.1"]),
        ("digits", "digits --val colours --size 6", &["data sets differ", "12 held-out", "30 held-out"]),
        ("digits", "nowhere", &["rank 1: nowhere"]),
    ] {
        assert_ends(&folder, &[&train, &train.replace(from, to)], words);
    }
    assert_ends(&folder, &[&*train.replace("digits", "nowhere"); 2], &["mxrs: nowhere"]);
    assert_ends(&folder, &[&*train.replace("job", "tiny"); 2], &["tiny-0000.params belongs to another model"]);
    assert!(!folder.path("job-0001.params").exists());
}

#[test]
fn statistics_are_those_of_all_ranks() {
    let folder = folder();
    for flags in ["--batch-size 48", "--batch-size 50 --recalibrate 1"] {
        let train = format!("train net-symbol.json --data digits --lr 0 --epochs 1 --overwrite {flags}");
        folder.mxrs(&format!("{train} --out alone"), 0);
        run(&folder, &[&*format!("{train} --out job"); 3], 0);
        let [actual, expected] = ["job", "alone"].map(|run| arrays(&folder, &format!("{run}-0001.params")));
        let mut pairs = actual["1.running_mean"].iter().zip(&expected["1.running_mean"]);
        assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-6 && *b != 0.0), "{actual:?}");
    }
}

/// A weight stays where both ranks drop its unit: a quarter of them, or half if the ranks had one mask.
#[test]
fn each_rank_drops_out_other_units() {
    let folder = folder();
    save_symbol(&folder, "drop.json", nn::Dropout::new(0.5));
    let [mut images, mut labels] =
        ["images-idx3", "labels-idx1"].map(|it| folder.read(&format!("digits/train-{it}-ubyte")));
    (images[7], labels[7]) = (2, 2);
    fs::create_dir(folder.path("twins")).unwrap();
    folder.write("twins/train-images-idx3-ubyte", [&images[..16], &[200; 2 * SIDE * SIDE]].concat());
    folder.write("twins/train-labels-idx1-ubyte", [&labels[..8], &[0, 0]].concat());
    let train = "train drop.json --data twins --holdout 0 --epochs 1";
    folder.mxrs(&format!("{train} --lr 0 --out start"), 0);
    run(&folder, &[&*format!("{train} --lr 0.1 --out job"); 2], 0);
    let [start, end] = ["start", "job"].map(|run| arrays(&folder, &format!("{run}-0001.params"))["2.weight"].clone());
    let unmoved = start.iter().zip(&end).filter(|(start, end)| start == end).count();
    assert!((1..start.len() * 3 / 8).contains(&unmoved), "{unmoved} of {}", start.len());
}
