//! Walks over a symbol and translates each node.

use std::collections::BTreeMap;

use mxrs_base::ensure;
use mxrs_ops::{Array, Result};
use mxrs_storage::Spec;

use super::graph::{Graph, Stored, Value};
use super::lengths::{Symbolic, layouts};
use super::node::Known;
use super::steps::Translator;
use crate::analysis::open::{Length, Sampled};
use crate::flat::Flat;
use crate::onnx::proto;
use crate::symbol::Symbol;

/// A whole model, with its weights kept apart.
pub(super) struct Translated {
    pub(super) graph: proto::Graph,
    pub(super) initializers: Vec<(String, Stored)>,
}

/// `weights` holds every variable that is not among the `inputs`.
pub(super) fn translate(
    symbol: &Symbol,
    inputs: &[(String, Spec)],
    weights: &BTreeMap<String, Array>,
    symbolic: &[Symbolic],
) -> Result<Translated> {
    let layouts = layouts(symbol, &with_weights(inputs, weights), symbolic)?;
    let (flat, graph) = (Flat::new(symbol), Graph::default());

    // The inputs come first, since a node without inputs may need their lengths.
    let (mut values, mut known) = (vec![Vec::new(); flat.nodes.len()], Known::new());
    let mut positions = BTreeMap::new();
    for (at, variable) in flat.variables() {
        let (name, layout) = (variable.node.name.as_str(), &layouts[at][0]);
        let value =
            weights.get(name).map_or_else(|| graph.input(name, layout.dtype), |array| graph.weight(name, array));
        remember(&mut known, value, layout);
        values[at].push(value);
        positions.insert(name, at);
    }

    let mut refused = BTreeMap::<String, Vec<&str>>::new();
    for (at, flat_node) in flat.nodes.iter().enumerate() {
        let (name, Some(op)) = (&flat_node.node.name, &flat_node.node.op) else { continue };
        let op = op.in_mode(false);
        graph.enter(name);
        let inputs =
            flat_node.inputs.iter().map(|port| (values[port.node][port.output], &layouts[port.node][port.output]));
        let translated =
            Translator { graph: &graph, known: &known }.outputs(&op, &inputs.collect::<Vec<_>>(), &layouts[at]);
        // Stand-ins let the walk go on, and find the other nodes that have no form.
        values[at] = translated.unwrap_or_else(|reason| {
            refused.entry(format!("{} {reason}", op.name()).trim_end().into()).or_default().push(name);
            layouts[at].iter().map(|layout| graph.input(name, layout.dtype)).collect()
        });
        for (output, (&value, layout)) in values[at].iter().zip(&layouts[at]).enumerate() {
            graph.name(value, format!("{name}_{}", op.ports().output_name(output)));
            remember(&mut known, value, layout);
        }
    }
    let listed: Vec<_> = refused.iter().map(|(operator, nodes)| format!("{operator}: {nodes:?}")).collect();
    ensure!(listed.is_empty(), "these nodes have no ONNX form. {}", listed.join("; "));

    let input_positions: Vec<_> = inputs.iter().map(|(name, _)| positions[name.as_str()]).collect();
    let heads = flat.heads.iter().map(|port| values[port.node][port.output]);
    let finished = graph.finish(
        &input_positions.iter().map(|&at| values[at][0]).collect::<Vec<_>>(),
        &symbol.list_outputs().into_iter().zip(heads).collect::<Vec<_>>(),
    );
    let describe = |(name, layout): (String, &Sampled)| {
        let dimension = |length: &Length| {
            let follows = |symbolic: &&Symbolic| {
                let (input, axis) = &symbolic.axes[0];
                layouts[positions[input.as_str()]][0].shape[*axis] == *length
            };
            proto::Dimension { value: length.fixed(), param: symbolic.iter().find(follows).map(|it| it.name.clone()) }
        };
        let shape = proto::TensorShape { dim: layout.shape.iter().map(dimension).collect() };
        let tensor_type = proto::TensorType { elem_type: proto::data_type(layout.dtype), shape };
        proto::ValueInfo { name, kind: proto::Type { tensor_type } }
    };
    let input_layouts = input_positions.iter().map(|&at| &layouts[at][0]);
    let output_layouts = flat.heads.iter().map(|port| &layouts[port.node][port.output]);
    let graph = proto::Graph {
        node: finished.nodes,
        name: "main".into(),
        input: finished.input_names.into_iter().zip(input_layouts).map(describe).collect(),
        output: finished.output_names.into_iter().zip(output_layouts).map(describe).collect(),
    };
    Ok(Translated { graph, initializers: finished.initializers })
}

fn remember<'g>(known: &mut Known<'g>, value: Value<'g>, layout: &Sampled) {
    for (length, axis) in layout.shape.iter().zip(0..).filter(|(length, _)| length.fixed().is_none()) {
        known.entry(length.clone()).or_insert((value, axis));
    }
}

pub(super) fn with_weights(inputs: &[(String, Spec)], weights: &BTreeMap<String, Array>) -> Vec<(String, Spec)> {
    weights.iter().map(|(name, array)| (name.clone(), array.spec().clone())).chain(inputs.iter().cloned()).collect()
}
