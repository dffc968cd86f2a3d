//! A symbol's nodes as they are now, in MXNet's order: depth first, each after its inputs.

use std::collections::HashMap;
use std::sync::Arc;

use mxrs_base::{Result, ensure};

use super::node::{Body, Entry, Node, Symbol};
use crate::operators::Operation;

/// A node's place, and one of its outputs.
pub type Port = [usize; 2];

pub struct Placed {
    pub node: Arc<Node>,
    pub body: Arc<Body>,
    pub inputs: Vec<Port>,
    /// Whether it is a variable that some operator takes as an auxiliary state.
    pub is_state: bool,
}

pub struct Graph {
    pub nodes: Vec<Placed>,
    pub heads: Vec<Port>,
    /// The places of the variables, which are a cached operator's inputs.
    pub variables: Vec<usize>,
}

impl Graph {
    pub fn of(symbol: &Symbol) -> Self {
        let (mut nodes, mut places) = (Vec::<Placed>::new(), HashMap::new());
        let port = |places: &HashMap<_, usize>, entry: &Entry| [places[&Arc::as_ptr(&entry.node)], entry.output];
        let mut stack: Vec<_> =
            symbol.outputs.iter().rev().map(|entry| (entry.node.clone(), None::<Arc<Body>>)).collect();
        while let Some((node, opened)) = stack.pop() {
            match opened {
                _ if places.contains_key(&Arc::as_ptr(&node)) => {}
                None => {
                    let body = node.body();
                    stack.push((node, Some(body.clone())));
                    stack.extend(body.inputs.iter().rev().map(|entry| (entry.node.clone(), None)));
                }
                Some(body) => {
                    let inputs: Vec<Port> = body.inputs.iter().map(|entry| port(&places, entry)).collect();
                    for &[state, _] in inputs.iter().rev().take(body.operation().map_or(0, Operation::state_count)) {
                        nodes[state].is_state = nodes[state].body.operator.is_none();
                    }
                    places.insert(Arc::as_ptr(&node), nodes.len());
                    nodes.push(Placed { node, body, inputs, is_state: false });
                }
            }
        }
        let variables = (0..nodes.len()).filter(|&at| nodes[at].body.operator.is_none()).collect();
        Self { heads: symbol.outputs.iter().map(|entry| port(&places, entry)).collect(), nodes, variables }
    }

    /// The graph, if every operator has been given its inputs.
    pub fn composed(symbol: &Symbol) -> Result<Self> {
        let graph = Self::of(symbol);
        for Placed { body, inputs, .. } in &graph.nodes {
            let needed = body.operation().map_or(0, Operation::input_count);
            ensure!(inputs.len() == needed, "{} (node {:?}) has not been given its inputs", body.kind(), body.name);
        }
        Ok(graph)
    }

    pub fn name(&self, at: usize) -> &str {
        &self.nodes[at].body.name
    }

    /// The places of the variables that are no states.
    pub fn arguments(&self) -> Vec<usize> {
        self.variables.iter().copied().filter(|&at| !self.nodes[at].is_state).collect()
    }

    pub fn states(&self) -> Vec<usize> {
        self.variables.iter().copied().filter(|&at| self.nodes[at].is_state).collect()
    }

    /// Something for each output of each node.
    pub fn table<T: Clone>(&self, value: T) -> Vec<Vec<T>> {
        self.nodes.iter().map(|placed| vec![value.clone(); placed.body.output_count()]).collect()
    }

    /// Every output of every node.
    pub fn internals(&self) -> Symbol {
        Symbol { outputs: self.nodes.iter().flat_map(|placed| Symbol::from(placed.node.clone()).outputs).collect() }
    }

    /// A symbol of new nodes, less those for which `skips` holds. Their outputs are then their inputs.
    pub fn copy_without(&self, skips: impl Fn(&Body) -> bool) -> Symbol {
        let mut copies: Vec<Vec<Entry>> = Vec::new();
        for Placed { body, inputs, .. } in &self.nodes {
            let mut copy = Body::clone(body);
            copy.inputs = inputs.iter().map(|&[at, output]| copies[at][output].clone()).collect();
            let is_skipped = skips(body) && inputs.len() == body.output_count();
            copies.push(if is_skipped { copy.inputs.clone() } else { Symbol::from(Node::new(copy)).outputs });
        }
        Symbol { outputs: self.heads.iter().map(|&[at, output]| copies[at][output].clone()).collect() }
    }

    /// Computes the heads node by node, and drops each value after its last use. `variables` are in their order.
    pub fn evaluate<T: Clone>(
        &self,
        variables: impl IntoIterator<Item = T>,
        mut apply: impl FnMut(usize, &[T]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (mut values, mut readers) = (vec![Vec::<T>::new(); self.nodes.len()], vec![0; self.nodes.len()]);
        self.nodes.iter().flat_map(|placed| &placed.inputs).chain(&self.heads).for_each(|&[at, _]| readers[at] += 1);
        self.variables.iter().zip(variables).for_each(|(&at, value)| values[at].push(value));
        for (at, placed) in self.nodes.iter().enumerate().filter(|(_, placed)| placed.body.operator.is_some()) {
            let inputs: Vec<_> = placed.inputs.iter().map(|&[at, output]| values[at][output].clone()).collect();
            for &[read, _] in &placed.inputs {
                readers[read] -= 1;
                values[read].retain(|_| readers[read] > 0);
            }
            values[at] = apply(at, &inputs).map_err(|error| error.in_node(self.name(at)))?;
        }
        Ok(self.heads.iter().map(|&[at, output]| values[at][output].clone()).collect())
    }
}
