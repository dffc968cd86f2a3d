//! The form that a plan's passes work on: a list of steps over numbered values whose shapes are all known.

use std::collections::HashSet;
use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Op, Result, op};
use mxrs_storage::Spec;
use smallvec::SmallVec;

use super::graph::Graph;
pub(super) use super::graph::Value;

pub(super) type Values = SmallVec<[Value; 3]>;

/// The node that a step came from, as its user knows it.
#[derive(Clone)]
pub(super) struct Origin {
    pub(super) node: Arc<str>,
    pub(super) operator: &'static str,
}

impl Origin {
    pub(super) fn new(node: &str, operator: &'static str) -> Self {
        Self { node: node.into(), operator }
    }
}

pub(super) type Step = mxrs_ops::operator::Step<Value, Origin>;

/// Finds the step that gives a value, unless that is an input.
pub(super) type Producer<'f, 'a> = &'f dyn Fn(Value) -> Option<&'a Step>;

pub(super) struct Program {
    pub(super) specs: Vec<Spec>,
    pub(super) steps: Vec<Step>,
    /// The first values are the plan's inputs.
    pub(super) input_count: usize,
    pub(super) outputs: Vec<Value>,
}

impl Program {
    pub(super) fn new(graph: &Graph, inputs: Vec<Spec>) -> Result<Self> {
        let mut program = Self { input_count: inputs.len(), specs: inputs, steps: Vec::new(), outputs: Vec::new() };
        program.outputs = graph.evaluate((0..graph.input_count).collect(), |node, op, inputs| {
            program.push_expanded(&Origin { node: node.clone(), operator: op.name() }, op, inputs)
        })?;
        program.drop_unread_steps();
        program.copy_states_that_are_read()?;
        Ok(program)
    }

    /// What the passes know of a step.
    pub(super) fn kernel(&self, step: &Step) -> Option<Kernel> {
        step.op.lower(&self.specs_of(&step.inputs))
    }

    /// Appends an operator, or the steps that it stands for.
    fn push_expanded(&mut self, origin: &Origin, op: &Op, inputs: &[Value]) -> Result<Vec<Value>> {
        let specs = self.specs_of(inputs);
        let expansion = op.outputs(&specs).ok().and_then(|_| op.expansion(&specs));
        drop(specs);
        match expansion {
            Some(steps) => Ok(vec![steps.replay(inputs, |op, inputs| self.push_expanded(origin, op, inputs))?]),
            None => Ok(self.push(origin, op, inputs)?.to_vec()),
        }
    }

    /// Whatever only reads a state gets a copy, so that it and its gradient see the value from before the next update.
    fn copy_states_that_are_read(&mut self) -> Result<()> {
        let states: HashSet<_> = self.steps.iter().flat_map(|step| step.split_inputs().1).copied().collect();
        for mut step in std::mem::take(&mut self.steps) {
            let (read, updated) = step.split_inputs();
            let distinct = (1..updated.len()).all(|at| !updated[..at].contains(&updated[at]));
            ensure!(distinct, "node {:?} has one variable for two of its states", step.origin.node);
            let read = read.len();
            for input in step.inputs[..read].iter_mut().filter(|input| states.contains(input)) {
                *input = self.push(&step.origin, op::Identity::new(), &[*input])?[0];
            }
            self.steps.push(step);
        }
        Ok(())
    }

    pub(super) fn new_value(&mut self, spec: Spec) -> Value {
        self.specs.push(spec);
        self.specs.len() - 1
    }

    pub(super) fn specs_of(&self, values: &[Value]) -> SmallVec<[&Spec; 5]> {
        values.iter().map(|&value| &self.specs[value]).collect()
    }

    /// A step with new values for its outputs.
    pub(super) fn new_step(&mut self, origin: &Origin, op: Op, inputs: &[Value]) -> Result<Step> {
        let specs = op.outputs(&self.specs_of(inputs)).map_err(|error| error.in_node(&origin.node))?;
        let outputs = specs.into_iter().map(|spec| self.new_value(spec)).collect();
        Ok(Step { origin: origin.clone(), op, inputs: inputs.into(), outputs })
    }

    /// Appends a step, and returns its outputs.
    pub(super) fn push(&mut self, origin: &Origin, op: impl Into<Op>, inputs: &[Value]) -> Result<Values> {
        let step = self.new_step(origin, op.into(), inputs)?;
        let outputs = step.outputs.clone();
        self.steps.push(step);
        Ok(outputs)
    }

    /// How often each value is read: by a step, as an output, or as one of `kept`.
    pub(super) fn readers(&self, kept: impl IntoIterator<Item = Value>) -> Vec<usize> {
        let mut readers = vec![0; self.specs.len()];
        let read = self.steps.iter().flat_map(|step| &step.inputs).chain(&self.outputs).copied();
        read.chain(kept).for_each(|value| readers[value] += 1);
        readers
    }

    /// The positions of the steps that read each value, once for each time that they do.
    pub(super) fn reading_steps(&self) -> Vec<Values> {
        let mut readers = vec![Values::new(); self.specs.len()];
        for (at, step) in self.steps.iter().enumerate() {
            step.inputs.iter().for_each(|&input| readers[input].push(at));
        }
        readers
    }

    /// Drops the steps that have no effects and whose results nothing reads.
    pub(super) fn drop_unread_steps(&mut self) {
        self.drop_unread_from(0, []);
    }

    /// The same among the steps from `first` on, where the `kept` values count as read.
    pub(super) fn drop_unread_from(&mut self, first: usize, kept: impl IntoIterator<Item = Value>) {
        let (mut readers, mut steps) = (self.readers(kept), self.steps.split_off(first));
        steps.reverse();
        steps.retain(|step| {
            let needed = step.op.has_effects() || step.outputs.iter().any(|&output| readers[output] > 0);
            step.inputs.iter().filter(|_| !needed).for_each(|&input| readers[input] -= 1);
            needed
        });
        self.steps.extend(steps.into_iter().rev());
    }

    /// The position of the step that gives each value.
    pub(super) fn producers(&self) -> Vec<Option<usize>> {
        let mut producers = vec![None; self.specs.len()];
        for (at, step) in self.steps.iter().enumerate() {
            step.outputs.iter().for_each(|&value| producers[value] = Some(at));
        }
        producers
    }
}
