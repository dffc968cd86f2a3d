//! A symbol bound to arrays.

use std::collections::{HashMap, HashSet};

use mxrs_base::{ensure, some_of};
use mxrs_ops::{Array, Delta, Error, Precision, Result, SparseArray};
use mxrs_plan::{Plan, PlanInput, PlanOptions, PlanStats, Saved};
use mxrs_storage::{Context, Shape, Spec};

use crate::symbol::Symbol;

/// What a backward pass does with an array's gradient.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GradReq {
    /// Overwrites it.
    #[default]
    Write,
    /// Adds to it.
    Add,
    /// Does not compute it.
    Null,
}

/// The arrays for [`Symbol::bind`], by name. Names that the graph does not need in that role are ignored.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Bindings {
    arguments: HashMap<String, Array>,
    sparse: HashMap<String, SparseArray>,
    gradients: HashMap<String, Array>,
    states: HashMap<String, Array>,
    grad_req: GradReq,
    grad_reqs: HashMap<String, GradReq>,
}

fn named<T>(arrays: impl IntoIterator<Item = (impl Into<String>, T)>) -> impl Iterator<Item = (String, T)> {
    arrays.into_iter().map(|(name, array)| (name.into(), array))
}

impl Bindings {
    /// No arrays yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds inputs and weights.
    pub fn arguments(mut self, arrays: impl IntoIterator<Item = (impl Into<String>, Array)>) -> Self {
        self.arguments.extend(named(arrays));
        self
    }

    /// Adds row-sparse or CSR inputs and weights. [`Executor::set_sparse`] replaces one.
    ///
    /// A matrix stays sparse as the first input of `dot`, unless it has a gradient. Other operators read a dense copy.
    pub fn sparse_arguments(mut self, arrays: impl IntoIterator<Item = (impl Into<String>, SparseArray)>) -> Self {
        self.sparse.extend(named(arrays));
        self
    }

    /// Adds the arrays that receive gradients. An argument that has none gets no gradient.
    pub fn gradients(mut self, arrays: impl IntoIterator<Item = (impl Into<String>, Array)>) -> Self {
        self.gradients.extend(named(arrays));
        self
    }

    /// Adds auxiliary states.
    pub fn auxiliary_states(mut self, arrays: impl IntoIterator<Item = (impl Into<String>, Array)>) -> Self {
        self.states.extend(named(arrays));
        self
    }

    /// What happens to the gradients. The default is to write them.
    pub fn grad_req(mut self, grad_req: GradReq) -> Self {
        self.grad_req = grad_req;
        self
    }

    /// The same for one argument.
    pub fn grad_req_for(mut self, name: impl Into<String>, grad_req: GradReq) -> Self {
        self.grad_reqs.insert(name.into(), grad_req);
        self
    }
}

#[derive(Debug)]
struct Variable {
    name: String,
    array: Array,
    is_state: bool,
    gradient: Option<(Array, GradReq)>,
}

/// Runs a symbol forward and backward on the arrays that it was bound to.
pub struct Executor {
    symbol: Symbol,
    /// The sparse arguments that have no gradient. Plans hold those that are multiplied.
    matrices: HashMap<String, SparseArray>,
    context: Context,
    variables: Vec<Variable>,
    positions: HashMap<String, usize>,
    /// For inference and for training, each compiled when it is first needed.
    plans: [Option<Plan>; 2],
    saved: Option<Saved>,
    packs_in_passing: bool,
    precision: Precision,
}

fn holding(symbol: &Symbol, matrices: &HashMap<String, SparseArray>) -> Result<Symbol> {
    symbol.with_sparse_products(&matrices.iter().map(|(name, matrix)| (name.as_str(), matrix)).collect())
}

