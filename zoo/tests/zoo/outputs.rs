//! No command destroys a file unasked.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;

use crate::folder::{CPU, Folder, assert_has};
use crate::models::{chain, save};
use crate::train::{ON_DIGITS, add_colours, folder};

const RUN: &str = "run tiny --input x.npz --output";

fn with_input() -> Folder {
    let folder = folder();
    autograd::save(folder.path("x.npz"), &[("data", NDArray::ones([1, 3, 4, 4], CPU).unwrap())]).unwrap();
    folder
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { contents(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() })
        .collect()
}

/// The command fails before its work, and changes no file.
#[track_caller]
fn assert_refused(folder: &Folder, arguments: &str, words: &[&str]) {
    let before = contents(folder.0.path());
    let said = folder.mxrs(arguments, 1).stderr;
    assert_has(&said, words);
    assert!(!said.contains("training on") && !said.contains("images:"), "{said}");
    assert!(contents(folder.0.path()) == before, "{arguments}");
}

#[test]
fn no_command_replaces_an_input() {
    let folder = with_input();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out run"), 0);
    folder.write("photo", folder.read("green.png"));
    folder.write("graph.json", folder.read("tiny-symbol.json"));
    fs::hard_link(folder.path("x.npz"), folder.path("twin.npz")).unwrap();
    for arguments in [
        &format!("{RUN} digits/../x.npz"),
        #[cfg(unix)]
        &format!("{RUN} twin.npz"),
        &format!("{RUN} tiny-0000.params"),
        "run run --image photo --output ./photo",
        "run run --image photo --output run-classifier.json",
        "run tiny --backward x.npz --output x.npz",
        "inspect graph.json --svg graph.json",
        "bench graph.json tiny-0000.params --shape data=1,3,4,4 --profile graph.json",
        "bench tiny --input x.npz --profile x.npz",
        "convert graph.json ./graph.json",
        "export alexnet tiny --params tiny-0000.params",
        "train run --data digits --out run --overwrite",
        "train net-symbol.json --data digits --out net --classes 4",
    ] {
        assert_refused(&folder, arguments, &["is an input"]);
    }
}

#[test]
fn an_input_that_would_be_written_as_it_is_stays_untouched() {
    let folder = folder();
    let symbol = [b"\xEF\xBB\xBF ", &folder.read("net-symbol.json")[..]].concat();
    folder.write("net-symbol.json", &symbol);
    for _ in 0..2 {
        folder.mxrs(&format!("{ON_DIGITS} --epochs 2 --out net --overwrite"), 0);
    }
    assert!(folder.read("net-symbol.json") == symbol);

    folder.mxrs("pack colours all", 0);
    folder.write("all-classes.txt", "sky\r\n\r\ngrass\r\nblood");
    folder.mxrs("pack all.lst all --root colours", 0);
    assert_eq!(folder.read("all-classes.txt"), b"sky\r\n\r\ngrass\r\nblood");
}

#[test]
fn each_command_can_be_repeated_unless_one_of_its_files_is_write_protected() {
    let folder = with_input();
    let wide = chain(Symbol::variable("data"), &["FullyConnected num_hidden=20"]);
    fs::remove_file(folder.path("net-symbol.json")).unwrap();
    save(&folder, wide.clone(), &wide, &[1, 20]);
    for (arguments, files) in [
        (&*format!("{RUN} y.npy"), &["y.npy"][..]),
        ("inspect tiny --svg g.svg", &["g.svg"]),
        ("bench tiny --input x.npz --seconds 0 --profile t.json", &["t.json"]),
        ("convert x.npz x.params", &["x.params"]),
        ("convert tiny-symbol.json made-symbol.json", &["made-symbol.json"]),
        ("convert tiny-0000.params made-0000.params", &["made-0000.params"]),
        ("convert net m.onnx --shape data=1,20 --external-data", &["m.onnx", "m.onnx.data"]),
        ("pack colours p --resize 4 --quality 70", &["p.rec", "p.idx", "p.lst"]),
        (
            "train tiny --pixels unit --data colours --epochs 2 --out r --overwrite",
            &["r-0002.params", "r-0002.states", "r-training.svg"],
        ),
        ("convert r copy", &["copy-symbol.json", "copy-0002.params", "copy-classifier.json"]),
        ("export squeezenet1.1 e --classes 2", &["e-symbol.json", "e-0000.params"]),
    ] {
        folder.mxrs(arguments, 0);
        for file in files {
            let writable = fs::metadata(folder.path(file)).unwrap().permissions();
            let mut protected = writable.clone();
            protected.set_readonly(true);
            fs::set_permissions(folder.path(file), protected).unwrap();
            assert_refused(&folder, arguments, &[file, "write-protected"]);
            fs::set_permissions(folder.path(file), writable).unwrap();
        }
        folder.mxrs(arguments, 0);
    }
}

