//! The ONNX graph while it is being built.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use mxrs_ops::Array;
use mxrs_storage::{DType, bf16, f16};

use crate::onnx::proto;

#[derive(Clone, Copy)]
pub(super) struct Value<'g> {
    pub(super) graph: &'g Graph,
    pub(super) id: usize,
    pub(super) dtype: DType,
}

/// Values refer to it and add their own nodes, so that a formula can be written as one.
#[derive(Default)]
pub(super) struct Graph(RefCell<State>);

#[derive(Default)]
struct State {
    slots: Vec<Slot>,
    nodes: Vec<Node>,
    constants: HashMap<Constant, usize>,
    /// The MXNet node that is being translated, after which new values are named.
    scope: String,
    scope_start: usize,
}

struct Slot {
    /// It gets a suffix if another value has it.
    name: String,
    source: Source,
}

enum Source {
    Input,
    Stored(Stored),
    Node(usize),
}

/// The content of an initializer.
#[derive(Clone)]
pub(super) enum Stored {
    Array(Array),
    Constant(Constant),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Constant {
    pub(super) dtype: DType,
    pub(super) shape: Vec<i64>,
    pub(super) bytes: Vec<u8>,
}

struct Node {
    op: &'static str,
    inputs: Vec<Option<usize>>,
    outputs: Range<usize>,
    attributes: Vec<proto::Attribute>,
}

/// What the outputs need, under names that are all different.
pub(super) struct Finished {
    pub(super) nodes: Vec<proto::Node>,
    pub(super) initializers: Vec<(String, Stored)>,
    pub(super) input_names: Vec<String>,
    pub(super) output_names: Vec<String>,
}

impl Graph {
    fn add(&self, name: String, source: Source, dtype: DType) -> Value<'_> {
        let slots = &mut self.0.borrow_mut().slots;
        slots.push(Slot { name, source });
        Value { graph: self, id: slots.len() - 1, dtype }
    }

    fn scoped(&self, name: &str) -> String {
        format!("{}/{name}", self.0.borrow().scope)
    }

