//! A plan as its callers see it, whether it is compiled whole or [in pieces](super::cut).

use std::sync::Arc;

use mxrs_base::ensure;
use mxrs_base::random::Stream;
use mxrs_ops::{Array, Delta, Result};
use mxrs_storage::Spec;

use super::compile::{PlanInput, PlanOptions};
use super::cut::{CutPlan, CutSaved};
use super::graph::{Build, Graph};
use super::run::{FixedPlan, FixedSaved, PlanStats};

/// A compiled graph. Any number of threads can call it at once, each with an arena of its own.
#[derive(Clone)]
pub struct Plan(Arc<Shared>);

struct Shared {
    graph: Graph,
    inputs: Vec<PlanInput>,
    options: PlanOptions,
    form: Form<FixedPlan, CutPlan>,
}

enum Form<Fixed, Cut> {
    Fixed(Fixed),
    Cut(Cut),
}

/// What one forward pass leaves for its backward pass.
pub struct Saved {
    plan: Plan,
    /// Each with its version before the pass.
    inputs: Vec<(Array, u64)>,
    outputs: Vec<Spec>,
    form: Form<FixedSaved, CutSaved>,
}

impl Plan {
    /// Compiles the nodes that `build` appends. The backward pass is compiled too if any input wants a gradient.
    ///
    /// If some node's shapes depend on values, each call waits for those, and compiles what it needs then.
    pub fn compile(build: Build<'_>, inputs: &[PlanInput], options: PlanOptions) -> Result<Self> {
        let graph = Graph::built(build, inputs.len(), options.training)?;
        let form = match graph.first_unsettled() {
            None => Form::Fixed(FixedPlan::compile(&graph, inputs, options)?),
            Some(_) => Form::Cut(CutPlan::new(&graph, inputs, options)),
        };
        Ok(Self(Arc::new(Shared { graph, inputs: inputs.into(), options, form })))
    }

    fn fixed(&self) -> Option<&FixedPlan> {
        if let Form::Fixed(plan) = &self.0.form { Some(plan) } else { None }
    }

    /// Its size. For one in pieces, that is the sum over those that ran last.
    pub fn stats(&self) -> PlanStats {
        match &self.0.form {
            Form::Fixed(plan) => plan.stats(),
            Form::Cut(plan) => plan.stats(),
        }
    }

    fn check<'a>(
        &self,
        role: &str,
        specs: impl ExactSizeIterator<Item = &'a Spec>,
        arrays: impl ExactSizeIterator<Item = &'a Array>,
    ) -> Result<()> {
        ensure!(arrays.len() == specs.len(), "the graph needs {} {role}s, not {}", specs.len(), arrays.len());
        for (index, (array, spec)) in arrays.zip(specs).enumerate() {
            let context = self.0.options.context;
            ensure!(
                array.spec() == spec && array.context() == context,
                "{role} {index} must be {spec} on {context}, but is {array:?}"
            );
        }
        Ok(())
    }

    /// Pushes the forward job. Returns the outputs and, if the plan has a backward pass, what that needs.
    pub fn forward(&self, inputs: &[&Array]) -> Result<(Vec<Array>, Option<Saved>)> {
        self.check("input", self.0.inputs.iter().map(|input| &input.spec), inputs.iter().copied())?;
        let kept = inputs.iter().map(|&input| (input.clone(), input.version()));
        let kept = self.0.inputs.iter().any(|input| input.wants_gradient).then(|| kept.collect());
        let (outputs, form) = match &self.0.form {
            Form::Fixed(plan) => plan.forward(inputs).map(|(outputs, saved)| (outputs, saved.map(Form::Fixed)))?,
            Form::Cut(plan) => plan.forward(inputs).map(|(outputs, saved)| (outputs, Some(Form::Cut(saved))))?,
        };
        let specs = || outputs.iter().map(|output| output.spec().clone()).collect();
        let saved = kept.zip(form).map(|(inputs, form)| Saved { plan: self.clone(), inputs, outputs: specs(), form });
        Ok((outputs, saved))
    }

    /// Whether an input is among the weights that [`pack_and_drop`](Self::pack_and_drop) packs.
    pub fn packs(&self, input: usize) -> bool {
        self.fixed().is_some_and(|plan| plan.packs(input))
    }

    /// Packs the weights, and drops each as soon as nothing else needs it, so that the next takes its memory.
    pub fn pack_and_drop(&self, inputs: &mut [Option<Array>]) -> Result<Vec<Array>> {
        self.fixed().map_or(Ok(Vec::new()), |plan| plan.pack_and_drop(inputs))
    }

    /// A forward pass without a backward one. `inputs` gives each input that is left, which the caller has checked.
    pub fn forward_packed<'a>(
        &self,
        inputs: &dyn Fn(usize) -> Option<&'a Array>,
        packed: &[Array],
    ) -> Result<Vec<Array>> {
        match self.fixed() {
            Some(plan) => Ok(plan.forward_packed(inputs, packed)?.0),
            None => Ok(self.forward(&(0..self.0.inputs.len()).filter_map(inputs).collect::<Vec<_>>())?.0),
        }
    }
}

