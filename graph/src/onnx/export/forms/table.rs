//! Finds an operator's form by its type.

use mxrs_ops::Result;
use mxrs_ops::operator::Operator;

use crate::onnx::export::graph::Value;
use crate::onnx::export::node::Node;

/// Adds the nodes that stand for an operator. Its result is cast to the operator's data type afterwards.
///
/// An error continues the operator's name, as in "with mode=always". It is empty if there is no form at all.
type Form<T> = for<'a, 'g> fn(&Node<'a, 'g>, &T) -> Result<Value<'g>>;
type AnyForm = dyn for<'a, 'g> Fn(&Node<'a, 'g>) -> Option<Result<Value<'g>>> + Send + Sync;

#[derive(Default)]
pub(super) struct Forms(Vec<Box<AnyForm>>);

impl Forms {
    pub(super) fn add<T: Operator>(&mut self, form: Form<T>) {
        self.0.push(Box::new(move |node| Some(form(node, node.op.downcast()?))));
    }

    pub(super) fn apply<'g>(&self, node: &Node<'_, 'g>) -> Option<Result<Value<'g>>> {
        self.0.iter().find_map(|form| form(node))
    }
}