    pub(super) fn input(&self, name: &str, dtype: DType) -> Value<'_> {
        self.add(name.into(), Source::Input, dtype)
    }

    pub(super) fn weight(&self, name: &str, array: &Array) -> Value<'_> {
        self.add(name.into(), Source::Stored(Stored::Array(array.clone())), array.dtype())
    }

    fn constant(&self, constant: Constant) -> Value<'_> {
        let dtype = constant.dtype;
        if let Some(&id) = self.0.borrow().constants.get(&constant) {
            return Value { graph: self, id, dtype };
        }
        let value = self.add(self.scoped("constant"), Source::Stored(Stored::Constant(constant.clone())), dtype);
        self.0.borrow_mut().constants.insert(constant, value.id);
        value
    }

    pub(super) fn numbers(&self, numbers: &[f64], shape: &[i64], dtype: DType) -> Value<'_> {
        let mut bytes = Vec::with_capacity(numbers.len() * dtype.size());
        for &number in numbers {
            match dtype {
                DType::F16 => bytes.extend(f16::from_f64(number).to_le_bytes()),
                DType::BF16 => bytes.extend(bf16::from_f64(number).to_le_bytes()),
                DType::F32 => bytes.extend((number as f32).to_le_bytes()),
                DType::F64 => bytes.extend(number.to_le_bytes()),
                DType::Bool => bytes.push(u8::from(number != 0.0)),
                DType::I32 => bytes.extend((number as i32).to_le_bytes()),
                DType::U8 => bytes.push(number as u8),
                DType::I8 => bytes.extend((number as i8).to_le_bytes()),
                DType::I64 => bytes.extend((number as i64).to_le_bytes()),
            }
        }
        self.constant(Constant { dtype, shape: shape.into(), bytes })
    }

    /// A list of int64, as ONNX takes shapes and axes.
    pub(super) fn ints(&self, ints: &[i64]) -> Value<'_> {
        let bytes = ints.iter().flat_map(|int| int.to_le_bytes()).collect();
        self.constant(Constant { dtype: DType::I64, shape: vec![ints.len() as i64], bytes })
    }

    /// Adds a node with one output for each data type. `None` leaves an optional input out.
    pub(super) fn node(&self, op: &'static str, inputs: &[Option<Value<'_>>], dtypes: &[DType]) -> Vec<Value<'_>> {
        let at = {
            let state = &mut *self.0.borrow_mut();
            let count = inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            let inputs = inputs[..count].iter().map(|input| input.map(|input| input.id)).collect();
            let outputs = state.slots.len()..state.slots.len() + dtypes.len();
            state.nodes.push(Node { op, inputs, outputs, attributes: Vec::new() });
            state.nodes.len() - 1
        };
        dtypes.iter().map(|&dtype| self.add(self.scoped(op), Source::Node(at), dtype)).collect()
    }

    /// Gives an attribute to the node that computes a value.
    pub(super) fn set(&self, value: Value<'_>, attribute: proto::Attribute) {
        let state = &mut *self.0.borrow_mut();
        if let Source::Node(at) = state.slots[value.id].source {
            state.nodes[at].attributes.push(attribute);
        }
    }

    /// Starts on an MXNet node.
    pub(super) fn enter(&self, node: &str) {
        let state = &mut *self.0.borrow_mut();
        (state.scope, state.scope_start) = (node.into(), state.slots.len());
    }

    /// Names a value, unless an earlier MXNet node made it.
    pub(super) fn name(&self, value: Value<'_>, name: String) {
        let state = &mut *self.0.borrow_mut();
        if value.id >= state.scope_start {
            state.slots[value.id].name = name;
        }
    }

    pub(super) fn finish(&self, inputs: &[Value<'_>], outputs: &[(String, Value<'_>)]) -> Finished {
        // An output must come from a node, and no value can have two names.
        let mut heads = Vec::new();
        for (name, value) in outputs {
            let is_computed = matches!(self.0.borrow().slots[value.id].source, Source::Node(_));
            let head = if is_computed && !heads.contains(&value.id) { value.id } else { value.map("Identity").id };
            self.0.borrow_mut().slots[head].name.clone_from(name);
            heads.push(head);
        }
        let State { slots, nodes, .. } = &*self.0.borrow();
        let mut needed = vec![false; slots.len()];
        heads.iter().for_each(|&head| needed[head] = true);
        for node in nodes.iter().rev() {
            if needed[node.outputs.clone()].contains(&true) {
                node.inputs.iter().flatten().copied().chain(node.outputs.clone()).for_each(|id| needed[id] = true);
            }
        }

        // Callers know the inputs and outputs by name, so those choose first.
        let (mut names, mut taken) = (vec![String::new(); slots.len()], Names::default());
        let inputs = || inputs.iter().map(|input| input.id);
        for id in inputs().chain(heads.iter().copied()).chain((0..slots.len()).filter(|&id| needed[id])) {
            if names[id].is_empty() {
                names[id] = taken.claim(&slots[id].name);
            }
        }
        let node = |node: &Node| proto::Node {
            input: node.inputs.iter().map(|id| id.map_or(String::new(), |id| names[id].clone())).collect(),
            output: names[node.outputs.clone()].to_vec(),
            name: names[node.outputs.start].clone(),
            op_type: node.op.into(),
            attribute: node.attributes.clone(),
        };
        let initializer = |(id, slot): (usize, &Slot)| match &slot.source {
            Source::Stored(stored) if needed[id] => Some((names[id].clone(), stored.clone())),
            _ => None,
        };
        Finished {
            nodes: nodes.iter().filter(|node| needed[node.outputs.start]).map(node).collect(),
            initializers: slots.iter().enumerate().filter_map(initializer).collect(),
            input_names: inputs().map(|id| names[id].clone()).collect(),
            output_names: heads.iter().map(|&id| names[id].clone()).collect(),
        }
    }
}

#[derive(Default)]
struct Names {
    taken: HashSet<String>,
    last_suffix: HashMap<String, usize>,
}

impl Names {
    fn claim(&mut self, wanted: &str) -> String {
        // To ONNX, an empty name is an input that was left out.
        let wanted = if wanted.is_empty() { "unnamed" } else { wanted };
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            let suffix = self.last_suffix.entry(wanted.into()).or_insert(1);
            *suffix += 1;
            name = format!("{wanted}_{suffix}");
        }
        name
    }
}
