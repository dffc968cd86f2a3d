//! Runs a loop or a branch inside one job, forwards and backwards.

use std::sync::{Arc, Mutex};

use mxrs_base::number::{Number, typed, with_stored};
use mxrs_engine::fork::lock;
use mxrs_ops::Result;
use mxrs_plan::{Builder, Frame, Nested, PlanInput};
use mxrs_storage::{Buffer, Context, HostArray, Spec, View};

use super::subgraph::Subgraph;
use super::wiring::{Flow, Wiring};

/// The most plans that a node keeps. The oldest makes room.
const CAPACITY: usize = 32;

/// Subgraphs with their wiring and their plans.
pub(super) struct Passes {
    pub(super) wiring: Wiring,
    pub(super) subgraphs: Vec<Subgraph>,
    /// By subgraph and by the inputs of one step, so that sequences of any length share them.
    plans: Mutex<Vec<Compiled>>,
}

type Compiled = (usize, Vec<PlanInput>, Arc<Nested>);

/// An input as one step sees it.
#[derive(Clone)]
enum Bytes<'a> {
    Given(&'a [u8]),
    Computed(Arc<Buffer>),
}

fn lent<'a>(values: &'a [Bytes<'_>]) -> Vec<&'a [u8]> {
    let bytes = |value: &'a Bytes<'_>| match value {
        Bytes::Given(bytes) => *bytes,
        Bytes::Computed(buffer) => &buffer[..],
    };
    values.iter().map(bytes).collect()
}

/// One step that has been taken.
struct Step<'a> {
    plan: Arc<Nested>,
    inputs: Vec<Bytes<'a>>,
    frame: Frame,
}

/// What a node runs on.
pub(super) struct Operands<'a, 'b> {
    pub(super) context: Context,
    /// Of all the node's inputs.
    pub(super) specs: &'a [&'a Spec],
    /// The inputs that it only reads.
    pub(super) read: &'a [View<'a>],
    /// The others, which come last.
    pub(super) updated: Vec<&'b mut [u8]>,
}

fn zeros(context: Context, bytes: usize) -> Result<Buffer> {
    let mut buffer = Buffer::new(context, bytes)?;
    buffer.fill(0);
    Ok(buffer)
}

impl Passes {
    pub(super) fn new(wiring: Wiring, subgraphs: Vec<Subgraph>) -> Self {
        Self { wiring, subgraphs, plans: Mutex::default() }
    }

    fn plan(&self, subgraph: usize, specs: &[Spec], wanted: &[bool]) -> Result<Arc<Nested>> {
        let input = |(at, spec): (usize, &Spec)| PlanInput {
            spec: spec.clone(),
            wants_gradient: wanted.get(at) == Some(&true),
        };
        let inputs: Vec<_> = specs.iter().enumerate().map(input).collect();
        if let Some((.., plan)) = lock(&self.plans).iter().find(|(known, its, _)| (*known, its) == (subgraph, &inputs))
        {
            return Ok(plan.clone());
        }
        let Wiring { flow, reads, states, .. } = &self.wiring;
        let build = |builder: &mut Builder| {
            let values = Vec::from_iter(builder.inputs());
            self.subgraphs[subgraph]
                .evaluate(&reads[subgraph], &values, |name, op, inputs| builder.push(name, op, inputs))
        };
        let are_constant: Vec<_> = (0..specs.len()).map(|at| at >= flow.sequences() && !states.contains(&at)).collect();
        let (plan, mut plans) = (Arc::new(Nested::compile(&build, &inputs, &are_constant)?), lock(&self.plans));
        if plans.len() == CAPACITY {
            plans.remove(0);
        }
        plans.push((subgraph, inputs, plan.clone()));
        Ok(plan)
    }

