//! `run --image` gives for many photos what the graph gives for them as one batch.

use image::{Rgb, RgbImage};
use mxrs_gluon::autograd::Op;
use mxrs_gluon::prelude::*;

use crate::folder::{CPU, Folder, assert_has};
use crate::models::{chain, save};

/// Two whole batches and a short one.
const COUNT: usize = 37;

/// Also writes them as one array, `x.npy`.
fn with_photos() -> (Folder, String) {
    let folder = Folder::new();
    let colour = |at: usize| [at * 6, 255 - at * 5, at * 53 % 256].map(|level| level as u8);
    for at in 0..COUNT {
        RgbImage::from_pixel(2, 2, Rgb(colour(at))).save(folder.path(&format!("{at}.png"))).unwrap();
    }
    let values: Vec<_> = (0..COUNT).flat_map(colour).flat_map(|level| [f32::from(level) / 255.0; 4]).collect();
    autograd::save(folder.path("x.npy"), &[("x", NDArray::from_slice(&values, [COUNT, 3, 2, 2], CPU).unwrap())])
        .unwrap();
    (folder, format!("--pixels unit --image {}", String::from_iter((0..COUNT).map(|at| format!("{at}.png ")))))
}

#[test]
fn batches_change_no_result() -> Result<()> {
    let ((folder, photos), data) = (with_photos(), Symbol::variable("data"));
    let apply = |name: &str, inputs: &[&Symbol]| Symbol::apply(name, Op::parse(name, [])?, inputs);
    let steps = |layers: &[&str]| chain(data.clone(), layers);
    let (rows, dense) = (steps(&["Flatten"]), "FullyConnected num_hidden=2");
    let graphs = [
        (steps(&["Convolution kernel=(1,1) num_filter=2", "BatchNorm", dense, "softmax"]), &["", "--imperative"][..]),
        (steps(&["Reshape shape=(-1,4)", "L2Normalization"]), &[""]),
        (Symbol::group([&rows, &steps(&["_contrib_MultiBoxPrior"])]), &[""]),
        (apply("elemwise_sub", &[&rows, &Symbol::variable("label")])?, &[""]),
        (steps(&["BatchNorm"]), &["--train"]),
        (steps(&["Dropout mode=always"]), &["--seed 1"]),
        (steps(&[&format!("Reshape shape=({COUNT},-1)"), dense]), &[""]),
        (steps(&["Reshape shape=(1,-1)", "softmax"]), &[""]),
        (Symbol::group([&rows, &steps(&["sum"])]), &[""]),
        (apply("broadcast_sub", &[&data, &steps(&["mean axis=0 keepdims=1"])])?, &[""]),
        (Symbol::apply("pairs", Op::parse("dot", [("transpose_b", "1")])?, &[&rows, &rows])?, &[""]),
        (steps(&["softmax axis=0"]), &[""]),
        (steps(&["sort axis=-4"]), &[""]),
        (steps(&["reverse axis=(1,0)"]), &[""]),
        (steps(&["slice begin=(None,) end=(None,) step=(-1,)"]), &[""]),
        (steps(&["slice_axis axis=0 begin=0 end=20"]), &[""]),
        (steps(&["tile reps=(2,1,1,1)"]), &[""]),
        (steps(&["Flatten", "transpose"]), &[""]),
    ];
    for (number, (graph, ways)) in graphs.into_iter().enumerate() {
        let (inferred, mut arrays) = (graph.infer_shape([("data", [COUNT, 3, 2, 2])])?, Vec::new());
        for (name, spec) in inferred.arguments.into_iter().chain(inferred.auxiliary_states) {
            let values = random::with_seed(0, || NDArray::uniform(0.1, 1.0, spec.shape(), CPU))?;
            arrays.extend(name.starts_with("layer").then_some((name, values.array()?.clone())));
        }
        mxrs_gluon::graph::Checkpoint::new(graph, arrays).save(folder.path("net"), 0)?;
        for way in ways {
            let [whole, parts] = ["--input x.npy", &photos].map(|input| {
                folder.mxrs(&format!("run net {way} --output y.npz {input}"), 0);
                autograd::load(folder.path("y.npz")).unwrap()
            });
            assert_eq!(whole.len(), parts.len());
            for ((name, whole), (same_name, parts)) in whole.into_iter().zip(parts) {
                assert_eq!((name, whole.spec()), (same_name, parts.spec()), "graph {number}");
                assert!((whole - parts)?.abs()?.max()?.to_scalar::<f32>()? < 1e-4, "graph {number}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_bad_photo_in_a_later_batch_is_named_and_nothing_is_written() {
    let (folder, photos) = with_photos();
    let graph = chain(Symbol::variable("data"), &["Flatten"]);
    save(&folder, graph.clone(), &graph, &[1, 3, 2, 2]);
    folder.write("30.png", "no image");
    assert_has(&folder.mxrs(&format!("run net --output y.npy {photos}"), 1).stderr, &["30.png"]);
    assert!(!folder.path("y.npy").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_photos() {
    use std::io::Read;
    use std::process::Command;

    let folder = Folder::new();
    let graph = chain(
        Symbol::variable("data"),
        &["Convolution kernel=(1,1) num_filter=4", "Pooling global_pool=1", "tile reps=(1,1,32,32)"],
    );
    save(&folder, graph.clone(), &graph, &[1, 3, 2, 2]);
    assert!(Command::new("mkfifo").arg(folder.path("pipe")).status().unwrap().success());
    // The results are more than a pipe holds, so the process is still there when they begin to arrive.
    let peak_kib = |count: usize| {
        let arguments = format!("run net --pixels raw --size 224 --output pipe --image {}", "green.png ".repeat(count));
        let mut child = folder.command(&arguments).spawn().unwrap();
        let mut pipe = std::fs::File::open(folder.path("pipe")).unwrap();
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        pipe.read_to_end(&mut Vec::new()).unwrap();
        assert!(child.wait().unwrap().success());
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let (few, many) = (peak_kib(40), peak_kib(400));
    assert!(many < 2 * few, "{few} KiB and {many} KiB");
}
