//! Products of matrices. Those with stored weights become dense layers, which a plan packs.

use super::levels::int8_weights;
use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("MatMul", "", |n| matmul(n.input(0)?, n.input(1)?));
    t.one("Gemm", "alpha beta transA transB", |n| gemm(n, n.input(0)?, n.input(1)?, n.optional(2)));
    t.one("Einsum", "equation", |n| {
        let (inputs, equation) = (n.all()?, required("equation", n.text("equation")?)?);
        let attributes = [("subscripts", equation), ("num_args", &inputs.len().to_string())];
        inputs[0].numpy("_npi_einsum", &attributes, &inputs[1..])
    });
    t.one("Det", "", |n| {
        let x = n.input(0)?;
        x.numpy("_linalg_det", &[], &[])?.reshape(&x.shape()[..x.axis(-2)?])
    });
}

pub(super) fn layer(units: usize) -> op::FullyConnected {
    op::FullyConnected::new(units).no_bias(true).flatten(false)
}

fn is_layer(x: Value<'_>, weight: Value<'_>) -> bool {
    let are_plain = x.dtype().is_float() && x.rank() > 1 && x.size() > 0 && weight.size() > 0;
    are_plain && weight.rank() == 2 && weight.is_fixed()
}

pub(super) fn matmul<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    ensure!(a.dtype() == b.dtype(), "its inputs must have one data type, not {} and {}", a.dtype(), b.dtype());
    if !is_layer(a, b) {
        return a.matmul(b);
    }
    let weight = int8_weights(b.transpose(&[1, 0])?)?;
    a.op(layer(weight.shape()[0]), &[weight])
}

/// The dense layer that gave `product`, with `bias` added in it, if that is what they are.
pub(super) fn with_bias<'g>(product: Value<'g>, bias: Value<'g>) -> Option<Result<Value<'g>>> {
    let (op, inputs) = product.producer()?;
    let dense = op.downcast::<op::FullyConnected>().filter(|dense| dense.no_bias)?;
    let is_row = bias.size() == dense.num_hidden && bias.shape().last() == Some(&dense.num_hidden);
    let fits = is_row && bias.is_fixed() && bias.rank() <= product.rank() && bias.dtype() == product.dtype();
    fits.then(|| inputs[0].op(dense.clone().no_bias(false), &[inputs[1], bias.flattened()?]))
}

pub(super) fn gemm<'g>(n: &Node<'_, 'g>, a: Value<'g>, b: Value<'g>, c: Option<Value<'g>>) -> Result<Value<'g>> {
    b.lengths::<2>()?;
    let transposed = |x: Value<'g>, name: &str| match n.flag(name, false)? && x.rank() > 1 {
        true => x.move_axis(x.rank() - 1, x.rank() - 2),
        false => Ok(x),
    };
    let (alpha, beta) = (n.float("alpha", 1.0)?, n.float("beta", 1.0)?);
    ensure!(a.dtype().is_float() || (alpha.fract(), beta.fract()) == (0.0, 0.0), "it scales integers by fractions");
    let product = matmul(transposed(a, "transA")?, transposed(b, "transB")?)?.scale(alpha)?;
    let Some(c) = c.filter(|_| beta != 0.0).map(|c| c.scale(beta)).transpose()? else { return Ok(product) };
    let sum = with_bias(product, c).unwrap_or_else(|| product.add(c))?;
    ensure!(sum.shape() == product.shape(), "shape {} does not broadcast to {}", c.shape(), product.shape());
    Ok(sum)
}
