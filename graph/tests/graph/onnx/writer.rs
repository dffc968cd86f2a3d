//! Writes small ONNX files from text.

use std::path::PathBuf;

use mxrs_graph::{OnnxModel, Result};
use prost::encoding::{WireType, encode_key, encode_varint};

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn bytes(mut self, tag: u32, bytes: impl AsRef<[u8]>) -> Self {
        encode_key(tag, WireType::LengthDelimited, &mut self.0);
        encode_varint(bytes.as_ref().len() as u64, &mut self.0);
        self.0.extend(bytes.as_ref());
        self
    }

    pub fn int(mut self, tag: u32, value: i64) -> Self {
        encode_key(tag, WireType::Varint, &mut self.0);
        encode_varint(value as u64, &mut self.0);
        self
    }

    fn tensor(name: &str, shape: &[i64], code: i64) -> Self {
        shape.iter().fold(Self::default(), |tensor, &len| tensor.int(1, len)).int(2, code).bytes(8, name)
    }

    /// A graph's input. A length that is no number is a name.
    pub fn input(self, name: &str, code: i64, lengths: &str) -> Self {
        let axis =
            |len: &str| len.parse().map_or_else(|_| Self::default().bytes(2, len), |len| Self::default().int(1, len));
        let shape = lengths.split_whitespace().fold(Self::default(), |shape, len| shape.bytes(1, axis(len).0));
        let kind = Self::default().bytes(1, Self::default().int(1, code).bytes(2, shape.0).0);
        self.bytes(11, Self::default().bytes(1, name).bytes(2, kind.0).0)
    }

    pub fn output(self, name: &str) -> Self {
        self.bytes(12, Self::default().bytes(1, name).0)
    }

    pub fn ints(self, name: &str, shape: &[i64], values: &[i64]) -> Self {
        self.bytes(
            5,
            Self::tensor(name, shape, 7).bytes(9, Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()))).0,
        )
    }

    pub fn floats(self, name: &str, shape: &[i64], values: &[f32]) -> Self {
        self.bytes(
            5,
            Self::tensor(name, shape, 1).bytes(9, Vec::from_iter(values.iter().flat_map(|it| it.to_le_bytes()))).0,
        )
    }

    /// Two floats that lie in another file.
    pub fn external(self, name: &str, location: &str) -> Self {
        let entry = Self::default().bytes(1, "location").bytes(2, location);
        self.bytes(5, Self::tensor(name, &[2], 1).bytes(13, entry.0).int(14, 1).0)
    }

    /// A node from `output = Operator input input attribute=integer`.
    pub fn node(text: &str) -> Self {
        let words = Vec::from_iter(text.split_whitespace());
        let node = Self::default().bytes(2, words[0]).bytes(4, words[2]);
        words[3..].iter().fold(node, |node, word| match word.split_once('=') {
            Some((name, value)) => {
                node.bytes(5, Self::default().bytes(1, name).int(3, value.parse().unwrap()).int(20, 2).0)
            }
            None => node.bytes(1, word.trim_matches('_')),
        })
    }

    /// A graph's nodes, with semicolons between them.
    pub fn nodes(self, text: &str) -> Self {
        text.split(';').fold(self, |graph, node| graph.bytes(1, Self::node(node).0))
    }

    /// The model of this graph.
    pub fn model(self, opset: i64) -> Self {
        Self::default().int(1, 10).bytes(7, self.0).bytes(8, Self::default().int(2, opset).0)
    }

    pub fn save(&self, folder: &std::path::Path) -> PathBuf {
        std::fs::write(folder.join("model.onnx"), &self.0).unwrap();
        folder.join("model.onnx")
    }

    pub fn load(&self) -> Result<OnnxModel> {
        OnnxModel::load(self.save(tempfile::tempdir().unwrap().path()))
    }
}