#[test]
fn no_command_touches_another_models_files() {
    let folder = with_input();
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out a"), 0);
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out b --seed 1"), 0);
    folder.mxrs("export squeezenet1.1 e --classes 2", 0);
    folder.write("m.onnx.data", "the weights of a model that has been renamed");
    for arguments in [
        "convert a b",
        "convert tiny soft",
        "convert tiny net",
        "convert a-0001.params b-0001.params",
        "convert tiny-symbol.json b-symbol.json",
        "convert tiny m.onnx --shape data=1,3,4,4 --external-data",
        "export squeezenet1.1 a --classes 2",
        "export squeezenet1.1 e --classes 2 --seed 1",
        &format!("{RUN} b-0001.params"),
        &format!("{RUN} b-0002.params"),
        "bench tiny --input x.npz --profile b-classifier.json",
        "inspect tiny --svg b-training.svg",
        &format!("{ON_DIGITS} --out soft --overwrite"),
        "train tiny --pixels raw --data colours --out net",
    ] {
        assert_refused(&folder, arguments, &["belongs to another model"]);
    }
}

#[test]
fn overwriting_removes_only_what_the_earlier_run_wrote() {
    let folder = folder();
    let overwrite = format!("{ON_DIGITS} --epochs 1 --out run --overwrite");
    folder.mxrs(&format!("{ON_DIGITS} --epochs 3 --out run"), 0);
    for name in ["run-0004.params", "run-2024.params", "run-0000.params", "run-0002.states"] {
        folder.write(name, folder.read("run-0001.params"));
        assert_refused(&folder, &overwrite, &[name, "another model"]);
        fs::remove_file(folder.path(name)).unwrap();
    }
    let others = ["run-50.params", "run-20240131.params", "run-7.states"];
    others.iter().for_each(|name| folder.write(name, "kept"));
    folder.mxrs(&overwrite, 0);
    assert!(Checkpoint::files_of(folder.path("run")).unwrap().1.ends_with("run-0001.params"));
    assert!(!folder.path("run-0003.states").exists());

    folder.write("run-0000.states", "kept");
    folder.mxrs(&format!("{ON_DIGITS} --epochs 2 --out run --resume"), 0);
    assert!(others.iter().chain(&["run-0000.states"]).all(|name| folder.read(name) == b"kept"));
    ["run-0000.states", "run-0002.states"].iter().for_each(|name| fs::remove_file(folder.path(name)).unwrap());
    folder.mxrs(&overwrite, 0);
    assert!(!folder.path("run-0002.params").exists());
}

#[test]
fn pack_replaces_only_an_earlier_pack_of_the_same_images() {
    let folder = folder();
    folder.mxrs("pack colours p --resize 5 --quality 60", 0);
    add_colours(&folder, "colours", &["blue"], 14);
    fs::remove_file(folder.path("colours/red/0.png")).unwrap();
    folder.mxrs("pack colours p", 0);
    fs::remove_file(folder.path("p.rec")).unwrap();
    folder.mxrs("pack colours p --shuffle", 0);

    // It has the same classes and the same names of files.
    for (from, to) in [("red", "green"), ("green", "blue"), ("blue", "red")] {
        add_colours(&folder, "val", &[from], 10);
        fs::rename(folder.path("val").join(from), folder.path(to)).unwrap();
    }
    ["red", "green", "blue"].iter().for_each(|it| fs::rename(folder.path(it), folder.path("val").join(it)).unwrap());
    assert_refused(&folder, "pack val p", &["p.rec", "another data set"]);

    let list = String::from_utf8(folder.read("p.lst")).unwrap();
    folder.write("p.lst", list.replacen("\t0\t", "\t1\t", 1));
    assert_refused(&folder, "pack colours p", &["p.lst", "another data set"]);
    for name in ["q.rec", "q.idx", "q.lst", "q-classes.txt"] {
        folder.write(name, "someone's work");
        assert_refused(&folder, "pack colours q", &[name, "another data set"]);
        fs::remove_file(folder.path(name)).unwrap();
    }
}

