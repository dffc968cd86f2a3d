use std::f64::consts::FRAC_2_PI;

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("Relu", "", |n| n.input(0)?.map(Unary::Relu));
    t.one("Softplus", "", |n| n.input(0)?.map(op::Activation::new(op::ActType::SoftRelu)));
    t.formula("Mish", "", |_, x| x.numpy("mish", &[], &[]));
    t.one("LeakyRelu", "alpha", |n| leaky_relu(n, n.input(0)?));
    t.one("Elu", "alpha", |n| elu(n.input(0)?, n.float("alpha", 1.0)?));
    t.formula("Selu", "alpha gamma", |n, x| elu(x, n.float("alpha", 1.673_263_2)?)?.mul(n.float("gamma", 1.050_701)?));
    t.formula("Celu", "alpha", |n, x| {
        let alpha = n.float("alpha", 1.0)?;
        let below = x.div(alpha)?.map(Unary::Expm1)?.mul(alpha)?.binary(Arithmetic::Minimum, 0.0)?;
        x.map(Unary::Relu)?.add(below)
    });
    t.formula("HardSigmoid", "alpha beta", |n, x| {
        x.mul(n.float("alpha", 0.2)?)?.add(n.float("beta", 0.5)?)?.clip(0.0, 1.0)
    });
    t.formula("HardSwish", "", |_, x| x.mul(x.div(6.0)?.add(0.5)?.clip(0.0, 1.0)?));
    t.formula("Swish", "alpha", swish);
    t.formula("SwiGLU", "alpha", |n, x| swish(n, x)?.mul(n.input(1)?.widened()?));
    t.formula("Gelu", "approximate", gelu);
    t.formula("GeGLU", "approximate", |n, x| gelu(n, x)?.mul(n.input(1)?.widened()?));
    t.one(format!("{MICROSOFT}Gelu"), "", |n| gelu(n, n.input(0)?));
    t.one("ThresholdedRelu", "alpha", |n| {
        let x = n.input(0)?;
        x.is(Arithmetic::Greater, n.float("alpha", 1.0)?)?.choose(x, 0.0)
    });
    t.formula("Shrink", "bias lambd", |n, x| {
        let x = x.cast(if x.dtype().is_float() { x.dtype() } else { DType::F64 })?;
        let (bias, lambda) = (n.float("bias", 0.0)?, n.float("lambd", 0.5)?);
        let above = x.is(Arithmetic::Greater, lambda)?.choose(x.sub(bias)?, 0.0)?;
        x.is(Arithmetic::Lesser, -lambda)?.choose(x.add(bias)?, above)
    });
    t.one("PRelu", "", prelu);
    t.one("Clip", "min max", clip);
    t.one("Softmax", "axis", |n| along_rows(n, |x, axis| x.map(op::Softmax::new().axis(axis as isize))));
    t.one("LogSoftmax", "axis", |n| along_rows(n, |x, axis| x.map(op::Softmax::new().axis(axis as isize).log())));
    t.one("Hardmax", "axis", |n| {
        along_rows(n, |x, axis| {
            let best = x.numpy("_npi_argmax", &[("axis", &axis.to_string()), ("keepdims", "True")], &[])?;
            best.binary(Arithmetic::Equal, n.graph.count_up(x.shape()[axis], x.rank() - axis - 1)?)?.cast(x.dtype())
        })
    });
    t.many("Dropout", "ratio seed", dropout);
}

pub(super) fn leaky_relu<'g>(n: &Node<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    x.map(op::LeakyRelu::new().slope(n.float("alpha", 0.01)?))
}

fn elu(x: Value<'_>, alpha: f64) -> Result<Value<'_>> {
    x.map(op::LeakyRelu::new().act_type(op::LeakyType::Elu).slope(alpha))
}

fn swish<'g>(n: &Node<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    x.mul(x.scale(n.float("alpha", 1.0)?)?.map(Unary::Sigmoid)?)
}

fn gelu<'g>(n: &Node<'_, 'g>, x: Value<'g>) -> Result<Value<'g>> {
    if n.word("approximate", &["none", "tanh"])? == "none" {
        return x.map(op::LeakyRelu::new().act_type(op::LeakyType::Gelu));
    }
    let inner = x.add(x.binary(Arithmetic::Power, 3.0)?.mul(0.044715)?)?.mul(FRAC_2_PI.sqrt())?;
    x.mul(0.5)?.mul(inner.map(Unary::Tanh)?.add(1.0)?)
}

fn prelu<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [x, slope] = n.first()?;
    let is_by_channel = x.rank() > 1
        && slope.rank() <= x.rank()
        && slope.len(1 - x.rank() as i64).is_ok_and(|len| len == slope.size() && len == x.shape()[1]);
    if is_by_channel && x.dtype().is_float() {
        return x.op(op::LeakyRelu::new().act_type(op::LeakyType::Prelu), &[slope.flattened()?]);
    }
    x.is(Arithmetic::Lesser, 0.0)?.choose(x.mul(slope)?, x)
}

fn clip<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let x = n.input(0)?;
    let bound = |name: &str, input: usize| match n.optional_float(name)? {
        Some(bound) => n.graph.scalar(bound, x.dtype()).map(Some),
        None => Ok(n.optional(input)),
    };
    let (low, high) = (bound("min", 1)?, bound("max", 2)?);
    let number = |bound: Option<Value<'_>>, otherwise: f64| bound.map_or(Some(otherwise), Value::number);
    if let (Some(low), Some(high)) = (number(low, f64::NEG_INFINITY), number(high, f64::INFINITY))
        && low <= high
        && x.dtype().is_float()
    {
        return x.clip(low, high);
    }
    let x = low.map_or(Ok(x), |low| x.binary(Arithmetic::Maximum, low.reshape(&[])?))?;
    high.map_or(Ok(x), |high| x.binary(Arithmetic::Minimum, high.reshape(&[])?))
}

/// Before opset 13, a row is everything from the axis on.
fn along_rows<'g>(n: &Node<'_, 'g>, apply: impl Fn(Value<'g>, usize) -> Result<Value<'g>>) -> Result<Value<'g>> {
    let x = n.input(0)?;
    let (shape, axis) = (x.shape(), x.axis(n.int("axis", if n.opset < 13 { 1 } else { -1 })?)?);
    if x.size() == 0 {
        return Ok(x);
    } else if n.opset >= 13 || axis + 1 == x.rank() {
        return apply(x, axis);
    }
    apply(x.reshape(&[&shape[..axis], &[Shape::from(&shape[axis..]).size()]].concat())?, axis)?.reshape(&shape)
}

/// A model that was exported for inference drops nothing.
fn dropout<'g>(n: &Node<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let (x, is_training) = (n.input(0)?, n.optional(2).map(Value::int).transpose()?.is_some_and(|it| it != 0));
    let drops = is_training && n.optional(1).map_or(Ok(0.5), Value::float)? != 0.0;
    ensure!(!drops, "it drops at random, as in training; export the model for inference");
    Ok(vec![x, n.graph.full(&x.shape(), 1.0, if n.opset < 10 { x.dtype() } else { DType::Bool })?])
}