impl Symbol {
    /// Binds every argument and state to an array on `context`. Without gradients, labels may be left out.
    pub fn bind(&self, context: Context, bindings: Bindings) -> Result<Executor> {
        context.check()?;
        let Bindings { mut arguments, sparse, gradients, states, grad_req, grad_reqs } = bindings;
        let gradient = |name: &str| {
            let grad_req = grad_reqs.get(name).copied().unwrap_or(grad_req);
            gradients.get(name).filter(|_| grad_req != GradReq::Null).map(|array| (array.clone(), grad_req))
        };
        let learns = self.list_arguments().iter().any(|name| gradient(name).is_some());
        let is_given = |name: &str| arguments.contains_key(name) || sparse.contains_key(name);
        let whole = self.without_labels(|label| !learns && !is_given(label))?;
        let read = whole.list_arguments();
        let matrices =
            sparse.clone().into_iter().filter(|(name, _)| read.contains(name) && gradient(name).is_none()).collect();
        let symbol = holding(&whole, &matrices)?;
        for (name, array) in symbol.list_arguments().iter().filter_map(|name| sparse.get_key_value(name)) {
            let dense = array.to_dense(context).map_err(|error| Error::Invalid(format!("{name:?}: {error}")))?;
            arguments.insert(name.clone(), dense);
        }
        let state_names: HashSet<_> = symbol.list_auxiliary_states().into_iter().collect();

        let (mut variables, mut missing) = (Vec::new(), Vec::new());
        for name in symbol.variables().iter().flat_map(Self::list_outputs) {
            let is_state = state_names.contains(&name);
            let Some(array) = if is_state { &states } else { &arguments }.get(&name).cloned() else {
                missing.push(name);
                continue;
            };
            let gradient = gradient(&name).filter(|_| !is_state);
            for (role, array) in
                [("array", &array)].into_iter().chain(gradient.iter().map(|(array, _)| ("gradient", array)))
            {
                ensure!(
                    array.context() == context,
                    "the {role} of {name:?} is on {}, not on {context}",
                    array.context()
                );
            }
            if let Some((gradient, _)) = &gradient {
                ensure!(
                    gradient.spec() == array.spec(),
                    "{name:?} is {}, but its gradient is {}",
                    array.spec(),
                    gradient.spec()
                );
            }
            variables.push(Variable { name, array, is_state, gradient });
        }
        ensure!(missing.is_empty(), "no array is given for {}", some_of(&missing));
        symbol.infer(variables.iter().map(|variable| (&variable.name, variable.array.spec().clone())))?;
        let positions = variables.iter().enumerate().map(|(at, variable)| (variable.name.clone(), at)).collect();
        Ok(Executor {
            symbol: whole,
            matrices,
            context,
            variables,
            positions,
            plans: [None, None],
            saved: None,
            packs_in_passing: false,
            precision: Precision::F32,
        })
    }

    /// Infers every shape from those given, and binds to new arrays of zeros.
    pub fn simple_bind<S: Into<Shape>>(
        &self,
        context: Context,
        shapes: impl IntoIterator<Item = (impl AsRef<str>, S)>,
        grad_req: GradReq,
    ) -> Result<Executor> {
        let inferred = self.infer_shape(shapes)?;
        let zeros = |specs: &[(String, Spec)]| -> Result<Vec<_>> {
            specs
                .iter()
                .map(|(name, spec)| Ok((name.clone(), Array::full(spec.shape(), 0.0, spec.dtype(), context)?)))
                .collect()
        };
        let gradients = if grad_req == GradReq::Null { Vec::new() } else { zeros(&inferred.arguments)? };
        let bindings =
            Bindings::new().arguments(zeros(&inferred.arguments)?).auxiliary_states(zeros(&inferred.auxiliary_states)?);
        self.bind(context, bindings.gradients(gradients).grad_req(grad_req))
    }
}

