//! Loops and branches as operators.

use std::fmt;
use std::sync::{Arc, OnceLock};

use mxrs_base::ensure;
use mxrs_base::random::Stream;
use mxrs_ops::operator::{Attributes, Call, Operator, Ports, Properties, Rule, Slot, Slots, Specs, Variant};
use mxrs_ops::{Op, Result};
use mxrs_storage::{DType, Spec, View, ViewMut};

use super::passes::{Operands, Passes};
use super::subgraph::Subgraph;
use super::wiring::{Flow, Wiring};
use crate::symbol::Symbol;

/// How deep they may be nested. Each level multiplies the work of inference.
const MOST_DEPTH: usize = 8;

/// `_foreach`, `_while_loop` or `_cond`.
///
/// It draws one random stream, from which all those inside it follow. Its gradient takes the steps again, from its
/// hidden outputs: that stream's key, and what each input that it updates was before.
#[derive(Clone)]
pub struct Control {
    passes: Arc<Passes>,
    updated_count: usize,
    is_opaque: bool,
    depth: usize,
    /// What runs outside training, which keeps plans of its own.
    predicting: OnceLock<Option<Op>>,
}

impl Control {
    /// The operator, and the order in which it takes the inputs: those that it updates come last.
    pub fn new(mut wiring: Wiring, subgraphs: Vec<Subgraph>) -> Result<(Self, Vec<usize>)> {
        let name = wiring.flow.name();
        let updated = Self::updated_inputs(&wiring, &subgraphs).map_err(|error| error.in_operator(name, &[]))?;
        let mut order = Vec::from_iter(0..wiring.input_count);
        order.sort_by_key(|input| updated.contains(input));
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(place, &input)| places[input] = place);
        wiring.reads.iter_mut().flatten().chain(&mut wiring.states).for_each(|input| *input = places[*input]);
        Ok((Self::in_order(wiring, subgraphs).map_err(|error| error.in_operator(name, &[]))?, order))
    }

    fn updated_inputs(wiring: &Wiring, subgraphs: &[Subgraph]) -> Result<Vec<usize>> {
        wiring.check_subgraphs(&Vec::from_iter(subgraphs.iter().map(Subgraph::counts)))?;
        let mut updated = Vec::new();
        for (subgraph, reads) in subgraphs.iter().zip(&wiring.reads) {
            updated.extend(subgraph.updated(reads, wiring.input_count)?);
        }
        let is_constant = |input: &usize| *input >= wiring.flow.sequences() && !wiring.states.contains(input);
        ensure!(
            updated.iter().all(is_constant),
            "an operator inside it updates one of its sequences or states in place"
        );
        Ok(updated)
    }

    fn in_order(wiring: Wiring, subgraphs: Vec<Subgraph>) -> Result<Self> {
        let first_updated = Self::updated_inputs(&wiring, &subgraphs)?.into_iter().min().unwrap_or(wiring.input_count);
        let operators: Vec<_> = subgraphs.iter().flat_map(Subgraph::operators).collect();
        let depth = 1 + operators.iter().filter_map(Op::downcast::<Self>).map(|inner| inner.depth).max().unwrap_or(0);
        ensure!(depth <= MOST_DEPTH, "loops and branches may be nested at most {MOST_DEPTH} deep");
        Ok(Self {
            updated_count: wiring.input_count - first_updated,
            is_opaque: operators.iter().any(|op| op.properties().is_opaque),
            depth,
            predicting: OnceLock::new(),
            passes: Arc::new(Passes::new(wiring, subgraphs)),
        })
    }

    /// One whose operators are already in their modes, and stay so outside training.
    #[must_use]
    pub fn in_any_mode(self) -> Self {
        Self { predicting: None.into(), ..self }
    }

    /// How its inputs reach its subgraphs.
    pub fn wiring(&self) -> &Wiring {
        &self.passes.wiring
    }

    /// A loop's condition and body, or a branch's condition and both ways. `_foreach` has only a body.
    pub fn subgraphs(&self) -> &[Subgraph] {
        &self.passes.subgraphs
    }

    /// The same with other subgraphs, which have the same variables and update no more of them.
    pub(crate) fn with_subgraphs(&self, change: impl Fn(&Symbol) -> Result<Symbol>) -> Result<Op> {
        let changed =
            |Subgraph { symbol, effects }: &Subgraph| Ok(Subgraph { symbol: change(symbol)?, effects: *effects });
        Ok(Self::in_order(self.wiring().clone(), self.subgraphs().iter().map(changed).collect::<Result<_>>()?)?.into())
    }

    /// With each operator's variant, if any has one.
    fn varied(&self, variant: Variant) -> Option<Op> {
        self.subgraphs().iter().flat_map(Subgraph::operators).find_map(|op| op.variant(variant))?;
        self.with_subgraphs(|symbol| symbol.replace_operators(|op, _| op.variant(variant))).ok()
    }

    fn read_count(&self) -> usize {
        self.wiring().input_count - self.updated_count
    }

    /// The outputs of each subgraph in one step, and its work.
    fn infer_subgraphs(&self, inputs: &[&Spec]) -> Result<Vec<(Vec<Spec>, f64)>> {
        let specs = self.wiring().flow.step_specs(inputs)?;
        self.subgraphs()
            .iter()
            .zip(&self.wiring().reads)
            .map(|(subgraph, reads)| subgraph.infer(reads, &specs))
            .collect()
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Control").field(self.wiring()).finish()
    }
}

