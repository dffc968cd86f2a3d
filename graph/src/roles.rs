//! Tells a graph's labels and weights from its inputs, which a symbol file does not.

use std::collections::HashSet;
use std::sync::Arc;

use mxrs_ops::Result;
use mxrs_ops::operator::{Role, Variant};

use crate::flat::{Flat, FlatNode};
use crate::limits::POSITION_NOTE;
use crate::symbol::{Entry, Node, Symbol};

/// By its name, or by the notes that Gluon writes for each parameter and constant.
fn is_weight(Node { name, notes, .. }: &Node) -> bool {
    let is_gluons = ["__lr_mult__", "__wd_mult__", "__dtype__"].iter().all(|note| notes.contains_key(*note));
    let statistics = ["moving_mean", "moving_var", "running_mean", "running_var"];
    let is_named_so = name.rsplit(['_', '.']).next().is_some_and(|word| Role::named(word).is_stored())
        || statistics.iter().any(|end| name.ends_with(end));
    (is_gluons || is_named_so) && !notes.contains_key(POSITION_NOTE)
}

fn is_loss_head(node: &Node) -> bool {
    node.op.as_ref().is_some_and(|op| op.variant(Variant::Unlabelled).is_some())
}

impl Symbol {
    /// The arguments that serve only as loss heads' labels, reshaped or not. Inference runs without them.
    pub fn list_labels(&self) -> Vec<String> {
        let flat = Flat::new(self);
        let mut is_needed = vec![false; flat.nodes.len()];
        flat.heads.iter().for_each(|port| is_needed[port.node] = true);
        for (at, FlatNode { node, inputs, .. }) in flat.nodes.iter().enumerate().rev() {
            if is_needed[at] {
                inputs.iter().rev().skip(is_loss_head(node).into()).for_each(|port| is_needed[port.node] = true);
            }
        }
        let labels = flat.variables().filter(|&(at, flat)| !is_needed[at] && !flat.is_state && !is_weight(flat.node));
        labels.map(|(_, flat)| flat.node.name.clone()).collect()
    }

    /// The states, Gluon's parameters, and the arguments that are named as MXNet names weights, such as `fc1_bias`.
    ///
    /// Any other argument may be an input.
    pub fn list_weights(&self) -> Vec<String> {
        self.variable_names(|flat| flat.is_state || is_weight(flat.node))
    }

    /// The same graph, in which the loss heads whose label is `missing` give their output without it.
    ///
    /// They get their labels back in a file, since MXNet has no such operators.
    pub fn without_labels(&self, missing: impl Fn(&str) -> bool) -> Result<Self> {
        let labels: HashSet<_> = self.list_labels().into_iter().filter(|label| missing(label)).collect();
        if labels.is_empty() {
            return Ok(self.clone());
        }
        let rebuild = |node: &Arc<Node>, inputs: &[(Entry, bool)]| {
            let (mut op, mut inputs) = (node.op.clone(), inputs.to_vec());
            if let Some(plain) = op.as_ref().and_then(|op| op.variant(Variant::Unlabelled))
                && inputs.pop_if(|(_, needs_label)| *needs_label).is_some()
            {
                op = Some(plain);
            }
            let needs_label =
                if op.is_none() { labels.contains(&node.name) } else { inputs.iter().any(|input| input.1) };
            let outputs = node.rebuilt(op, inputs.into_iter().map(|(entry, _)| entry).collect())?;
            Ok(outputs.into_iter().map(|entry| (entry, needs_label)).collect())
        };
        Ok(Self { entries: Flat::new(self).evaluate(rebuild)?.into_iter().map(|(entry, _)| entry).collect() })
    }
}
