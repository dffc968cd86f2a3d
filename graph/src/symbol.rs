//! Symbols: immutable graphs that are built by applying operators to other symbols.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_ops::{Error, Op, Result};

/// One or more outputs of a graph. Clones share the graph.
#[derive(Clone)]
pub struct Symbol {
    pub(crate) entries: Vec<Entry>,
}

/// One output of a node.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) node: Arc<Node>,
    pub(crate) output: usize,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) name: String,
    /// `None` for a variable.
    pub(crate) op: Option<Op>,
    /// MXNet's `__shape__`, `__lr_mult__` and the like, which are about the node and not for its operator.
    pub(crate) notes: BTreeMap<String, String>,
    pub(crate) inputs: Vec<Entry>,
}

/// Unlinks in a loop, because dropping a long chain by recursion would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(entry) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(entry.node) {
                orphans.append(&mut node.inputs);
            }
        }
    }
}

impl Node {
    pub(crate) fn variable(name: String) -> Self {
        Self { name, op: None, notes: BTreeMap::new(), inputs: Vec::new() }
    }

    /// An operator's node. Inputs that are left out become variables, named as MXNet names them.
    pub(crate) fn operator(name: &str, op: Op, mut inputs: Vec<Entry>) -> Result<Self> {
        let (needed, given, names) = (op.ports().input_count, inputs.len(), op.ports().inputs);
        let checked = op.check().and_then(|()| {
            ensure!(
                given == needed || (given < needed && needed == names.len()),
                "it takes {needed} inputs, not {given}"
            );
            Ok(())
        });
        checked.map_err(|error| error.in_operator(op.name(), &[]).in_node(name))?;
        let missing = names.iter().take(needed).skip(given);
        inputs.extend(missing.map(|input| Entry { node: Self::variable(format!("{name}_{input}")).into(), output: 0 }));
        Ok(Self { name: name.into(), op: Some(op), notes: BTreeMap::new(), inputs })
    }

    /// The outputs of a node like this one, with `op` on `inputs`. A variable, which has no operator, stays itself.
    pub(crate) fn rebuilt(self: &Arc<Self>, op: Option<Op>, inputs: Vec<Entry>) -> Result<Vec<Entry>> {
        let Some(op) = op else { return Ok(Symbol::of(self.clone()).entries) };
        let mut node = Self::operator(&self.name, op, inputs)?;
        node.notes.clone_from(&self.notes);
        Ok(Symbol::of(Arc::new(node)).entries)
    }

    pub(crate) fn output_count(&self) -> usize {
        self.op.as_ref().map_or(1, |op| op.ports().output_count)
    }
}

impl Entry {
    pub(crate) fn name(&self) -> String {
        match &self.node.op {
            Some(op) => format!("{}_{}", self.node.name, op.ports().output_name(self.output)),
            None => self.node.name.clone(),
        }
    }
}

impl Symbol {
    /// All the outputs of a node.
    pub(crate) fn of(node: Arc<Node>) -> Self {
        Self { entries: (0..node.output_count()).map(|output| Entry { node: node.clone(), output }).collect() }
    }

    /// An input, a weight or a state. Variables of one name are one variable.
    pub fn variable(name: impl Into<String>) -> Self {
        Self::of(Arc::new(Node::variable(name.into())))
    }

    /// Applies an operator to symbols of one output each.
    ///
    /// Weights and states that are left out become variables such as `{name}_weight`.
    pub fn apply(name: &str, op: impl Into<Op>, inputs: &[&Self]) -> Result<Self> {
        let entry = |input: &&Self| match &input.entries[..] {
            [entry] => Ok(entry.clone()),
            all => Err(Error::Invalid(format!("an input of node {name:?} has {} outputs; pick one", all.len()))),
        };
        Ok(Self::of(Arc::new(Node::operator(name, op.into(), inputs.iter().map(entry).collect::<Result<_>>()?)?)))
    }

    /// One symbol with the outputs of several.
    pub fn group<'a>(symbols: impl IntoIterator<Item = &'a Self>) -> Self {
        Self { entries: symbols.into_iter().flat_map(|symbol| symbol.entries.iter().cloned()).collect() }
    }

    /// Each output as a symbol of its own.
    pub fn outputs(&self) -> Vec<Self> {
        self.entries.iter().map(|entry| Self { entries: vec![entry.clone()] }).collect()
    }

    /// The output with this name from [`list_outputs`](Self::list_outputs). A node's own name gives its first output.
    pub fn output(&self, name: &str) -> Result<Self> {
        let entries = self.entries_named(name);
        ensure!(!entries.is_empty(), "the symbol has no output named {name:?}; layer() finds an inner one");
        ensure!(entries.len() == 1, "{} outputs are named {name:?}; pick one from outputs()", entries.len());
        Ok(Self { entries })
    }

    pub(crate) fn entries_named(&self, name: &str) -> Vec<Entry> {
        let named =
            |matches: &dyn Fn(&Entry) -> bool| self.entries.iter().filter(|entry| matches(entry)).cloned().collect();
        let entries: Vec<_> = named(&|entry| entry.name() == name);
        if entries.is_empty() { named(&|entry| entry.output == 0 && entry.node.name == name) } else { entries }
    }

    /// The names of the outputs.
    pub fn list_outputs(&self) -> Vec<String> {
        self.entries.iter().map(Entry::name).collect()
    }

    /// An attribute such as `__lr_mult__` or `__shape__` of the first output's node.
    pub fn attr(&self, key: &str) -> Option<&str> {
        self.entries.first()?.node.notes.get(key).map(String::as_str)
    }

    /// A copy of the symbol whose one node has an attribute more. Its key starts and ends with two underscores.
    pub fn with_attr(&self, key: &str, value: impl Into<String>) -> Result<Self> {
        ensure!(is_note(key), "attribute {key:?} must start and end with two underscores");
        let first =
            self.entries.first().filter(|first| self.entries.iter().all(|entry| Arc::ptr_eq(&entry.node, &first.node)));
        let mut node =
            Node::clone(&first.ok_or_else(|| Error::Invalid("a group cannot take an attribute".into()))?.node);
        node.notes.insert(key.into(), value.into());
        let node = Arc::new(node);
        Ok(Self {
            entries: self.entries.iter().map(|entry| Entry { node: node.clone(), output: entry.output }).collect(),
        })
    }
}

/// Whether an attribute is about its node, such as `__lr_mult__`, and not for the operator.
pub fn is_note(key: &str) -> bool {
    key.len() > 4 && key.starts_with("__") && key.ends_with("__")
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Symbol({})", self.list_outputs().join(", "))
    }
}
