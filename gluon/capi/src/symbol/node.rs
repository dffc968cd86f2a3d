//! A symbol, and the nodes that it shares with others.

use std::sync::{Arc, Mutex};

use mxrs_base::{Error, Result};
use mxrs_engine::fork::lock;

use crate::attributes::Attributes;
use crate::operators::{Operation, Signature};

/// What a `SymbolHandle` points to.
#[derive(Clone)]
pub struct Symbol {
    pub outputs: Vec<Entry>,
}

/// One output of a node.
#[derive(Clone)]
pub struct Entry {
    pub node: Arc<Node>,
    pub output: usize,
}

/// A change to it shows in every symbol that it is part of.
pub struct Node(Mutex<Arc<Body>>);

#[derive(Clone)]
pub struct Body {
    pub name: String,
    /// `None` for a variable.
    pub operator: Option<(&'static Signature, Operation)>,
    pub attributes: Attributes,
    pub inputs: Vec<Entry>,
    /// Those of a loop or a branch.
    pub subgraphs: Vec<Symbol>,
}

impl Node {
    pub fn new(body: Body) -> Arc<Self> {
        Arc::new(Self(Mutex::new(body.into())))
    }

    pub fn body(&self) -> Arc<Body> {
        lock(&self.0).clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Body) -> Result<()>) -> Result<()> {
        // The old body stays alive until the lock is free, since dropping it may call the front end.
        let old = self.body();
        let mut new = Body::clone(&old);
        change(&mut new)?;
        *lock(&self.0) = new.into();
        Ok(())
    }
}

/// Unlinks in a loop, because dropping a long chain by recursion would overflow the stack.
impl Drop for Body {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(entry) = orphans.pop() {
            let body = Arc::into_inner(entry.node).and_then(|node| Arc::into_inner(node.0.into_inner().ok()?));
            orphans.extend(body.into_iter().flat_map(|mut body| std::mem::take(&mut body.inputs)));
        }
    }
}

impl Body {
    pub fn variable(name: &str, attributes: Attributes) -> Self {
        Self { name: name.into(), operator: None, attributes, inputs: Vec::new(), subgraphs: Vec::new() }
    }

    /// One without a name or inputs.
    pub fn operator(signature: &'static Signature, attributes: Attributes) -> Result<Self> {
        let operator = Some((signature, Operation::of_node(signature, &attributes)?));
        Ok(Self { name: String::new(), operator, attributes, inputs: Vec::new(), subgraphs: Vec::new() })
    }

    pub fn operation(&self) -> Option<&Operation> {
        self.operator.as_ref().map(|(_, operation)| operation)
    }

    /// Its operator's name, or `null` as files have it.
    pub fn kind(&self) -> &'static str {
        self.operator.as_ref().map_or("null", |(signature, _)| signature.name)
    }

    pub fn output_count(&self) -> usize {
        self.operation().map_or(1, Operation::output_count)
    }

    pub fn output_name(&self, output: usize) -> String {
        match self.operation().map(|operation| operation.output_name(output)) {
            Some(own) if self.name.is_empty() => own,
            Some(own) => format!("{}_{own}", self.name),
            None => self.name.clone(),
        }
    }
}

impl From<Arc<Node>> for Symbol {
    fn from(node: Arc<Node>) -> Self {
        Self { outputs: (0..node.body().output_count()).map(|output| Entry { node: node.clone(), output }).collect() }
    }
}

impl Symbol {
    pub fn variable(name: &str) -> Self {
        Node::new(Body::variable(name, Attributes::default())).into()
    }

    /// An operator that has yet to be [composed](Self::compose).
    pub fn operator(signature: &'static Signature, attributes: Attributes) -> Result<Self> {
        Ok(Node::new(Body::operator(signature, attributes)?).into())
    }

    /// The node that all its outputs come from, unless it is a group.
    pub fn node(&self) -> Option<&Arc<Node>> {
        let first = &self.outputs.first()?.node;
        self.outputs.iter().all(|entry| Arc::ptr_eq(&entry.node, first)).then_some(first)
    }

    pub fn output_names(&self) -> Vec<String> {
        self.outputs.iter().map(|entry| entry.node.body().output_name(entry.output)).collect()
    }

    /// The inputs of the nodes that give its outputs.
    pub fn children(&self) -> Self {
        let is_first =
            |at: &usize| !self.outputs[..*at].iter().any(|it| Arc::ptr_eq(&it.node, &self.outputs[*at].node));
        let inputs =
            (0..self.outputs.len()).filter(is_first).flat_map(|at| self.outputs[at].node.body().inputs.clone());
        Self { outputs: inputs.collect() }
    }

    pub fn set_attribute(&self, key: &str, text: &str) -> Result<()> {
        self.node().ok_or_else(|| Error::Invalid("a group of symbols cannot take an attribute".into()))?.change(
            |body| {
                match key {
                    "name" => body.name = text.into(),
                    _ => body.attributes.set(key, text),
                }
                if let Some((signature, operation)) =
                    body.operator.as_mut().filter(|(it, _)| it.attributes.contains(&key))
                {
                    let new = Operation::of_node(signature, &body.attributes)?;
                    let ports = |operation: &Operation| (operation.input_count(), operation.output_count());
                    mxrs_base::ensure!(
                        ports(&new) == ports(operation),
                        "{key} would change the inputs or outputs of a node"
                    );
                    *operation = new;
                }
                Ok(())
            },
        )
    }
}
