//! Gives a batch to the first states of unrolled cells.
//!
//! MXNet writes those as `_zeros` with 0 for the batch, and infers it backwards from where they meet the data. Plans and
//! imperative runs go only forwards, so each becomes one row of zeros that is broadcast like the array that it meets.

use std::collections::BTreeMap;

use mxrs_ops::op;
use mxrs_ops::operator::Attribute;

use crate::file_node::FileNode;

/// The shape, if the node is zeros whose first axis is open. The others are all known or, as in zoneout, all open.
fn open_shape(node: &FileNode) -> Option<Vec<usize>> {
    let (own, _) = (node.op == "_zeros").then(|| node.attributes())?;
    let shape = Vec::<usize>::read(own.get("shape")?.trim())?;
    let [0, second, rest @ ..] = &shape[..] else { return None };
    rest.iter().all(|&len| (len == 0) == (*second == 0)).then_some(shape)
}

/// Whether all of the node's inputs have one length along the first axis.
fn shares_a_batch(node: &FileNode) -> bool {
    node.parse_operator(node.attributes().0).is_ok_and(|op| match op.downcast::<op::Concat>() {
        Some(concat) => concat.dim != 0,
        None => op.is::<op::Where>() || op.properties().is_elementwise,
    })
}

/// Rewrites the nodes, of which `order` lists some, each after its inputs.
pub(crate) fn settle(nodes: &mut Vec<FileNode>, order: &[usize]) {
    // For each node that has its batch from such zeros alone, which those are.
    let (mut origins, mut met) = (vec![None; nodes.len()], BTreeMap::new());
    for &at in order {
        let open = |input: &Vec<usize>| origins[input[0]].filter(|zeros| !met.contains_key(zeros));
        let (node, waiting) = (&nodes[at], nodes[at].inputs.iter().filter_map(open).collect::<Vec<_>>());
        match node.inputs.iter().find(|input| open(input).is_none()) {
            Some(known) if !waiting.is_empty() && shares_a_batch(node) => {
                met.extend(waiting.into_iter().map(|zeros| (zeros, known.clone())));
            }
            _ => origins[at] = waiting.first().copied().or_else(|| open_shape(node).map(|_| at)),
        }
    }
    for (&at, known) in &met {
        let (own, _) = nodes[at].attributes();
        let open = open_shape(&nodes[at]).unwrap_or_default();
        let shape = [("shape".to_owned(), open.iter().map(|&len| len.max(1)).collect::<Vec<_>>().write())];
        let row = FileNode::new("_zeros", format!("{}_row", nodes[at].name), own.into_iter().chain(shape), Vec::new());
        let axes: Vec<_> = (0..open.len()).filter(|&axis| open[axis] == 0).collect();
        let axes = ["lhs_axes", "rhs_axes"].map(|key| (key.to_owned(), axes.write()));
        let inputs = vec![vec![nodes.len(), 0], known.clone()];
        nodes[at] = FileNode::new("broadcast_like", nodes[at].name.clone(), axes, inputs);
        nodes.push(row);
    }
}