impl Saved {
    fn parts(&self) -> Vec<&FixedSaved> {
        match &self.form {
            Form::Fixed(saved) => vec![saved],
            Form::Cut(saved) => saved.parts().collect(),
        }
    }

    /// The shapes and data types of the outputs, and so of the heads.
    pub fn output_specs(&self) -> impl Iterator<Item = &Spec> {
        self.outputs.iter()
    }

    /// Whether the backward pass may give this input a gradient. A wanted one that it does not give is zero.
    pub fn reaches(&self, input: usize) -> bool {
        match &self.form {
            Form::Fixed(saved) => saved.reaches(input),
            Form::Cut(_) => self.plan.0.inputs[input].wants_gradient,
        }
    }

    /// Fails if an array that the backward pass reads has been written since the forward pass.
    pub fn check_unchanged(&self) -> Result<()> {
        self.parts().into_iter().try_for_each(FixedSaved::check_unchanged)
    }

    /// The versions of the arrays that the backward pass reads.
    pub fn kept_versions(&self) -> impl Iterator<Item = u64> {
        self.parts().into_iter().flat_map(FixedSaved::kept_versions)
    }

    /// Fails unless a backward pass from these heads can run.
    pub fn check(&self, heads: &[Array]) -> Result<()> {
        self.plan.check("head", self.outputs.iter(), heads.iter())?;
        self.check_unchanged()
    }

    /// Pushes the backward jobs. They write each dense gradient to its array in `targets`, or else to a new one.
    ///
    /// Unless it is `repeatable`, it uses up what the forward pass left, and must be the last call.
    pub fn backward(&self, heads: &[Array], targets: &[Option<Array>], repeatable: bool) -> Result<Vec<Option<Delta>>> {
        self.check(heads)?;
        match &self.form {
            Form::Fixed(saved) => saved.backward(heads, targets, repeatable),
            Form::Cut(saved) => saved.backward(heads, targets, repeatable),
        }
    }

    /// The graph, for taking the forward pass again node by node.
    pub fn graph(&self) -> &Graph {
        &self.plan.0.graph
    }

    /// The streams that its random steps had, in their order.
    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.parts().into_iter().flat_map(|part| part.streams.iter().copied())
    }

    /// The inputs that it had, and whether each only takes updates. Any other must be as it was.
    pub fn inputs(&self) -> Result<Vec<(&Array, bool)>> {
        let inputs = self.inputs.iter().zip(self.graph().only_updated());
        for ((input, version), _) in inputs.clone().filter(|(_, is_only_updated)| !is_only_updated) {
            let is_intact = input.version() == *version;
            ensure!(
                is_intact,
                "a hybridized block needs {input:?} again, which was overwritten in or after its forward pass"
            );
        }
        Ok(inputs.map(|((input, _), is_only_updated)| (input, is_only_updated)).collect())
    }
}
