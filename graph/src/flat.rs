//! A symbol's nodes in order, and everything that is a walk over them.

use std::collections::HashMap;
use std::sync::Arc;

use mxrs_ops::{Op, Result};
use smallvec::SmallVec;

use crate::symbol::{Entry, Node, Symbol};

/// An output of a node, by the node's position.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Port {
    pub(crate) node: usize,
    pub(crate) output: usize,
}

pub(crate) struct FlatNode<'a> {
    pub(crate) node: &'a Arc<Node>,
    pub(crate) inputs: SmallVec<[Port; 3]>,
    /// Whether it is a variable that some operator takes as an auxiliary state.
    pub(crate) is_state: bool,
}

/// The nodes in MXNet's order: depth first, each after its inputs.
pub(crate) struct Flat<'a> {
    pub(crate) nodes: Vec<FlatNode<'a>>,
    pub(crate) heads: Vec<Port>,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Variable(&'a str),
    Operator(*const Node),
}

impl<'a> Identity<'a> {
    fn of(node: &'a Arc<Node>) -> Self {
        if node.op.is_some() { Self::Operator(Arc::as_ptr(node)) } else { Self::Variable(&node.name) }
    }
}

impl<'a> Flat<'a> {
    pub(crate) fn new(symbol: &'a Symbol) -> Self {
        let (mut nodes, mut positions) = (Vec::<FlatNode<'a>>::new(), HashMap::new());
        let port = |positions: &HashMap<_, usize>, entry: &'a Entry| Port {
            node: positions[&Identity::of(&entry.node)],
            output: entry.output,
        };
        let mut stack: Vec<_> = symbol.entries.iter().rev().map(|entry| (&entry.node, false)).collect();
        while let Some((node, inputs_done)) = stack.pop() {
            if positions.contains_key(&Identity::of(node)) {
                continue;
            }
            if !inputs_done {
                stack.push((node, true));
                stack.extend(node.inputs.iter().rev().map(|entry| (&entry.node, false)));
                continue;
            }
            let inputs: SmallVec<[_; 3]> = node.inputs.iter().map(|entry| port(&positions, entry)).collect();
            for state in inputs.iter().rev().take(node.op.as_ref().map_or(0, |op| op.ports().state_count)) {
                nodes[state.node].is_state = nodes[state.node].node.op.is_none();
            }
            positions.insert(Identity::of(node), nodes.len());
            nodes.push(FlatNode { node, inputs, is_state: false });
        }
        Self { nodes, heads: symbol.entries.iter().map(|entry| port(&positions, entry)).collect() }
    }

    /// Each variable with its position.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (usize, &FlatNode<'a>)> {
        self.nodes.iter().enumerate().filter(|(_, flat)| flat.node.op.is_none())
    }

    /// How many nodes and heads read each node.
    fn readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.nodes.len()];
        self.nodes.iter().flat_map(|flat| &flat.inputs).chain(&self.heads).for_each(|port| readers[port.node] += 1);
        readers
    }

    pub(crate) fn evaluate<T: Clone>(
        &self,
        mut compute: impl FnMut(&Arc<Node>, &[T]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (mut values, mut readers) = (Vec::<Vec<T>>::with_capacity(self.nodes.len()), self.readers());
        for flat in &self.nodes {
            let inputs: SmallVec<[T; 5]> =
                flat.inputs.iter().map(|port| values[port.node][port.output].clone()).collect();
            for port in &flat.inputs {
                readers[port.node] -= 1;
                if readers[port.node] == 0 {
                    values[port.node].clear();
                }
            }
            values.push(compute(flat.node, &inputs).map_err(|error| error.in_node(&flat.node.name))?);
        }
        Ok(self.heads.iter().map(|port| values[port.node][port.output].clone()).collect())
    }
}

impl Symbol {
    pub(crate) fn variable_names(&self, wanted: impl Fn(&FlatNode<'_>) -> bool) -> Vec<String> {
        Flat::new(self).variables().filter(|(_, flat)| wanted(flat)).map(|(_, flat)| flat.node.name.clone()).collect()
    }

    /// The names of the inputs and weights, in MXNet's order.
    pub fn list_arguments(&self) -> Vec<String> {
        self.variable_names(|flat| !flat.is_state)
    }

    /// The names of the states that operators keep, such as BatchNorm's moving statistics.
    pub fn list_auxiliary_states(&self) -> Vec<String> {
        self.variable_names(|flat| flat.is_state)
    }

    /// Every variable, arguments and states alike, in the order in which they are first used.
    pub fn variables(&self) -> Vec<Self> {
        Flat::new(self).variables().map(|(_, flat)| Self::of(flat.node.clone())).collect()
    }

    /// A group of every variable and every output of every node, from which [`output`](Self::output) picks a layer.
    pub fn internals(&self) -> Self {
        Self { entries: Flat::new(self).nodes.iter().flat_map(|flat| Self::of(flat.node.clone()).entries).collect() }
    }

    /// A copy in which `replace` may give a node another operator and change its inputs.
    pub(crate) fn replace_operators(&self, replace: impl Fn(&Op, &mut Vec<Entry>) -> Option<Op>) -> Result<Self> {
        let rebuild = |node: &Arc<Node>, inputs: &[Entry]| {
            let mut inputs = inputs.to_vec();
            let op = node.op.as_ref().map(|op| replace(op, &mut inputs).unwrap_or_else(|| op.clone()));
            node.rebuilt(op, inputs)
        };
        Ok(Self { entries: Flat::new(self).evaluate(rebuild)? })
    }

    /// Computes the outputs node by node on any kind of value, dropping each value after its last use.
    pub fn evaluate<T: Clone>(
        &self,
        mut variable: impl FnMut(&str) -> Result<T>,
        mut apply: impl FnMut(&str, &Op, &[T]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        Flat::new(self).evaluate(|node, inputs| match &node.op {
            Some(op) => apply(&node.name, op, inputs),
            None => Ok(vec![variable(&node.name)?]),
        })
    }
}
