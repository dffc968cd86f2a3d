//! Convolutions and products that take integers.

use super::convolution::{self, convolve};
use super::dense::{self, gemm, matmul};
use super::levels::{Scaling, scaled};
use super::prelude::*;
use super::quantize::{floats, requantized};
use super::window::{each, image_of, sliding};

pub(super) fn add(t: &mut Table) {
    t.one("QLinearConv", convolution::ATTRIBUTES, |n| {
        let weight = Scaling::of(n, 4, 0)?.dequantize(n.input(3)?)?;
        requantized(n, 6, convolve(n, floats(n, 0)?, weight, bias(n, 8)?)?)
    });
    t.one("QLinearMatMul", "", |n| {
        let (a, b) = (Scaling::of(n, 1, -2)?, Scaling::of(n, 4, -1)?);
        let [a, b] =
            [(a, 0), (b, 3)].map(|(it, at)| Scaling { scale: it.scale.widened()?, ..it }.dequantize(n.input(at)?));
        let y = Scaling::of(n, 6, -2)?;
        Scaling { scale: y.scale.widened()?, ..y }.quantize(matmul(a?, b?)?, n.input(7)?.dtype())
    });
    t.one(format!("{MICROSOFT}QGemm"), "alpha transA transB", |n| {
        let weight = Scaling::of(n, 4, i64::from(!n.flag("transB", false)?))?.dequantize(n.input(3)?)?;
        let bias = bias(n, 6)?.map(|bias| bias.scale(n.float("alpha", 1.0)?)).transpose()?;
        let y = gemm(n, floats(n, 0)?, weight, bias)?;
        if n.optional(7).is_some() { requantized(n, 7, y) } else { Ok(y) }
    });
    // float64 holds their sums exactly.
    t.one("MatMulInteger", "", |n| {
        let ([a, b], [of_a, of_b]) = (n.first()?, zero_points(n, [-2, -1])?);
        let sums = of_a.centred(a, DType::F64)?.matmul(of_b.centred(b, DType::F64)?)?.cast(DType::I32)?;
        let levels =
            of_b.signed(b).filter(|_| b.rank() == 2 && a.rank() > 1).map(|b| b.transpose(&[1, 0])).transpose()?;
        Ok(sums.hinting(levels.and_then(|levels| hint(n, dense::layer(levels.shape()[0]).into(), levels))))
    });
    t.one("ConvInteger", convolution::ATTRIBUTES, |n| {
        let ([x, weight], [of_x, of_weight]) = (n.first()?, zero_points(n, [1, 0])?);
        let sums = convolve(n, of_x.centred(x, DType::F64)?, of_weight.centred(weight, DType::F64)?, None)?;
        let windows = sliding(n, x, &image_of(weight)?)?;
        let layer = convolution::layer(n, &windows, weight.shape()[0])?.pad(each(&windows, |it| it.pads[0]));
        let levels = of_weight.signed(weight).filter(|_| windows.iter().all(|it| it.pads[0] == it.pads[1]));
        Ok(sums.cast(DType::I32)?.hinting(levels.and_then(|levels| hint(n, layer.into(), levels))))
    });
}

/// The integers at the input `at`, times the data's scale and the weights'.
fn bias<'g>(n: &Node<'_, 'g>, at: usize) -> Result<Option<Value<'g>>> {
    let scale = n.input(1)?.flattened()?.mul(n.input(4)?.flattened()?)?;
    n.optional(at).map(|bias| bias.cast(scale.dtype())?.mul(scale)).transpose()
}

fn zero_points<'g>(n: &Node<'_, 'g>, axes: [i64; 2]) -> Result<[Scaling<'g>; 2]> {
    let scale = n.graph.scalar(1.0, DType::F32)?;
    Ok([0, 1].map(|at| Scaling { scale, zero: n.optional(2 + at), axis: axes[at], block: 0 }))
}

/// For a layer whose data has been quantised as the model runs.
fn hint(n: &Node<'_, '_>, layer: Op, levels: Value<'_>) -> Option<Hint> {
    let Hint::Spanning { floats, scale, zero } = n.optional(0)?.hint()? else { return None };
    (n.optional(2)?.id == zero).then_some(Hint::Sums { layer, floats, scale, levels: levels.id })
}

/// Such a layer's sums times both scales, as that layer on the rounded floats, if that is what they are.
pub(super) fn scaled_sums<'g>(sums: Value<'g>, factor: Value<'g>) -> Option<Result<Value<'g>>> {
    let Hint::Sums { layer, floats, scale, levels } = sums.hint().filter(|_| sums.dtype() == DType::F32)? else {
        return None;
    };
    let (g, (op, inputs)) = (sums.graph, factor.producer()?);
    let of_weights = match (op.downcast::<op::Scalar>(), op.downcast::<op::Binary>(), &inputs[..]) {
        (Some(by), _, [own]) if by.kind == op::ScalarKind::Mul && own.id == scale => {
            g.scalar(by.scalar, DType::F32).ok()?
        }
        (_, Some(both), &[own, other] | &[other, own]) if both.kind == Arithmetic::Mul && own.id == scale => other,
        _ => return None,
    };
    // There is one scale, or one for each filter.
    let after_filters = if layer.is::<op::Convolution>() { sums.rank() - 2 } else { 0 };
    let is_by_filter = of_weights.len(-1 - after_filters as i64).is_ok_and(|len| len == of_weights.size());
    let fits = of_weights.is_fixed() && of_weights.rank() <= sums.rank() && (of_weights.size() == 1 || is_by_filter);
    fits.then(|| g.value(floats).op(layer, &[scaled(g.value(levels), of_weights)?]))
}
