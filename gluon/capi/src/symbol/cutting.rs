//! Parts the body of a loop or a branch from the graph that a front end has built it on.

use std::collections::HashMap;

use mxrs_base::Result;

use super::graph::{Graph, Placed};
use super::node::{Entry, Symbol};

/// A front end gives this note to each node that it makes inside a body, with the body's name.
const SUBGRAPH_NOTE: &str = "__subgraph_name__";

impl Symbol {
    /// Gives the body a new variable for each value that it reads from outside, named as that is, and returns those
    /// values.
    pub fn cut_subgraph(&self) -> Result<Vec<Self>> {
        let graph = Graph::of(self);
        let subgraph_of = |at: usize| graph.nodes[at].body.attributes.text(SUBGRAPH_NOTE);
        let Some(name) = graph.heads.first().and_then(|&[at, _]| subgraph_of(at)) else { return Ok(Vec::new()) };
        let (mut variables, mut outside) = (HashMap::<_, Entry>::new(), Vec::new());
        for (_, Placed { node, inputs, .. }) in
            graph.nodes.iter().enumerate().filter(|&(at, _)| subgraph_of(at) == Some(name))
        {
            node.change(|body| {
                for (input, &[at, output]) in
                    body.inputs.iter_mut().zip(inputs).filter(|(_, port)| subgraph_of(port[0]) != Some(name))
                {
                    let variable = variables.entry([at, output]).or_insert_with(|| {
                        outside.push(Self { outputs: vec![input.clone()] });
                        Self::variable(&graph.nodes[at].body.output_name(output)).outputs.remove(0)
                    });
                    *input = variable.clone();
                }
                Ok(())
            })?;
        }
        Ok(outside)
    }
}
