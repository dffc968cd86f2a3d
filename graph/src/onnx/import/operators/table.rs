//! Finds an operator's import by its name.

use std::collections::HashMap;

use mxrs_ops::Result;

use crate::onnx::import::node::Node;
use crate::onnx::import::value::Value;

/// An error continues the node's name, as in "its mode must be one of…".
pub(super) type Import = dyn for<'a, 'g> Fn(&Node<'a, 'g>) -> Result<Vec<Value<'g>>> + Send + Sync;

pub(super) struct Entry {
    /// A node with any other is refused, since that could change what it computes.
    pub(super) attributes: &'static str,
    pub(super) import: Box<Import>,
}

#[derive(Default)]
pub(super) struct Table(HashMap<String, Entry>);

impl Table {
    pub(super) fn get(&self, op_type: &str) -> Option<&Entry> {
        self.0.get(op_type)
    }

    pub(super) fn many(
        &mut self,
        op_type: impl Into<String>,
        attributes: &'static str,
        import: impl for<'a, 'g> Fn(&Node<'a, 'g>) -> Result<Vec<Value<'g>>> + Send + Sync + 'static,
    ) {
        self.0.insert(op_type.into(), Entry { attributes, import: Box::new(import) });
    }

    /// An operator with one output.
    pub(super) fn one(
        &mut self,
        op_type: impl Into<String>,
        attributes: &'static str,
        import: impl for<'a, 'g> Fn(&Node<'a, 'g>) -> Result<Value<'g>> + Send + Sync + 'static,
    ) {
        self.many(op_type, attributes, move |n| Ok(vec![import(n)?]));
    }

    /// A formula that gets its first input widened, and whose result goes back to that one's data type.
    pub(super) fn formula(
        &mut self,
        op_type: &'static str,
        attributes: &'static str,
        formula: for<'a, 'g> fn(&Node<'a, 'g>, Value<'g>) -> Result<Value<'g>>,
    ) {
        self.one(op_type, attributes, move |n| formula(n, n.input(0)?.widened()?)?.cast(n.input(0)?.dtype()));
    }
}
