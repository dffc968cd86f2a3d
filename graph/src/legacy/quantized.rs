//! Spells out MXNet's quantised operators, and the nodes that oneDNN has fused, in ordinary operators on floats.
//!
//! MXNet passes integers from node to node, each with two more outputs for their range. Here the values that those
//! stand for are passed instead, rounded where MXNet rounds them. A plan then stores them as bytes again.

use std::collections::{BTreeMap, HashMap};

use mxrs_base::{Result, bail, ensure};
use mxrs_ops::op::QuantizedType;
use mxrs_ops::operator::Attribute;
use mxrs_storage::DType;

use crate::file_node::FileNode;

type Reference = Vec<usize>;
type Texts = BTreeMap<String, String>;

/// What follows `_contrib_quantized_`, and the operator that does the same to floats.
const PLAIN: [(&str, &str); 10] = [
    ("act", "Activation"),
    ("batch_norm", "BatchNorm"),
    ("concat", "Concat"),
    ("conv", "Convolution"),
    ("elemwise_add", "elemwise_add"),
    ("elemwise_mul", "elemwise_mul"),
    ("embedding", "Embedding"),
    ("flatten", "Flatten"),
    ("fully_connected", "FullyConnected"),
    ("pooling", "Pooling"),
];
const CALIBRATION: [&str; 2] = ["min_calib_range", "max_calib_range"];

pub(crate) fn is_quantized_or_fused(node: &FileNode) -> bool {
    node.op.starts_with("_contrib_quantized_") || node.op.starts_with("_sg_mkldnn_")
}

/// A range that is known before the graph runs.
#[derive(Clone, Copy)]
struct Range {
    size: f64,
    dtype: DType,
}

/// The floats that some integers stand for.
#[derive(Clone)]
struct Real {
    rounded: Reference,
    unrounded: Reference,
    range: Option<Range>,
}

struct Speller<'a> {
    nodes: &'a mut Vec<FileNode>,
    /// By the place of the node that gave the integers. That stays, and is dropped if nothing reads it.
    reals: HashMap<usize, Real>,
}

/// `order` has the nodes that are needed, each after its inputs, and their references have been checked.
pub(crate) fn spell_out(nodes: &mut Vec<FileNode>, order: &[usize]) -> Result<()> {
    let mut speller = Speller { nodes, reals: HashMap::new() };
    for &at in order {
        let node = speller.nodes[at].clone();
        speller.visit(at, &node).map_err(|error| error.in_operator(&node.op, &[]).in_node(&node.name))?;
    }
    Ok(())
}

fn is_set(own: &Texts, key: &str) -> bool {
    own.get(key).and_then(|text| bool::read(text)).unwrap_or(false)
}

fn calibrated(own: &Texts, out_type: QuantizedType) -> Option<Range> {
    let [least, most] = CALIBRATION.map(|key| f64::read(own.get(key)?));
    Some(Range { size: least?.abs().max(most?.abs()), dtype: out_type.dtype(least) })
}

fn input(node: &FileNode, index: usize) -> Result<Reference> {
    let Some(reference) = node.inputs.get(index) else { bail!("it has only {} inputs", node.inputs.len()) };
    Ok(reference.clone())
}

fn is_layer(op: &str) -> bool {
    ["Convolution", "FullyConnected"].contains(&op)
}

