//! Operators that read no elements: their output follows from attributes and shapes.

use mxrs_ops::Array;
use mxrs_storage::Context;

use super::prelude::*;

pub(super) fn add(forms: &mut Forms) {
    forms.add(|n, op: &op::Full| filled(n, op.value));
    forms.add(|n, op: &op::Like| filled(n, if matches!(op, op::Like::Ones) { 1.0 } else { 0.0 }));
    forms.add(|n, _: &op::Arange| computed(n));
    forms.add(|n, _: &op::Linspace| computed(n));
    forms.add(|n, _: &op::Eye| computed(n));
    forms.add(|n, _: &op::MultiBoxPrior| computed(n));
    forms.add(|n, op: &op::ArangeLike| {
        let count = n.output_shape()?.reduce("ReduceProd", [0]);
        let steps = (count.count_up() / (op.repeat as i64) as f64).cast(DType::F64);
        n.fit(steps * op.step + op.start)
    });
    forms.add(|n, op: &op::Measure| {
        if matches!(op, op::Measure::Shape) {
            Ok(n.data().shape())
        } else {
            n.fit(n.data().map("Size").typed(DType::I64))
        }
    });
}

fn filled<'g>(n: &Node<'_, 'g>, value: f64) -> Result<Value<'g>> {
    Ok(n.graph.numbers(&[value], &[], n.output().dtype).expand(n.output_shape()?))
}

/// Runs the operator now, and stores its output.
fn computed<'g>(n: &Node<'_, 'g>) -> Result<Value<'g>> {
    (0..n.output().shape.len() as i64).try_for_each(|axis| n.fixed_output(axis).map(drop))?;
    let stand_in = |input: usize| {
        let shape: Vec<_> = n.shape(input).iter().map(|length| length.given()).collect();
        Array::empty(shape, n.inputs[input].dtype, Context::cpu(0))
    };
    let inputs: Vec<_> = (0..n.inputs.len()).map(stand_in).collect::<Result<_>>()?;
    let outputs = n.op.invoke_on(Context::cpu(0), &inputs.iter().collect::<Vec<_>>())?;
    Ok(n.graph.weight("", &outputs[0]))
}
