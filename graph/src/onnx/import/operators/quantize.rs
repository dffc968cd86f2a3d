//! The operators of a quantised model that are no layers: the standard's, and those that ONNX Runtime's tools write.

use super::levels::Scaling;
use super::prelude::*;
use super::{activation, pooling};

pub(super) fn add(t: &mut Table) {
    for domain in ["", MICROSOFT] {
        t.one(format!("{domain}QuantizeLinear"), "axis block_size output_dtype precision saturate", |n| {
            ensure!(
                n.dtype("precision")?.is_none_or(|it| n.input(1).is_ok_and(|scale| scale.dtype() == it)),
                "mxrs has it only with the scale's precision"
            );
            let dtype = n.optional(2).map(Value::dtype).or(n.dtype("output_dtype")?).unwrap_or(DType::U8);
            scaling(n)?.quantize(n.input(0)?, dtype)
        });
        t.one(format!("{domain}DequantizeLinear"), "axis block_size output_dtype", |n| {
            let floats = scaling(n)?.dequantize(n.input(0)?)?;
            floats.cast(n.dtype("output_dtype")?.unwrap_or(floats.dtype()))
        });
    }
    t.many("DynamicQuantizeLinear", "", spanning);

    for (name, kind) in [("QLinearAdd", Arithmetic::Add), ("QLinearMul", Arithmetic::Mul)] {
        t.one(format!("{MICROSOFT}{name}"), "", move |n| requantized(n, 6, floats(n, 0)?.binary(kind, floats(n, 3)?)?));
    }
    let mut function =
        |name: &str, attributes, function: for<'a, 'g> fn(&Node<'a, 'g>, Value<'g>) -> Result<Value<'g>>| {
            t.one(format!("{MICROSOFT}QLinear{name}"), attributes, move |n| {
                ensure!(!n.flag("channels_last", false)?, "mxrs has it only with the channels first");
                requantized(n, 3, function(n, floats(n, 0)?)?)
            });
        };
    function("Sigmoid", "", |_, x| x.map(Unary::Sigmoid));
    function("LeakyRelu", "alpha", activation::leaky_relu);
    function("GlobalAveragePool", "channels_last", |_, x| pooling::global(x, op::PoolType::Avg));
    function(
        "AveragePool",
        "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
        pooling::average,
    );
    function("Softmax", "axis opset", |n, x| {
        let axis = x.axis(n.int("axis", -1)?)?;
        ensure!(n.int("opset", 13)? >= 13 || axis + 1 == x.rank(), "mxrs has it only along one axis");
        x.map(op::Softmax::new().axis(axis as isize))
    });
    t.one(format!("{MICROSOFT}QLinearConcat"), "axis", |n| {
        let parts: Vec<_> = (2..n.inputs.len().max(3)).step_by(3).map(|at| floats(n, at)).collect::<Result<_>>()?;
        let joined = n.graph.concat(&parts, parts[0].axis(required("axis", n.optional_int("axis")?)?)?)?;
        Scaling::of(n, 0, 1)?.quantize(joined, n.input(1)?.dtype())
    });
}

fn scaling<'g>(n: &Node<'_, 'g>) -> Result<Scaling<'g>> {
    Ok(Scaling { block: length(n.int("block_size", 0)?)?, ..Scaling::of(n, 1, n.int("axis", 1)?)? })
}

/// What the input `at` stands for, by the two after it.
pub(super) fn floats<'g>(n: &Node<'_, 'g>, at: usize) -> Result<Value<'g>> {
    Scaling::of(n, at + 1, 1)?.dequantize(n.input(at)?)
}

/// By the scale at the input `at`, and the zero point after it.
pub(super) fn requantized<'g>(n: &Node<'_, 'g>, at: usize, floats: Value<'g>) -> Result<Value<'g>> {
    Scaling::of(n, at, 1)?.quantize(floats, n.optional(at + 1).unwrap_or(n.input(0)?).dtype())
}

fn spanning<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let x = n.input(0)?;
    let end = |op: op::Reduce, with_zero| x.reduce(op, 0..x.rank())?.reshape(&[])?.binary(with_zero, 0.0);
    let (low, high) = (end(op::Reduce::min(), Arithmetic::Minimum)?, end(op::Reduce::max(), Arithmetic::Maximum)?);
    let scale = high.is(Arithmetic::NotEqual, low)?.choose(high.sub(low)?.div(255.0)?, 1.0)?;
    let zero =
        low.div(scale)?.map(Unary::Negative)?.numpy("_npi_around", &[], &[])?.clip(0.0, 255.0)?.cast(DType::U8)?;
    let levels = Scaling { scale, zero: Some(zero), axis: 0, block: 0 }.quantize(x, DType::U8)?;
    // All its readers share one rounding.
    let floats = x.map(op::RoundToInt8::new().axis(0)).ok();
    Ok(vec![
        levels.hinting(floats.map(|it| Hint::Spanning { floats: it.id, scale: scale.id, zero: zero.id })),
        scale,
        zero,
    ])
}
