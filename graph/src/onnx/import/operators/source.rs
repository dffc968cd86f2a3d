//! Operators that make an array from nothing but settings.

use super::prelude::*;

pub(super) fn add(t: &mut Table) {
    t.one("Constant", "value value_float value_floats value_int value_ints", constant);
    t.one("ConstantOfShape", "value", |n| {
        let value = n.tensor("value")?.map_or_else(|| n.graph.scalar(0.0, DType::F32), |value| value.reshape(&[]))?;
        value.broadcast_to(&lengths(&n.input(0)?.ints()?)?)
    });
    t.one("Range", "stash_type", range);
    t.one("EyeLike", "dtype k", |n| {
        let (x, diagonal) = (n.input(0)?, n.graph.constant(&[n.int("k", 0)?], [])?);
        let [rows, columns] = x.lengths()?;
        let offsets = n.graph.count_up(columns, 0)?.sub(n.graph.count_up(rows, 1)?)?;
        offsets.binary(Arithmetic::Equal, diagonal)?.cast(n.dtype("dtype")?.unwrap_or(x.dtype()))
    });
    // A seed means something only to the runtime that the model was made for.
    for name in ["RandomNormal", "RandomNormalLike"] {
        t.one(name, "dtype mean scale seed shape", |n| {
            like(n)?.map(op::Random::like(op::Distribution::Normal, &[n.float("mean", 0.0)?, n.float("scale", 1.0)?]))
        });
    }
    for name in ["RandomUniform", "RandomUniformLike"] {
        t.one(name, "dtype high low seed shape", |n| uniform(like(n)?, n.float("low", 0.0)?, n.float("high", 1.0)?));
    }
    t.one("Bernoulli", "dtype seed", |n| {
        let chance = n.input(0)?.widened()?;
        uniform(chance, 0.0, 1.0)?
            .binary(Arithmetic::Lesser, chance)?
            .cast(n.dtype("dtype")?.unwrap_or(n.input(0)?.dtype()))
    });
    t.one("Multinomial", "dtype sample_size seed", |n| {
        n.input(0)?.lengths::<2>()?;
        let draw = op::SampleMultinomial::new().shape(vec![n.count("sample_size", 1)?]);
        n.input(0)?.map(op::Softmax::new())?.map(draw.dtype(n.dtype("dtype")?.unwrap_or(DType::I32)))
    });
}

fn constant<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    ensure!(n.attributes.len() == 1, "it must have one value");
    if let Some(tensor) = n.tensor("value")? {
        Ok(tensor)
    } else if let Some(floats) = n.floats("value_floats")? {
        n.graph.table(&[floats.len()], |at| floats[at])
    } else if let Some(ints) = n.ints("value_ints")? {
        n.graph.table(&[ints.len()], |at| ints[at])
    } else if let Some(int) = n.optional_int("value_int")? {
        n.graph.constant(&[int], [])
    } else {
        n.graph.scalar(n.float("value_float", 0.0)?, DType::F32)
    }
}

fn range<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    let [start, limit, step] = n.first()?;
    let count = if start.dtype().is_float() {
        ((limit.float()? - start.float()?) / step.float()?).ceil()
    } else {
        let (distance, step) = (i128::from(limit.int()?) - i128::from(start.int()?), i128::from(step.int()?));
        (distance + step - step.signum()).checked_div(step).map_or(f64::NAN, |count| count as f64)
    };
    ensure!(!count.is_nan() && step.float()? != 0.0, "its delta must not be zero, and all three must be numbers");
    let dtype = if start.dtype().is_float() { DType::F64 } else { DType::I64 };
    let steps = n.graph.count_up(length(count.max(0.0) as i64)?, 0)?.cast(dtype)?;
    steps.mul(step.reshape(&[])?.cast(dtype)?)?.add(start.reshape(&[])?.cast(dtype)?)?.cast(start.dtype())
}

/// An array with the shape and the data type that a sampler draws in.
fn like<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    match (n.optional(0), n.dtype("dtype")?) {
        (Some(x), dtype) => x.cast(dtype.unwrap_or(x.dtype())),
        (None, dtype) => {
            n.graph.full(&lengths(&required("shape", n.ints("shape")?)?)?, 0.0, dtype.unwrap_or(DType::F32))
        }
    }
}

fn uniform(like: Value<'_>, low: f64, high: f64) -> Result<Value<'_>> {
    like.map(op::Random::like(op::Distribution::Uniform, &[low, high]))
}
