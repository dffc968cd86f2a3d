//! The gradient pass: appends the steps of every operator's rule, last operator first.

use mxrs_ops::operator::Slot;
use mxrs_ops::{Op, Result, op};
use mxrs_storage::DType;

use super::program::{Origin, Program, Value};

#[derive(Default)]
pub(super) struct Backward {
    /// New inputs: the gradient of each output.
    pub(super) heads: Vec<Value>,
    /// The gradient of each input, unless it is not wanted or is zero.
    pub(super) gradients: Vec<Option<Value>>,
}

#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    /// Whether each input's gradient is.
    pub(super) inputs: &'a [bool],
    pub(super) through_integers: bool,
}

pub(super) fn differentiate(program: &mut Program, wanted: Wanted<'_>) -> Result<Backward> {
    let has_gradient = |program: &Program, value: Value| {
        let dtype = program.specs[value].dtype();
        dtype.is_float() || (wanted.through_integers && dtype != DType::Bool)
    };
    let mut needed: Vec<_> = (0..program.specs.len())
        .map(|value| wanted.inputs.get(value) == Some(&true) && has_gradient(program, value))
        .collect();
    for step in &program.steps {
        let reached = step.inputs.iter().any(|&input| needed[input]);
        step.outputs.iter().for_each(|&output| needed[output] = reached && has_gradient(program, output));
    }

    let (forward, mut sums) = (program.steps.clone(), Sums(vec![None; program.specs.len()]));
    let mut heads = Vec::new();
    for output in program.outputs.clone() {
        let head = program.new_value(program.specs[output].clone());
        heads.push(head);
        if needed[output] {
            sums.add(program, &Origin::new("head", "_copy"), output, head)?;
        }
    }

    for step in forward.iter().rev() {
        if step.outputs.iter().all(|&output| sums.0[output].is_none()) {
            continue;
        }
        let wanted: Vec<_> = step.inputs.iter().map(|&input| needed[input]).collect();
        let rule = step.op.differentiate(&program.specs_of(&step.inputs), &program.specs_of(&step.outputs), &wanted);
        let fetch = |program: &mut Program, slot| match slot {
            Slot::Input(index) => Ok(step.inputs[index]),
            Slot::Output(index) => Ok(step.outputs[index]),
            Slot::Head(index) => sums.0[step.outputs[index]].map_or_else(
                || {
                    let spec = &program.specs[step.outputs[index]];
                    let zeros = op::Full::new(spec.shape().to_vec(), 0.0).dtype(spec.dtype());
                    Ok(program.push(&step.origin, zeros, &[])?[0])
                },
                Ok,
            ),
            Slot::Result(_) => unreachable!("a rule keeps its own results"),
        };
        let apply =
            |program: &mut Program, op: &Op, operands: &[Value]| Ok(program.push(&step.origin, op, operands)?.to_vec());
        let gradients = rule.map_err(|error| error.in_node(&step.origin.node))?.replay(program, fetch, apply)?;
        for (&input, gradient) in step.inputs.iter().zip(gradients) {
            gradient.map_or(Ok(()), |gradient| sums.add(program, &step.origin, input, gradient))?;
        }
    }
    sums.0.truncate(program.input_count);
    Ok(Backward { heads, gradients: sums.0 })
}

/// The gradient that has arrived at each forward value so far.
struct Sums(Vec<Option<Value>>);

impl Sums {
    fn add(&mut self, program: &mut Program, origin: &Origin, value: Value, gradient: Value) -> Result<()> {
        self.0[value] = Some(match self.0[value] {
            Some(sum) => program.push(origin, op::Binary::elemwise(op::Arithmetic::Add), &[sum, gradient])?[0],
            None => gradient,
        });
        Ok(())
    }
}
