//! Samplers. They keep their distributions, and the runtime draws other numbers than mxrs would.

use mxrs_ops::op::Distribution;

use super::prelude::*;
use super::rejection::by_rejection;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::RandomUniform| uniform(n, op.low, op.high));
    forms.add(|n, op: &op::RandomNormal| normal(n, op.loc, op.scale));
    forms.add(|n, op: &op::Random| match (op.distribution, &op.parameters[..]) {
        (Distribution::Uniform, &[low, high]) => uniform(n, low, high),
        (Distribution::Normal, &[mean, scale]) => normal(n, mean, scale),
        (Distribution::Exponential, &[rate]) => Ok(exponential(n)? / rate),
        (other, numbers) => {
            let parameters = Vec::from_iter(numbers.iter().map(|&number| n.graph.numbers(&[number], &[], DType::F64)));
            by_rejection(other, &parameters, n.output_shape()?)
        }
    });
    forms.add(|n, op: &op::RandomInt| {
        let (low, high) = (op.low as i64, op.high as i64);
        ensure!(high.abs_diff(low) <= 1 << 32, "with so wide a range");
        let steps = (draw(n, "RandomUniformLike")? * high.abs_diff(low) as f64).cast(DType::I64);
        Ok(steps + n.graph.ints(&[low]).squeeze(0))
    });
    forms.add(sample);
    forms.add(multinomial);
    forms.add(|n, _: &op::Shuffle| {
        let count = n.len(0, 0);
        let keys = n.graph.numbers(&[0.0], &[], DType::F32).expand(count).map("RandomUniformLike");
        Ok(n.data().gather(0, keys.top(count, 0, true).1))
    });
}

fn uniform<'g>(n: &Node<'_, 'g>, low: f64, high: f64) -> Result<Value<'g>> {
    Ok(draw(n, "RandomUniformLike")?.set("low", low).set("high", high))
}

fn normal<'g>(n: &Node<'_, 'g>, mean: f64, scale: f64) -> Result<Value<'g>> {
    Ok(draw(n, "RandomNormalLike")?.set("mean", mean).set("scale", scale))
}

fn sample<'g>(n: &Node<'_, 'g>, op: &op::Sample) -> Result<Value<'g>> {
    match op.distribution {
        Distribution::Uniform => {
            let drawn = draw(n, "RandomUniformLike")?;
            let [low, high] = [0, 1].map(|input| parameter(n, input, drawn));
            Ok(low + drawn * (high - low))
        }
        Distribution::Normal => {
            let drawn = draw(n, "RandomNormalLike")?;
            Ok(parameter(n, 0, drawn) + drawn * parameter(n, 1, drawn))
        }
        Distribution::Exponential => exponential(n).map(|drawn| drawn / parameter(n, 0, drawn)),
        other => {
            let like = n.graph.numbers(&[0.0], &[], DType::F64);
            by_rejection(
                other,
                &Vec::from_iter((0..n.inputs.len()).map(|at| parameter(n, at, like))),
                n.output_shape()?,
            )
        }
    }
}

/// Floating-point numbers in the output's shape.
fn draw<'g>(n: &Node<'_, 'g>, op: &'static str) -> Result<Value<'g>> {
    let dtype = if matches!(n.output().dtype, DType::F16 | DType::F32) { DType::F32 } else { DType::F64 };
    Ok(n.graph.numbers(&[0.0], &[], dtype).expand(n.output_shape()?).map(op))
}

fn exponential<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    Ok((draw(n, "RandomUniformLike")?.map("Neg") + 1.0).map("Log").map("Neg"))
}

/// An input, in a form that broadcasts against what is drawn for each of its elements.
fn parameter<'g>(n: &Node<'_, 'g>, input: usize, drawn: Value<'g>) -> Value<'g> {
    n.inputs[input].cast(drawn.dtype).unsqueeze(n.rank(input)..n.output().shape.len() as i64)
}

fn multinomial<'g>(n: &Node<'_, 'g>, op: &op::SampleMultinomial) -> Result<Value<'g>> {
    let logs = n.data().wide().map("Log").map("Flatten").set("axis", n.rank(0) - 1);
    let count: i64 = ints(&op.shape).iter().product();
    let classes = logs.cast(DType::F32).map("Multinomial").set("sample_size", count).typed(DType::I32);
    n.several([n.fit(classes)?, n.fit(logs.op("GatherElements", &[classes]).set("axis", 1i64))?])
}
