//! Translates an operator by its own form, or else through the steps in other operators that it stands for.

use mxrs_base::ensure;
use mxrs_ops::op::Binary;
use mxrs_ops::operator::Specs;
use mxrs_ops::{Op, Result};
use mxrs_storage::{DType, Spec};

use super::forms;
use super::graph::{Graph, Value};
use super::node::{Known, Node};
use crate::analysis::open::Sampled;

/// Its values are numbered, the operator's inputs first, and it has its outputs' shapes in place of an origin.
type Step = mxrs_ops::operator::Step<usize, Specs>;

/// Whether one translation serves both. A form takes its `shape` from the layouts, and ONNX always broadcasts.
fn are_alike(first: &Step, second: &Step) -> bool {
    let [first, second] = [first, second].map(|Step { op, inputs, origin: specs, .. }| {
        let attributes: Vec<_> = op.attributes().into_iter().filter(|(key, _)| *key != "shape").collect();
        let kind = op.downcast::<Binary>().map(|binary| binary.kind).ok_or(op.name());
        (kind, attributes, inputs, specs.iter().map(|spec| spec.shape().len()).collect::<Vec<_>>())
    });
    first == second
}

/// The steps for these inputs, and the number of the result.
fn expand(op: &Op, inputs: Vec<Spec>) -> Option<(Vec<Step>, usize)> {
    let expansion = op.expansion(&inputs.iter().collect::<Vec<_>>())?;
    let (numbers, mut specs, mut steps) = (Vec::from_iter(0..inputs.len()), inputs, Vec::new());
    let result = expansion.replay(&numbers, |op, operands| {
        let outputs = op.outputs(&operands.iter().map(|&at| &specs[at]).collect::<Vec<_>>())?;
        let first = specs.len();
        specs.extend(outputs.iter().cloned());
        steps.push(Step {
            op: op.clone(),
            inputs: operands.into(),
            outputs: (first..specs.len()).collect(),
            origin: outputs,
        });
        Ok((first..specs.len()).collect())
    });
    Some((steps, result.ok()?))
}

/// What every node's translation works with.
pub(super) struct Translator<'a, 'g> {
    pub(super) graph: &'g Graph,
    pub(super) known: &'a Known<'g>,
}

impl<'g> Translator<'_, 'g> {
    /// An error continues the operator's name, and is empty if it has no form at all.
    pub(super) fn outputs(
        &self,
        op: &Op,
        inputs: &[(Value<'g>, &Sampled)],
        outputs: &[Sampled],
    ) -> Result<Vec<Value<'g>>> {
        let mut layouts = inputs.iter().map(|(_, layout)| *layout).chain(outputs);
        ensure!(layouts.all(|layout| layout.dtype != DType::BF16), "in bfloat16");
        let node = Node::new(op, self.graph, inputs.iter().copied(), outputs, self.known);
        forms::translate(&node).or_else(|refusal| {
            let sizes = inputs.iter().map(|(_, layout)| layout.sizes()).max().unwrap_or(1);
            let at_size = |size| expand(op, inputs.iter().map(|(_, layout)| layout.at(size)).collect::<Option<_>>()?);
            let expansions: Option<Vec<_>> = (0..sizes).map(at_size).collect();
            self.through_steps(&expansions.ok_or(refusal)?, inputs).map(|value| vec![value])
        })
    }

    /// There is one expansion for each size that was tried.
    fn through_steps(&self, expansions: &[(Vec<Step>, usize)], inputs: &[(Value<'g>, &Sampled)]) -> Result<Value<'g>> {
        let (steps, result) = &expansions[0];
        let is_alike = |(others, last): &(Vec<Step>, usize)| {
            last == result && others.len() == steps.len() && steps.iter().zip(others).all(|(a, b)| are_alike(a, b))
        };
        ensure!(expansions.iter().all(is_alike), "along an axis that is symbolic");

        let mut values: Vec<_> = inputs.iter().map(|&(value, layout)| (value, layout.clone())).collect();
        for (at, Step { op, inputs: operands, outputs, .. }) in steps.iter().enumerate() {
            let layout = |output| Sampled::of(&Vec::from_iter(expansions.iter().map(|it| &it.0[at].origin[output])));
            let layouts: Vec<_> = (0..op.ports().output_count).map(layout).collect();
            let operands: Vec<_> = operands.iter().map(|&at| (values[at].0, &values[at].1)).collect();
            let mut results: Vec<_> = self.outputs(op, &operands, &layouts)?.into_iter().zip(layouts).collect();
            // Nothing reads the hidden outputs, but they have numbers.
            results.resize(outputs.len(), results[0].clone());
            values.extend(results);
        }
        Ok(values[*result].0)
    }
}
