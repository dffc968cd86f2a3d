//! Operators by the names that MXNet's files use.

use crate::attributes::{Unread, excerpt};
use crate::ensure;
use crate::error::{Error, Result};
use crate::op::*;
use crate::operator::Op;

type Parser = fn(&mut Unread<'_>) -> Result<Op>;

macro_rules! operators {
    ($($($name:literal)|+ => $parse:expr,)*) => {
        &[$($(($name, |unread| Ok($parse(unread)?.into())),)+)*]
    };
}

/// Each operator's name, and then its aliases. The element-wise families have tables of their own.
#[allow(clippy::redundant_closure_call)]
const OPERATORS: &[(&str, Parser)] = operators! {
    "Activation" => Activation::parse,
    "BatchNorm" | "BatchNorm_v1" | "CuDNNBatchNorm" => BatchNorm::parse,
    "BlockGrad" | "stop_gradient" => BlockGrad::parse,
    "broadcast_to" => BroadcastTo::parse,
    "Cast" | "cast" => Cast::parse,
    "clip" => Clip::parse,
    "Concat" | "concat" => Concat::parse,
    "Convolution" | "Convolution_v1" => Convolution::parse,
    "_copy" | "identity" => Identity::parse,
    "Dropout" => Dropout::parse,
    "Flatten" | "flatten" => Flatten::parse,
    "_full" => Full::parse,
    "FullyConnected" => FullyConnected::parse,
    "L2Normalization" => L2Normalization::parse,
    "LeakyReLU" => LeakyRelu::parse,
    "log_softmax" => |unread| Softmax::parse(unread).map(Softmax::log),
    "mean" => |unread| Reduce::parse(unread).map(Reduce::averaged),
    "_ones" => |unread| Full::parse_constant(unread, 1.0),
    "pick" | "choose_element_0index" => Pick::parse_with_axis,
    "Pooling" | "Pooling_v1" => Pooling::parse,
    "_random_normal" | "random_normal" | "normal" => RandomNormal::parse,
    "_random_uniform" | "random_uniform" | "uniform" => RandomUniform::parse,
    "Reshape" | "reshape" => Reshape::parse,
    "slice_axis" => SliceAxis::parse,
    "softmax" => Softmax::parse,
    "SoftmaxActivation" => SoftmaxActivation::parse,
    "SoftmaxOutput" | "Softmax" => SoftmaxOutput::parse,
    "sum" | "sum_axis" => Reduce::parse,
    "transpose" => Transpose::parse,
    "_zeros" => |unread| Full::parse_constant(unread, 0.0),
};

fn find(name: &str, unread: &mut Unread<'_>) -> Option<Result<Op>> {
    if let Some((_, parse)) = OPERATORS.iter().find(|(known, _)| *known == name) {
        return Some(parse(unread));
    }
    let plain = Unary::named(name).map(Op::from).or_else(|| Binary::named(name).map(Op::from));
    plain.map(Ok).or_else(|| Some(Scalar::parse(ScalarKind::named(name)?, unread).map(Op::from)))
}

impl Op {
    /// The operator that MXNet calls `name`, with attributes as its files spell them.
    pub fn parse<'a>(name: &str, attributes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        let mut unread = Unread(attributes.into_iter().collect());
        let parsed = find(name, &mut unread).ok_or_else(|| Error::UnknownOperators(vec![name.into()]))?;
        let checked = parsed.and_then(|op| {
            let unknown: Vec<_> = unread.0.iter().map(|(key, _)| excerpt(key)).collect();
            ensure!(unknown.is_empty(), "it has no attribute {}", unknown.join(" or "));
            op.check()?;
            Ok(op)
        });
        checked.map_err(|error| error.in_operator(name, &[]))
    }
}