#[test]
fn an_ending_never_names_another_format() {
    let folder = with_input();
    for arguments in [
        &format!("{RUN} scores.CSV"),
        "inspect tiny --svg graph.pdf",
        "bench tiny --input x.npz --profile trace.npz",
        "convert tiny model.tflite",
    ] {
        assert_refused(&folder, arguments, &["mxrs writes no"]);
    }
    for picture in ["scores.PNG", "green.png"] {
        assert_refused(&folder, &format!("{RUN} {picture}"), &["which is no picture"]);
    }
    ["scores", "scores.bin"].iter().for_each(|name| drop(folder.mxrs(&format!("{RUN} {name}"), 0)));
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::os::unix::fs::symlink;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, Stdio};

    use super::*;

    fn hidden(folder: &Folder) -> usize {
        let entries = fs::read_dir(folder.0.path()).unwrap();
        entries.filter(|entry| entry.as_ref().unwrap().file_name().to_string_lossy().starts_with('.')).count()
    }

    fn signal(child: &Child, number: i32) {
        let sent = Command::new("sh").args(["-c", &format!("kill -{number} {}", child.id())]).status();
        assert!(sent.unwrap().success());
    }

    /// A pack that has begun its files, and has far more images before it than a test waits for.
    fn packing(folder: &Folder) -> Child {
        folder.write("long.lst", String::from_iter((0..100_000).map(|id| format!("{id}\t0\tgreen.png\n"))));
        let mut child = folder.command("pack long.lst p --resize 512 --threads 1").spawn().unwrap();
        while hidden(folder) < 3 {
            assert!(child.try_wait().unwrap().is_none());
            std::thread::yield_now();
        }
        child
    }

    #[test]
    fn a_link_hides_neither_an_input_nor_another_models_file() {
        let folder = with_input();
        for (target, link, arguments, words) in [
            ("x.npz", "y.npz", &*format!("{RUN} y.npz"), "is an input"),
            ("soft-0000.params", "y.params", &format!("{RUN} y.params"), "another model"),
            ("colours/red/0.png", "p.rec", "pack colours p", "is an input"),
            ("tiny-0000.params", "m.onnx.data", "convert tiny m.onnx --external-data", "is an input"),
        ] {
            symlink(target, folder.path(link)).unwrap();
            assert_refused(&folder, arguments, &[link, words]);
        }
    }

    #[test]
    fn a_run_has_its_prefix_to_itself_until_it_ends() {
        let folder = folder();
        let mut command = folder.command(&format!("{ON_DIGITS} --epochs 1000000 --out run"));
        let mut first = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(first.stderr.take().unwrap()).lines();
        assert_has(&said.next().unwrap().unwrap(), &["training on"]);
        let others = [&*format!("{ON_DIGITS} --out ./run --overwrite"), "convert tiny run", "export alexnet run"];
        let outputs = others.map(|arguments| folder.command(arguments).output().unwrap());
        first.kill().unwrap();
        first.wait().unwrap();
        outputs.iter().for_each(|it| assert_has(&String::from_utf8_lossy(&it.stderr), &["another run is writing"]));
        folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --out run --overwrite"), 0);
        assert_eq!(hidden(&folder), 0);
    }

    #[test]
    fn an_interrupt_leaves_no_hidden_file_and_the_next_save_clears_what_a_kill_left() {
        const TERMINATE: i32 = 15;
        let folder = with_input();
        let mut child = packing(&folder);
        folder.mxrs(&format!("{RUN} y.npy"), 0);
        let while_it_lives = hidden(&folder);
        signal(&child, TERMINATE);
        assert_eq!((child.wait().unwrap().signal(), while_it_lives, hidden(&folder)), (Some(TERMINATE), 3, 0));

        let mut child = packing(&folder);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(hidden(&folder), 3);
        folder.mxrs(&format!("{RUN} y.npy"), 0);
        assert_eq!(hidden(&folder), 0);
    }
}
