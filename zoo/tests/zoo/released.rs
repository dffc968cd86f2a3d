//! What each release stored must go on opening. `fixtures/released` has a folder for each, which is never changed.

use std::fs;
use std::path::{Path, PathBuf};

use mxrs_gluon::autograd::sparse::{self, AnyArray, StorageType};
use mxrs_gluon::data::{ImageListDataset, ImageRecordDataset};
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;

use crate::folder::{CPU, Folder};
use crate::train::{self, ON_DIGITS, SIDE, epochs};

const DTYPES: [DType; 8] =
    [DType::F16, DType::F32, DType::F64, DType::U8, DType::I8, DType::I32, DType::I64, DType::Bool];
const MATRIX: [f32; 6] = [0.0, 0.0, 0.0, 1.0, 0.0, 1.0];
const STEPS_IN_AN_EPOCH: u64 = 6;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/released")
}

/// For each release, a copy of its files beside the data that they were made from.
fn releases() -> Vec<Folder> {
    let listed = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let copy = |release: PathBuf| {
        let folder = train::folder();
        listed(&release)
            .for_each(|file| folder.write(file.file_name().unwrap().to_str().unwrap(), fs::read(&file).unwrap()));
        folder
    };
    let releases: Vec<_> = listed(&fixtures()).filter(|path| path.is_dir()).map(copy).collect();
    assert!(!releases.is_empty());
    releases
}

fn floats(array: &NDArray) -> Result<Vec<f32>> {
    array.astype(DType::F32)?.to_vec()
}

fn layers() -> nn::Sequential {
    nn::Sequential::new().add(nn::Dense::new(2).in_units(3)).add(nn::BatchNorm::new().in_channels(2))
}

fn scores(folder: &Folder) -> Result<NDArray> {
    let net = SymbolBlock::from_checkpoint(Checkpoint::load_epoch(folder.path("run"), 1)?, &["data"], CPU)?;
    net.forward(&NDArray::arange(0.0, 1.0, 1.0 / (SIDE * SIDE) as f64, CPU)?.reshape([1, 1, SIDE as isize, -1])?)
}

#[test]
#[ignore = "run it once for a release that changes a format"]
fn write_this_releases_files() -> Result<()> {
    let (folder, matrix) = (train::folder(), NDArray::from_slice(&MATRIX, [2, 3], CPU)?);
    let mut arrays = vec![("scalar".to_owned(), AnyArray::from(NDArray::from_slice(&[7.0f32], [], CPU)?))];
    for dtype in DTYPES {
        arrays.push((dtype.to_string(), matrix.astype(dtype)?.into()));
    }
    for stype in [StorageType::Csr, StorageType::RowSparse] {
        arrays.push((stype.to_string(), matrix.tostype(stype)?));
    }
    for ending in ["params", "npz", "safetensors"] {
        sparse::save(folder.path(&format!("arrays.{ending}")), &arrays)?;
    }
    autograd::save(folder.path("arrays.npy"), &[("0", matrix)])?;

    let net = layers();
    net.initialize(init::Constant::new(0.5), CPU)?;
    net.save_parameters(folder.path("layers.params"))?;
    folder.mxrs("pack colours packed", 0);
    folder.write("names.txt", "top\nmiddle\nbottom\n");
    folder.mxrs(&format!("{ON_DIGITS} --epochs 1 --labels names.txt --out run"), 0);
    autograd::save(folder.path("run-answer.npy"), &[("0", scores(&folder)?)])?;

    let release = fixtures().join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&release)?;
    for name in fs::read_dir(folder.0.path())?.map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        if ["arrays.", "layers.", "packed", "run-"].iter().any(|start| name.starts_with(start))
            && !name.ends_with(".svg")
        {
            fs::write(release.join(&name), folder.read(&name))?;
        }
    }
    Ok(())
}

#[test]
fn arrays_and_parameters_open() -> Result<()> {
    for folder in releases() {
        for (ending, keeps_sparse) in [("params", true), ("npz", true), ("safetensors", false)] {
            let arrays = sparse::load(folder.path(&format!("arrays.{ending}")))?;
            assert_eq!(arrays.len(), 3 + DTYPES.len());
            for (name, array) in arrays {
                let (shape, values) = if name == "scalar" { (&[][..], &[7.0][..]) } else { (&[2, 3][..], &MATRIX[..]) };
                let stype = name.parse().ok().filter(|_| keeps_sparse).unwrap_or(StorageType::Dense);
                assert_eq!((array.stype(), array.spec().dtype()), (stype, name.parse().unwrap_or(DType::F32)));
                assert_eq!((&array.spec().shape()[..], &floats(&array.to_dense(CPU)?)?[..]), (shape, values));
            }
        }
        assert_eq!(floats(&autograd::load(folder.path("arrays.npy"))?[0].1)?, MATRIX);

        let net = layers();
        net.load_parameters(folder.path("layers.params"), CPU)?;
        assert_eq!(floats(&net.parameters().get("0.weight")?.data()?)?, [0.5; 6]);
    }
    Ok(())
}

#[test]
fn packed_images_open() -> Result<()> {
    for folder in releases() {
        let records = ImageRecordDataset::open(folder.path("packed.rec"))?;
        let list = ImageListDataset::open(folder.path("packed.lst"))?.root(folder.path("colours"));
        assert_eq!((records.len(), records.labels()?), (30, list.labels()?));
        assert_eq!(records.class_names().unwrap(), ["blue", "green", "red"]);
        for index in 0..records.len() {
            assert_eq!(floats(&records.get(index)?.0)?, floats(&list.get(index)?.0)?);
        }
    }
    Ok(())
}

#[test]
fn a_training_run_answers_predicts_and_resumes() -> Result<()> {
    for folder in releases() {
        let answer = autograd::load(folder.path("run-answer.npy"))?.remove(0).1;
        assert!((scores(&folder)? - answer)?.abs()?.max()?.to_scalar::<f32>()? < 1e-4);
        let label = folder.json("predict ./run green.png")["top"][0]["label"].clone();
        assert!(["top", "middle", "bottom"].iter().any(|name| label == *name));

        let lines = epochs(&folder, "train net-symbol.json --data digits --epochs 2 --resume --out run");
        assert!(lines.len() == 1 && lines[0]["epoch"] == 2);
        let net = SymbolBlock::from_checkpoint(Checkpoint::load_epoch(folder.path("run"), 2)?, &["data"], CPU)?;
        let mut trainer = Trainer::new(net.parameters(), optim::Sgd::new(1.0).momentum(0.9));
        trainer.load_states(folder.path("run-0002.states"))?;
        assert_eq!((trainer.num_update(), trainer.learning_rate()), (2 * STEPS_IN_AN_EPOCH, 0.05));
    }
    Ok(())
}
