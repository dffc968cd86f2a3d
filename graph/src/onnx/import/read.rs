//! Reads an ONNX file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Error, Op, Result, op};
use mxrs_storage::file::{self, Content};
use mxrs_storage::{Spec, heap};
use prost::bytes::Bytes;

use super::model::{Attribute, Body, Function, Model, Node, OnnxInput, Tensor};
use super::names::Names;
use super::tensor::{Tensors, dtype_of};
use super::wire::{self, Budget};
use crate::onnx::proto::{OperatorSet, TensorShape};

/// Protobuf's own limit.
const LARGEST_FILE: u64 = i32::MAX as u64;
/// Older operators broadcast by other rules, and newer ones may have changed in ways that are not known here.
const OPSETS: std::ops::RangeInclusive<i64> = 7..=29;
/// Of graphs inside graphs, and of calls inside functions.
pub(super) const DEEPEST_NESTING: usize = 24;

/// A model, the values of its tensors, and the files beside it that those came from.
pub(super) fn read(path: &Path) -> Result<(Model, Vec<Array>, Vec<PathBuf>)> {
    let (mut file, length) = file::open_regular(path)?;
    if let Some(content) = Content::of_file(path).filter(|content| *content != Content::Onnx) {
        bail!("this is no ONNX model: {content}");
    }
    ensure!(length <= LARGEST_FILE, "it has {length} bytes, and an ONNX file has at most {LARGEST_FILE}");
    let mut bytes = heap::with_capacity(length as usize)?;
    file.by_ref().take(length).read_to_end(&mut bytes)?;
    let (budget, source, names) = (Budget::default(), Tensors::new(path), Names::default());
    let mut reader = Reader { budget, source, names, tensors: Vec::new(), arrays: Vec::new() };
    let model = reader.model(&bytes.into())?;
    Ok((model, reader.arrays, reader.source.into_files()))
}

struct Reader<'a> {
    budget: Budget,
    source: Tensors<'a>,
    names: Names,
    tensors: Vec<Tensor>,
    arrays: Vec<Array>,
}

fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn op_type(domain: &str, name: &str, overload: &str) -> String {
    let name = if is_standard(domain) { name.into() } else { format!("{domain}.{name}") };
    if overload.is_empty() { name } else { format!("{name}:{overload}") }
}

fn opset_among(imports: &[OperatorSet]) -> Result<Option<i64>> {
    let opset = imports.iter().find(|set| is_standard(&set.domain)).map(|set| set.version);
    if let Some(opset) = opset.filter(|opset| !OPSETS.contains(opset)) {
        let (first, last) = OPSETS.into_inner();
        bail!("it has opset {opset}, and mxrs reads those from {first} to {last}; onnx.version_converter changes it");
    }
    Ok(opset)
}

fn about(kind: &str, name: &str) -> impl Fn(Error) -> Error {
    move |error| Error::Invalid(format!("its {kind} {name:?}: {error}"))
}

/// The second factors of a graph's products, if nothing else reads them.
fn dense_weights(nodes: &[Node]) -> HashSet<&str> {
    let mut are_weights = HashMap::new();
    for node in nodes {
        let is_transposed = matches!(node.attributes.get("transB"), Some(Attribute::Int(1..)));
        let multiplies = node.op_type == "MatMul" || node.op_type == "Gemm" && !is_transposed;
        for (at, name) in node.inputs.iter().enumerate() {
            *are_weights.entry(name.as_str()).or_insert(true) &= multiplies && at == 1;
        }
    }
    are_weights.into_iter().filter_map(|(name, is_weight)| is_weight.then_some(name)).collect()
}

