//! The messages of `onnx.proto`, with only the fields that an export fills in.

use mxrs_storage::DType;
use prost::Message;

pub(super) const OPSET: i64 = 21;
/// The version of the format that came with [`OPSET`].
pub(super) const IR_VERSION: i64 = 10;

/// The fields that are written by hand, so that weights go to the file without a copy.
pub(super) const MODEL_GRAPH: u32 = 7;
pub(super) const GRAPH_INITIALIZER: u32 = 5;
pub(super) const TENSOR_RAW_DATA: u32 = 9;

pub(super) fn data_type(dtype: DType) -> i32 {
    match dtype {
        DType::F32 => 1,
        DType::U8 => 2,
        DType::I8 => 3,
        DType::I32 => 6,
        DType::I64 => 7,
        DType::Bool => 9,
        DType::F16 => 10,
        DType::F64 => 11,
        DType::BF16 => 16,
    }
}

/// Declares messages as `tag name: type = (how prost encodes it)`.
macro_rules! messages {
    ($($message:ident { $($tag:literal $field:ident: $type:ty = ($($encoding:tt)*);)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub(super) struct $message {
            $(#[prost($($encoding)*, tag = $tag)] pub(super) $field: $type,)*
        }
    )*};
}

pub(super) use messages;

messages! {
    Model {
        1 ir_version: i64 = (int64);
        2 producer_name: String = (string);
        3 producer_version: String = (string);
        8 opset_import: Vec<OperatorSet> = (message, repeated);
    }
    OperatorSet {
        1 domain: String = (string, required);
        2 version: i64 = (int64);
    }
    Graph {
        1 node: Vec<Node> = (message, repeated);
        2 name: String = (string);
        11 input: Vec<ValueInfo> = (message, repeated);
        12 output: Vec<ValueInfo> = (message, repeated);
    }
    Node {
        1 input: Vec<String> = (string, repeated);
        2 output: Vec<String> = (string, repeated);
        3 name: String = (string);
        4 op_type: String = (string);
        5 attribute: Vec<Attribute> = (message, repeated);
    }
    Attribute {
        1 name: String = (string);
        2 float: Option<f32> = (float, optional);
        3 int: Option<i64> = (int64, optional);
        4 string: Option<String> = (string, optional);
        8 ints: Vec<i64> = (int64, repeated, packed = "false");
        9 strings: Vec<String> = (string, repeated);
        20 kind: i32 = (int32);
    }
    Tensor {
        1 dims: Vec<i64> = (int64, repeated, packed = "false");
        2 data_type: i32 = (int32);
        8 name: String = (string);
        13 external_data: Vec<Entry> = (message, repeated);
        14 is_external: bool = (bool);
    }
    Entry {
        1 key: String = (string);
        2 value: String = (string);
    }
    ValueInfo {
        1 name: String = (string);
        2 kind: Type = (message, required);
    }
    Type {
        1 tensor_type: TensorType = (message, required);
    }
    TensorType {
        1 elem_type: i32 = (int32);
        2 shape: TensorShape = (message, required);
    }
    TensorShape {
        1 dim: Vec<Dimension> = (message, repeated);
    }
    Dimension {
        1 value: Option<i64> = (int64, optional);
        2 param: Option<String> = (string, optional);
    }
}

macro_rules! attribute_kinds {
    ($($type:ty = $kind:literal, |$value:ident| $field:ident: $content:expr;)*) => {$(
        impl From<$type> for Attribute {
            fn from($value: $type) -> Self {
                Self { kind: $kind, $field: $content, ..Self::default() }
            }
        }
    )*};
}

attribute_kinds! {
    f64 = 1, |value| float: Some(value as f32);
    i64 = 2, |value| int: Some(value);
    bool = 2, |value| int: Some(value.into());
    DType = 2, |value| int: Some(data_type(value).into());
    &str = 3, |value| string: Some(value.into());
    Vec<i64> = 7, |values| ints: values;
    Vec<String> = 8, |values| strings: values;
}
