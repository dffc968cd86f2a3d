//! Gives a new node its inputs, or puts other symbols in the place of a graph's variables.

use std::sync::Arc;

use mxrs_base::{Result, bail, ensure};

use mxrs_graph::control::Flow;

use super::graph::Graph;
use super::node::{Body, Entry, Node, Symbol};
use crate::operators::Operation;

/// How MXNet initialises a variable that is this input of this operator, unless it says otherwise.
fn default_initializer(operator: &str, input: &str) -> Option<&'static str> {
    match (operator, input) {
        (_, "moving_mean") => Some(r#"["zero", {}]"#),
        (_, "moving_var") => Some(r#"["one", {}]"#),
        ("LeakyReLU", "gamma") => Some(r#"["Constant", {"value": 0.25}]"#),
        ("UpSampling", "weight") => Some(r#"["bilinear", {}]"#),
        _ => None,
    }
}

impl Body {
    /// Makes a variable for each input that is `None` or is left out. It inherits the node's attributes.
    pub(super) fn connect(&mut self, mut given: Vec<Option<Entry>>) -> Result<()> {
        let Some((signature, operation)) = &self.operator else { return Ok(()) };
        let (kind, count) = (signature.name, operation.input_count());
        // A count from a file could be any number.
        let fits = given.len() <= count && count - given.len() <= 1024;
        ensure!(fits, "{kind} (node {:?}) takes {count} inputs, not {}", self.name, given.len());
        if let Operation::Control(wiring) = operation {
            let inner = self
                .subgraphs
                .iter()
                .map(|it| Graph::composed(it).map(|graph| [graph.variables.len(), graph.heads.len()]));
            wiring
                .check_subgraphs(&inner.collect::<Result<Vec<_>>>()?)
                .map_err(|error| error.in_operator(kind, &[]).in_node(&self.name))?;
        }
        given.resize(count, None);
        for (entry, input) in given.into_iter().zip(operation.input_names(signature)) {
            let name = if self.name.is_empty() { input.clone() } else { format!("{}_{input}", self.name) };
            let entry = entry.unwrap_or_else(|| Entry {
                node: Node::new(Self::variable(&name, self.attributes.clone())),
                output: 0,
            });
            let body = entry.node.body();
            if let (None, None, Some(initializer)) =
                (&body.operator, body.attributes.text("__init__"), default_initializer(kind, &input))
            {
                Symbol::from(entry.node.clone()).set_attribute("__init__", initializer)?;
            }
            self.inputs.push(entry);
        }
        Ok(())
    }
}

impl Symbol {
    /// `keys` has the name of each of `inputs`, unless they are given in order.
    pub fn compose(&self, name: Option<&str>, keys: Option<&[&str]>, inputs: &[&Self]) -> Result<()> {
        let Some(head) = self.outputs.first().map(|entry| &entry.node).filter(|node| node.body().operator.is_some())
        else {
            bail!("a variable cannot be composed")
        };
        let is_new = self.node().is_some() && head.body().inputs.is_empty();
        let count = Flow::subgraph_count(head.body().kind()).filter(|_| is_new).unwrap_or(0);
        let Some((subgraphs, inputs)) = inputs.split_at_checked(count) else {
            bail!("it needs {count} subgraphs first")
        };
        let takes_groups =
            is_new && keys.is_none() && head.body().operator.as_ref().is_some_and(|it| it.0.is_variadic());
        let wrong = inputs.iter().position(|input| input.outputs.len() != 1 && !takes_groups);
        wrong.map_or(Ok(()), |at| bail!("input {at} is a group of symbols, where a single one is needed"))?;
        let entries: Vec<_> = inputs.iter().flat_map(|input| input.outputs.clone()).collect();
        ensure!(entries.iter().all(|entry| !Arc::ptr_eq(&entry.node, head)), "a symbol cannot be its own input");
        if !is_new {
            self.replace_variables(keys, &entries)?;
        }
        head.change(|body| {
            name.filter(|name| !name.is_empty()).into_iter().for_each(|name| body.name = name.into());
            body.subgraphs.extend(subgraphs.iter().map(|&subgraph| subgraph.clone()));
            match (&body.operator, keys) {
                _ if !is_new => Ok(()),
                (Some((signature, operation)), Some(keys)) => {
                    let names = operation.input_names(signature);
                    if let Some(key) = keys.iter().find(|key| !names.iter().any(|name| name == *key)) {
                        bail!(
                            "{} (node {:?}) has no input {key:?}; its inputs are {names:?}",
                            signature.name,
                            body.name
                        )
                    }
                    body.connect(
                        names
                            .iter()
                            .map(|name| keys.iter().position(|key| key == name).map(|at| entries[at].clone()))
                            .collect(),
                    )
                }
                _ => body.connect(entries.into_iter().map(Some).collect()),
            }
        })
    }

    fn replace_variables(&self, keys: Option<&[&str]>, entries: &[Entry]) -> Result<()> {
        let graph = Graph::of(self);
        let mut replacements = vec![None; graph.nodes.len()];
        for (index, entry) in entries.iter().enumerate() {
            let is_meant =
                |&(order, &at): &(usize, &usize)| keys.map_or(order == index, |keys| keys[index] == graph.name(at));
            let places: Vec<_> = graph.variables.iter().enumerate().filter(is_meant).collect();
            ensure!(
                !places.is_empty(),
                "the symbol has no variable {}",
                keys.map_or(index.to_string(), |keys| format!("{:?}", keys[index]))
            );
            places.into_iter().for_each(|(_, &at)| replacements[at] = Some(entry));
        }
        let inner = Graph::of(&Self { outputs: entries.to_vec() });
        for placed in
            graph.nodes.iter().filter(|placed| placed.inputs.iter().any(|&[at, _]| replacements[at].is_some()))
        {
            ensure!(
                inner.nodes.iter().all(|it| !Arc::ptr_eq(&it.node, &placed.node)),
                "a symbol cannot be its own input"
            );
            placed.node.change(|body| {
                let pairs = body.inputs.iter_mut().zip(&placed.inputs);
                pairs.for_each(|(input, &[at, _])| replacements[at].into_iter().for_each(|new| *input = new.clone()));
                Ok(())
            })?;
        }
        Ok(())
    }
}
