//! What each of ONNX's operators is in mxrs's.

mod activation;
mod arithmetic;
mod attention;
mod control;
mod convolution;
mod dense;
mod dynamic;
mod index;
mod integer_layers;
mod levels;
mod loss;
mod norm;
mod pad;
mod pooling;
mod prelude;
mod quantize;
mod recurrent;
mod reduce;
mod resize;
mod sampling;
mod sequence;
mod shape;
mod signal;
mod source;
mod table;
mod window;

use mxrs_base::bail;
use mxrs_engine::fork::Lazy;
use mxrs_ops::Result;

use self::table::Table;
use super::node::Node;
use super::value::Value;

const FAMILIES: &[fn(&mut Table)] = &[
    activation::add,
    arithmetic::add,
    attention::add,
    control::add,
    convolution::add,
    dense::add,
    dynamic::add,
    index::add,
    integer_layers::add,
    loss::add,
    norm::add,
    pad::add,
    pooling::add,
    quantize::add,
    recurrent::add,
    reduce::add,
    resize::add,
    sampling::add,
    sequence::add,
    shape::add,
    signal::add,
    source::add,
];

static TABLE: Lazy<Table> = Lazy::new(|| {
    let mut table = Table::default();
    FAMILIES.iter().for_each(|add| add(&mut table));
    table
});

/// The attributes that are understood, with spaces between them. `None` if the operator is not.
pub(super) fn attributes_of(op_type: &str) -> Option<&'static str> {
    Some(TABLE.get(op_type)?.attributes)
}

pub(super) fn import<'g>(op_type: &str, node: Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let Some(entry) = TABLE.get(op_type) else { bail!("mxrs does not have this operator") };
    let outputs = (entry.import)(&node)?;
    if matches!(op_type, "Flatten" | "MaxPool" | "Reshape" | "Squeeze" | "Transpose" | "Unsqueeze") {
        levels::carry_through(node, outputs[0], &entry.import)?;
    }
    Ok(outputs)
}
