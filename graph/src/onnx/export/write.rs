//! Writes a model's file. Weights go to it straight from their arrays.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use mxrs_base::ensure;
use mxrs_ops::{Array, Error, Result};
use mxrs_storage::Error as FileError;
use mxrs_storage::file::{Staged, commit_all};
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::graph::Stored;
use super::translate::Translated;
use crate::onnx::proto;

/// No protocol buffer may be larger.
const MOST_BYTES: usize = i32::MAX as usize;
/// Smaller tensors stay in the model, where shape inference can read them.
const LEAST_EXTERNAL_BYTES: usize = 1024;
/// A page, so that a runtime can map each tensor.
const EXTERNAL_ALIGNMENT: usize = 4096;

/// An initializer's description, and the bytes that are stored with it.
type Initializer<'a> = (proto::Tensor, &'a [u8]);

/// Returns the path of the weights, if they are in a file of their own.
pub(super) fn write(model: &Translated, path: &Path, external: bool) -> Result<Option<PathBuf>> {
    let arrays = model.initializers.iter().filter_map(|(_, stored)| match stored {
        Stored::Array(array) => Some(array),
        Stored::Constant(_) => None,
    });
    Array::read_all(&arrays.collect::<Vec<_>>(), |views| {
        let mut views = views.iter();
        let described = model.initializers.iter().filter_map(|(name, stored)| {
            let (dims, dtype, bytes) = match stored {
                Stored::Constant(constant) => (constant.shape.clone(), constant.dtype, &constant.bytes[..]),
                Stored::Array(_) => {
                    let view = views.next()?;
                    (view.shape().iter().map(|&len| len as i64).collect(), view.dtype(), view.bytes())
                }
            };
            let (name, data_type) = (name.clone(), proto::data_type(dtype));
            Some((proto::Tensor { name, dims, data_type, ..Default::default() }, bytes))
        });
        write_files(&model.graph, described.collect(), path, external)
    })
}

fn write_files(
    graph: &proto::Graph,
    mut initializers: Vec<Initializer<'_>>,
    path: &Path,
    external: bool,
) -> Result<Option<PathBuf>> {
    let (mut file, mut staged) = (Staged::create(path)?, Vec::new());
    let data_path =
        (external || size(&pieces(graph, &initializers)) > MOST_BYTES).then(|| path.with_added_extension("data"));
    if let Some(data_path) = &data_path {
        staged.push(move_out(&mut initializers, data_path)?);
    }
    let pieces = pieces(graph, &initializers);
    ensure!(size(&pieces) <= MOST_BYTES, "even without its weights, the graph passes the 2 GiB that ONNX allows");
    pieces
        .iter()
        .try_for_each(|(head, bytes)| file.write_all(head).and_then(|()| file.write_all(bytes)))
        .map_err(failed)?;
    staged.push(file);
    commit_all(staged)?;
    Ok(data_path)
}

/// The errors of a staged file already name it.
fn failed(error: io::Error) -> Error {
    Error::Invalid(error.to_string())
}

/// Writes the large tensors to a file of their own, and leaves references to it.
fn move_out(initializers: &mut [Initializer<'_>], path: &Path) -> Result<Staged> {
    let location = path.file_name().and_then(|name| name.to_str());
    let location =
        location.ok_or_else(|| FileError::file(path, "ONNX can refer only to a file whose name is UTF-8"))?;
    let (mut file, mut end) = (Staged::create(path)?, 0usize);
    for (tensor, bytes) in initializers.iter_mut().filter(|(_, bytes)| bytes.len() >= LEAST_EXTERNAL_BYTES) {
        let (offset, bytes) = (end.next_multiple_of(EXTERNAL_ALIGNMENT), std::mem::take(bytes));
        file.write_all(&[0; EXTERNAL_ALIGNMENT][..offset - end])
            .and_then(|()| file.write_all(bytes))
            .map_err(failed)?;
        end = offset + bytes.len();
        let entries =
            [("location", location.into()), ("offset", offset.to_string()), ("length", bytes.len().to_string())];
        tensor.external_data = entries.map(|(key, value)| proto::Entry { key: key.into(), value }).into();
        tensor.is_external = true;
    }
    Ok(file)
}

/// The model's bytes in order: each piece is some that were encoded, and then some that are borrowed.
fn pieces<'a>(graph: &proto::Graph, initializers: &[Initializer<'a>]) -> Vec<(Vec<u8>, &'a [u8])> {
    let mut pieces = vec![(graph.encode_to_vec(), &[][..])];
    for (tensor, bytes) in initializers {
        let mut description = tensor.encode_to_vec();
        if !tensor.is_external {
            description.extend(field_header(proto::TENSOR_RAW_DATA, bytes.len()));
        }
        let header = field_header(proto::GRAPH_INITIALIZER, description.len() + bytes.len());
        pieces.push(([header, description].concat(), bytes));
    }
    let model = proto::Model {
        ir_version: proto::IR_VERSION,
        producer_name: "mxrs".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: proto::OPSET }],
    };
    let header = field_header(proto::MODEL_GRAPH, size(&pieces));
    pieces.insert(0, ([model.encode_to_vec(), header].concat(), &[]));
    pieces
}

fn size(pieces: &[(Vec<u8>, &[u8])]) -> usize {
    pieces.iter().map(|(encoded, borrowed)| encoded.len() + borrowed.len()).sum()
}

fn field_header(tag: u32, len: usize) -> Vec<u8> {
    let mut header = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut header);
    encode_varint(len as u64, &mut header);
    header
}