impl Attributes for Control {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        self.wiring().attributes()
    }
}

impl Operator for Control {
    fn name(&self) -> &'static str {
        self.wiring().flow.name()
    }

    fn ports(&self) -> Ports<'_> {
        let Wiring { input_count, output_count, .. } = *self.wiring();
        Ports::new(&[])
            .with_input_count(input_count)
            .with_updated_count(self.updated_count)
            .with_output_count(output_count)
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, is_opaque: self.is_opaque, ..Properties::MOVES }
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Inference => self.predicting.get_or_init(|| self.varied(variant)).clone(),
            Variant::AlwaysTraining => {
                let mut operators = self.subgraphs().iter().flat_map(Subgraph::operators);
                operators.all(|op| op.in_mode_for_good(true).is_some()).then(|| self.varied(variant))?
            }
            Variant::Tolerant => self.varied(variant),
            Variant::Unlabelled | Variant::ForFile => None,
        }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (wiring, steps) = (self.wiring(), self.wiring().flow.steps(inputs)?);
        let all: Vec<_> = self.infer_subgraphs(inputs)?.into_iter().map(|(outputs, _)| outputs).collect();
        let (first, results) = (&all[0], &all[all.len() - 1]);
        ensure!(all.len() == 1 || first[0].size() == 1, "its condition must be one value, not {}", first[0]);
        for (index, (then, otherwise)) in all[all.len() / 2].iter().zip(results).enumerate() {
            ensure!(then == otherwise, "output {index} is {then} in one branch, but {otherwise} in the other");
        }
        let (rows, finals) = results.split_at(wiring.stacked());
        for (index, (&state, next)) in wiring.states.iter().zip(finals).enumerate() {
            ensure!(inputs[state] == next, "state {index} is {}, but a step makes it {next}", inputs[state]);
        }
        let stacked = rows.iter().map(|row| Spec::new([&[steps], &row.shape()[..]].concat(), row.dtype()));
        let mut outputs: Specs = stacked.collect::<Result<_, _>>()?;
        outputs.extend(finals.iter().cloned().chain([Spec::new([2], DType::I64)?]));
        outputs.extend(inputs[self.read_count()..].iter().map(|&state| state.clone()));
        Ok(outputs)
    }

    fn run(&self, Call { context, inputs, outputs, random }: Call<'_, '_>) -> Result<()> {
        let (outputs, rest) = outputs.split_at_mut(self.wiring().output_count);
        let (hidden, updated) = rest.split_at_mut(1 + self.updated_count);
        hidden[0].values()?.copy_from_slice(&random.key().map(u64::cast_signed));
        hidden[1..]
            .iter_mut()
            .zip(&*updated)
            .for_each(|(old, state)| old.bytes().copy_from_slice(state.view().bytes()));
        let specs: Vec<_> = inputs.iter().map(View::spec).chain(updated.iter().map(ViewMut::spec)).collect();
        let operands = Operands {
            context,
            specs: &specs,
            read: inputs,
            updated: updated.iter_mut().map(ViewMut::bytes).collect(),
        };
        random.nest(|| self.passes.forward(operands, &mut outputs.iter_mut().map(ViewMut::bytes).collect::<Vec<_>>()))
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (read, visible) = (self.read_count(), self.wiring().output_count);
        let wanted: Vec<_> =
            (0..read).filter(|&input| g.wants(input) && g.inputs()[input].dtype().is_float()).collect();
        let old_states = (visible + 1..).take(self.updated_count).map(Slot::Output);
        let operands = (0..read).map(Slot::Input).chain(old_states).chain((0..visible).map(Slot::Head));
        let operands: Vec<_> = operands.chain([Slot::Output(visible)]).collect();
        let gradients = g.apply_many(ControlGradient { forward: self.clone(), wanted: wanted.clone() }, &operands)?;
        Ok((0..read).map(|input| wanted.binary_search(&input).ok().map(|at| gradients[at])).collect())
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        // However small its arrays, a long loop is not work for the calling thread.
        const STEP_WORK: f64 = 10e3;
        let each = self.infer_subgraphs(inputs).unwrap_or_default().into_iter().map(|(_, flops)| flops);
        let step = if self.wiring().flow == Flow::Cond { each.fold(0.0, f64::max) } else { each.sum() };
        self.wiring().flow.steps(inputs).unwrap_or(0) as f64 * (step + STEP_WORK)
    }
}

