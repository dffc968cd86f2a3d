//! Finds the operators and attributes that mxrs lacks, for which it needs no shapes.

use std::collections::HashSet;

use mxrs_ops::Result;

use super::model::{Attribute, Model};
use super::operators;
use super::refusals::Refusals;
use super::tensor::dtype_of;

pub(super) fn check(model: &Model) -> Result<()> {
    let (mut refusals, mut called, mut bodies) = (Refusals::default(), HashSet::new(), vec![&model.body]);
    while let Some(body) = bodies.pop() {
        for node in &body.nodes {
            let inner =
                node.attributes.values().filter_map(|it| if let Attribute::Graph(it) = it { Some(it) } else { None });
            bodies.extend(inner);
            let mut refuse = |reason: String| refusals.add(&node.op_type, &node.name, reason);
            if let Some(function) = model.functions.get(&node.op_type) {
                bodies.extend(called.insert(&node.op_type).then_some(&function.body));
            } else if let Some(known) = operators::attributes_of(&node.op_type) {
                let unknown = node.attributes.keys().filter(|name| !known.split(' ').any(|known| known == *name));
                unknown.for_each(|name| refuse(format!("mxrs does not know its attribute {name:?}")));
                if let Some(Attribute::Int(code)) = node.attributes.get("to") {
                    dtype_of(*code).err().into_iter().for_each(|error| refuse(error.to_string()));
                }
            } else {
                refuse("mxrs does not have this operator".into());
            }
        }
    }
    refusals.into_result()
}