    /// Takes the steps, which keep what the `wanted` gradients need. Returns the inputs as a next step would see them.
    fn take_steps<'a>(
        &self,
        Operands { context, specs, read, mut updated }: Operands<'a, '_>,
        wanted: &[bool],
        mut receive: impl FnMut(usize, Step<'a>),
    ) -> Result<Vec<Bytes<'a>>> {
        let (flow, mut values) = (self.wiring.flow, Vec::from_iter(read.iter().map(|view| Bytes::Given(view.bytes()))));
        let (step_specs, mut ready) = (flow.step_specs(specs)?, [const { None::<(Arc<Nested>, Vec<HostArray>)> }; 3]);
        let mut run = |subgraph: usize, values: &[Bytes<'_>], wanted: &[bool]| {
            let values = lent(values);
            let (plan, packed) = match &mut ready[subgraph] {
                Some(known) => known,
                unknown => {
                    let plan = self.plan(subgraph, &step_specs, wanted)?;
                    let all: Vec<_> = values.iter().copied().chain(updated.iter().map(|state| &**state)).collect();
                    let packed = plan.pack(context, &all)?;
                    unknown.insert((plan, packed))
                }
            };
            plan.forward(context, &values, &mut updated, packed).map(|frame| (plan.clone(), frame))
        };
        for step in 0..flow.steps(specs)? {
            for (sequence, value) in values[..flow.sequences()].iter_mut().enumerate() {
                let bytes = step_specs[sequence].bytes();
                *value = Bytes::Given(&read[sequence].bytes()[step * bytes..][..bytes]);
            }
            let mut holds = || {
                let (plan, frame) = run(0, &values, &[])?;
                Result::<_>::Ok(
                    with_stored!(plan.outputs()[0].dtype(), T => typed::<T>(&frame.outputs[0])[0].is_true()),
                )
            };
            let subgraph = match flow {
                Flow::Foreach { .. } => 0,
                _ if holds()? => 1,
                Flow::While { .. } => break,
                Flow::Cond => 2,
            };
            let ((plan, frame), inputs) = (run(subgraph, &values, wanted)?, values.clone());
            for (&state, next) in self.wiring.states.iter().zip(&frame.outputs[self.wiring.stacked()..]) {
                values[state] = Bytes::Computed(next.clone());
            }
            receive(step, Step { plan, inputs, frame });
        }
        Ok(values)
    }

    /// Fills the outputs. It holds no step's memory beyond the next step.
    pub(super) fn forward(&self, operands: Operands<'_, '_>, outputs: &mut [&mut [u8]]) -> Result<()> {
        let (stacked, finals) = outputs.split_at_mut(self.wiring.output_count - self.wiring.states.len());
        if let Flow::While { .. } = self.wiring.flow {
            stacked.iter_mut().for_each(|output| output.fill(0));
        }
        let last = self.take_steps(operands, &[], |step, Step { frame, .. }| {
            for (output, row) in stacked.iter_mut().zip(&frame.outputs) {
                output[step * row.len()..][..row.len()].copy_from_slice(row);
            }
        })?;
        let last = lent(&last);
        finals.iter_mut().zip(&self.wiring.states).for_each(|(output, &state)| output.copy_from_slice(last[state]));
        Ok(())
    }

    /// Takes the steps again, and then their backward passes, last first. `gradients` has an array for each input that
    /// is wanted.
    pub(super) fn backward(
        &self,
        operands: Operands<'_, '_>,
        [old_states, heads]: [&[View<'_>]; 2],
        mut gradients: Vec<Option<&mut [u8]>>,
    ) -> Result<()> {
        let (Wiring { flow, states, .. }, Operands { context, specs, .. }) = (&self.wiring, &operands);
        let (context, step_specs, mut steps) = (*context, flow.step_specs(specs)?, Vec::new());
        // A state carries the gradient from step to step, even if that of its first value is not wanted.
        let wanted: Vec<_> = (0..specs.len()).map(|at| gradients[at].is_some() || states.contains(&at)).collect();
        gradients.iter_mut().flatten().for_each(|gradient| gradient.fill(0));
        self.take_steps(operands, &wanted, |_, step| steps.push(step))?;

        let (of_rows, of_finals) = heads.split_at(heads.len() - states.len());
        let mut carried: Vec<_> = of_finals.iter().map(|head| Bytes::Given(head.bytes())).collect();
        while let Some(Step { plan, inputs, frame }) = steps.pop() {
            let rows = of_rows
                .iter()
                .zip(plan.outputs())
                .map(|(head, row)| &head.bytes()[steps.len() * row.bytes()..][..row.bytes()]);
            let heads: Vec<_> = rows.map(Bytes::Given).chain(carried).collect();
            let mut earlier: Vec<_> =
                states.iter().map(|&state| zeros(context, step_specs[state].bytes())).collect::<Result<_>>()?;
            let mut sums: Vec<_> = gradients.iter_mut().map(|sum| sum.as_deref_mut().unwrap_or_default()).collect();
            for (sum, row) in sums.iter_mut().zip(&step_specs).take(flow.sequences()).filter(|(sum, _)| !sum.is_empty())
            {
                *sum = &mut std::mem::take(sum)[steps.len() * row.bytes()..][..row.bytes()];
            }
            states.iter().zip(&mut earlier).for_each(|(&state, sum)| sums[state] = sum);
            let inputs: Vec<_> = lent(&inputs).into_iter().chain(old_states.iter().map(View::bytes)).collect();
            plan.backward(context, frame, &inputs, &lent(&heads), &mut sums)?;
            carried = earlier.into_iter().map(|sum| Bytes::Computed(sum.into())).collect();
        }
        for (&state, sum) in states.iter().zip(lent(&carried)) {
            gradients[state].iter_mut().for_each(|gradient| gradient.copy_from_slice(sum));
        }
        Ok(())
    }
}
