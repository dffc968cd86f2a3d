//! The messages of `onnx.proto`, as an import reads them.
//!
//! A message inside another stays bytes until it is [decoded](Budget::decode). So weights are not copied, and a file
//! cannot claim more memory than a [`Budget`] allows.

use mxrs_base::{bail, ensure};
use mxrs_ops::Result;
use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};

use crate::onnx::proto::{Entry, OperatorSet, messages};

/// Names, nodes, attributes and so on. The largest published models have a few hundred thousand.
const MOST_PARTS: usize = 1 << 23;

messages! {
    Model {
        7 graph: Option<Bytes> = (bytes = "bytes", optional);
        8 opset_import: Vec<OperatorSet> = (message, repeated);
        25 functions: Vec<Bytes> = (bytes = "bytes", repeated);
    }
    Function {
        1 name: String = (string);
        4 input: Vec<String> = (string, repeated);
        5 output: Vec<String> = (string, repeated);
        7 node: Vec<Bytes> = (bytes = "bytes", repeated);
        9 opset_import: Vec<OperatorSet> = (message, repeated);
        10 domain: String = (string);
        11 defaults: Vec<Bytes> = (bytes = "bytes", repeated);
        13 overload: String = (string);
    }
    Graph {
        1 node: Vec<Bytes> = (bytes = "bytes", repeated);
        5 initializer: Vec<Bytes> = (bytes = "bytes", repeated);
        11 input: Vec<Bytes> = (bytes = "bytes", repeated);
        12 output: Vec<Bytes> = (bytes = "bytes", repeated);
        15 sparse_initializer: Vec<Bytes> = (bytes = "bytes", repeated);
    }
    Node {
        1 input: Vec<String> = (string, repeated);
        2 output: Vec<String> = (string, repeated);
        3 name: String = (string);
        4 op_type: String = (string);
        5 attribute: Vec<Bytes> = (bytes = "bytes", repeated);
        7 domain: String = (string);
        8 overload: String = (string);
    }
    Attribute {
        1 name: String = (string);
        2 float: f32 = (float);
        3 int: i64 = (int64);
        4 string: Vec<u8> = (bytes = "vec");
        5 tensor: Bytes = (bytes = "bytes");
        6 graph: Bytes = (bytes = "bytes");
        7 floats: Vec<f32> = (float, repeated);
        8 ints: Vec<i64> = (int64, repeated);
        9 strings: Vec<Vec<u8>> = (bytes = "vec", repeated);
        20 kind: i32 = (int32);
        21 reference: String = (string);
    }
    Tensor {
        1 dims: Vec<i64> = (int64, repeated);
        2 data_type: i32 = (int32);
        4 float_data: Vec<f32> = (float, repeated);
        5 int32_data: Vec<i32> = (int32, repeated);
        7 int64_data: Vec<i64> = (int64, repeated);
        8 name: String = (string);
        9 raw_data: Option<Bytes> = (bytes = "bytes", optional);
        10 double_data: Vec<f64> = (double, repeated);
        13 external_data: Vec<Entry> = (message, repeated);
        14 is_external: bool = (bool);
    }
    ValueInfo {
        1 name: String = (string);
        2 kind: Option<Bytes> = (bytes = "bytes", optional);
    }
    Type {
        1 tensor_type: Option<Bytes> = (bytes = "bytes", optional);
    }
    TensorType {
        1 elem_type: i32 = (int32);
        2 shape: Option<Bytes> = (bytes = "bytes", optional);
    }
}

/// Counts the parts of a file before memory is taken for them.
#[derive(Default)]
pub(super) struct Budget {
    parts: usize,
}

impl Budget {
    pub(super) fn decode<M: Message + Default>(&mut self, bytes: &Bytes) -> Result<M> {
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let skip = |rest: &mut &[u8]| {
                let (tag, kind) = decode_key(rest)?;
                skip_field(kind, tag, rest, DecodeContext::default()).map(|()| kind)
            };
            self.parts += usize::from(skip(&mut rest).or_else(damaged)? == WireType::LengthDelimited);
            ensure!(self.parts <= MOST_PARTS, "it has more than the limit of {MOST_PARTS} names, nodes and attributes");
        }
        M::decode(bytes.clone()).or_else(damaged)
    }
}

fn damaged<T>(error: prost::DecodeError) -> Result<T> {
    bail!("the file is cut off or damaged, or is no ONNX model ({error})")
}
