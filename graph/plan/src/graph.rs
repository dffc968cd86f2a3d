//! What a plan is compiled from: nodes in their order, whose shapes are not known yet.

use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_ops::operator::Step;
use mxrs_ops::{Op, Result};
use smallvec::SmallVec;

/// The number of an input or of a result.
pub type Value = usize;

/// An operator in its mode, with its node's name. Its outputs are those that users see.
pub(super) type Node = Step<Value, Arc<str>>;

/// Nodes over numbered values, of which the inputs are the first.
#[derive(Clone)]
pub struct Graph {
    pub(super) input_count: usize,
    pub(super) value_count: usize,
    pub(super) nodes: Vec<Node>,
    pub(super) outputs: Vec<Value>,
}

/// Takes the nodes of a graph, each after those that it reads.
pub struct Builder {
    graph: Graph,
    training: bool,
}

/// Appends a graph's nodes, and returns its outputs.
pub(super) type Build<'a> = &'a dyn Fn(&mut Builder) -> Result<Vec<Value>>;

impl Builder {
    /// The values of the plan's inputs.
    pub fn inputs(&self) -> std::ops::Range<Value> {
        0..self.graph.input_count
    }

    /// Appends a node, and returns its outputs. Nodes with effects run in the order in which they are appended.
    pub fn push(&mut self, name: &str, op: &Op, inputs: &[Value]) -> Result<Vec<Value>> {
        let (op, first) = (op.in_mode(self.training), self.graph.value_count);
        let mut states = inputs.iter().rev().take(op.ports().updated_count);
        let are_variables = states.all(|&state| state < self.graph.input_count);
        ensure!(are_variables, "the states of node {name:?} must be variables, so that it can update them");
        self.graph.value_count += op.ports().output_count;
        let outputs = first..self.graph.value_count;
        self.graph.nodes.push(Node {
            op,
            inputs: inputs.into(),
            outputs: outputs.clone().collect(),
            origin: name.into(),
        });
        Ok(outputs.collect())
    }
}

impl Graph {
    pub(super) fn built(build: Build<'_>, input_count: usize, training: bool) -> Result<Self> {
        let graph = Self { input_count, value_count: input_count, nodes: Vec::new(), outputs: Vec::new() };
        let mut builder = Builder { graph, training };
        Ok(Self { outputs: build(&mut builder)?, ..builder.graph })
    }

    /// Computes the outputs node by node on any kind of value. `apply` gets each node's name, and may give hidden
    /// outputs too.
    pub fn evaluate<T: Clone>(
        &self,
        mut values: Vec<T>,
        mut apply: impl FnMut(&Arc<str>, &Op, &[T]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        for Node { op, inputs, outputs, origin } in &self.nodes {
            let operands: SmallVec<[T; 5]> = inputs.iter().map(|&input| values[input].clone()).collect();
            let results = apply(origin, op, &operands).map_err(|error| error.in_node(origin))?;
            values.extend(results.into_iter().take(outputs.len()));
        }
        Ok(self.outputs.iter().map(|&output| values[output].clone()).collect())
    }

    /// The first node whose shapes depend on values.
    pub(super) fn first_unsettled(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.op.properties().decided_by.is_some())
    }

    /// Whether each input is only ever updated, as BatchNorm's statistics are in training.
    pub(super) fn only_updated(&self) -> Vec<bool> {
        let mut is_read = vec![false; self.value_count];
        let read = self.nodes.iter().flat_map(|node| node.split_inputs().0).chain(&self.outputs);
        read.for_each(|&value| is_read[value] = true);
        is_read[..self.input_count].iter().map(|is_read| !is_read).collect()
    }
}
