//! The cache of compiled plans behind `hybridize`.

use std::sync::{Arc, Mutex, Weak};

use mxrs_base::{bail, ensure};
use mxrs_engine::fork::lock;
use mxrs_graph::{PlanStats, Symbol};
use mxrs_ops::{Precision, Result};
use mxrs_plan::{Plan, PlanInput, PlanOptions};
use mxrs_storage::{Context, Spec};

use crate::front_end::run_plan;
use crate::mode::{Mode, is_tracing};
use crate::ndarray::NDArray;
use crate::observe::is_observed;
use crate::trace::{Captured, Trace};
use crate::turns::Call;
use crate::variable::Variable;

/// Runs a function as a compiled plan. The function is traced once for each mode, device and shape of its inputs.
#[derive(Default)]
pub struct CachedOp {
    static_alloc: bool,
    precision: Precision,
    /// The one that was used last is last.
    entries: Mutex<Vec<Arc<Entry>>>,
    /// A lock for each kind of call that is being traced.
    tracing: Mutex<Vec<(Key, Weak<Mutex<()>>)>>,
    /// Those of the last trace. A call waits for a change of them before it takes a lock that others need.
    variables: Mutex<Arc<[Variable]>>,
}

/// A kind of call.
#[derive(Clone, PartialEq)]
struct Key {
    mode: Mode,
    context: Context,
    inputs: Vec<Spec>,
}

struct Entry {
    key: Key,
    captured: Vec<(Captured, bool)>,
    signature: Vec<PlanInput>,
    /// `None` if no graph does what the function does, which then runs as it is.
    plan: Option<Plan>,
}

/// The arrays that a plan's variables stand for now, unless a variable has none on its device.
///
/// Those that are not linked lose their history, so that a backward pass leaves them alone as it would on the tape.
fn resolve(captured: &[(Captured, bool)], context: Context, inputs: &[NDArray]) -> Option<Vec<NDArray>> {
    let array = |captured: &Captured| match captured {
        Captured::Input(index) => Some(inputs[*index].clone()),
        Captured::Variable(variable) => variable.stored_on(context),
        Captured::Constant(array) => Some(array.clone()),
    };
    let unlinked = |array: NDArray| array.detach().unwrap_or(array);
    captured.iter().map(|(it, linked)| if *linked { array(it) } else { array(it).map(unlinked) }).collect()
}

fn wants_gradient(mode: Mode, array: &NDArray) -> bool {
    mode.recording && array.is_recorded()
}

impl Entry {
    /// The plan's arguments, if they are still like those that it was compiled for.
    fn arguments(&self, inputs: &[NDArray]) -> Option<Vec<NDArray>> {
        let Key { mode, context, .. } = self.key;
        let fits = |(array, input): (&NDArray, &PlanInput)| {
            *array.spec() == input.spec
                && array.context() == context
                && wants_gradient(mode, array) == input.wants_gradient
        };
        resolve(&self.captured, context, inputs).filter(|arrays| arrays.iter().zip(&self.signature).all(fits))
    }

    fn is_left_behind(&self) -> bool {
        let has_moved = |(captured, _): &(Captured, bool)| matches!(captured, Captured::Variable(variable) if variable.stored_on(self.key.context).is_none());
        self.captured.iter().any(has_moved)
    }
}

impl CachedOp {
    /// The most plans that are kept for one device. The one that has gone unused longest makes room.
    pub const CAPACITY: usize = 16;

    /// With `static_alloc` each plan keeps its arena between calls, and otherwise gives it back to the pool.
    pub fn new(static_alloc: bool) -> Self {
        Self { static_alloc, ..Self::default() }
    }

    /// One without plans yet that keeps its arenas or not, and is otherwise like this one.
    #[must_use]
    pub fn with_static_alloc(&self, static_alloc: bool) -> Self {
        Self { precision: self.precision, ..Self::new(static_alloc) }
    }

    /// One without plans yet that multiplies in this precision, and is otherwise like this one.
    #[must_use]
    pub fn with_precision(&self, precision: Precision) -> Self {
        Self { precision, ..Self::new(self.static_alloc) }
    }

    /// The sizes of the cached plans. The one that was used last is last.
    pub fn plans(&self) -> Vec<PlanStats> {
        lock(&self.entries).iter().filter_map(|entry| entry.plan.as_ref()).map(Plan::stats).collect()
    }

