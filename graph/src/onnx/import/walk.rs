//! Goes through a model's nodes, and into its functions and inner graphs.

use std::cell::RefCell;
use std::collections::HashMap;

use mxrs_base::{bail, ensure};
use mxrs_ops::Result;

use super::graph::Graph;
use super::model::{self, Attribute, Body};
use super::node::{Attributes, Node};
use super::operators;
use super::read::DEEPEST_NESTING;
use super::refusals::Refusals;
use super::value::Value;

/// What a name stands for.
#[derive(Clone, Copy)]
enum Named<'g> {
    Value(Value<'g>),
    /// An input that a node or a function's caller does not give.
    LeftOut,
    /// The output of a node that has been refused.
    Refused,
}

/// What a graph's nodes can name.
struct Scope<'a, 'g> {
    values: RefCell<HashMap<&'g str, Named<'g>>>,
    outer: Option<&'a Scope<'a, 'g>>,
    /// Those that the function around it was called with.
    attributes: &'a Attributes<'g>,
    opset: i64,
    depth: usize,
}

impl<'g> Scope<'_, 'g> {
    fn get(&self, name: &str) -> Result<Named<'g>> {
        match (self.values.borrow().get(name), self.outer) {
            _ if name.is_empty() => Ok(Named::LeftOut),
            (Some(&value), _) => Ok(value),
            (None, Some(outer)) => outer.get(name),
            (None, None) => bail!("it reads {name:?}, which nothing before it gives"),
        }
    }

    fn set(&self, name: &'g str, value: Named<'g>) -> Result<()> {
        let is_new = name.is_empty() || self.values.borrow_mut().insert(name, value).is_none();
        ensure!(is_new, "two values are named {name:?}");
        Ok(())
    }

    fn bind(&self, body: &'g Body, inputs: impl Iterator<Item = Option<Value<'g>>>) -> Result<()> {
        let mut pairs = body.inputs.iter().zip(inputs.chain(std::iter::repeat(None)));
        pairs.try_for_each(|(name, input)| self.set(name, input.map_or(Named::LeftOut, Named::Value)))
    }
}

/// The outputs of the model's own graph. An error lists every node that is refused, but for those that read one.
pub(super) fn walk<'g>(graph: &'g Graph<'g>, inputs: &[Value<'g>]) -> Result<Vec<Value<'g>>> {
    let (model, attributes) = (graph.model, &Attributes::new());
    let scope = Scope { values: RefCell::default(), outer: None, attributes, opset: model.opset, depth: 0 };
    scope.bind(&model.body, inputs.iter().copied().map(Some))?;
    body(graph, &model.body, &scope)
}

fn body<'g>(graph: &'g Graph<'g>, body: &'g Body, scope: &Scope<'_, 'g>) -> Result<Vec<Value<'g>>> {
    ensure!(scope.depth <= DEEPEST_NESTING, "graphs and functions lie more than {DEEPEST_NESTING} deep");
    graph.spend(1 + body.initializers.len() + body.nodes.len())?;
    for (name, at) in &body.initializers {
        let kept = graph.value(graph.stored(*at)?);
        let value = if graph.model.tensors[*at].is_transposed { kept.transpose(&[1, 0])? } else { kept };
        scope.set(name, Named::Value(value))?;
    }
    let mut refusals = Refusals::default();
    for node in &body.nodes {
        let outputs = match import(graph, node, scope) {
            Err(error) if graph.is_spent() => return Err(error),
            Err(error) => {
                refusals.add(&node.op_type, &node.name, error.without_operator());
                // The caller names only itself, however many calls below it have failed.
                if scope.depth > 0 {
                    break;
                }
                None
            }
            Ok(outputs) => outputs,
        };
        for (at, name) in node.outputs.iter().enumerate() {
            scope.set(
                name,
                outputs.as_ref().and_then(|all| all.get(at).copied()).map_or(Named::Refused, Named::Value),
            )?;
        }
    }
    refusals.into_result()?;
    let output = |name: &String| match scope.get(name) {
        Ok(Named::Value(output)) => Ok(output),
        _ => bail!("nothing gives the output {name:?}"),
    };
    body.outputs.iter().map(output).collect()
}

/// `None` if it reads a node that has been refused.
fn import<'g>(graph: &'g Graph<'g>, node: &'g model::Node, scope: &Scope<'_, 'g>) -> Result<Option<Vec<Value<'g>>>> {
    let mut inputs = Vec::new();
    for name in &node.inputs {
        inputs.push(match scope.get(name)? {
            Named::Value(input) => Some(input),
            Named::LeftOut => None,
            Named::Refused => return Ok(None),
        });
    }
    let resolved = |(name, attribute): (&'g String, &'g Attribute)| match attribute {
        Attribute::Reference(outer) => Some((name.as_str(), *scope.attributes.get(outer.as_str())?)),
        plain => Some((name.as_str(), plain)),
    };
    let attributes: Attributes<'g> = node.attributes.iter().filter_map(resolved).collect();
    let (first, depth) = (graph.begin_node(&node.name), scope.depth + 1);
    let outputs = if let Some(function) = graph.model.functions.get(&node.op_type) {
        let defaults = function.defaults.iter().map(|(name, attribute)| (name.as_str(), attribute));
        let attributes = &defaults.chain(attributes).collect();
        let inner = Scope { values: RefCell::default(), outer: None, attributes, opset: function.opset, depth };
        inner.bind(&function.body, inputs.into_iter())?;
        body(graph, &function.body, &inner)?
    } else {
        let inline = &|inner: &'g Body, inputs: &[Value<'g>]| {
            let (needed, given) = (inner.inputs.len(), inputs.len());
            ensure!(needed == given, "its graph takes {needed} inputs, and gets {given}");
            let scope = Scope { values: RefCell::default(), outer: Some(scope), depth, ..*scope };
            scope.bind(inner, inputs.iter().copied().map(Some))?;
            body(graph, inner, &scope)
        };
        let opset = scope.opset;
        operators::import(&node.op_type, Node { graph, opset, inputs, attributes, outputs: &node.outputs, inline })?
    };
    if let Some(name) = node.outputs.iter().skip(outputs.len()).find(|name| !name.is_empty()) {
        bail!("mxrs does not compute its output {name:?}");
    }
    outputs.iter().filter(|output| output.id >= first).for_each(|output| graph.mark_result(output.id));
    Ok(Some(outputs))
}
