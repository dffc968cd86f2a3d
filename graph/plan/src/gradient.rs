//! The gradient pass: appends the steps of every operator's rule, last operator first.

use mxrs_ops::operator::{Kernel, Slot};
use mxrs_ops::{Op, Result, op};
use mxrs_storage::DType;

use super::program::{Origin, Program, Value};

#[derive(Default)]
pub(super) struct Backward {
    /// New inputs: the gradient of each output.
    pub(super) heads: Vec<Value>,
    /// The gradient of each input, unless it is not wanted, is zero or comes by rows. Then, for each of `by_rows`, the
    /// indices and the rows.
    pub(super) gradients: Vec<Option<Value>>,
    /// For each lookup in a table that only lookups read: the input that is that table.
    pub(super) by_rows: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    /// Whether each input's gradient is.
    pub(super) inputs: &'a [bool],
    pub(super) through_integers: bool,
}

impl Wanted<'_> {
    /// Whether each value lies on a way from a wanted input.
    pub(super) fn values(self, program: &Program) -> Vec<bool> {
        let has_gradient = |value: Value| {
            let dtype = program.specs[value].dtype();
            dtype.is_float() || (self.through_integers && dtype != DType::Bool)
        };
        let mut needed: Vec<_> = (0..program.specs.len())
            .map(|value| self.inputs.get(value) == Some(&true) && has_gradient(value))
            .collect();
        for step in &program.steps {
            let reached = step.inputs.iter().any(|&input| needed[input]);
            step.outputs.iter().for_each(|&output| needed[output] = reached && has_gradient(output));
        }
        needed
    }
}

pub(super) fn differentiate(program: &mut Program, wanted: Wanted<'_>) -> Result<Backward> {
    let needed = wanted.values(program);
    let (forward, mut sums) =
        (program.steps.clone(), Sums { totals: vec![None; program.specs.len()], of_inputs: Vec::new() });
    let mut heads = Vec::new();
    for output in program.outputs.clone() {
        let head = program.new_value(program.specs[output].clone());
        heads.push(head);
        if needed[output] {
            sums.add(program, &Origin::new("head", "_copy"), output, head)?;
        }
    }

    for step in forward.iter().rev() {
        if step.outputs.iter().all(|&output| sums.totals[output].is_none()) {
            continue;
        }
        let wanted: Vec<_> = step.inputs.iter().map(|&input| needed[input]).collect();
        let rule = step.op.differentiate(&program.specs_of(&step.inputs), &program.specs_of(&step.outputs), &wanted);
        let fetch = |program: &mut Program, slot| match slot {
            Slot::Input(index) => Ok(step.inputs[index]),
            Slot::Output(index) => Ok(step.outputs[index]),
            Slot::Head(index) => sums.totals[step.outputs[index]].map_or_else(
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
    sums.totals.truncate(program.input_count);
    let mut backward = Backward { heads, gradients: sums.totals, by_rows: Vec::new() };
    keep_rows_apart(program, forward.len(), sums.of_inputs, &mut backward);
    Ok(backward)
}

/// Leaves a table's gradient as the rows that were looked up, if nothing else adds to it.
fn keep_rows_apart(program: &mut Program, split: usize, mut terms: Vec<(usize, Value)>, backward: &mut Backward) {
    let producers = program.producers();
    let spreading = |&(_, term): &(usize, Value)| {
        let step = &program.steps[producers[term]?];
        matches!(program.kernel(step)?, Kernel::SpreadRows).then_some(step)
    };
    terms.sort_by_key(|&(input, _)| input);
    for terms in terms.chunk_by(|a, b| a.0 == b.0) {
        for step in terms.iter().map(spreading).collect::<Option<Vec<_>>>().into_iter().flatten() {
            backward.gradients[terms[0].0] = None;
            backward.gradients.extend(step.inputs.iter().copied().map(Some));
            backward.by_rows.push(terms[0].0);
        }
    }
    if !backward.by_rows.is_empty() {
        program.drop_unread_from(split, backward.gradients.iter().flatten().copied());
    }
}

/// The gradient that has arrived at each forward value so far.
struct Sums {
    totals: Vec<Option<Value>>,
    /// Each term of an input's sum, after that input.
    of_inputs: Vec<(usize, Value)>,
}

impl Sums {
    fn add(&mut self, program: &mut Program, origin: &Origin, value: Value, gradient: Value) -> Result<()> {
        self.of_inputs.extend((value < program.input_count).then_some((value, gradient)));
        self.totals[value] = Some(match self.totals[value] {
            Some(sum) => program.push(origin, op::Binary::elemwise(op::Arithmetic::Add), &[sum, gradient])?[0],
            None => gradient,
        });
        Ok(())
    }
}