    /// Gives what `forward(inputs)` would. It must be the same function in every call.
    ///
    /// Inside another trace it just calls `forward`, so nested blocks become one plan. So it does if `forward` calls a
    /// function of [`random`](mxrs_ops::random) or begins a record of its own, which no plan could repeat.
    pub fn call(
        &self,
        inputs: &[NDArray],
        mut forward: impl FnMut(&[NDArray]) -> Result<Vec<NDArray>>,
    ) -> Result<Vec<NDArray>> {
        let _call = Call::begin();
        if is_tracing() || is_observed() {
            return forward(inputs);
        }
        let Some(context) = inputs.first().map(NDArray::context) else { bail!("a hybridized block needs an input") };
        for other in inputs.iter().map(NDArray::context) {
            ensure!(
                other == context,
                "a hybridized block's inputs must be on one device, not on {context} and {other}"
            );
        }
        let specs = inputs.iter().map(|input| input.spec().clone()).collect();
        let key = Key { mode: Mode::current(), context, inputs: specs };
        let (entry, arguments) = self.find_or_compile(key, inputs, &mut forward)?;
        let Some(plan) = &entry.plan else { return forward(inputs) };
        run_plan(plan, &arguments.iter().collect::<Vec<_>>())
    }

    /// Threads that make the same new call together trace only once, and hold up no other call.
    fn find_or_compile(
        &self,
        key: Key,
        inputs: &[NDArray],
        forward: impl FnOnce(&[NDArray]) -> Result<Vec<NDArray>>,
    ) -> Result<(Arc<Entry>, Vec<NDArray>)> {
        let variables = lock(&self.variables).clone();
        variables.iter().for_each(Variable::hold);
        if let Some(found) = self.find(&key, inputs) {
            return Ok(found);
        }
        let tracing = self.lock_for(&key);
        let _tracing = lock(&tracing);
        if let Some(found) = self.find(&key, inputs) {
            return Ok(found);
        }
        let (entry, arguments) = self.compile(key, inputs, forward)?;
        Ok((self.keep(entry), arguments))
    }

    fn find(&self, key: &Key, inputs: &[NDArray]) -> Option<(Arc<Entry>, Vec<NDArray>)> {
        let mut entries = lock(&self.entries);
        let mut alike = entries.iter().enumerate().rev().filter(|(_, entry)| entry.key == *key);
        let (at, entry, arguments) =
            alike.find_map(|(at, entry)| Some((at, entry.clone(), entry.arguments(inputs)?)))?;
        entries[at..].rotate_left(1);
        Some((entry, arguments))
    }

    fn lock_for(&self, key: &Key) -> Arc<Mutex<()>> {
        let mut tracing = lock(&self.tracing);
        tracing.retain(|(_, lock)| lock.strong_count() > 0);
        let known = tracing.iter().filter(|(known, _)| known == key).find_map(|(_, lock)| lock.upgrade());
        known.unwrap_or_else(|| {
            let new = Arc::default();
            tracing.push((key.clone(), Arc::downgrade(&new)));
            new
        })
    }

    fn compile(
        &self,
        key: Key,
        inputs: &[NDArray],
        forward: impl FnOnce(&[NDArray]) -> Result<Vec<NDArray>>,
    ) -> Result<(Entry, Vec<NDArray>)> {
        let Key { mode, context, .. } = key;
        let named =
            key.inputs.iter().enumerate().map(|(index, spec)| (Symbol::variable(format!("data{index}")), spec.clone()));
        let trace = Trace::of(context, &named.collect::<Vec<_>>(), None, forward)?;
        let captured: Vec<_> = trace.captured.into_iter().map(|(_, captured)| captured).zip(trace.linked).collect();
        let variable =
            |(it, _): &(Captured, bool)| if let Captured::Variable(it) = it { Some(it.clone()) } else { None };
        *lock(&self.variables) = captured.iter().filter_map(variable).collect();
        let Some(arguments) = resolve(&captured, context, inputs) else {
            bail!("a parameter was emptied while its block was running")
        };
        let describe =
            |array: &NDArray| PlanInput { spec: array.spec().clone(), wants_gradient: wants_gradient(mode, array) };
        let signature: Vec<_> = arguments.iter().map(describe).collect();
        // The trace has already put each operator in the mode that it ran in.
        let Self { static_alloc, precision, .. } = *self;
        let options = PlanOptions { context, training: true, static_alloc, precision, ..PlanOptions::default() };
        let compile = || trace.symbol.compile(trace.effects, &signature, options);
        let plan = trace.is_whole.then(compile).transpose()?;
        Ok((Entry { key, captured, signature, plan }, arguments))
    }

    fn keep(&self, entry: Entry) -> Arc<Entry> {
        let (entry, mut entries) = (Arc::new(entry), lock(&self.entries));
        // Plans would keep their arenas on a device that the block has left.
        entries.retain(|entry| !entry.is_left_behind());
        let here: Vec<_> = (0..entries.len()).filter(|&at| entries[at].key.context == entry.key.context).collect();
        if here.len() == Self::CAPACITY {
            entries.remove(here[0]);
        }
        entries.push(entry.clone());
        entry
    }
}

impl std::fmt::Debug for CachedOp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CachedOp").field("static_alloc", &self.static_alloc).finish_non_exhaustive()
    }
}
