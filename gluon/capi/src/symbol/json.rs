//! Symbols as text. Each node keeps the attributes that it was given, as in MXNet.

use std::collections::BTreeMap;

use mxrs_base::{Result, ensure};
use mxrs_graph::{ListedNode, Listing};
use serde_json::json;

use super::graph::{Graph, Placed, Port};
use super::node::{Body, Entry, Node, Symbol};
use super::partial::Partial;
use crate::attributes::Attributes;
use crate::numpy_shapes;
use crate::operators::Signature;

impl Symbol {
    pub fn from_json(text: &str) -> Result<Self> {
        Self::listed(&Listing::from_json(text)?)
    }

    fn listed(listing: &Listing) -> Result<Self> {
        let mut built = Vec::<Self>::new();
        let entries = |built: &[Self], ports: &[Port]| -> Result<Vec<Entry>> {
            let entry = |&[at, output]: &Port| {
                let name = &listing.nodes[at].name;
                ensure!(output < built[at].outputs.len(), "node {name:?} has no output {output}");
                Ok(built[at].outputs[output].clone())
            };
            ports.iter().map(entry).collect()
        };
        for ListedNode { op, name, attributes, inputs, subgraphs } in &listing.nodes {
            let mut attributes: Attributes = attributes.iter().collect();
            if let Some(shape) =
                attributes.text("__shape__").filter(|_| numpy_shapes::are_on() && !listing.has_numpy_shapes)
            {
                attributes.set("__shape__", &Partial::parse(shape, false).to_string());
            }
            let mut body = match op.as_deref().map(Signature::named).transpose()? {
                Some(signature) => {
                    let uncounted = signature.counter.filter(|counter| attributes.text(counter).is_none());
                    uncounted.into_iter().for_each(|counter| attributes.set(counter, &inputs.len().to_string()));
                    Body::operator(signature, attributes).map_err(|error| error.in_node(name))?
                }
                None => Body::variable(name, attributes),
            };
            body.name.clone_from(name);
            body.subgraphs = subgraphs.iter().map(Self::listed).collect::<Result<_>>()?;
            body.connect(entries(&built, inputs)?.into_iter().map(Some).collect())?;
            built.push(Node::new(body).into());
        }
        Ok(Self { outputs: entries(&built, &listing.heads)? })
    }

    /// One node on each line. `node_row_ptr` is left out, since MXNet computes it.
    pub fn to_json(&self) -> String {
        let graph = Graph::of(self);
        let references = |ports: &[Port]| {
            json!(Vec::from_iter(ports.iter().map(|&[at, output]| [at, output, graph.nodes[at].is_state.into()])))
        };
        let line = |Placed { body, inputs, .. }: &Placed| {
            let attributes: BTreeMap<_, _> = body.attributes.all().collect();
            let attributes =
                if attributes.is_empty() { String::new() } else { format!(r#""attrs": {}, "#, json!(attributes)) };
            let inner: Vec<_> = body.subgraphs.iter().map(|inner| inner.to_json().replace('\n', "\n    ")).collect();
            let inner =
                if inner.is_empty() { String::new() } else { format!(r#", "subgraphs": [{}]"#, inner.join(", ")) };
            format!(
                r#"{{"op": "{}", "name": {}, {attributes}"inputs": {}{inner}}}"#,
                body.kind(),
                json!(body.name),
                references(inputs)
            )
        };
        let mut notes = json!({"mxnet_version": ["int", 10901]});
        if numpy_shapes::are_on() {
            notes["is_np_shape"] = json!(["int", 1]);
        }
        format!(
            "{{\n  \"nodes\": [\n    {}\n  ],\n  \"arg_nodes\": {},\n  \"heads\": {},\n  \"attrs\": {notes}\n}}",
            graph.nodes.iter().map(line).collect::<Vec<_>>().join(",\n    "),
            json!(graph.variables),
            references(&graph.heads),
        )
    }
}

impl Graph {
    /// For people.
    pub fn describe(&self) -> String {
        let line = |Placed { body, inputs, .. }: &Placed| {
            let inputs: Vec<_> = inputs.iter().map(|&[at, output]| self.nodes[at].body.output_name(output)).collect();
            let arguments = inputs.into_iter().chain(body.attributes.all().map(|(key, text)| format!("{key}={text}")));
            let kind = if body.operator.is_some() { body.kind() } else { "Variable" };
            format!("{} = {kind}({})\n", body.name, arguments.collect::<Vec<_>>().join(", "))
        };
        self.nodes.iter().map(line).collect()
    }
}