impl Speller<'_> {
    fn push(&mut self, op: &str, name: String, own: &[(&str, &str)], inputs: Vec<Reference>) -> Reference {
        self.append(FileNode::new(op, name, own.iter().map(|&(key, text)| (key.into(), text.into())), inputs))
    }

    fn append(&mut self, node: FileNode) -> Reference {
        self.nodes.push(node);
        vec![self.nodes.len() - 1, 0]
    }

    fn rounded(&mut self, name: &str, unrounded: Reference, range: Option<Range>) -> Real {
        let rounded = range.map_or(unrounded.clone(), |Range { size, dtype }| {
            let (step, levels) =
                (size / QuantizedType::steps(dtype), if dtype == DType::U8 { [0.0, 255.0] } else { [-128.0, 127.0] });
            let range = levels.map(|level| level * step).to_vec().write();
            self.push("_mxrs_round_to_int8", format!("{name}_int8"), &[("range", &range)], vec![unrounded.clone()])
        });
        Real { rounded, unrounded, range }
    }

    fn known(&self, reference: &[usize]) -> Option<Real> {
        self.reals.get(&reference[0]).filter(|_| reference[1] == 0).cloned()
    }

    /// One of a node's inputs, whose range is the two inputs from `range` on.
    fn real(&mut self, node: &FileNode, index: usize, range: usize) -> Result<Real> {
        if let Some(real) = self.known(&input(node, index)?) {
            return Ok(real);
        }
        let inputs = vec![input(node, index)?, input(node, range)?, input(node, range + 1)?];
        let floats = self.push("_contrib_dequantize", format!("{}_input{index}", node.name), &[], inputs);
        Ok(self.rounded(&node.name, floats, None))
    }

    /// A layer's data. Without a calibrated range, each row or image gets its own.
    fn data(&mut self, layer: &FileNode, real: Real) -> Reference {
        if real.range.is_some() {
            return real.rounded;
        }
        let (is_dense, own) = (layer.op == "FullyConnected", layer.attributes().0);
        let data = match is_dense && (!own.contains_key("flatten") || is_set(&own, "flatten")) {
            true => self.push("Flatten", format!("{}_rows", layer.name), &[], vec![real.rounded]),
            false => real.rounded,
        };
        let axis = [("axis", if is_dense { "-1" } else { "1" })];
        self.push("_mxrs_round_to_int8", format!("{}_data_int8", layer.name), &axis, vec![data])
    }

    /// A layer's weights or its bias: stored as bytes with the range at `range`, or else rounded as the graph runs.
    fn weights(&mut self, node: &FileNode, index: usize, range: Option<usize>) -> Result<Reference> {
        let (given, name) = (input(node, index)?, format!("{}_input{index}", node.name));
        let (form, inputs) = match (self.known(&given), range) {
            (None, Some(range)) => {
                self.declare_int8(given[0]);
                ("ranged", vec![given, input(node, range)?, input(node, range + 1)?])
            }
            (real, _) if index > 1 => return Ok(real.map_or(given, |real| real.unrounded)),
            (real, _) => ("float", vec![real.map_or(given, |real| real.unrounded)]),
        };
        Ok(self.push("_mxrs_int8_weights", name, &[("form", form)], inputs))
    }

    fn declare_int8(&mut self, at: usize) {
        if self.nodes[at].op == "null" {
            self.nodes[at]
                .attrs
                .get_or_insert_default()
                .insert("__dtype__".into(), DType::I8.code().to_string().into());
        }
    }

    /// Has a node that gives floats give these.
    fn replace(&mut self, at: usize, floats: Reference) {
        self.nodes[at] = FileNode::new("_copy", self.nodes[at].name.clone(), [], vec![floats]);
    }

    fn visit(&mut self, at: usize, node: &FileNode) -> Result<()> {
        let (own, _) = node.attributes();
        let out_type = own.get("out_type").and_then(|text| QuantizedType::read(text)).unwrap_or(QuantizedType::Int8);
        let plain = PLAIN.iter().find(|(ending, _)| node.op.strip_prefix("_contrib_quantized_") == Some(ending));
        let (floats, range) = match (node.op.as_str(), plain) {
            ("_contrib_quantize" | "_contrib_quantize_v2", _) => (input(node, 0)?, calibrated(&own, out_type)),
            ("_contrib_requantize", _) => (self.real(node, 0, 1)?.rounded, calibrated(&own, out_type)),
            ("_contrib_dequantize", _) => {
                self.known(&input(node, 0)?).into_iter().for_each(|real| self.replace(at, real.rounded));
                return Ok(());
            }
            (_, Some((_, plain))) => self.unfused(node, plain, own.clone())?,
            (op, _) if op.starts_with("_sg_mkldnn_") && !node.subgraphs.is_empty() => {
                (self.fused(node, is_set(&own, "quantized"))?, calibrated(&own, QuantizedType::Auto))
            }
            _ => return Ok(()),
        };
        if is_set(&own, "enable_float_output") || !(node.subgraphs.is_empty() || is_set(&own, "quantized")) {
            self.replace(at, floats);
        } else {
            let real = self.rounded(&node.name, floats, range);
            self.reals.insert(at, real);
        }
        Ok(())
    }

    /// Its inputs are some values, and then the ranges of those that are integers.
    fn unfused(&mut self, node: &FileNode, op: &str, mut own: Texts) -> Result<(Reference, Option<Range>)> {
        let range = calibrated(&own, if op == "elemwise_add" { QuantizedType::Auto } else { QuantizedType::Int8 });
        own.retain(|key, _| !CALIBRATION.contains(&key.as_str()) && key != "enable_float_output");
        let (mut plain, count) =
            (FileNode::new(op, format!("{}_float", node.name), own, Vec::new()), node.inputs.len() / 3);
        if op == "Embedding" {
            self.declare_int8(input(node, 1)?[0]);
            plain.inputs = vec![input(node, 0)?, input(node, 1)?];
            let inputs = vec![self.append(plain), input(node, 2)?, input(node, 3)?];
            return Ok((self.push("_contrib_dequantize", format!("{}_rows", node.name), &[], inputs), None));
        }
        let mut reals = vec![self.real(node, 0, if op == "BatchNorm" { 5 } else { count })?];
        for index in 1..count {
            if is_layer(op) {
                plain.inputs.push(self.weights(node, index, Some(count + 2 * index))?);
            } else if op != "BatchNorm" {
                reals.push(self.real(node, index, count + 2 * index)?);
            }
        }
        match op {
            "BatchNorm" => {
                plain.inputs =
                    vec![reals[0].rounded.clone(), input(node, 1)?, input(node, 2)?, input(node, 3)?, input(node, 4)?]
            }
            _ if is_layer(op) => {
                let data = self.data(&plain, reals[0].clone());
                plain.inputs.insert(0, data);
            }
            _ => plain.inputs = reals.iter().map(|real| real.rounded.clone()).collect(),
        }
        let widest = |a: Option<Range>, b: Option<Range>| {
            Some(Range { size: a?.size.max(b?.size), dtype: if a?.dtype == b?.dtype { a?.dtype } else { DType::I8 } })
        };
        let keeps_range = ["Activation", "Concat", "Flatten", "Pooling"].contains(&op);
        let range = if keeps_range { reals.iter().map(|real| real.range).reduce(widest).flatten() } else { range };
        Ok((self.append(plain), range))
    }

    /// Its inputs are the inner graph's variables in the order of their first use, and then any ranges.
    fn fused(&mut self, node: &FileNode, is_quantized: bool) -> Result<Reference> {
        let (inner, mut variables) = (&node.subgraphs[0], Vec::new());
        for (at, reader) in inner.nodes.iter().enumerate() {
            for reference in &reader.inputs {
                ensure!(reference.len() > 1 && reference[0] < at, "its inner node {:?} reads a later one", reader.name);
                if inner.nodes[reference[0]].op == "null" && !variables.contains(&reference[0]) {
                    ensure!(variables.len() < 16, "its inner graph has more variables than any that oneDNN fuses");
                    variables.push(reference[0]);
                }
            }
        }
        let (count, mut made) = (variables.len(), vec![None::<Reference>; inner.nodes.len()]);
        // Only a dense layer's weights and bias are ever stored as bytes.
        let has_stored = node.op == "_sg_mkldnn_fully_connected" && node.inputs.len() == 3 * count && count > 1;
        for (at, reader) in inner.nodes.iter().enumerate().filter(|(_, reader)| reader.op != "null") {
            let mut inputs = Vec::new();
            for (port, reference) in reader.inputs.iter().enumerate() {
                let Some(index) = variables.iter().position(|&variable| variable == reference[0]) else {
                    inputs.extend(made[reference[0]].iter().map(|made| vec![made[0], reference[1]]));
                    continue;
                };
                inputs.push(match (is_quantized && is_layer(&reader.op), port) {
                    (true, 0) => {
                        let real = self.real(node, index, count)?;
                        self.data(reader, real)
                    }
                    (true, _) => self.weights(node, index, has_stored.then_some(count + 2 * index))?,
                    (false, _) => {
                        input(node, index).map(|given| self.known(&given).map_or(given, |real| real.rounded))?
                    }
                });
            }
            made[at] = Some(self.append(FileNode { inputs, ..reader.clone() }));
        }
        match &inner.heads[..] {
            [head] if let Some(Some(made)) = head.first().and_then(|&at| made.get(at)) => Ok(made.clone()),
            _ => bail!("its inner graph must have one output, from an operator"),
        }
    }
}
