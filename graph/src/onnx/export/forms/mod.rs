//! What each of MXNet's operators is in ONNX.

mod activation;
mod arithmetic;
mod boxes;
mod detection;
mod functions;
mod image;
mod index;
mod layer;
mod norm;
mod numpy;
mod order;
mod pooling;
mod prelude;
mod product;
mod random;
mod reduce;
mod regions;
mod rejection;
mod sequence;
mod shape;
mod source;
mod table;
mod unrolled_lstm;

use mxrs_engine::fork::Lazy;
use mxrs_ops::{Error, Result};

use self::table::Forms;
use super::graph::Value;
use super::node::Node;

const FAMILIES: &[fn(&mut Forms)] = &[
    activation::add,
    arithmetic::add,
    detection::add,
    functions::add,
    image::add,
    index::add,
    layer::add,
    norm::add,
    numpy::add,
    order::add,
    pooling::add,
    product::add,
    random::add,
    reduce::add,
    regions::add,
    sequence::add,
    shape::add,
    source::add,
];

/// Every output of a node. An error continues the operator's name, and is empty if it has no form at all.
pub(super) fn translate<'g>(node: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    static FORMS: Lazy<Forms> = Lazy::new(|| {
        let mut forms = Forms::default();
        FAMILIES.iter().for_each(|add| add(&mut forms));
        forms
    });
    node.finish(FORMS.apply(node).unwrap_or(Err(Error::Invalid(String::new())))?)
}
