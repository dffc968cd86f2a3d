use std::collections::BTreeMap;

use mxrs_ops::Op;
use mxrs_ops::operator::Variant;
use serde::Serialize;
use serde_json::json;

use crate::control::Control;
use crate::flat::{Flat, Port};
use crate::symbol::Symbol;

#[derive(Serialize)]
struct FileNode<'a> {
    op: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attrs: BTreeMap<&'a str, String>,
    inputs: Vec<[usize; 3]>,
}

/// One node on each line, so that two files can be compared.
///
/// `node_row_ptr` is left out. MXNet computes it, and it would have to count outputs that MXNet hides.
pub(super) fn symbol(symbol: &Symbol) -> String {
    let symbol = symbol
        .replace_operators(|op, _| op.variant(Variant::ForFile))
        .expect("a file's operator takes the same inputs, or more");
    let flat = Flat::new(&symbol);
    let references = |ports: &[Port]| -> Vec<_> {
        ports.iter().map(|port| [port.node, port.output, usize::from(flat.nodes[port.node].is_state)]).collect()
    };
    let lines = flat.nodes.iter().map(|flat| {
        let node = flat.node;
        let own = node.op.iter().flat_map(|op| op.attributes());
        let attrs = node
            .notes
            .iter()
            .map(|(key, text)| (key.as_str(), text.clone()))
            .chain(own.map(|(key, text)| (key as &str, text)))
            .collect();
        let op = node.op.as_ref().map_or("null", |op| op.name());
        let line = serde_json::to_string(&FileNode { op, name: &node.name, attrs, inputs: references(&flat.inputs) });
        let line = line.expect("strings and numbers always serialise");
        let Some(control) = node.op.as_ref().and_then(Op::downcast::<Control>) else { return line };
        let inner =
            control.subgraphs().iter().map(|inner| self::symbol(&inner.symbol).trim_end().replace('\n', "\n    "));
        format!(r#"{},"subgraphs":[{}]}}"#, &line[..line.len() - 1], inner.collect::<Vec<_>>().join(", "))
    });
    let lines: Vec<_> = lines.collect();
    let variables: Vec<_> = flat.variables().map(|(at, _)| at).collect();
    format!(
        "{{\n  \"nodes\": [\n    {}\n  ],\n  \"arg_nodes\": {},\n  \"heads\": {},\n  \"attrs\": {}\n}}\n",
        lines.join(",\n    "),
        json!(variables),
        json!(references(&flat.heads)),
        json!({"mxnet_version": ["int", 10901]}),
    )
}
