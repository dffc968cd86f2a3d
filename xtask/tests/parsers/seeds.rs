//! Good files for each parser.

use std::fs;
use std::path::{Path, PathBuf};

use mxrs_gluon::graph::{Checkpoint, OnnxOptions, Op, Symbol};
use serde_json::Value;

use crate::cases;
use crate::readers::BETWEEN_FILES;

fn path_of(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file)
}

fn fixture(file: &str) -> Vec<u8> {
    fs::read(path_of(file)).unwrap()
}

pub fn of(parser: &str) -> Vec<Vec<u8>> {
    match parser {
        "arrays" => {
            ["v2.params", "v3.params", "list.params", "mxnet2.params", "plain.npy", "deflated.npz", "scipy.npz"]
                .map(|name| fixture(&format!("storage/tests/fixtures/{name}")))
                .into_iter()
                .chain([[b"\x38\0\0\0\0\0\0\0", &br#"{"w":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}   ab"#[..]]
                    .concat()])
                .collect()
        }
        "symbol" => symbols(),
        "operator" => cases::all().into_iter().filter(can_be_noted).map(operator).collect(),
        "onnx" => exports(),
        "records" => ["images", "raw"].into_iter().flat_map(records).collect(),
        "idx" => {
            let images = [&b"\0\0\x08\x03\0\0\0\x02\0\0\0\x02\0\0\0\x03"[..], &[7; 12]].concat();
            let labels = [&b"\0\0\x08\x01\0\0\0\x02\x01\x00"[..], b"\0\0\x0c\x01\0\0\0\x02\0\0\0\x01\0\0\0\x02"];
            labels.map(|labels| [&images, BETWEEN_FILES, labels].concat()).into()
        }
        _ => ["0\t1\ta.jpg\n1\t0.0\tb c/d.png\n", "\u{feff}7\t2\t5\t0.25\t0.5\ta.jpg\r\n\r\n"].map(Vec::from).into(),
    }
}

/// The smaller recorded networks, with their inputs' shapes noted.
fn symbols() -> Vec<Vec<u8>> {
    let arrays = mxrs_storage::file::load(path_of("autograd/tests/fixtures/graphs.params")).unwrap();
    let symbol = |line| {
        let mut case: Value = serde_json::from_str(line).unwrap();
        let prefix = format!("{}/data:", case["name"].as_str().unwrap());
        for node in case["symbol"]["nodes"].as_array_mut().unwrap() {
            let key = format!("{prefix}{}", node["name"].as_str().unwrap());
            if let Some((_, array)) = arrays.iter().find(|(name, _)| *name == key) {
                node["attrs"]["__shape__"] = array.spec().shape().to_string().into();
            }
        }
        case["symbol"].to_string().into_bytes()
    };
    let lines = String::from_utf8(fixture("autograd/tests/fixtures/graphs.jsonl")).unwrap();
    lines.lines().map(symbol).filter(|symbol| symbol.len() < 3000).collect()
}

/// The operators' cases that ONNX has a form for, and that are imported without their inputs' values.
fn exports() -> Vec<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let export = |(text, shapes): cases::Case| {
        let (mut words, path) = (text.split(' '), folder.path().join("model.onnx"));
        let op = Op::parse(words.next()?, words.filter_map(|word| word.split_once('='))).ok()?;
        let names = Vec::from_iter((0..shapes.len()).map(|at| format!("x{at}")));
        let symbol =
            Symbol::apply("node", op, &Vec::from_iter(&Vec::from_iter(names.iter().map(Symbol::variable)))).ok()?;
        let options =
            names.iter().zip(shapes.iter()).fold(OnnxOptions::new(), |all, (name, shape)| all.input(name, &shape[..]));
        Checkpoint::new(symbol, []).export_onnx(&path, &options).ok()?;
        Checkpoint::load_onnx(&path).ok().and_then(|_| fs::read(&path).ok())
    };
    cases::all().into_iter().filter(can_be_noted).step_by(3).filter_map(export).collect()
}

/// In a note, a zero and an empty shape both stand for lengths that are still open.
fn can_be_noted((_, shapes): &cases::Case) -> bool {
    shapes.iter().all(|shape| !shape.is_empty() && !shape.contains(&0))
}

fn operator((text, shapes): cases::Case) -> Vec<u8> {
    shapes.iter().fold(text.to_owned(), |text, shape| format!("{text}\n{shape:?}")).into()
}

fn records(name: &str) -> [Vec<u8>; 2] {
    let [records, index] = ["rec", "idx"].map(|ending| fixture(&format!("gluon/tests/fixtures/data/{name}.{ending}")));
    [[&records, BETWEEN_FILES, &index].concat(), records]
}
