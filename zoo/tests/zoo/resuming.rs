//! A resumed run reads the images that it read before.

use std::fs;

use mxrs_gluon::prelude::*;
use serde_json::Value;

use crate::folder::{CPU, Folder, Output, assert_has};
use crate::train::{add_colours, folder};

const TRAIN: &str = "train tiny --pixels unit --batch-size 4";

fn with_held_out() -> Folder {
    let folder = folder();
    add_colours(&folder, "others", &["red", "blue"], 2);
    folder
}

/// As release 0.1.0 wrote it.
fn make_version_1(folder: &Folder, states: &str) -> Result<()> {
    let mut arrays = autograd::load(folder.path(states))?;
    let (_, text) = arrays.iter_mut().find(|(name, _)| name == "run").unwrap();
    let mut record: Value = serde_json::from_slice(&text.to_vec::<u8>()?).unwrap();
    record["version"] = 1.into();
    record.as_object_mut().unwrap().remove("reading").unwrap();
    let bytes = record.to_string().into_bytes();
    *text = NDArray::from_slice(&bytes, [bytes.len()], CPU)?;
    autograd::save(folder.path(states), &arrays)
}

#[test]
fn val_root_and_skip_damaged_are_remembered_from_any_folder() {
    let folder = with_held_out();
    folder.mxrs("pack colours all", 0);
    folder.write("colours/red/3.png", "damaged");
    let run = format!("{TRAIN} --data all.lst --root colours --val others --skip-damaged");
    folder.mxrs(&format!("{run} --epochs 3 --out whole"), 0);
    folder.mxrs(&format!("{run} --epochs 1 --out part"), 0);
    folder.mxrs(&format!("{TRAIN} --data all.lst --epochs 2 --out part --resume"), 0);
    let mut elsewhere = folder.command(&format!("{TRAIN} --data ../all.lst --epochs 3 --out ../part --resume"));
    elsewhere.current_dir(folder.path("digits"));
    Output::of(elsewhere, 0);
    for ending in ["0003.params", "training.svg"] {
        assert!(folder.read(&format!("part-{ending}")) == folder.read(&format!("whole-{ending}")), "{ending}");
    }

    fs::rename(folder.path("others"), folder.path("moved")).unwrap();
    let resume = format!("{TRAIN} --data all.lst --out part --resume");
    assert_has(&folder.mxrs(&format!("{resume} --epochs 4"), 1).stderr, &["--val", "others"]);
    assert_has(&folder.mxrs(&format!("{resume} --epochs 4 --val moved"), 0).stderr, &["with 4 held out"]);
    assert_has(&folder.mxrs(&format!("{resume} --epochs 5 --holdout 0.2"), 0).stderr, &["with 6 held out"]);
}

#[test]
fn a_record_of_version_1_resumes_only_with_the_images_that_it_held_out() -> Result<()> {
    for (val, status) in [("", 0), ("--val others", 1)] {
        let (folder, run) = (with_held_out(), format!("{TRAIN} --data colours"));
        folder.mxrs(&format!("{run} {val} --epochs 2 --out whole"), 0);
        folder.mxrs(&format!("{run} {val} --epochs 1 --out part"), 0);
        make_version_1(&folder, "part-0001.states")?;
        let said = folder.mxrs(&format!("{run} --epochs 2 --out part --resume"), status).stderr;
        assert_eq!(said.contains("give its --val again"), status == 1, "{said}");
        folder.mxrs(&format!("{run} {val} --epochs 2 --out part --resume"), 0);
        assert!(folder.read("part-0002.states") == folder.read("whole-0002.states"));
        assert!(folder.read("part-0002.params") == folder.read("whole-0002.params"));
    }
    Ok(())
}
