//! An ONNX model as its file has it, before any shape is known.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use mxrs_storage::{DType, Spec};

/// The operators of ONNX Runtime's own domain get this before their names. Those of the standard get nothing.
pub(super) const MICROSOFT: &str = "com.microsoft.";
/// A tensor with more elements is a weight, which stays as it is stored.
const LARGEST_CONSTANT: usize = 64;

pub(super) struct Model {
    pub(super) inputs: Vec<OnnxInput>,
    /// What each output declares.
    pub(super) output_dtypes: Vec<Option<DType>>,
    pub(super) body: Body,
    pub(super) opset: i64,
    /// By the [`op_type`](Node::op_type) of the nodes that call them.
    pub(super) functions: HashMap<String, Function>,
    pub(super) tensors: Vec<Tensor>,
}

/// One input of an [`OnnxModel`](crate::OnnxModel).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OnnxInput {
    /// Its name.
    pub name: String,
    /// Its data type.
    pub dtype: DType,
    /// Each axis's length, or `None` where that is open. It is `None` itself if the number of axes is open too.
    pub shape: Option<Vec<Option<usize>>>,
    /// What the model calls each open axis, if anything. Axes of one name are meant to have one length.
    pub(super) axis_names: Vec<String>,
}

/// As in `float32 (batch, 3, 224, 224)`.
impl fmt::Display for OnnxInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else { return write!(f, "{} in any shape", self.dtype) };
        let length = |(len, name): (&Option<usize>, &String)| {
            len.map_or_else(|| if name.is_empty() { "any".into() } else { name.clone() }, |len| len.to_string())
        };
        let lengths: Vec<_> = shape.iter().zip(&self.axis_names).map(length).collect();
        write!(f, "{} ({}{})", self.dtype, lengths.join(", "), if lengths.len() == 1 { "," } else { "" })
    }
}

/// The nodes of a graph or a function.
#[derive(Default)]
pub(super) struct Body {
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
    /// Each name with its place among the model's tensors.
    pub(super) initializers: Vec<(String, usize)>,
    pub(super) nodes: Vec<Node>,
}

pub(super) struct Function {
    pub(super) body: Body,
    pub(super) opset: i64,
    pub(super) defaults: BTreeMap<String, Attribute>,
}

pub(super) struct Node {
    /// Never empty.
    pub(super) name: String,
    /// With its domain, unless that is the standard's.
    pub(super) op_type: String,
    /// One that is left out is empty.
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
    pub(super) attributes: BTreeMap<String, Attribute>,
}

pub(super) enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    /// Its place among the model's tensors.
    Tensor(usize),
    Graph(Body),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
    /// In a function, the caller's attribute of this name.
    Reference(String),
    /// A kind that no operator here takes.
    Other,
}

/// An initializer, or the value of an attribute.
pub(super) struct Tensor {
    /// No other tensor or input has it.
    pub(super) name: String,
    pub(super) spec: Spec,
    pub(super) is_initializer: bool,
    /// Whether it is kept as a dense layer wants it, and not as the file has it.
    pub(super) is_transposed: bool,
}

impl Tensor {
    /// ONNX does not say. Exporters store scalars and short lists that are no weights among the nodes.
    pub(super) fn is_learned(&self) -> bool {
        let is_weight = self.is_initializer && !self.spec.shape().is_empty() || self.spec.size() > LARGEST_CONSTANT;
        is_weight && self.spec.dtype().is_float()
    }

    /// Whether an import may compute with it once and for all.
    pub(super) fn is_constant(&self) -> bool {
        self.spec.size() <= if self.is_learned() { 1 } else { LARGEST_CONSTANT }
    }
}
