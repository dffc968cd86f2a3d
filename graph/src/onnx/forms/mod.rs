//! What each of MXNet's operators is in ONNX. Each family has a table by [name](mxrs_ops::Op::name).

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
mod sequence;
mod shape;
mod source;
mod unrolled_lstm;

use super::node::Form;

const FAMILIES: &[fn(&str) -> Option<Form>] = &[
    activation::form,
    arithmetic::form,
    detection::form,
    functions::form,
    image::form,
    index::form,
    layer::form,
    norm::form,
    numpy::form,
    order::form,
    pooling::form,
    product::form,
    random::form,
    reduce::form,
    regions::form,
    sequence::form,
    shape::form,
    source::form,
];

pub(super) fn of(operator: &str) -> Option<Form> {
    FAMILIES.iter().find_map(|family| family(operator))
}
