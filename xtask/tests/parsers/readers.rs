//! Gives bytes to each parser that we wrote. Any error is fine, and a panic is not. The fuzzer includes this file too.

use std::fs;
use std::path::Path;

use mxrs_gluon::data::{IRHeader, ImageListDataset, Mnist, RecordFileDataset};
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::ArrayFile;
use mxrs_plan::{PlanInput, PlanOptions};
use serde_json::{Map, Value, json};

/// Parts the bytes of two files that belong together.
pub const BETWEEN_FILES: &[u8] = b"<next file>";

/// It may write files to the folder.
pub type Reader = fn(&[u8], &Path) -> Result<()>;

pub const READERS: [(&str, Reader); 7] = [
    ("arrays", arrays),
    ("symbol", symbol),
    ("operator", operator),
    ("onnx", onnx),
    ("records", records),
    ("idx", idx),
    ("list", list),
];

fn write(path: &Path, bytes: &[u8]) {
    fs::write(path, bytes).expect("the folder takes files");
}

fn two_files(bytes: &[u8]) -> (&[u8], Option<&[u8]>) {
    let end = bytes.windows(BETWEEN_FILES.len()).position(|window| window == BETWEEN_FILES);
    end.map_or((bytes, None), |end| (&bytes[..end], Some(&bytes[end + BETWEEN_FILES.len()..])))
}

fn arrays(bytes: &[u8], folder: &Path) -> Result<()> {
    write(&folder.join("arrays"), bytes);
    Ok(ArrayFile::load(folder.join("arrays")).map(drop)?)
}

/// What loads must save and load again. Its inputs' shapes come from their notes.
fn symbol(bytes: &[u8], _: &Path) -> Result<()> {
    let symbol = Symbol::from_json(&String::from_utf8_lossy(bytes))?;
    Symbol::from_json(&symbol.to_json()).expect("a saved symbol loads");
    let variables = symbol.variables();
    let inferred = symbol.infer_shape::<Shape>(Vec::<(&str, _)>::new())?;
    let input = |variable: &Symbol| {
        let name = variable.list_outputs().concat();
        let (_, spec) =
            inferred.arguments.iter().chain(&inferred.auxiliary_states).find(|(known, _)| *known == name)?;
        Some(PlanInput { spec: spec.clone(), wants_gradient: false })
    };
    let mut inputs: Vec<_> = variables.iter().filter_map(input).collect();
    symbol.compile(0, &inputs, PlanOptions::default())?;
    // Some good graphs have no gradient.
    inputs.iter_mut().for_each(|input| input.wants_gradient = input.spec.dtype().is_float());
    drop(symbol.compile(0, &inputs, PlanOptions { training: true, ..PlanOptions::default() }));
    Ok(())
}

/// A symbol of one node, from far fewer bytes: `name key=value …`, and then a line with the shape of each input.
fn operator(bytes: &[u8], folder: &Path) -> Result<()> {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = text.lines();
    let mut words = lines.next().unwrap_or_default().split(' ');
    let name = words.next();
    let attributes: Map<_, _> =
        words.filter_map(|word| word.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect();
    let variable =
        |(at, shape)| json!({"op": "null", "name": format!("x{at}"), "attrs": {"__shape__": shape}, "inputs": []});
    let mut nodes: Vec<Value> = lines.enumerate().map(variable).collect();
    let (count, inputs) = (nodes.len(), Vec::from_iter((0..nodes.len()).map(|at| [at, 0, 0])));
    nodes.push(json!({"op": name, "name": "node", "attrs": attributes, "inputs": inputs}));
    symbol(json!({"nodes": nodes, "heads": [[count, 0, 0]]}).to_string().as_bytes(), folder)
}

/// What imports must be a good symbol.
fn onnx(bytes: &[u8], folder: &Path) -> Result<()> {
    write(&folder.join("model.onnx"), bytes);
    let imported = Checkpoint::load_onnx(folder.join("model.onnx"))?.symbol;
    Symbol::from_json(&imported.to_json()).expect("an imported symbol loads");
    drop(symbol(imported.to_json().as_bytes(), folder));
    Ok(())
}

/// A `.rec` file, and perhaps its `.idx`.
fn records(bytes: &[u8], folder: &Path) -> Result<()> {
    let (records, index) = two_files(bytes);
    write(&folder.join("data.rec"), records);
    index
        .map_or_else(|| drop(fs::remove_file(folder.join("data.idx"))), |index| write(&folder.join("data.idx"), index));
    let records = RecordFileDataset::open(folder.join("data.rec"))?;
    (0..records.len()).for_each(|at| drop(records.get(at).and_then(|record| IRHeader::unpack(&record).map(drop))));
    Ok(())
}

/// Images and their labels.
fn idx(bytes: &[u8], folder: &Path) -> Result<()> {
    let (images, labels) = two_files(bytes);
    write(&folder.join("images"), images);
    write(&folder.join("labels"), labels.unwrap_or_default());
    let data = Mnist::from_files(folder.join("images"), folder.join("labels"))?;
    (0..data.len().min(8)).for_each(|at| drop(data.get(at).expect("what opens can be read")));
    Ok(())
}

fn list(bytes: &[u8], folder: &Path) -> Result<()> {
    write(&folder.join("data.lst"), bytes);
    let list = ImageListDataset::open(folder.join("data.lst"))?;
    (0..list.len()).for_each(|at| drop(list.sample_name(at)));
    Ok(())
}