/// Takes the inputs as they were, the heads and the key.
#[derive(Debug)]
struct ControlGradient {
    forward: Control,
    /// The inputs whose gradients it gives.
    wanted: Vec<usize>,
}

impl Attributes for ControlGradient {}

impl Operator for ControlGradient {
    fn name(&self) -> &'static str {
        "_mxrs_control_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        let Wiring { input_count, output_count, .. } = self.forward.wiring();
        Ports::new(&[]).with_input_count(input_count + output_count + 1).with_output_count(self.wanted.len())
    }

    fn properties(&self) -> Properties {
        Properties { is_opaque: self.forward.is_opaque, ..Properties::MOVES }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(self.wanted.iter().map(|&input| inputs[input].clone()).collect())
    }

    fn run(&self, Call { context, inputs, outputs, .. }: Call<'_, '_>) -> Result<()> {
        let (inputs, rest) = inputs.split_at(self.forward.wiring().input_count);
        let ((heads, key), (read, old_states)) =
            (rest.split_at(rest.len() - 1), inputs.split_at(self.forward.read_count()));
        let mut states = Vec::new();
        for state in old_states {
            states.push(state.to_owned(context)?.into_parts().1);
        }
        let mut gradients: Vec<_> = inputs.iter().map(|_| None).collect();
        self.wanted.iter().zip(outputs).for_each(|(&input, output)| gradients[input] = Some(output.bytes()));
        let (specs, key): (Vec<_>, &[i64]) = (inputs.iter().map(View::spec).collect(), key[0].values()?);
        let operands =
            Operands { context, specs: &specs, read, updated: states.iter_mut().map(|state| &mut **state).collect() };
        Stream::with_key([key[0], key[1]].map(i64::cast_unsigned))
            .nest(|| self.forward.passes.backward(operands, [old_states, heads], gradients))
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        3.0 * self.forward.flops(&inputs[..self.forward.wiring().input_count])
    }
}
