//! Spells `Pooling_v1` out in today's operators, where the two differ.
//!
//! Its padding is zeros that take part in a maximum, and its average divides by the whole window even where that hangs
//! over the edge.

use mxrs_ops::op::{PoolConvention, PoolType, Pooling};
use mxrs_ops::operator::Attribute;

use crate::file_node::FileNode;

pub(crate) fn spell_out(nodes: &mut Vec<FileNode>) {
    for at in 0..nodes.len() {
        if let Some([first, second]) = two_steps(&nodes[at], nodes.len()) {
            nodes[at] = second;
            nodes.push(first);
        }
    }
}

/// The second reads the first at position `next`, and keeps the node's name.
fn two_steps(node: &FileNode, next: usize) -> Option<[FileNode; 2]> {
    let (mut own, _) = (node.op == "Pooling_v1").then(|| node.attributes())?;
    let parsed = node.parse_operator(own.clone()).ok()?;
    let pooling = parsed.downcast::<Pooling>().filter(|pooling| !pooling.global_pool)?;
    let (name, inputs, between) = (node.name.clone(), node.inputs.clone(), vec![vec![next, 0]]);
    match (pooling.pool_type, pooling.pooling_convention) {
        (PoolType::Max, _) if pooling.pad.iter().any(|&len| len > 0) => {
            let widths: Vec<_> = [0, 0].iter().chain(&pooling.pad).flat_map(|&len| [len; 2]).collect();
            let padding = [("mode".into(), "constant".into()), ("pad_width".into(), widths.write())];
            own.remove("pad");
            Some([
                FileNode::new("Pad", format!("{name}_pad"), padding, inputs),
                FileNode::new("Pooling", name, own, between),
            ])
        }
        (PoolType::Avg, PoolConvention::Full) => {
            let window: f64 = pooling.kernel.iter().map(|&len| len as f64).product();
            own.insert("pool_type".into(), "sum".into());
            let sum = FileNode::new("Pooling", format!("{name}_sum"), own, inputs);
            Some([sum, FileNode::new("_div_scalar", name, [("scalar".into(), window.to_string())], between)])
        }
        _ => None,
    }
}