impl Executor {
    fn find<'a>(
        &'a self,
        role: &str,
        name: &str,
        pick: impl Fn(&'a Variable) -> Option<&'a Array>,
    ) -> Result<&'a Array> {
        let array = self.positions.get(name).and_then(|&at| pick(&self.variables[at]));
        array.ok_or_else(|| Error::Invalid(format!("the executor has no {role} {name:?}")))
    }

    /// An input or a weight. Write to it to change what the next forward pass reads.
    pub fn argument(&self, name: &str) -> Result<&Array> {
        self.find("argument", name, |variable| (!variable.is_state).then_some(&variable.array))
    }

    /// Replaces an argument with a sparse array of the same shape and data type, such as the next batch.
    pub fn set_sparse(&mut self, name: &str, array: SparseArray) -> Result<()> {
        let spec = self.matrices.get(name).map_or_else(|| self.argument(name).map(Array::spec), |it| Ok(it.spec()))?;
        ensure!(spec == array.spec(), "{name:?} is {spec}, and cannot become {}", array.spec());
        if let Ok(dense) = self.argument(name) {
            dense.assign(&array.to_dense(self.context)?)?;
        }
        if let Some(matrix) = self.matrices.get_mut(name) {
            (*matrix, self.plans) = (array, Default::default());
        }
        Ok(())
    }

    /// An argument's gradient.
    pub fn gradient(&self, name: &str) -> Result<&Array> {
        self.find("gradient for", name, |variable| variable.gradient.as_ref().map(|(array, _)| array))
    }

    /// An auxiliary state.
    pub fn auxiliary_state(&self, name: &str) -> Result<&Array> {
        self.find("auxiliary state", name, |variable| variable.is_state.then_some(&variable.array))
    }

    fn plan(&mut self, is_train: bool) -> Result<Plan> {
        if let Some(plan) = &self.plans[usize::from(is_train)] {
            return Ok(plan.clone());
        }
        self.symbol.limits().check_mode(is_train)?;
        let input = |variable: &Variable| PlanInput {
            spec: variable.array.spec().clone(),
            wants_gradient: variable.gradient.is_some(),
        };
        let options = PlanOptions {
            context: self.context,
            training: is_train,
            static_alloc: true,
            packs_in_passing: self.packs_in_passing,
            precision: self.precision,
            ..PlanOptions::default()
        };
        let inputs: Vec<_> = self.variables.iter().map(input).collect();
        let plan = holding(&self.symbol, &self.matrices)?.compile(0, &inputs, options)?;
        Ok(self.plans[usize::from(is_train)].insert(plan).clone())
    }

    /// What its convolutions and dense layers multiply from the next forward pass on.
    #[must_use]
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, plans: Default::default(), ..self }
    }

    /// Says that only one forward pass will run. Weights are then packed as they are needed, and not kept.
    #[doc(hidden)]
    pub fn for_one_pass(self) -> Self {
        Self { packs_in_passing: true, ..self }
    }

    /// The size of the plan for one mode.
    pub fn plan_stats(&mut self, is_train: bool) -> Result<PlanStats> {
        Ok(self.plan(is_train)?.stats())
    }

    /// Pushes a forward pass and returns its outputs, which are new arrays. A backward pass may follow in either mode.
    pub fn forward(&mut self, is_train: bool) -> Result<Vec<Array>> {
        self.saved = None;
        let plan = self.plan(is_train)?;
        let (outputs, saved) =
            plan.forward(&self.variables.iter().map(|variable| &variable.array).collect::<Vec<_>>())?;
        self.saved = saved;
        Ok(outputs)
    }

    /// Pushes the backward pass of the last forward pass, which it uses up.
    ///
    /// `heads` has the gradient of each output. If it is empty they are ones, which suits a loss.
    pub fn backward(&mut self, heads: &[&Array]) -> Result<()> {
        ensure!(
            self.variables.iter().any(|variable| variable.gradient.is_some()),
            "the executor was bound without gradients"
        );
        let no_forward = || Error::Invalid("each backward pass needs a forward pass before it".into());
        let saved = self.saved.as_ref().ok_or_else(no_forward)?;
        let ones = saved
            .output_specs()
            .filter(|_| heads.is_empty())
            .map(|spec| Array::full(spec.shape(), 1.0, spec.dtype(), self.context));
        let heads: Vec<_> = heads.iter().map(|&head| Ok(head.clone())).chain(ones).collect::<Result<_>>()?;
        saved.check(&heads)?;

        let direct = |variable: &Variable| {
            variable.gradient.clone().filter(|(_, req)| *req == GradReq::Write).map(|(array, _)| array)
        };
        let targets: Vec<_> = self.variables.iter().map(direct).collect();
        let computed = self.saved.take().ok_or_else(no_forward)?.backward(&heads, &targets, false)?;
        for (variable, computed) in self.variables.iter().zip(computed) {
            match (&variable.gradient, computed) {
                (Some((gradient, GradReq::Add)), Some(Delta::Dense(computed))) => gradient.accumulate(&computed)?,
                (Some((gradient, GradReq::Add)), Some(Delta::Rows(rows))) => gradient.accumulate_rows(&rows)?,
                (Some((gradient, GradReq::Write)), Some(Delta::Rows(rows))) => gradient.assign_rows(&rows)?,
                (Some((gradient, GradReq::Write)), None) => gradient.fill(0.0)?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for Executor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Executor").field("context", &self.context).finish_non_exhaustive()
    }
}