impl Reader<'_> {
    fn model(&mut self, bytes: &Bytes) -> Result<Model> {
        let model: wire::Model = self.budget.decode(bytes)?;
        let (Some(graph), false) = (&model.graph, model.opset_import.is_empty()) else {
            bail!("the file is cut off, or is no ONNX model: it lacks a graph or an opset");
        };
        let graph: wire::Graph = self.budget.decode(graph)?;
        let opset = opset_among(&model.opset_import)?.unwrap_or(*OPSETS.end());
        let mut body = self.graph(&graph, 0)?;
        ensure!(!body.outputs.is_empty(), "its graph has no outputs");

        // Old files list the weights among the inputs.
        let stored: HashSet<_> = body.initializers.iter().map(|(name, _)| name).collect();
        let mut inputs = Vec::new();
        for (info, name) in graph.input.iter().zip(&body.inputs).filter(|(_, name)| !stored.contains(name)) {
            inputs.push(self.declared(info).map_err(about("input", name))?);
        }
        body.inputs = inputs.iter().map(|input| input.name.clone()).collect();
        let output_dtypes = graph.output.iter().map(|info| Some(self.declared(info).ok()?.dtype)).collect();

        let mut functions = HashMap::new();
        for function in &model.functions {
            let function: wire::Function = self.budget.decode(function)?;
            let (nodes, defaults) = (self.nodes(&function.node, 0)?, self.attributes(&function.defaults, "", 0)?);
            let opset = opset_among(&function.opset_import)?.unwrap_or(opset);
            let body = Body { inputs: function.input, outputs: function.output, nodes, ..Body::default() };
            let name = op_type(&function.domain, &function.name, &function.overload);
            functions.insert(name, Function { body, opset, defaults });
        }
        // The main graph's inputs and initializers keep their names.
        body.inputs.iter().for_each(|name| drop(self.names.unique(name)));
        let own: HashSet<_> = body.initializers.iter().map(|&(_, at)| at).collect();
        let (first, others): (Vec<_>, Vec<_>) = (0..self.tensors.len()).partition(|at| own.contains(at));
        for at in first.into_iter().chain(others) {
            self.tensors[at].name = self.names.unique(&self.tensors[at].name);
        }
        Ok(Model { inputs, output_dtypes, body, opset, functions, tensors: std::mem::take(&mut self.tensors) })
    }

    fn declared(&mut self, info: &Bytes) -> Result<OnnxInput> {
        let wire::ValueInfo { name, kind } = self.budget.decode(info)?;
        let kind: wire::Type = self.budget.decode(&kind.unwrap_or_default())?;
        let Some(tensor) = &kind.tensor_type else { bail!("it is no tensor, and mxrs takes nothing else") };
        let wire::TensorType { elem_type, shape } = self.budget.decode(tensor)?;
        let shape: Option<TensorShape> = shape.map(|shape| self.budget.decode(&shape)).transpose()?;
        let axes = shape.as_ref().map_or(&[][..], |shape| &shape.dim);
        ensure!(axes.len() <= Spec::MAX_RANK, "it has {} axes, and the limit is {}", axes.len(), Spec::MAX_RANK);
        let axis_names = axes.iter().map(|axis| axis.param.clone().unwrap_or_default()).collect();
        let lengths = axes.iter().map(|axis| axis.value?.try_into().ok()).collect();
        Ok(OnnxInput {
            name,
            dtype: dtype_of(elem_type.into())?,
            shape: shape.is_some().then_some(lengths),
            axis_names,
        })
    }

    fn graph(&mut self, graph: &wire::Graph, depth: usize) -> Result<Body> {
        ensure!(depth <= DEEPEST_NESTING, "its graphs lie more than {DEEPEST_NESTING} deep inside each other");
        ensure!(graph.sparse_initializer.is_empty(), "it has sparse initializers, which mxrs does not read");
        let mut names = |infos: &[Bytes]| -> Result<Vec<_>> {
            infos.iter().map(|info| Ok(self.budget.decode::<wire::ValueInfo>(info)?.name)).collect()
        };
        let (inputs, outputs, nodes) = (names(&graph.input)?, names(&graph.output)?, self.nodes(&graph.node, depth)?);
        let (mut initializers, dense_weights) = (Vec::new(), dense_weights(&nodes));
        for tensor in &graph.initializer {
            let at = self.tensor(tensor, None)?;
            let (tensor, array) = (&mut self.tensors[at], &mut self.arrays[at]);
            if array.shape().len() == 2 && dense_weights.contains(&*tensor.name) {
                *array = Op::from(op::Transpose::new()).invoke(&[array])?.swap_remove(0);
                (tensor.spec, tensor.is_transposed) = (array.spec().clone(), true);
                array.wait()?;
            }
            initializers.push((tensor.name.clone(), at));
        }
        Ok(Body { inputs, outputs, initializers, nodes })
    }

    /// One that is no initializer is named after its `owner`.
    fn tensor(&mut self, bytes: &Bytes, owner: Option<&str>) -> Result<usize> {
        let tensor: wire::Tensor = self.budget.decode(bytes)?;
        let name = owner.unwrap_or(&tensor.name);
        let array = self.source.read(&tensor).map_err(about("tensor", name))?;
        let (name, spec) = (name.into(), array.spec().clone());
        self.tensors.push(Tensor { name, spec, is_initializer: owner.is_none(), is_transposed: false });
        self.arrays.push(array);
        Ok(self.arrays.len() - 1)
    }

    fn nodes(&mut self, nodes: &[Bytes], depth: usize) -> Result<Vec<Node>> {
        let node = |bytes| {
            let node: wire::Node = self.budget.decode(bytes)?;
            let names = [&node.name].into_iter().chain(&node.output).chain([&node.op_type]);
            let name = names.into_iter().find(|name| !name.is_empty()).map_or("node", String::as_str).to_owned();
            Ok(Node {
                attributes: self.attributes(&node.attribute, node.output.first().unwrap_or(&name), depth)?,
                op_type: op_type(&node.domain, &node.op_type, &node.overload),
                name,
                inputs: node.input,
                outputs: node.output,
            })
        };
        nodes.iter().map(node).collect()
    }

    fn attributes(&mut self, all: &[Bytes], owner: &str, depth: usize) -> Result<BTreeMap<String, Attribute>> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        let attribute = |bytes| {
            let stored: wire::Attribute = self.budget.decode(bytes)?;
            let attribute = match stored.kind {
                _ if !stored.reference.is_empty() => Attribute::Reference(stored.reference),
                1 => Attribute::Float(stored.float),
                2 => Attribute::Int(stored.int),
                3 => Attribute::Text(text(&stored.string)),
                4 => Attribute::Tensor(self.tensor(&stored.tensor, Some(owner))?),
                5 => Attribute::Graph(self.budget.decode(&stored.graph).and_then(|it| self.graph(&it, depth + 1))?),
                6 => Attribute::Floats(stored.floats),
                7 => Attribute::Ints(stored.ints),
                8 => Attribute::Texts(stored.strings.iter().map(text).collect()),
                _ => Attribute::Other,
            };
            Ok((stored.name, attribute))
        };
        all.iter().map(attribute).collect()
    }
}
